"""Single faults, each at its worst moment. Nodes are not simulated where the test needs a pod to linger."""

import json
import os
import signal
import subprocess
import sys

import pytest

from berth.api import names
from berth.kube.errors import EXIT_UNREACHABLE
from tests.chaos.faults.outages import is_bind, is_create
from tests.chaos.rig import Replica
from tests.support.cluster import pod_manifest
from tests.support.live import Live, endless, timed
from tests.support.objects import TEMPLATE, job, manifest
from tests.support.proxy import Fault, FaultProxy


class Scene(Live):
    def __init__(self, cluster, proxy):
        super().__init__(cluster)
        self.proxy = proxy
        self.replica = Replica(cluster, proxy, ("--start-patience", "1"))

    def stop(self):
        assert self.replica.child.stop() == 0

    def resume(self):
        self.replica.child.start()

    def metric(self, *key):
        return self.replica.metrics()[key]

    def pod(self, name):
        """The job's only pod, once it is bound."""
        (pod,) = self.wait_for(lambda: [each for each in self.pods(name) if "nodeName" in each["spec"]])
        return pod["metadata"]["name"]

    def is_stopped(self, pod):
        self.wait_for(lambda: self.get("pod", pod)["metadata"]["deletionTimestamp"], f"{pod} to be deleted")

    def says(self, name, words):
        self.wait_for(lambda: words in self.status("job", name)["disruption"], f"{name} to say {words}")


@pytest.fixture
def scene(cluster, tmp_path):
    with FaultProxy(cluster.operator_kubeconfig, tmp_path) as proxy:
        yield Scene(cluster, proxy)


def test_each_lost_attempt_shows_in_status_and_a_metric_and_spends_no_retry(scene):
    scene.add_node("n1", annotations={"berth.dev/sim-reject": "1"})
    scene.create(endless("a"))
    scene.says("a", "refused by the kubelet")
    for force in (False, True):
        (pod,) = scene.runs("a")
        scene.delete("pod", pod["metadata"]["name"], force=force)
        scene.wait_for(lambda pod=pod: not scene.get("pod", pod["metadata"]["name"]))
        scene.says("a", "Evicted")
    scene.runs("a")
    scene.delete("node", "n1")
    scene.says("a", "lost its node")
    (history,) = scene.status("job", "a")["retrying"]
    assert (history["attempts"], history["failures"]) == (4, 0)
    assert scene.metric("berth_errors_total", "kubelet") == 1
    assert scene.metric("berth_attempts_ended_total", "Evicted") == 3


def test_refused_pods_are_explained_counted_and_retried_ever_more_slowly(scene):
    scene.add_node("n1", 64)
    scene.add_namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"})
    scene.add_namespace("full")
    quota = {"metadata": {"name": "none", "namespace": "full"}, "spec": {"hard": {"pods": "0"}}}
    scene.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    scene.wait_for(lambda: scene.status("resourcequota", "none", "full")["used"])
    unpullable = {"spec": {"containers": [{"name": "main", "image": "unpullable"}]}}
    causes = {"strict": "violates PodSecurity", "full": "exceeded quota", "default": "ImagePullBackOff"}
    for namespace in causes:
        scene.api.create(
            timed("a", 0.1, template=unpullable if namespace == "default" else TEMPLATE), namespace
        )
    for namespace, cause in causes.items():
        scene.wait_for(lambda n=namespace, c=cause: c in scene.status("job", "a", n)["message"], cause)

    def tries():
        return [each.arrived for each in scene.proxy.requests(is_create) if "/strict/" in each.path]

    first, second, third = scene.wait_for(lambda: len(tries()) >= 3 and tries()[:3])
    assert second - first >= 1 and third - second >= 2
    assert scene.metric("berth_errors_total", "launch") >= 4
    assert scene.metric("berth_errors_total", "start") >= 1
    scene.delete("resourcequota", "none", "full")
    scene.edit("a", template=TEMPLATE)
    scene.wait_for(
        lambda: {scene.status("job", "a", each)["state"] for each in ("full", "default")} == {"Succeeded"}
    )


