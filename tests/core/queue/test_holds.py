"""Holds, backfill and gangs."""

import pytest

from berth.core import holds
from tests.support.rehearsal import DAY, HOUR, Rehearsal, moment
from tests.support.world import World

EMPTY_NODE = "(host.processors.used eq 0) and (host.processors.total gt 1)"


def holders(world):
    world.run()
    return {hold.line.batches[0].job.name: sorted(hold.then) for hold in world.scheduler.holds.all}


@pytest.mark.parametrize("cores", [4, "4100m"])
def test_a_short_job_backfills_and_a_long_one_waits_for_the_holder(fifo, cores):
    fifo.node("n1", cores)
    fifo.job("a", 2, limit=10)
    fifo.job("b", 1, limit=20)
    fifo.job("big", 4, at=1, limit=10)
    fifo.job("short", 1, at=2, limit=5)
    fifo.job("long", 1, at=3, limit=100)
    assert fifo.status("big", at=3)["estimatedStart"] == moment(20)
    assert fifo.status("long", at=3)["diagnosis"]["reason"] == "Resources"
    assert [fifo.starts(name) for name in ("short", "big", "long")] == [[2], [20], [30]]


def test_a_hold_covers_only_what_the_holder_needs(fifo):
    fifo.node("n1", 8)
    fifo.job("a", 4, limit=20)
    fifo.job("big", 6, limit=10)
    fifo.job("long", 1, limit=100, array="1-3")
    assert (fifo.starts("big"), fifo.starts("long")) == ([20], [0, 0, 30])


def test_without_holds_a_large_job_is_overtaken():
    world = Rehearsal(order="fifo", holds=0)
    world.node("n1", 2)
    world.job("a", limit=10)
    world.job("big", 2, limit=10)
    world.job("long", limit=100)
    assert world.starts("big") == [100]


@pytest.mark.parametrize(
    "whole", [{"exclusive": True}, {"cpu": "1+", "requirements": EMPTY_NODE}, {"cpu": 4}]
)
@pytest.mark.parametrize(("length", "stated"), [(2, True), (50, True), (50, False), (180, False)])
@pytest.mark.parametrize("same_user", [False, True])
def test_a_whole_node_job_starts_within_hours_against_a_stream(fair, whole, length, stated, same_user):
    fair.node("n1", 4)
    for number in range(48):  # each from a user with no history, and faster than they can run
        user, limit = "stream" if same_user else f"user-{number}", length if stated else None
        fair.job(f"small-{number}", at=number * length / 5, runs=length, limit=limit, user=user)
    fair.job("whole", at=length, limit=DAY, user="stream", **whole)
    (run,) = fair.runs("whole")
    assert run.millicores == 4000
    assert run.wait / 60 <= min(4 * HOUR + 2 * length, 5 * length)
    assert run.start < fair.starts("small-47")[0] * 60


def test_a_node_with_a_service_is_never_held_for_emptiness(either):
    either.node("n1", 4)
    either.node("n2", 4)
    either.service("web", "n1", "100m")
    either.job("busy", 4, limit=30)
    either.job("whole", at=1, exclusive=True)
    either.job("long", at=2, limit=DAY)
    assert either.status("whole", at=2)["estimatedStart"] == moment(30)
    assert (either.nodes("whole"), either.nodes("long"), either.starts("long")) == (["n2"], ["n1"], [2])


@pytest.mark.parametrize("nodes", [3, 60])
@pytest.mark.parametrize("wants", [{"exclusive": True}, {"cpu": 4}, {"requirements": "RunningPods == 0"}])
def test_the_held_node_is_the_one_that_frees_soonest(nodes, wants):
    world = World(order="fifo")
    for number in range(nodes):
        world.node(f"n{number:02}", 4)
        limit = 10 if number == nodes - 2 else 20 + number
        world.job(f"busy-{number}", 3, walltime=f"{limit}m")
    world.job("whole", **wants)
    assert holders(world) == {"whole": [f"n{nodes - 2:02}"]}
    assert world.status("whole")["estimatedStart"] == moment(10)


