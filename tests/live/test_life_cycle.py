"""From submission to deletion: arrays, dependencies, retries, walltime, and the user's own commands."""

from berth.api import names
from berth.api.units import parse_time
from tests.support.live import endless, environment, resources, timed
from tests.support.objects import manifest


def by_attempt(pods):
    return sorted(pods, key=lambda pod: int(environment(pod)["BERTH_ATTEMPT"]))


def test_an_array_keeps_to_max_parallel_and_runs_each_index_once(live):
    live.add_node("n1", cpu=64)
    live.start()
    live.create(timed("a", 0.3, {"fail-indexes": "7"}, array="1-80", maxParallel=20))
    most = 0

    def ended():
        nonlocal most
        most = max(most, sum(pod["status"]["phase"] in ("Pending", "Running") for pod in live.pods("a")))
        return live.status("job", "a")["state"] == "Failed"

    live.wait_for(ended)
    assert 0 < most <= 20
    assert sorted(int(environment(pod)["BERTH_INDEX"]) for pod in live.pods("a")) == list(range(1, 81))
    status = live.status("job", "a")
    assert (status["failedIndexes"], status["tasks"]["succeeded"]) == ("7", 79)


def test_dependencies_outlive_the_jobs_that_they_name(live):
    live.add_node("n1")
    live.start()
    live.create(
        timed("a", 0.1, ttlSecondsAfterFinished=0),
        endless("b"),
        endless("c", after=[{"job": "a"}, {"job": "b"}]),
        endless("d", after=[{"job": "c"}]),
        endless("e", after=[{"job": "a"}, {"job": "b", "state": "Finished"}]),
        endless("orphan", after=[{"job": "nobody"}]),
    )
    live.wait_for(lambda: not live.get("job", "a") and not live.pods("a"), "the time to live")
    live.restart()
    live.runs("b")
    live.finish("b", "Failed")
    live.runs("e")
    for name in "cd":
        assert "b" in live.reaches(name, "Failed", "DependencyFailed")["message"].replace(",", " ").split()
    assert "nobody" in live.waits("orphan", "Dependency")["message"]


def test_retries_grow_memory_and_move_on(live):
    live.add_node("n1", cpu=8)
    live.add_node("n2", cpu=8)
    live.create(manifest("JobLimit", "ratio", memoryPerCore={"max": "2Gi"}))
    live.start()
    growing = {"retries": 2, "memoryGrowth": 2, "reservations": {"memory": "2Gi"}}
    live.create(
        timed("hungry", 0.2, {"memory": "7Gi"}, **growing),
        timed("broken", 0.1, {"exit-code": "1"}, **growing),
        timed("starved", 5, {"memory": "7Gi"}, reservations={"memory": "2Gi"}),
    )
    live.reaches("hungry", "Succeeded")
    tries = [resources(pod)["requests"] for pod in by_attempt(live.pods("hungry"))]
    assert tries == [{"cpu": str(cores), "memory": f"{2 * cores}Gi"} for cores in (1, 2, 4)]
    assert live.reaches("broken", "Failed", "TaskFailed")["failure"]["exitCode"] == 1
    first, second, third = by_attempt(live.pods("broken"))
    assert first["spec"]["nodeName"] != second["spec"]["nodeName"]
    assert resources(third)["requests"]["memory"] == "2Gi"
    live.reaches("starved", "Failed", "OutOfMemory")


def test_a_gang_fails_and_retries_as_one(live):
    for name in ("n1", "n2", "n3"):
        live.add_node(name)
    live.start()
    live.submit(endless("g", nodes=2, retries=1), 2)
    for attempt in "12":
        members = live.wait_for(
            lambda attempt=attempt: (
                [environment(pod)["BERTH_ATTEMPT"] for pod in live.running("g")] == [attempt] * 2
                and live.running("g")
            )
        )
        live.set_phase(members[0]["metadata"]["name"], "Failed")
    live.reaches("g", "Failed", "TaskFailed")
    assert not live.running("g")


def test_walltime_with_the_queues_default_and_maximum(live):
    live.add_node("n1")
    live.create(manifest("Queue", "default", defaults={"walltime": "1s"}, maxWalltime="1h"))
    live.start()
    live.create(endless("overdue"), endless("greedy", walltime="2h"))
    live.reaches("overdue", "Failed", "WalltimeExceeded")
    assert "1h" in live.reaches("greedy", "Failed", "Rejected")["message"]


def test_suspend_resume_and_cancel(live):
    live.add_node("n1", cpu=2)
    live.start()
    live.submit(endless("a", array="1-10"), 2)
    live.edit("a", suspend=True)
    live.wait_for(lambda: live.status("job", "a")["observedGeneration"] == 2)
    assert len(live.running("a")) == 2
    live.finish("a")
    live.reaches("a", "Suspended")
    assert len(live.pods("a")) == 2
    live.edit("a", suspend=False)
    live.runs("a", 2)
    live.edit("a", cancel=True)
    status = live.reaches("a", "Cancelled")
    assert status["tasks"]["succeeded"] == 2
    assert parse_time(status["completionTime"]) >= parse_time(status["startTime"])
    assert not live.running("a")


def test_a_lost_node_requeues_only_what_is_rerunnable(live):
    live.add_node("n1")
    live.start()
    live.submit(endless("again"))
    live.submit(endless("once", rerunnable=False))
    live.add_node("n2")
    live.delete("node", "n1")
    live.wait_for(lambda: [pod["spec"]["nodeName"] for pod in live.running("again")] == ["n2"])
    live.reaches("once", "Failed")


def test_work_that_ends_while_the_operator_is_down_is_not_run_again(live):
    live.add_node("n1")
    live.start("--lease-seconds=2")
    live.submit(endless("a", exclusive=True))
    live.kill_operator()
    live.finish("a")
    live.delete("pod", live.pods("a")[0]["metadata"]["name"], force=True)
    assert live.taints("n1") == {names.EXCLUSIVE_TAINT}
    live.start()
    live.reaches("a", "Succeeded")
    live.has_taints("n1")
    live.wait_for(lambda: not live.pods("a"))


def test_only_the_latest_ended_pods_are_kept(live):
    live.add_node("n1")
    live.start("--keep-pods=2")
    live.create(timed("many", 0, array="1-5", maxParallel=1))
    live.reaches("many", "Succeeded")

    def kept():
        return {pod["metadata"]["labels"][names.INDEX_LABEL] for pod in live.pods("many")}

    live.wait_for(lambda: kept() == {"4", "5"}, "the older pods to be deleted")
