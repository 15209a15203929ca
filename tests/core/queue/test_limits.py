"""Quotas, counters and consumables."""

import pytest

from tests.support.rehearsal import DAY, peak
from tests.support.world import GPU, World


def test_the_cores_that_a_ratio_adds_count_against_the_quota(either):
    for name in ("n1", "n2"):
        either.node(name, 64, "512Gi")
    either.policy("JobLimit", "heavy", memoryPerCore={"max": "8Gi"}, per="user", max={"cpu": 64})
    either.job("large", needs={"memory": "500Gi"}, limit=10)
    either.job("small", at=1, limit=60, array="1-2")
    assert "allows 64 cores" in either.status("small", at=1)["message"]
    assert (either.runs("large")[0].millicores, either.starts("small")) == (63_000, [1, 10])


@pytest.mark.parametrize(("per", "running"), [("user", 6), ("namespace", 4), ("queue", 4), ("cluster", 2)])
def test_a_cap_adds_up_by_its_scope(per, running):
    world = World()
    world.node("n1", 64)
    world.policy("Queue", "other")
    world.policy("JobLimit", "cap", per=per, max={"tasks": 2})
    for user, namespace, queue in (("a", "x", "default"), ("b", "x", "other"), ("c", "y", "other")):
        world.job(user, array="1-9", user=user, namespace=namespace, queue=queue)
    assert len(world.run()) == running


def test_an_exclusive_job_is_charged_for_the_whole_node(either):
    either.node("gpu", 8, more={GPU: 1})
    either.node("plain", 16)
    either.policy("JobLimit", "no-gpus", per="user", max={GPU: 0, "cpu": 16})
    either.job("whole", exclusive=True, limit=10)
    either.job("more", at=1)
    assert either.status("more", at=1)["reason"] == "Limit"
    assert (either.nodes("whole"), either.runs("whole")[0].millicores) == (["plain"], 16_000)
    assert either.starts("more") == [10]


def test_an_open_range_shrinks_to_the_quota(either):
    either.node("n1", 16)
    either.policy("JobLimit", "cap", max={"cpu": 6})
    either.job("a", 2, limit=10)
    either.job("range", "2+", at=1)
    assert either.runs("range")[0].millicores == 4000


def test_a_job_at_a_limit_keeps_its_turn_there_and_holds_no_node(fifo):
    fifo.node("n1", 8)
    fifo.policy("JobLimit", "licences", counters={"license.matlab": 4})
    fifo.job("a", needs={"license.matlab": 2}, limit=10)
    fifo.job("large", 8, needs={"license.matlab": 4}, limit=10)
    fifo.job("small", needs={"license.matlab": 1}, limit=DAY)
    fifo.job("unrelated", 7, limit=15)
    status = fifo.status("large", at=0)
    assert (status["reason"], "estimatedStart" in status) == ("Limit", False)
    assert [fifo.starts(name) for name in ("unrelated", "large", "small")] == [[0], [15], [25]]


def test_a_job_larger_than_its_limit_blocks_nobody(fifo):
    fifo.node("n1", 8)
    fifo.policy("JobLimit", "cap", max={"cpu": 4})
    fifo.job("large", 5)
    fifo.job("small", 4)
    assert fifo.end_of("large").startswith("Waiting Unsatisfiable: needs 5 cores, but JobLimit cap allows 4")
    assert fifo.starts("small") == [0]


def test_backfill_leaves_a_holder_its_part_of_a_limit(fifo):
    fifo.node("large", 4)
    fifo.node("small", 1)
    fifo.policy("JobLimit", "licence", counters={"license.x": 1})
    fifo.job("busy", 4, limit=20)
    fifo.job("holder", 4, needs={"license.x": 1}, limit=10)
    fifo.job("long", needs={"license.x": 1}, limit=100)
    fifo.job("short", needs={"license.x": 1}, limit=15)
    assert [fifo.starts(name) for name in ("short", "holder", "long")] == [[0], [20], [30]]


def test_two_busy_limits_do_not_starve_a_job_that_needs_both(fifo):
    fifo.node("n1", 8)
    fifo.policy("JobLimit", "licences", counters={"license.x": 1, "license.y": 1})
    fifo.job("x0", needs={"license.x": 1}, limit=10)
    fifo.job("y0", needs={"license.y": 1}, limit=15)
    fifo.job("both", needs={"license.x": 1, "license.y": 1}, limit=10)
    for name in "xy":
        fifo.job(name, needs={f"license.{name}": 1}, limit=10, array="1-20")
    assert fifo.starts("both")[0] <= 25


def test_counters_count_each_pod_and_consumables_each_node(either):
    for name in ("n1", "n2"):
        either.node(name, 8)
    either.policy("NodePolicy", "scratch", allNodes=True, consumables={"scratch": "500Gi"})
    either.policy("JobLimit", "licences", counters={"license.x": 5})
    either.job("gangs", nodes=2, needs={"license.x": 1}, array="1-5")
    either.job("scratch", needs={"scratch": "200Gi"}, array="1-9")
    assert (peak(either.runs("gangs")), peak(either.runs("scratch"))) == (2, 4)


def test_a_new_limit_counts_the_work_that_already_runs():
    world = World()
    world.node("n1", 8)
    world.place("a", 4)
    world.policy("JobLimit", "cap", max={"cpu": 4})
    assert world.place("b") is None
    world.finish("a")
    assert world.where("b") == "n1"


def test_behind_a_long_queue_limits_keep_their_turns_and_their_reasons():
    world = World(order="fifo", holds=0)
    world.node("n1", 8)
    world.policy("JobLimit", "cap", per="user", max={"cpu": 6})
    for name, cores, user in (("own", 1, "ann"), ("brief", 1, "ann"), ("bob", 2, "bob"), ("eve", 4, "eve")):
        world.place(name, cores, user=user)
    for number in range(100):
        world.job(f"wide-{number}", 2, walltime=f"{number + 1}m", user="bob")
    world.job("large", 5, user="ann")
    world.job("larger", 6, user="ann")
    world.job("small", 1, user="ann")
    assert world.why("large")["reason"] == "Limit"
    world.finish("brief")
    assert world.run() == []  # a core is free, but `larger` has its turn at the limit
    assert [world.scheduler.reason(world.jobs[name]) for name in ("large", "small")] == ["Resources", "Limit"]


def test_backfill_that_borrows_a_holders_licence_does_not_cost_it_its_node(fifo):
    fifo.node("n1", 4)
    fifo.policy("JobLimit", "licence", counters={"license.x": 1})
    fifo.job("busy", 2, limit=20)
    fifo.job("holder", 4, needs={"license.x": 1}, limit=10)
    fifo.job("short", needs={"license.x": 1}, limit=15)
    fifo.job("long", at=1, limit=100)
    assert [fifo.starts(name) for name in ("short", "holder", "long")] == [[0], [20], [30]]