def test_what_happens_while_it_is_down_is_made_good(scene):
    for name in ("n1", "n2"):
        scene.add_node(name, 8, simulated=False)
    scene.create(manifest("JobLimit", "licences", counters={"solver": 1}))
    scene.create(job("alone", exclusive=True, requirements='TARGET.Name == "n2"'))
    alone = scene.pod("alone")
    scene.set_phase(alone, "Running")
    scene.create(job("deleted", reservations={"solver": 1}), job("done"), job("cancelled", array="0-1"))
    orphan, done = scene.pod("deleted"), scene.pod("done")
    first, second = scene.wait_for(lambda: len(pods := scene.pods("cancelled")) == 2 and pods)
    scene.stop()
    scene.add_pod("intruder", "n2")
    scene.delete("job", "deleted")
    scene.create(job("next", reservations={"solver": 1}))
    scene.set_phase(done, "Succeeded")
    scene.delete("pod", done, force=True)
    scene.edit("cancelled", cancel=True)
    for pod in (first, second):
        scene.set_phase(pod["metadata"]["name"], "Succeeded")
    scene.resume()

    scene.says("alone", "LostRace")
    scene.reaches("done", "Succeeded")
    assert scene.reaches("cancelled", "Succeeded")["tasks"]["succeeded"] == 2
    scene.waits("next", "Limit")  # for the licence of a pod that is still stopping
    scene.set_phase(orphan, "Failed", exit_code=143)
    scene.pod("next")
    assert scene.pods("done") == []


def test_a_pod_that_comes_late_gives_way_if_its_room_has_gone(scene):
    scene.add_node("n1", 1, simulated=False)
    scene.create(job("first"))
    scene.set_phase(scene.pod("first"), "Succeeded")
    lost = scene.proxy.add(Fault.HANG, is_create, times=1)
    scene.create(job("late"))
    scene.wait_for(lambda: lost.hits)
    scene.replica.child.kill()
    scene.patch("lease", "berth", {"spec": {"holderIdentity": ""}}, "berth-system")
    scene.edit("late", suspend=True)
    scene.create(job("other"))
    scene.resume()
    other = scene.pod("other")
    (request,) = scene.proxy.requests(lambda each: each.fault is Fault.HANG)
    late = scene.api.request("POST", request.path, json.loads(request.body))

    assert late["spec"]["nodeName"] == "n1"
    scene.is_stopped(late["metadata"]["name"])
    scene.set_phase(late["metadata"]["name"], "Failed", exit_code=143)
    scene.says("late", "delayed write")
    assert "deletionTimestamp" not in scene.get("pod", other)["metadata"]


def test_a_task_that_is_not_rerunnable_fails_if_it_starts_while_giving_way(scene):
    scene.add_node("n1", 1, simulated=False)
    scene.create(job("once", rerunnable=False))
    pod = scene.pod("once")
    scene.add_pod("rival", "n1", {"cpu": 1})
    scene.is_stopped(pod)
    scene.set_phase(pod, "Running")
    scene.set_phase(pod, "Failed", exit_code=143)
    assert "lost a race" in scene.reaches("once", "Failed")["message"]
    assert scene.metric("berth_errors_total", "race") == 1


def test_a_deleted_job_is_not_tried_again_while_its_watch_lags(scene):
    scene.add_node("n1")
    scene.submit(endless("a"))
    scene.proxy.silence(lambda request: request.is_watch and request.path.endswith("/jobs"))
    scene.delete("job", "a")
    scene.wait_for(lambda: scene.metric("berth_errors_total", "launch"))
    assert len(scene.proxy.requests(is_create)) == 1


def test_a_broken_reply_to_kopf_as_it_starts_is_an_outage_and_no_crash(cluster, tmp_path):
    with FaultProxy(cluster.operator_kubeconfig, tmp_path) as proxy:
        proxy.add(Fault.CUT, lambda request: request.path in ("/api", "/apis"))
        command = [
            sys.executable,
            "-m",
            "berth",
            "run",
            "--metrics-port=0",
            f"--kubeconfig={proxy.kubeconfig}",
        ]
        result = subprocess.run([*command, "--state-namespace=berth-system"], capture_output=True, text=True)
    assert result.returncode == EXIT_UNREACHABLE, result.stderr
    assert "Traceback" not in result.stderr


