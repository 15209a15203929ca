"""Random submissions, edits, endings and changes of nodes and policy, as a live cluster would send them."""

import gc
import random
import weakref

import pytest

from berth.core import cycle, sieve
from berth.core.jobs import Ending, Outcome
from tests.support.rehearsal import moment
from tests.support.world import World

POLICIES = [
    ("JobLimit", "cores", {"per": "user", "max": {"cpu": 12, "memory": "40Gi"}}),
    ("JobLimit", "tasks", {"when": 'MY.User == "user-0"', "max": {"tasks": 3}, "share": 2}),
    ("Queue", "low", {"priority": -1, "preemptible": True}),
    ("NodeReservation", "repair", {"allNodes": True, "startTime": moment(600), "duration": "1h"}),
]
KINDS = [
    *({}, {}, {"nodes": 2}, {"exclusive": True}, {"cpu": "2+"}, {"walltime": None}, {"priority": 1}),
    *({"queue": "low"}, {"suspend": True}, {"cancel": True}, {"requirements": "fast"}, {"cpu": 9}),
    *({"requirements": "fast == true"}, {"requirements": "fast || TARGET.TotalCpus < 8"}),
    *({"maxParallel": 1}, {"after": [{"job": "job-3", "state": "Finished"}]}),
]


def disturb(world, dice):
    scheduler, roll = world.scheduler, dice.random()
    number, attempts = dice.randrange(90), list(scheduler.running.attempts)
    if roll < 0.5:
        spec = {"cpu": dice.choice([1, 2, 4]), "memory": dice.choice(["1Gi", "12Gi"]), "retries": 1}
        spec |= {
            "walltime": f"{dice.randint(10, 200)}m",
            "user": f"user-{number % 4}",
            "array": f"0-{number % 3}",
        }
        world.job(f"job-{number}", **spec | dice.choice(KINDS))
    elif roll < 0.85 and attempts:
        attempt, outcome = (
            dice.choice(attempts),
            dice.choice([Outcome.SUCCEEDED, Outcome.FAILED, Outcome.EVICTED]),
        )
        scheduler.finish(attempt, attempt.stopping or Ending(outcome, node=attempt.nodes[0]), world.now)
    elif roll < 0.9:
        scheduler.remove_job(f"job-{number}")
    elif roll < 0.94:
        world.node(f"n{number % 6}", dice.choice([4, 8]), labels={"fast": str(number < 45).lower()})
    elif roll < 0.95:
        scheduler.remove_node(f"n{number % 6}")
    else:
        kind, name, spec = dice.choice(POLICIES)
        world.policy(kind, name, **spec) if number % 3 else scheduler.remove_policy(kind, name)


def turmoil(monkeypatch, seed, forgetful=False):
    dice, world = random.Random(seed), World(order=["fifo", "fair"][seed % 2], holds=seed // 2 % 3)
    monkeypatch.setattr(cycle, "SIEVE_AFTER", 1)
    monkeypatch.setattr(sieve, "_SMALLEST_FAMILY", 1)
    for number in range(4):
        world.node(f"n{number}", 8)
    for _ in range(150):
        for _ in range(dice.randint(1, 3)):
            disturb(world, dice)
        world.now += dice.choice([0, 60, 1800])
        if forgetful:
            world.scheduler.forget_the_unused()
        monkeypatch.setattr(cycle, "SIEVE_FROM", 0)
        world.run()
        if world.scheduler.settings.order == "fifo":
            while world.run():
                pass
            monkeypatch.setattr(cycle, "SIEVE_FROM", 10**9)
            assert not world.run(), "the sieve left out a line that could start"
    return world


def delete_all(world):
    scheduler = world.scheduler
    for uid in list(scheduler.jobs):
        scheduler.remove_job(uid)
    for attempt in list(scheduler.running.attempts):
        scheduler.finish(attempt, attempt.stopping, world.now)
    world.run()
    world.jobs.clear()
    scheduler.changed.clear()


@pytest.mark.parametrize("seed", range(6))
def test_no_job_is_overlooked_and_nothing_is_left_behind(monkeypatch, seed):
    world = turmoil(monkeypatch, seed)
    scheduler, lineup = world.scheduler, world.scheduler.backlog.lineup
    for job in scheduler.jobs.values():
        assert job.state or not job.waiting or not job.may_start_more or scheduler.diagnose(job), job.name
    delete_all(world)
    left = scheduler.backlog.active, lineup.entries, lineup.by_user, lineup.holders, *lineup.young
    assert not any((*left, lineup.needs.families.keys, scheduler.running.ledger.used, scheduler.holds.all))


@pytest.mark.parametrize("seed", range(6))
def test_forgetting_changes_no_decision(monkeypatch, seed):
    def outcome(forgetful):
        jobs = turmoil(monkeypatch, seed, forgetful).scheduler.jobs.values()
        return [
            (job.name, job.state, job.first_start, job.last_start, job.latest.get("nodes")) for job in jobs
        ]

    assert outcome(True) == outcome(False)


@pytest.mark.parametrize("seed", range(6))
def test_what_has_gone_is_in_no_cycle(monkeypatch, seed):
    """The operator freezes what lasts, so the collector would never free it."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        world = turmoil(monkeypatch, seed, forgetful=True)
        for job in world.scheduler.jobs.values():
            world.scheduler.diagnose(job)
        delete_all(world)
        gc.collect()
        assert not {type(each) for each in gc.garbage if type(each).__module__.startswith("berth")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_what_was_worked_out_for_a_job_goes_some_time_after_it_does():
    world = World()
    world.node("n1", 4)
    world.job("running", cpu=4)
    world.job("waiting", requirements="TARGET.TotalCpus > 1.25", rank="TARGET.Memory * 1.25")
    world.run()
    (line,) = world.scheduler.backlog.active
    parts = [
        weakref.ref(each) for each in (line.shape, *(own.expression for own in line.shape.own_expressions))
    ]
    world.scheduler.remove_job(world.jobs.pop("waiting").uid)
    del line
    world.run()
    world.scheduler.changed.clear()
    for _ in range(2):
        assert all(part() for part in parts)
        world.scheduler.forget_the_unused()
    assert [part() for part in parts] == [None] * 3
