"""Evictions for a higher queue."""

import pytest

from tests.support.rehearsal import Rehearsal
from tests.support.world import GPU, World


@pytest.fixture
def site():
    site = Rehearsal()
    site.policy("Queue", "low", preemptible=True)
    site.policy("Queue", "high", priority=1)
    return site


def evicted(site):
    return sorted(run.job.name for run in site.results.runs if run.outcome == "Preempted")


@pytest.mark.parametrize(("gpus", "victims", "start"), [(8, 0, 100), (3, 0, 100), (2, 2, 1), (1, 1, 1)])
def test_only_an_eviction_that_starts_the_job_is_made(site, gpus, victims, start):
    for name in ("n1", "n2", "n3", "n4"):
        site.node(name, 16, more={GPU: 8})
        for queue, tasks in (("high", "1-6"), ("low", "1-2")):
            where = f'Machine == "{name}"'
            site.job(
                f"{queue}-{name}", needs={GPU: 1}, array=tasks, queue=queue, requirements=where, limit=100
            )
    site.job("new", at=1, needs={GPU: gpus}, queue="high", limit=10)
    assert (len(evicted(site)), site.starts("new")) == (victims, [start])
    assert {job.state for job in site.results.jobs} == {"Succeeded"}  # with no retries to spend


def test_the_victims_are_the_fewest_and_then_the_newest(site):
    for number in range(30):
        site.node(f"n{number:02}", 4)
    site.job("small", 1, array="1-116", queue="low", limit=100)
    site.job("old", 2, at=1, queue="low", limit=100)
    site.job("new", 2, at=2, queue="low", limit=100)
    site.job("high", 2, at=3, queue="high", limit=10)
    assert evicted(site) == ["new"]


def test_the_fewest_victims_are_found_where_two_resources_are_short(site):
    site.node("n1", 12, "12Gi")
    for name, cores, memory in (("cores", 6, 1), ("memory", 1, 6), ("both", 4, 4), ("little", 1, 1)):
        site.job(name, cores, needs={"memory": f"{memory}Gi"}, queue="low", limit=100)
    site.job("high", 7, at=1, needs={"memory": "7Gi"}, queue="high", limit=10)
    assert evicted(site) == ["cores", "memory"]


def test_a_gang_and_an_exclusive_job_evict_all_that_they_need_or_nothing(site):
    for name in ("n1", "n2", "n3"):
        site.node(name, 2)
    site.job("kept", 2, limit=100)
    site.job("low", at=1, array="1-4", queue="low", limit=100)
    site.job("pair", at=2, nodes=2, exclusive=True, queue="high", limit=10)
    site.job("three", at=20, nodes=3, queue="high", limit=10)
    assert (site.starts("pair"), site.starts("three")) == ([2], [100])
    assert [run.end / 60 for run in site.runs("low") if run.outcome == "Preempted"] == [2] * 4 + [100] * 2


@pytest.mark.parametrize(
    "spec", [{"queue": "low"}, {"queue": "default"}, {"queue": "high", "user": "capped"}]
)
def test_no_eviction_for_an_equal_queue_or_a_job_at_its_limit(site, spec):
    site.node("n1", 2)
    site.policy("JobLimit", "cap", when='MY.User == "capped"', max={"tasks": 1})
    site.job("own", limit=100, user="capped")
    site.job("low", queue="low", limit=100)
    site.job("new", at=1, **spec)
    assert (evicted(site), site.starts("new")) == ([], [100])


def test_a_victim_that_is_not_rerunnable_fails(site):
    site.node("n1", 1)
    site.job("low", queue="low", limit=100, rerunnable=False)
    site.job("high", at=1, queue="high")
    assert site.end_of("low") == "Failed TaskFailed: the task was preempted by a higher queue"


def test_while_a_victim_stops_no_other_is_chosen_and_nobody_takes_its_room():
    world = World()
    world.node("n1", 4)
    world.policy("Queue", "low", preemptible=True)
    world.policy("Queue", "high", priority=1)
    world.place("low", array="1-100", queue="low")
    world.job("high", 2, queue="high")
    first, second = world.scheduler.schedule(world.now).stops
    world.scheduler.finish(first, first.stopping, world.now)
    assert world.scheduler.schedule(world.now + 5)[:2] == ([], [])
    world.scheduler.finish(second, second.stopping, world.now)
    assert [attempt.job.name for attempt in world.run()] == ["high"]