@pytest.mark.parametrize(
    "never", [{"cpu": 9}, {"requirements": "HasMagic"}, {"nodes": 2}, {"user": "capped"}, {"suspend": True}]
)
def test_a_job_that_can_never_run_holds_nothing(fifo, never):
    fifo.node("n1", 4)
    fifo.policy("JobLimit", "cap", when='MY.User == "capped"', max={"cpu": 3})
    fifo.job("a", 1, limit=10)
    fifo.job("never", **{"cpu": 4} | never)
    fifo.job("long", 3, limit=DAY)
    assert (fifo.starts("never"), fifo.starts("long")) == ([], [0])


def test_holds_go_round_users_and_a_gangs_counts_as_one():
    world = World(order="fifo", holds=3)
    for number in range(8):
        world.node(f"n{number}", 2)
    world.job("fill", 2, array="1-8", walltime="1h")
    for number in range(3):
        world.job(f"ann-{number}", 2, walltime=f"{number + 1}h", user="ann")
    world.job("bob", 2, nodes=3, user="bob")
    assert {name: len(nodes) for name, nodes in holders(world).items()} == {"ann-0": 1, "ann-1": 1, "bob": 3}


@pytest.mark.parametrize(("age", "holder"), [(7, "cheap"), (9, "costly")])
def test_a_hold_follows_the_order_until_it_is_old(age, holder):
    world = World()
    world.node("n1", 4)
    world.job("busy", 4, walltime="20h")
    world.job("costly", 3, walltime="20h", user="ann")
    assert list(holders(world)) == ["costly"]
    world.now += age * 3600
    world.job("cheap", 3, walltime="10m", user="bob")
    assert list(holders(world)) == [holder]


def test_an_old_hold_survives_an_edit_and_a_change_of_policy():
    world = World()
    world.node("n1", 4)
    world.job("busy", 4, walltime="20h")
    world.job("costly", 3, walltime="20h", user="ann")
    world.run()
    world.now += 9 * 3600
    world.job("costly", 3, walltime="21h", user="ann")
    world.run()
    world.policy("JobLimit", "cap", max={"cpu": 100})
    world.job("cheap", 3, walltime="10m", user="bob")
    assert list(holders(world)) == ["costly"]


@pytest.mark.parametrize(("dedicated", "tainted"), [(False, 2), (True, 8)])
def test_holds_taint_only_a_share_of_the_shared_nodes(dedicated, tainted):
    world = World()
    world.node_policy("all", dedicated=dedicated)
    for number in range(8):
        world.node(f"n{number}", 2)
    world.job("fill", 2, array="1-8", walltime="1h")
    world.run()
    world.job("gang", 2, nodes=8)
    assert len(holders(world)["gang"]) == 8
    assert len(world.scheduler.holds.to_taint()) == tainted


def test_an_unknown_end_is_put_at_an_hour_and_doubled_when_outlived():
    world = World(order="fifo")
    world.node("n1", 4)
    world.job("open-ended")
    world.job("whole", exclusive=True)
    assert world.status("whole")["estimatedStart"] == moment(60)
    world.now += 61 * 60
    assert world.status("whole")["estimatedStart"] == moment(120)


def test_a_hold_that_makes_no_progress_moves():
    world = World(order="fifo")
    for name in ("n1", "n2"):
        world.node(name, 4)
    world.job("open-ended", 3, array="1-2")
    world.job("whole", exclusive=True)
    assert holders(world) == {"whole": ["n1"]}
    world.now += holds.PATIENCE - 1
    assert holders(world) == {"whole": ["n1"]}
    world.now += 1
    assert holders(world) == {"whole": ["n2"]}


