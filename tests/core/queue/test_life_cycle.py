"""Arrays, dependencies, retries and the record that a restart reads."""

import pytest

from berth.core import jobs, record
from berth.core.jobs import MAX_REQUEUES, Ending, Outcome
from tests.support.objects import job
from tests.support.rehearsal import DAY, peak
from tests.support.world import GI, World


def after(*names, state="Succeeded"):
    return [{"job": name, "state": state} for name in names]


def test_an_array_keeps_to_max_parallel_and_throttled_tasks_hold_nothing(either):
    either.node("n1", 41)
    either.job("array", array="1-320", maxParallel=40, limit=10)
    either.job("other", at=1, limit=DAY)
    assert peak(either.runs("array")) == 40
    assert sorted(run.task for run in either.runs("array")) == list(range(1, 321))
    assert either.starts("other") == [1]


def test_max_parallel_counts_retries_that_wait_in_another_line(either):
    for name in ("n1", "n2"):
        either.node(name, 4)
    either.job(
        "array", array="1-9", maxParallel=2, retries=1, sim={"fail-indexes": "1-5", "exit-code": "1,0"}
    )
    assert (peak(either.runs("array")), len(either.runs("array"))) == (2, 14)


def test_an_array_ends_when_all_its_tasks_have(fifo):
    fifo.node("n1", 1)
    fifo.job("array", array="1-7:2,20", limit=1, sim={"fail-indexes": "1,5-7"})
    assert fifo.status("array", at=2)["state"] == "Running"
    status = fifo.status("array", at=5)
    assert (status["state"], status["finishedIndexes"]) == ("Failed", "1-7:2,20")
    assert (status["failedIndexes"], status["tasks"]["failed"]) == ("1,5-7:2", 3)


def test_status_caps_the_failed_ranges(monkeypatch, fifo):
    monkeypatch.setattr(record, "MAX_FAILED_RANGES", 3)
    fifo.node("n1", 20)
    fifo.job("array", array="1-20", sim={"fail-indexes": "1-20:2"})
    status = fifo.status("array", at=1)
    assert (status["failedIndexes"], status["tasks"]["failed"]) == ("1,3,5", 10)


def test_dependents_follow_the_outcome_even_of_a_deleted_job(either):
    either.node("n1", 4)
    either.job("a", runs=1, ttlSecondsAfterFinished=0)
    either.job("b", runs=5, sim={"exit-code": "1"})
    either.job("c", after=after("a", "b"))
    either.job("d", after=after("c"))
    either.job("e", after=after("b", state="Finished") + after("a"))
    either.job("rescue", after=after("b", state="Failed"))
    assert either.status("c", at=2)["message"] == "waits for job b to end"
    for name in "cd":
        assert either.end_of(name).startswith("Failed DependencyFailed")
        assert "job b to succeed" in either.end_of(name)
    assert either.starts("e") == either.starts("rescue") == [5]


def test_a_cycle_and_a_missing_job_are_named(fifo):
    fifo.node("n1", 4)
    fifo.job("a", after=after("b"))
    fifo.job("b", after=after("a"))
    fifo.job("c", after=after("typo"))
    fifo.job("d", after=after("late"))
    fifo.job("late", at=5, runs=1)
    assert fifo.end_of("a").endswith("a -> b -> a")
    assert "job typo, which does not exist" in fifo.end_of("c")
    assert fifo.starts("d") == [6]


def test_memory_grows_after_each_kill_with_the_ratio_applied(either):
    either.node("n1", 8)
    either.policy("JobLimit", "ratio", memoryPerCore={"max": "2Gi"})
    either.job("grows", needs={"memory": "2Gi"}, retries=2, memoryGrowth=2, sim={"memory": "7Gi"})
    either.job("exits", needs={"memory": "2Gi"}, retries=1, memoryGrowth=2, sim={"exit-code": "1"})
    assert [(run.millicores, run.memory / GI) for run in either.runs("grows")] == [
        (1000, 2),
        (2000, 4),
        (4000, 8),
    ]
    assert either.outcomes("grows") == ["OutOfMemory", "OutOfMemory", "Succeeded"]
    assert [run.memory / GI for run in either.runs("exits")] == [2, 2]
    assert either.end_of("exits").startswith("Failed TaskFailed: the task exited with status 1")