def test_a_plain_pod_that_another_binds_first_is_left_alone(scene):
    for name in ("n1", "n2"):
        scene.add_node(name, simulated=False)
    slow = scene.proxy.add(Fault.DELAY, is_bind, seconds=1)
    wishes = {names.PREFIX + "requirements": 'TARGET.Name == "n1"'}
    scene.create(pod_manifest("p", schedulerName="berth", annotations=wishes, requests={"cpu": 4}))
    scene.wait_for(lambda: slow.hits)
    binding = {"metadata": {"name": "p"}, "target": {"kind": "Node", "name": "n2"}}
    scene.api.request("POST", "/api/v1/namespaces/default/pods/p/binding", binding)
    # Once this is explained, the watch has brought the bind.
    scene.create(pod_manifest("later", schedulerName="berth", requests={"cpu": 99}))
    scene.wait_for(lambda: scene.status("pod", "later")["conditions"])
    scene.create(job("big", array="0-1", reservations={"cpu": 4}))

    scene.reaches("big", "Running", "Resources")
    assert scene.get("pod", scene.pod("big"))["spec"]["nodeName"] == "n1"
    assert "deletionTimestamp" not in scene.get("pod", "p")["metadata"]


def test_a_finalizer_goes_once_a_refusal_to_remove_it_ends(scene):
    scene.add_node("n1")
    refusal = scene.proxy.add(
        Fault.REFUSE, lambda request: b"deleteFromPrimitiveList" in request.body, times=1
    )
    scene.create(timed("a", 0.1))
    scene.wait_for(lambda: refusal.hits and "finalizers" not in scene.pods("a")[0]["metadata"])
    assert scene.metric("berth_errors_total", "status") == 1


def test_a_template_too_deep_to_send_is_invalid(scene):
    scene.add_node("n1")
    deep = json.loads("[" * 300 + "]" * 300)
    scene.apply(job("deep", template={"spec": TEMPLATE["spec"] | {"extra": deep}}))
    scene.waits("deep", "Invalid")


def test_ended_pods_that_the_garbage_collector_misses_are_deleted_but_orphans_stay(scene):
    scene.add_node("n1")
    for name in ("before", "during", "orphaned"):
        scene.create(timed(name, 0))
        scene.wait_for(lambda name=name: "finalizers" not in scene.pods(name)[0]["metadata"])
    collector = scene.plane.children["kube-controller-manager"].pid
    os.kill(collector, signal.SIGSTOP)
    try:
        scene.stop()
        scene.delete("job", "before")
        scene.resume()
        scene.submit(endless("witness"))
        scene.patch("pod", scene.pod("orphaned"), {"metadata": {"ownerReferences": None}})
        scene.delete("job", "orphaned")
        scene.delete("job", "during")
        scene.wait_for(lambda: not (scene.pods("before") or scene.pods("during")), "the pods to go")
    finally:
        os.kill(collector, signal.SIGCONT)
    assert scene.pods("orphaned")


def test_placements_wait_for_a_clean_up_that_has_fallen_far_behind(cluster, tmp_path):
    tasks, live = 400, Live(cluster)
    live.add_node("n1", cpu=8)
    with FaultProxy(cluster.operator_kubeconfig, tmp_path) as proxy:
        delay = proxy.add(Fault.DELAY, lambda request: b"deleteFromPrimitiveList" in request.body, seconds=4)
        small_backlog = "from berth.controller import remains; remains.MAX_CHORES = 10"
        live.start_operator(env={"KUBECONFIG": str(proxy.kubeconfig)}, prelude=small_backlog)
        live.create(timed("a", 0, array=f"1-{tasks}"))
        live.wait_for(lambda: delay.hits > 32, "three rounds of slow releases")
        assert sum("finalizers" in pod["metadata"] for pod in live.pods("a")) < tasks / 2
        proxy.remove(delay)
        live.reaches("a", "Succeeded")
        live.wait_for(lambda: not any("finalizers" in pod["metadata"] for pod in live.pods("a")))
