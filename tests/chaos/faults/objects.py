"""Faults of nodes, pods, jobs, namespaces and policy."""

import time

from berth.api.units import format_time
from tests.chaos import workload
from tests.chaos.faults.stage import a_while, fault, need, some
from tests.chaos.rig import key_of
from tests.support.objects import manifest

# Nodes


def _set_ready(rig, name, status):
    rig.patch("Node", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, "status")


@fault(4)
def delete_node(stage, random):
    with stage.node(random) as (name, node):
        stage.rig.delete("Node", name)
        a_while(random)
        stage.rig.create(node)


@fault(3)
def unready_node(stage, random):
    with stage.node(random) as (name, _):
        _set_ready(stage.rig, name, "Unknown")
        a_while(random, 6)
        _set_ready(stage.rig, name, "True")


def _change_node(stage, random, change, undo, subresource=None):
    with stage.node(random) as (name, node):
        stage.rig.patch("Node", name, change, subresource)
        # Some outlast the time for which the auditor excuses stale knowledge.
        stage.ending.wait(90 if random.random() < 0.2 else random.uniform(1, 5))
        stage.rig.patch("Node", name, undo(node), subresource)


@fault(3)
def cordon_node(stage, random):
    _change_node(
        stage, random, {"spec": {"unschedulable": True}}, lambda _: {"spec": {"unschedulable": None}}
    )


@fault(3)
def shrink_node(stage, random):
    shrunk = {"status": {"allocatable": {"cpu": "2"}}}
    _change_node(stage, random, shrunk, lambda node: {"status": node["status"]}, "status")


@fault(3)
def relabel_node(stage, random):
    moved = {"metadata": {"labels": {"pool": "elsewhere"}}}
    _change_node(stage, random, moved, lambda node: {"metadata": {"labels": node["metadata"]["labels"]}})


# Pods


@fault(5)
def evict_pods(stage, random):
    for pod in some(random, stage.running_pods(), 5):
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod["metadata"]["name"]},
        }
        stage.rig.call("POST", "Pod", key_of(pod), eviction, "eviction")


@fault(4)
def force_delete_pods(stage, random):
    for pod in some(random, stage.running_pods(), 5):
        stage.rig.delete("Pod", key_of(pod), gracePeriodSeconds=0)


@fault(3)
def stuck_terminating(stage, random):
    with stage.node(random) as (name, _):
        pods = need([pod for pod in stage.running_pods() if pod["spec"]["nodeName"] == name])
        _set_ready(stage.rig, name, "Unknown")
        for pod in pods:
            stage.rig.delete("Pod", key_of(pod))
        a_while(random, 8)
        _set_ready(stage.rig, name, "True")


@fault(4)
def kubelet_rejects(stage, random):
    with stage.node(random) as (name, _):
        stage.rig.patch("Node", name, {"metadata": {"annotations": {"berth.dev/sim-reject": "2"}}})
        a_while(random)
        left = stage.rig.call("GET", "Node", name)["metadata"].get("annotations", {})
        stage.rig.patch("Node", name, {"metadata": {"annotations": {"berth.dev/sim-reject": None}}})
        need("berth.dev/sim-reject" not in left)


@fault(2)
def unpullable_image(stage, random):
    key = stage.submit("unpullable", 1, image="unpullable", array="1-3", nodes=random.randint(1, 2))
    a_while(random, 8)
    stage.rig.patch("Job", key, {"spec": {"template": workload.job("", 1)["spec"]["template"]}})


@fault(3)
def intruder(stage, random):
    alone = [pod for pod in stage.running_pods() if '"exclusive":true' in str(pod["metadata"]["annotations"])]
    for pod in some(random, alone, 1):
        name = f"intruder-{random.getrandbits(32)}"
        stage.rig.create(workload.pod(name, stage.longest, node=pod["spec"]["nodeName"]))


# Jobs, namespaces and policy