@pytest.mark.parametrize(("cores", "nodes", "start"), [(4, ["n1", "n2"], 30), (1, ["n1", "n1"], 1)])
def test_a_retry_takes_the_same_node_only_if_no_other_could_ever_do(fifo, cores, nodes, start):
    fifo.node("n1", 4)
    fifo.node("n2", cores)
    fifo.job("busy", cores, limit=30, requirements='Machine == "n2"')
    fifo.job("flaky", 2, retries=1, sim={"exit-code": "1,0"})
    assert (fifo.nodes("flaky"), fifo.starts("flaky")[1]) == (nodes, start)


def test_walltime_ends_a_longer_run_and_not_an_exact_one(fifo):
    fifo.node("n1", 4)
    fifo.policy("Queue", "default", defaults={"walltime": "10m"}, maxWalltime="1h")
    fifo.job("exact", runs=10)
    fifo.job("over", runs=11)
    fifo.job("greedy", limit=61)
    assert [(run.end, run.outcome) for run in fifo.results.runs] == [
        (600, "Succeeded"),
        (600, "WalltimeExceeded"),
    ]
    assert fifo.end_of("greedy").startswith("Failed Rejected")


def test_evictions_spend_no_retry_and_are_bounded():
    world = World()
    world.node("n1")
    world.job("a")
    for _ in range(MAX_REQUEUES + 1):
        assert world.where("a") == "n1"
        world.finish("a", outcome=Outcome.EVICTED)
    assert world.status("a")["state"] == "Failed"


def test_suspend_lets_tasks_finish_and_cancel_stops_them():
    world = World()
    world.node("n1", 2)
    world.place("a", array="1-9")
    world.job("a", array="1-9", suspend=True)
    assert world.scheduler.schedule(world.now).stops == []
    world.finish("a")
    assert world.status("a")["state"] == "Suspended"
    assert world.place("a", array="1-9") == ["n1", "n1"]
    world.job("a", array="1-9", cancel=True)
    for attempt in world.scheduler.schedule(world.now).stops:
        world.scheduler.finish(attempt, attempt.stopping, world.now)
    status = world.status("a")
    assert (status["state"], status["finishedIndexes"]) == ("Cancelled", "1-2")


def test_a_restart_repeats_no_task_and_keeps_the_retries_spent():
    before, spec = World(), {"array": "1-1000000", "retries": 1}
    before.node("n1", 3)
    before.job("a", **spec)
    for attempt, outcome in zip(
        before.run(), (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.SUCCEEDED), strict=True
    ):
        before.scheduler.finish(attempt, Ending(outcome), before.now)
    status = record.status_of(before.jobs["a"], None, None, [], before.now)
    assert len(repr(status)) < 1000
    restarted = World()
    restarted.node("n1", 3)
    restarted.scheduler.set_job(job("a", **spec) | {"status": status}, restarted.now)
    assert [(each.index, each.number) for each in restarted.run()] == [(2, 2), (4, 1), (5, 1)]


def test_a_job_whose_record_cannot_be_read_runs_nothing():
    world = World()
    world.node("n1")
    status = {"array": "1-9", "finishedIndexes": "3-99"}
    broken = world.scheduler.set_job(job("a", array="1-9") | {"status": status}, world.now)
    assert (world.run(), broken.state) == ([], "Failed")


def test_retries_that_wait_hold_back_new_tasks_so_that_the_status_stays_small(monkeypatch, fifo):
    monkeypatch.setattr(jobs, "MAX_RETRYING", 3)
    fifo.node("n1", 1)
    fifo.node("n2", 1)
    fifo.job("busy", limit=60)
    fifo.job("array", array="1-10", retries=1, sim={"exit-code": "1,0"})
    assert fifo.status("array", at=59)["retrying"][0]["indexes"] == "1-3"
    assert (fifo.end_of("array"), len(fifo.runs("array"))) == ("Succeeded", 20)
