"""One install, from `helm install` to `helm uninstall`, with real containers. The tests run in order.

The file's name keeps it out of `make test`; run.sh names it.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from berth.api import crds, names
from berth.sandbox import admission
from berth.sandbox.errors import SandboxError
from tests.node.machine import NODE, publish_authority, real_node
from tests.support.cluster import ROOT, SYSTEM_NAMESPACE, Cluster, operator_faults
from tests.support.helm import CHART, helm
from tests.support.objects import job, manifest
from tests.support.users import bind, may

VALUES = {
    "image": {"repository": "localhost/berth", "tag": "test", "pullPolicy": "Never"},
    # The example scripts ask for two cores, which may be all that the machine has.
    "operator": {"resources": {"requests": {"cpu": "0"}}},
    "admission": {"resources": {"requests": {"cpu": "0"}}},
    "extender": {"enabled": True, "replicas": 1, "resources": {"requests": {"cpu": "0"}}},
}
OWN_PODS = 5
BUSYBOX = "localhost/busybox:test"
SCRIPTS = sorted(path for path in (ROOT / "examples/scripts").iterdir() if path.suffix != ".yaml")
SECONDS = 120


@pytest.fixture(scope="module")
def cluster():
    """The chart is installed, and alice has the edit role."""
    with real_node(Path(os.environ["BERTH_NODE_FOLDER"])) as plane:
        cluster = Cluster(plane)
        cluster.add_namespace(SYSTEM_NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
        for namespace in ("default", SYSTEM_NAMESPACE):
            publish_authority(plane, namespace)
        try:
            run_helm(cluster, "install", "berth", CHART, values=VALUES)
            # Helm does not wait for the API server to find the webhook's pods.
            cluster.wait_for(lambda: admission.is_refusing(plane), "the webhook")
            cluster.api.discover()  # or `job` would still mean batch/v1
            bind(cluster, "alice", "edit", "default")
            cluster.wait_for(lambda: may(cluster, "alice", "create", "jobs.berth.dev", "default"))
            cluster.alice = plane.user_kubeconfig("alice")
            yield cluster
        finally:
            print(cluster.kubectl("get", "events,pods", "--all-namespaces", check=False).stdout)
            print(berths_logs(cluster))


def run_helm(cluster, *words, values=None):
    helm(*words, "--wait", f"--timeout={SECONDS}s", values=values, kubeconfig=cluster.kubeconfig)


def berths_logs(cluster):
    words = ["--namespace", SYSTEM_NAMESPACE, "--selector=app.kubernetes.io/name=berth", "--tail=-1"]
    return cluster.kubectl("logs", *words, "--prefix", check=False).stdout


def berth(cluster, *words, exits=0):
    """The command line, as alice. Returns its output."""
    environment = os.environ | {"KUBECONFIG": str(cluster.alice)}
    command = [sys.executable, "-m", "berth", *words]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=SECONDS)
    assert result.returncode == exits, f"{result.stdout}{result.stderr}\n{cluster.describe()}"
    return result.stdout


def submit(cluster, name, script, **spec):
    container = {
        "name": "main",
        "image": BUSYBOX,
        "command": ["sh", "-c", script],
    }
    template = {"spec": {"containers": [container], "terminationGracePeriodSeconds": 2}}
    spec = {"reservations": {"cpu": "250m"}, **spec}
    cluster.apply(job(name, template=template, **spec), kubeconfig=cluster.alice)


def ending(cluster, name):
    cluster.wait_for(lambda: cluster.status("job", name)["completionTime"], f"the end of {name}", SECONDS)
    status = cluster.status("job", name)
    return status["state"], status.get("reason")


def pods_of(cluster, name):
    return cluster.list("pods", "default", f"{names.JOB_LABEL}={name}")


def assert_berth_is_well(cluster):
    pods = [
        pod for pod in cluster.list("pods", SYSTEM_NAMESPACE) if "deletionTimestamp" not in pod["metadata"]
    ]
    states = [
        (each["ready"], each["restartCount"]) for pod in pods for each in pod["status"]["containerStatuses"]
    ]
    assert states == [(True, 0)] * OWN_PODS
    logs = berths_logs(cluster)
    assert "serving admission" in logs
    assert not operator_faults(logs)


def test_a_job_completes_as_its_submitter_and_its_log_is_read(cluster):
    submit(cluster, "hello", "echo hello from $((6 * 7))", user="bob")
    assert ending(cluster, "hello") == ("Succeeded", None)
    assert cluster.get("job", "hello")["spec"]["user"] == "alice"
    assert berth(cluster, "logs", "hello") == "hello from 42\n"


def test_submit_streams_the_log_and_exits_with_the_jobs_status(cluster):
    command = ["sh", "-c", "echo first; sleep 1; echo last; exit 3"]
    output = berth(cluster, "submit", "--wait", "--image", BUSYBOX, "--", *command, exits=3)
    assert output == "first\nlast\n"


def test_admission_refuses_a_bad_expression(cluster):
    with pytest.raises(SandboxError, match=r"denied the request: spec\.requirements"):
        submit(cluster, "bad", "true", requirements="TARGET.Cpus >")


def test_the_kernel_enforces_a_memory_ratio(cluster):
    cluster.create(manifest("JobLimit", "ratio", when='MY.Name == "hog"', memoryPerCore={"max": "512Mi"}))
    cluster.wait_for(lambda: cluster.status("joblimit", "ratio")["conditions"])
    # The pauses are for containerd, which can miss a kill that comes just as a container starts or ends.
    submit(cluster, "hog", "sleep 1; dd if=/dev/zero of=/dev/null bs=200M count=1 || { sleep 1; exit 137; }")
    assert ending(cluster, "hog") == ("Failed", "OutOfMemory")
    (pod,) = pods_of(cluster, "hog")
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "128Mi"


def test_a_job_is_warned_at_its_walltime_and_then_killed(cluster):
    submit(cluster, "slow", "trap 'echo warned' TERM; while :; do sleep 3600 & wait; done", walltime="8s")
    assert ending(cluster, "slow") == ("Failed", "WalltimeExceeded")
    (pod,) = pods_of(cluster, "slow")
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 128 + signal.SIGKILL
    assert set(berth(cluster, "logs", "slow").splitlines()) == {"warned"}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_each_task_of_an_example_script_prints_its_own_index_and_cores(cluster, script):
    output = berth(cluster, "submit", "--wait", "--image", BUSYBOX, script)
    first = 0 if script.suffix == ".sub" else 1  # HTCondor counts from 0
    expected = [f"index {index} cores 2" for index in range(first, first + 3)]
    assert sorted(re.findall(r"index.*", output)) == expected


def test_an_upgrade_renews_the_crds_and_disturbs_no_job(cluster):
    assert_berth_is_well(cluster)
    submit(cluster, "long", "sleep 3600")
    cluster.wait_for(lambda: pods_of(cluster, "long")[0]["status"]["phase"] == "Running")
    (before,) = pods_of(cluster, "long")
    certificate = cluster.get("secret", "berth-admission", SYSTEM_NAMESPACE)["data"]
    # As if the installed chart were an older one, whose CRD lacked something.
    cluster.patch("crd", "jobs.berth.dev", {"spec": {"names": {"shortNames": ["bjob"]}}})

    run_helm(
        cluster, "upgrade", "berth", CHART, values=VALUES | {"pods": {"labels": {"generation": "second"}}}
    )
    cluster.wait_for(
        lambda: len(cluster.list("pods", SYSTEM_NAMESPACE)) == OWN_PODS, "the old pods to go", SECONDS
    )
    assert len(cluster.list("pods", SYSTEM_NAMESPACE, "generation=second")) == OWN_PODS
    assert "bjobs" in cluster.get("crd", "jobs.berth.dev")["spec"]["names"]["shortNames"]
    assert cluster.get("secret", "berth-admission", SYSTEM_NAMESPACE)["data"] == certificate
    submit(cluster, "later", "true")
    assert ending(cluster, "later") == ("Succeeded", None)
    (after,) = pods_of(cluster, "long")
    assert (after["metadata"]["uid"], after["status"]["phase"]) == (before["metadata"]["uid"], "Running")
    assert_berth_is_well(cluster)


def test_an_uninstall_leaves_the_records_and_none_of_berths_marks(cluster):
    def marks():
        taints = [taint["key"] for taint in cluster.get("node", NODE)["spec"].get("taints", ())]
        return {
            *taints,
            *(name for pod in cluster.list("pods") for name in pod["metadata"].get("finalizers", ())),
        }

    cluster.create(manifest("NodePolicy", "ours", allNodes=True, dedicated=True))
    cluster.wait_for(lambda: marks() == {names.DEDICATED_TAINT, names.OUTCOME_FINALIZER})
    jobs = {each["metadata"]["uid"] for each in cluster.list("job")}

    run_helm(cluster, "uninstall", "berth")
    cluster.wait_for(lambda: not cluster.list("pods", SYSTEM_NAMESPACE), "Berth's pods to go")
    assert marks() == set()
    assert {each["metadata"]["uid"] for each in cluster.list("job")} == jobs
    assert len(cluster.list("crd")) == len(crds.manifests())
    assert cluster.get("configmap", names.STATE_NAME, SYSTEM_NAMESPACE)
    assert pods_of(cluster, "long")[0]["status"]["phase"] == "Running"
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,secrets,services,"
    kinds += "mutatingwebhookconfigurations,flowschemas,priorityclasses,jobs.batch"
    assert (
        cluster.kubectl("get", kinds, "-A", "-o", "name", "-l", "app.kubernetes.io/name=berth").stdout == ""
    )

    cluster.delete("job", "long")
    cluster.wait_for(lambda: not pods_of(cluster, "long"), "the pod to go with its Job", SECONDS)
