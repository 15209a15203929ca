"""The simulated kubelet, against the real API server."""

from berth.sandbox.nodes import REJECT
from tests.support.cluster import pod_manifest

KEEP = ["example.com/keep"]
INSTANT = {"berth.dev/sim-runtime": "0s"}


def phase(cluster, name, *phases):
    cluster.wait_for(lambda: cluster.status("pod", name)["phase"] in phases, f"{name} to be {phases}")
    return cluster.status("pod", name)


def ending(cluster, name):
    status = phase(cluster, name, "Succeeded", "Failed")
    terminated = status["containerStatuses"][0]["state"]["terminated"]
    return status["phase"], terminated["exitCode"], terminated["reason"]


def add_kept_pod(cluster, name, node):
    pod = pod_manifest(name, node)
    pod["metadata"]["finalizers"] = KEEP
    cluster.create(pod)


def catch_up(cluster):
    """Returns once the kubelet has seen every earlier change to a node or a pod."""
    name = f"marker-{len(cluster.list('nodes'))}"
    cluster.add_node(name)
    cluster.add_pod(name, name)
    phase(cluster, name, "Running")


def test_a_pod_runs_and_ends_as_it_is_told(cluster):
    cluster.add_node("n1")
    cluster.add_pod("long", "n1")
    cluster.add_pod("sleeper", "n1", command=["sh", "-c", "sleep 0.1"])
    cluster.add_pod("failing", "n1", annotations={**INSTANT, "berth.dev/sim-exit-code": "3"})
    cluster.add_pod("fat", "n1", limits={"memory": "1Gi"}, annotations={"berth.dev/sim-memory": "2Gi"})
    cluster.add_pod("late", "n1", activeDeadlineSeconds=1)
    cluster.add_pod("punctual", "n1", command=["sleep", "1"], activeDeadlineSeconds=1)
    cluster.add_pod("service", "n1", annotations=INSTANT, restartPolicy="Always")
    cluster.add_pod("garbled", "n1", annotations={"berth.dev/sim-runtime": "soon"})

    assert ending(cluster, "sleeper") == ending(cluster, "punctual") == ("Succeeded", 0, "Completed")
    assert ending(cluster, "failing") == ("Failed", 3, "Error")
    assert ending(cluster, "fat") == ("Failed", 137, "OOMKilled")
    assert ending(cluster, "late") == ("Failed", 143, "Error")
    assert cluster.status("pod", "late")["reason"] == "DeadlineExceeded"
    assert ending(cluster, "garbled") == ("Failed", 128, "StartError")
    for name in ("long", "service"):
        status = phase(cluster, name, "Running")
        assert status["containerStatuses"][0]["state"] == {"running": {"startedAt": status["startTime"]}}


def test_a_pod_that_does_not_fit_is_rejected_until_room_is_freed(cluster):
    cluster.add_node("n1", 4, extended={"nvidia.com/gpu": 1}, allocatable={"cpu": "3830m"})
    cluster.add_pod("first", "n1", requests={"cpu": 3})
    cluster.add_pod("second", "n1", requests={"cpu": 1})
    cluster.add_pod("gpus", "n1", limits={"nvidia.com/gpu": 2})
    status = phase(cluster, "second", "Failed")
    assert status["reason"] == "OutOfcpu"
    assert status["message"].endswith("cpu, requested: 1000, used: 3000, capacity: 3830")
    assert phase(cluster, "gpus", "Failed")["reason"] == "OutOfnvidia.com/gpu"

    cluster.delete("pod", "first", force=True)
    cluster.add_pod("third", "n1", requests={"cpu": "3830m"})
    assert phase(cluster, "third", "Running", "Failed")["phase"] == "Running"


def test_a_node_rejects_as_many_pods_as_its_annotation_says(cluster):
    cluster.add_node("n1", annotations={REJECT: "2"})
    for name in "abc":
        cluster.add_pod(name, "n1")
    reasons = [phase(cluster, name, "Running", "Failed").get("reason") for name in "abc"]
    assert reasons == ["OutOfcpu", "OutOfcpu", None]
    cluster.wait_for(lambda: REJECT not in cluster.get("node", "n1")["metadata"].get("annotations", {}))


def test_an_unpullable_pod_waits_and_can_be_deleted(cluster):
    cluster.add_node("n1")
    cluster.add_pod("a", "n1", image="example.com/unpullable:1")
    state = cluster.wait_for(lambda: cluster.status("pod", "a")["containerStatuses"][0]["state"])
    assert (cluster.status("pod", "a")["phase"], state["waiting"]["reason"]) == (
        "Pending",
        "ImagePullBackOff",
    )
    cluster.delete("pod", "a")
    cluster.wait_for(lambda: cluster.get("pod", "a") is None)


def test_a_deleted_pod_ends_before_it_goes(cluster):
    cluster.add_node("n1")
    for name, force in (("polite", False), ("forced", True)):
        add_kept_pod(cluster, name, "n1")
        phase(cluster, name, "Running")
        cluster.delete("pod", name, force=force)
        assert ending(cluster, name) == ("Failed", 143, "Error")
        cluster.patch("pod", name, {"metadata": {"finalizers": None}})
    cluster.wait_for(lambda: not cluster.list("pods"))


def test_a_node_that_is_not_ready_does_nothing_until_it_is(cluster):
    cluster.add_node("n1")
    cluster.add_pod("old", "n1")
    phase(cluster, "old", "Running")
    cluster.set_ready("n1", False)
    catch_up(cluster)
    cluster.delete("pod", "old")
    cluster.add_pod("new", "n1")
    catch_up(cluster)
    assert [cluster.status("pod", name)["phase"] for name in ("old", "new")] == ["Running", "Pending"]

    cluster.set_ready("n1", True)
    phase(cluster, "new", "Running")
    cluster.wait_for(lambda: cluster.get("pod", "old") is None)


def test_a_bare_node_is_adopted_unless_it_opts_out(cluster):
    def bare(name, **metadata):
        status = {"capacity": {"cpu": "2", "memory": "1Gi"}, "allocatable": {"cpu": "1500m"}}
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, **metadata}, "status": status}

    cluster.apply(bare("real", annotations={"berth.dev/sim-kubelet": "false"}), bare("n1"))
    cluster.add_pod("elsewhere", "real")
    cluster.add_pod("a", "n1")
    phase(cluster, "a", "Running")
    expected = {"cpu": "1500m", "memory": "1Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    assert cluster.status("node", "n1")["allocatable"] == expected
    assert "conditions" not in cluster.status("node", "real")
    assert "startTime" not in cluster.status("pod", "elsewhere")


def test_a_restarted_kubelet_remembers_what_runs(cluster):
    cluster.add_node("n1", 1)
    cluster.add_pod("z-first", "n1", requests={"cpu": 1})
    before = phase(cluster, "z-first", "Running")
    cluster.plane.children["kubelet"].kill()
    cluster.add_pod("a-second", "n1", requests={"cpu": 1})
    cluster.plane.restart("kubelet")
    assert phase(cluster, "a-second", "Running", "Failed").get("reason") == "OutOfcpu"
    assert cluster.status("pod", "z-first") == before
