"""Which job goes next."""

from collections import Counter

import pytest

from berth.api.units import format_time
from berth.core.usage import HALF_LIFE, Usage
from tests.support.rehearsal import DAY, HOUR
from tests.support.world import World

WEEK = 7 * DAY


def names(runs):
    return [run.job.name for run in runs]


def test_a_higher_queue_is_served_first(either):
    either.node("n1", 1)
    either.policy("Queue", "urgent", priority=1)
    either.job("busy", limit=3 * DAY)
    either.job("overdue", at=1, limit=1)
    either.job("urgent", at=3 * DAY - 1, limit=DAY, queue="urgent")
    assert names(either.results.runs) == ["busy", "urgent", "overdue"]


def test_a_jobs_priority_orders_only_its_owners_jobs(either):
    either.node("n1", 1)
    either.job("busy", limit=10)
    either.job("bob", at=1, limit=10, user="bob")
    either.job("plain", at=2, limit=10, user="ann")
    either.job("pressing", at=3, limit=10, user="ann", priority=1000)
    assert names(either.results.runs) == ["busy", "bob", "pressing", "plain"]


def test_fair_order_puts_short_jobs_and_light_users_first(fair):
    fair.node("n1", 1)
    fair.job("busy", limit=600, user="heavy")
    fair.job("long", at=1, limit=120, user="ann")
    fair.job("heavy", at=2, limit=120, user="heavy")
    fair.job("light", at=3, limit=120, user="bob")
    fair.job("short", at=4, limit=5, user="eve")
    assert names(fair.results.runs) == ["busy", "short", "long", "light", "heavy"]


@pytest.mark.parametrize("length", [3 * HOUR, DAY, 8 * DAY])
@pytest.mark.parametrize("backlog", ["array", "like jobs", "unlike jobs"])
def test_a_newcomer_gets_the_next_free_cores(fair, backlog, length):
    fair.node("n1", 4)
    for number in range(4):  # so that the cores come free one by one
        fair.job(f"first-{number}", limit=length, runs=length - number * 10, user="heavy")
    if backlog == "array":
        fair.job("heavy", limit=length, array="1-1000000", user="heavy")
    else:
        for number in range(300):
            limit = length + number * (backlog == "unlike jobs")
            fair.job(f"heavy-{number}", limit=limit, runs=length, user="heavy")
    arrival = max(WEEK, 2 * length) + 1
    fair.job("new", at=arrival, limit=length, array="1-4", user="new")
    fair.until(arrival + length)
    running = fair.simulation.scheduler.running.attempts
    assert [attempt.job.name for attempt in running] == ["new"] * 4


@pytest.mark.parametrize("backlog", ["array", "unlike jobs"])
def test_more_backlogs_than_cores_take_turns_and_let_a_newcomer_in(fair, backlog):
    fair.node("n1", 2)
    for user in "abcdef":
        if backlog == "array":
            fair.job(user, limit=3 * HOUR, array="1-1000", user=user)
        else:
            for number in range(70):
                fair.job(f"{user}-{number}", limit=3 * HOUR + number, runs=3 * HOUR, user=user)
    fair.job("new", at=WEEK + 1, limit=3 * HOUR, user="new")
    fair.until(WEEK + (3 if backlog == "array" else 12) * HOUR)
    scheduler = fair.simulation.scheduler
    assert scheduler.jobs["Job/default/new"].first_start
    used = [scheduler.running.usage.decayed(user, fair.simulation.now) for user in "abcdef"]
    assert max(used) < 1.5 * min(used)


def test_no_core_idles_to_punish_anyone(fair):
    fair.node("n1", 4)
    fair.job("heavy", limit=DAY, array="1-28", user="heavy")
    assert fair.results.summary()["utilization"] == 1


def test_a_restart_keeps_the_history():
    before = World()
    before.node("n1", 4)
    before.place("week", 4, user="heavy")
    before.now += 7 * 86400
    after = World()
    after.now = before.now + 60
    after.scheduler.running.usage.restore(before.scheduler.running.usage.record(before.now), before.now)
    after.node("n1", 4)
    job = {"cpu": 1, "walltime": "1h"}
    heavy = after.job("heavy", array="1-1000000", user="heavy", **job)
    heavy.ready_at, heavy.last_start = after.now - 7 * 86400, before.now
    after.job("new", array="1-4", user="new", **job)
    assert [attempt.job.name for attempt in after.run()] == ["new"] * 4
    assert after.status("heavy")["lastStartTime"] == format_time(before.now)


@pytest.mark.parametrize(("shares", "cores"), [((1, 1), (4, 4)), ((3, 1), (6, 2)), ((75, 25), (6, 2))])
def test_users_divide_an_empty_cluster_by_their_shares(shares, cores):
    world = World()
    world.node("n1", 8)
    for user, share in zip("ab", shares, strict=True):
        world.policy("JobLimit", user, when=f'MY.User == "{user}"', share=share)
        world.job(user, 1, array="1-100", user=user)
    assert Counter(attempt.job.name for attempt in world.run()) == dict(zip("ab", cores, strict=True))


@pytest.mark.parametrize(("share", "lengths", "part"), [(1, (1, 12), 0.5), (3, (4, 4), 0.75)])
def test_in_the_long_run_use_follows_the_shares_whatever_the_lengths(fair, share, lengths, part):
    fair.node("n1", 8)
    fair.policy("JobLimit", "share", when='MY.User == "a"', share=share)
    for user, hours in zip("ab", lengths, strict=True):
        fair.job(user, limit=hours * HOUR, array="1-100000", user=user)
    fair.until(6 * DAY)
    usage, now = fair.simulation.scheduler.running.usage, fair.simulation.now
    assert usage.decayed("a", now) / usage.of_everyone(now) == pytest.approx(part, abs=0.1)


@pytest.mark.parametrize(("length", "most"), [(5, 130), (10 * HOUR, 58 * HOUR)])
def test_a_costly_job_becomes_overdue_after_two_days_or_24_turnovers(fair, length, most):
    fair.node("n1", 2)
    for number in range(80):
        fair.job(f"small-{number}", at=number * length // 3, limit=length, user=f"user-{number}")
    fair.job("costly", at=length, limit=WEEK, user="ann")
    assert most * 0.7 < fair.runs("costly")[0].wait / 60 <= most


def test_usage_fades_by_half_in_a_day_and_is_then_forgotten():
    usage = Usage()
    usage.add("ann", 8000, 0)
    usage.add("ann", -8000, HALF_LIFE)
    assert [usage.decayed("ann", days * HALF_LIFE) for days in (1, 2)] == [4, 2]
    assert usage.record(30 * HALF_LIFE) == {}


@pytest.mark.parametrize("order", ["fifo", "fair"])
def test_editing_a_waiting_job_keeps_its_place(order):
    world = World(order=order)
    world.node("n1", 1)
    world.place("busy")
    for name in ("first", "second"):
        world.now += 60
        world.place(name, walltime="5h" if name == "first" else "1h")
    world.job("first", walltime="1h")
    world.finish("busy")
    assert [attempt.job.name for attempt in world.run()] == ["first"]


def test_like_jobs_are_still_told_apart_by_name():
    world = World()
    world.node("n1")
    world.policy("JobLimit", "banned", when='MY.Name == "second"', max={"tasks": 0})
    assert [world.place(name) for name in ("first", "second", "third")] == ["n1", None, "n1"]
