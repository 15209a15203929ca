"""`berth release`, under the service account of the chart's hook."""

import subprocess
import sys

from berth.api import names
from tests.support.cluster import SYSTEM_NAMESPACE, pod_manifest


def release(cluster, *flags):
    kubeconfig = cluster.chart_kubeconfig("berth-release")
    command = [sys.executable, "-m", "berth", "release", "--kubeconfig", kubeconfig, *flags]
    command += ["--state-namespace", SYSTEM_NAMESPACE]
    return subprocess.run(command, capture_output=True, text=True)


def taints(*keys):
    return [{"key": key, "effect": "NoSchedule"} for key in keys]


def test_it_removes_berths_marks_and_no_others(cluster):
    cluster.add_node("marked", taints=taints(*names.TAINTS, "theirs"))
    cluster.add_node("clean")
    for name, others in (("kept", ["example.com/theirs"]), ("deleted", [])):
        pod = pod_manifest(name)
        pod["metadata"]["finalizers"] = [names.OUTCOME_FINALIZER, *others]
        cluster.create(pod)
    cluster.delete("pod", "deleted")

    result = release(cluster)
    assert (result.returncode, result.stdout) == (0, "nodes released: 1\npods released: 2\n"), result.stderr
    assert cluster.get("node", "marked")["spec"]["taints"] == taints("theirs")
    assert [pod["metadata"]["finalizers"] for pod in cluster.list("pods")] == [["example.com/theirs"]]
    assert release(cluster).stdout == "nodes released: 0\npods released: 0\n"


def test_it_touches_nothing_while_an_operator_leads(cluster):
    cluster.add_node("marked", taints=taints(names.HOLD_TAINT))
    metadata = {"name": names.STATE_NAME, "namespace": SYSTEM_NAMESPACE}
    held = {"holderIdentity": "berth-0", "leaseDurationSeconds": 3600}
    cluster.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": held}
    )

    result = release(cluster, "--wait=2")
    assert result.returncode
    assert "an operator still holds the Lease berth-system/berth (berth-0)" in result.stderr
    assert cluster.get("node", "marked")["spec"]["taints"] == taints(names.HOLD_TAINT)