def test_a_hold_with_nowhere_to_move_lapses_and_comes_back(fifo):
    fifo.node("n1", 4)
    fifo.job("open-ended", runs=20 * HOUR)
    fifo.job("whole", exclusive=True)
    fifo.job("first", at=1, runs=10)
    fifo.job("second", at=8 * HOUR, runs=10, limit=DAY)
    assert fifo.starts("first") == [holds.PATIENCE / 60]
    assert fifo.starts("second") == [19 * HOUR]  # after twice the patience


def test_a_gang_is_whole_or_absent(either):
    for number in range(4):
        either.node(f"n{number}", 1)
    either.job("a", nodes=3, limit=10)
    either.job("b", nodes=3, limit=10)
    either.job("five", nodes=5)
    assert (len(set(either.nodes("a"))), either.starts("a"), either.starts("b")) == (3, [0], [10])
    assert either.end_of("five").startswith("Waiting Unsatisfiable: needs 5 nodes")


def test_a_gang_fails_and_retries_as_one(fifo):
    for number in range(4):
        fifo.node(f"n{number}", 1)
    fifo.job("gang", nodes=3, retries=1, sim={"fail-ranks": "1", "exit-code": "1,0"})
    assert [run.nodes for run in fifo.runs("gang")] == [("n0", "n1", "n2"), ("n0", "n2", "n3")]
    assert fifo.outcomes("gang") == ["TaskFailed", "Succeeded"]


def test_a_gang_that_cannot_be_created_gives_back_every_node():
    world = World(order="fifo")
    for number in range(3):
        world.node(f"n{number}", 1)
    world.job("gang", nodes=3)
    world.scheduler.withdraw(world.attempt("gang"), world.now)
    world.job("gang", nodes=3, suspend=True)
    assert len(world.place("other", nodes=3)) == 3
    assert world.status("gang")["tasks"] == {"total": 1, "running": 0, "succeeded": 0, "failed": 0}


def test_a_gang_gathers_nodes_against_a_stream(fifo):
    for number in range(3):
        fifo.node(f"n{number}", 1)
        fifo.job(f"busy-{number}", limit=10 * (number + 1))
    fifo.job("gang", nodes=3, at=1, limit=10)
    fifo.job("stream", at=2, limit=15, array="1-9")
    assert (fifo.starts("gang"), fifo.starts("stream")[:2]) == ([30], [10, 40])


def test_an_open_range_shrinks_to_spare_a_holder(fifo):
    fifo.node("n1", 8)
    fifo.job("busy", 3, limit=20)
    fifo.job("holder", 6, limit=10)
    fifo.job("range", "1+", limit=100)
    assert (fifo.starts("range"), fifo.runs("range")[0].millicores, fifo.starts("holder")) == (
        [0],
        2000,
        [20],
    )


def test_a_gang_fills_tiers_node_by_node_with_equal_grants(either):
    for name, cores in (("best-1", 8), ("best-2", 8), ("good", 3), ("other", 16)):
        either.node(name, cores, labels={"kind": name[:4]})
    either.policy("Queue", "default", prefer=['TARGET.kind == "best"', 'TARGET.kind == "good"'])
    either.job("busy", 8, limit=2)
    either.job("gang", "2-6", at=1, nodes=2)
    (run,) = either.runs("gang")
    assert (run.start, run.nodes, run.millicores) == (60, ("best-2", "good"), 3000)


@pytest.mark.parametrize("user", ["stream", "ann"])
def test_a_gang_of_whole_nodes_starts_within_hours_against_an_endless_array(fair, user):
    for number in range(4):
        fair.node(f"n{number}", 4)
    for number in range(16):
        fair.job(f"first-{number}", runs=1 + 2 * number, user="stream")
    fair.job("stream", array="1-1000000", runs=37, user="stream")
    fair.job("gang", at=5, exclusive=True, nodes=3, limit=2 * DAY, user=user)
    assert fair.status("gang", at=5 * HOUR)["state"] == "Running"
