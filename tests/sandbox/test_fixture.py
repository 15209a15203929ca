"""The fixtures themselves: other tests are only as good as these."""

import pytest

from tests.support.cluster import SYSTEM_NAMESPACE, operator_faults, pod_manifest


def test_a_wipe_removes_what_a_test_leaves(cluster, baseline):
    cluster.add_node("n1", simulated=False)
    cluster.add_namespace("physics")
    stuck = pod_manifest("stuck", "n1")
    stuck["metadata"] |= {"namespace": "physics", "finalizers": ["example.com/keep"]}
    lease = {"name": "berth", "namespace": SYSTEM_NAMESPACE}
    cluster.create(stuck, {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease})
    cluster.patch("namespace", "default", {"metadata": {"labels": {"left": "over"}}})
    sleeper = cluster.plane.spawn("sleeper", ["sleep", "600"])

    baseline.restore()

    assert cluster.list("pods") == cluster.list("nodes") == cluster.list("leases", SYSTEM_NAMESPACE) == []
    assert cluster.get("namespace", "physics") is None
    assert "left" not in cluster.get("namespace", "default")["metadata"]["labels"]
    assert not sleeper.running
    cluster.add_namespace("physics")
    assert cluster.create(stuck)["status"]["phase"] == "Pending"


def test_a_time_out_shows_the_cluster(cluster):
    cluster.apply(pod_manifest("never-placed"))
    with pytest.raises(pytest.fail.Exception, match=r"(?s)waited 0 s for a miracle.*never-placed"):
        cluster.wait_for(lambda: cluster.status("pod", "never-placed")["startTime"], "a miracle", timeout=0)


def test_a_phase_can_be_set_by_hand(cluster):
    cluster.add_node("n1", simulated=False)
    cluster.add_pod("a", "n1")
    assert cluster.set_phase("a", "Running")["status"]["phase"] == "Running"
    status = cluster.set_phase("a", "Failed", exit_code=137, reason="OOMKilled")["status"]
    terminated = status["containerStatuses"][0]["state"]["terminated"]
    assert (status["phase"], terminated["exitCode"], terminated["reason"]) == ("Failed", 137, "OOMKilled")


def test_the_operator_has_only_the_charts_rights_and_a_refusal_is_noticed(cluster):
    assert cluster.kubectl("get", "nodes", kubeconfig=cluster.operator_kubeconfig).returncode == 0
    refused = cluster.kubectl("delete", "crd", "absent", kubeconfig=cluster.operator_kubeconfig, check=False)
    assert operator_faults(f"started\n{refused.stderr}") == [refused.stderr.strip()]
    assert operator_faults("Traceback (most recent call last):\n")
    assert not operator_faults('pods "a" is forbidden: exceeded quota\n')