@fault(3)
def remake_job(stage, random):
    for job in some(random, stage.disposable_jobs(), 1):
        stage.rig.delete("Job", key_of(job), propagationPolicy=random.choice(["Background", "Foreground"]))
        metadata = {key: job["metadata"][key] for key in ("name", "namespace", "labels")}
        spec = job["spec"] | {"suspend": False, "after": []}
        stage.rig.create(manifest("Job", "", **spec) | {"metadata": metadata})


@fault(2)
def cancel_job(stage, random):
    for job in some(random, stage.disposable_jobs(), 1):
        stage.rig.patch("Job", key_of(job), {"spec": {"cancel": True}})


@fault(2)
def suspend_job(stage, random):
    for job in some(random, stage.disposable_jobs(), 1):
        stage.rig.patch("Job", key_of(job), {"spec": {"suspend": True}})
        a_while(random)
        stage.rig.patch("Job", key_of(job), {"spec": {"suspend": False}})


@fault(2)
def delete_namespace(stage, random):
    name = f"doomed-{random.getrandbits(32)}"
    stage.rig.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    stage.submit("doomed", 2, namespace=name, array="1-40", maxParallel=5)
    stage.submit("doomed", 20, namespace=name, nodes=2, reservations={"license.solver": 1})
    a_while(random)
    stage.rig.delete("Namespace", name)


@fault(2)
def full_quota(stage, random):
    namespace = random.choice(workload.NAMESPACES[1:])
    used = sum(pod["metadata"]["namespace"] == namespace for pod in stage.running_pods())
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": str(used // 2)}}}
    with stage.claim(("quota", namespace)):
        stage.rig.create(quota | {"metadata": {"name": "full", "namespace": namespace}})
        stage.submit("over-quota", 1, namespace=namespace, nodes=3)
        a_while(random)
        stage.rig.delete("ResourceQuota", f"{namespace}/full")


@fault(2)
def pod_security_refusal(stage, random):
    namespace, label = random.choice(workload.NAMESPACES[1:]), "pod-security.kubernetes.io/enforce"
    with stage.claim(("security", namespace)):
        stage.rig.patch("Namespace", namespace, {"metadata": {"labels": {label: "restricted"}}})
        stage.submit("insecure", 1, namespace=namespace, array="1-5")
        a_while(random)
        stage.rig.patch("Namespace", namespace, {"metadata": {"labels": {label: None}}})


@fault(2)
def inject_sidecars(stage, random):
    with stage.claim("webhook"):
        stage.rig.create(stage.injector)
        a_while(random, 8)
        stage.rig.delete("MutatingWebhookConfiguration", key_of(stage.injector))


@fault(3)
def edit_limit(stage, random):
    edits = {
        "capped": {"max": {"cpu": random.choice([workload.CAPPED_CORES, 24])}},
        "licences": {"counters": {"license.solver": random.choice([workload.LICENCES, 4])}},
        "namespaces": {"max": {"tasks": random.choice([80, 50])}},
    }
    name = random.choice(sorted(edits))
    stage.rig.patch("JobLimit", name, {"spec": edits[name]})


@fault(2)
def edit_node_policy(stage, random):
    edit = random.choice([{"dedicated": True}, {"start": 'TARGET.User == "ann"'}, {"start": "not (valid"}])
    policy = manifest("NodePolicy", "passing", nodeSelector={"matchLabels": {"pool": "b"}}, **edit)
    with stage.claim("passing policy"):
        stage.rig.create(policy)
        a_while(random)
        stage.rig.delete("NodePolicy", "passing")


@fault(2)
def reserve_node(stage, random):
    with stage.node(random) as (name, _):
        selector = {"matchLabels": {"kubernetes.io/hostname": name}}
        times = {"startTime": format_time(time.time() + 2), "duration": "2s"}
        stage.rig.create(manifest("NodeReservation", name, nodeSelector=selector, **times))
        time.sleep(4)
        stage.rig.delete("NodeReservation", name)
