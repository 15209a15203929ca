"""Every fault. Each runs in a thread beside others, undoes what it must, and says whether it struck."""

import contextlib
import itertools
import threading
import time
from collections import defaultdict
from functools import partial

from berth.api.units import format_time
from tests.chaos import workload
from tests.chaos.audit.facts import ENDED
from tests.chaos.rig import key_of
from tests.support.objects import manifest
from tests.support.proxy import Fault

_AIM_SECONDS = 8

FAULTS = {}  # by name: the function, and how many of it there are in a deck


class Stage:
    """What the faults of one run share."""

    def __init__(self, rig, injector, longest, lease):
        self.rig, self.injector, self.longest, self.lease = rig, injector, longest, lease
        self.ending = threading.Event()  # no more faults will come, and those that linger should end
        self._locks = defaultdict(threading.Lock)
        self._numbers = itertools.count(1)

    @contextlib.contextmanager
    def claim(self, thing):
        """Raises Missed if another fault has it."""
        lock = self._locks[thing]
        if not lock.acquire(blocking=False):
            raise Missed
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def leader(self):
        """The leader, to stop and start. One that the Lease names only until it runs out is no leader."""
        leader = self.rig.leader()
        with self.claim(leader):
            if leader is None or not leader.metrics()["berth_leader",]:
                raise Missed
            yield leader

    def submit(self, kind, seconds, **spec):
        written = workload.job(f"{kind}-x{next(self._numbers)}", seconds, ttlSecondsAfterFinished=30, **spec)
        self.rig.create(written)
        return key_of(written)

    def running_pods(self):
        pods = (pod for pod in self.rig.history.all("Pod") if pod["spec"]["schedulerName"] == "berth")
        return [pod for pod in pods if pod["status"]["phase"] == "Running"]

    def disposable_jobs(self):
        jobs = self.rig.history.all("Job")
        return [
            job
            for job in jobs
            if workload.DISPOSABLE in job["metadata"].get("labels", ())
            if job.get("status", {}).get("state") == "Running"
        ]

    @contextlib.contextmanager
    def node(self, random):
        """A busy one, if there is one."""
        busy = {pod["spec"]["nodeName"] for pod in self.running_pods()}
        nodes = workload.nodes()
        node = random.choice([each for each in nodes if key_of(each) in busy] or nodes)
        with self.claim(key_of(node)):
            yield key_of(node), node

    @contextlib.contextmanager
    def rule(self, fault, when=None, **keywords):
        """On both replicas' proxies. Raises Missed if it never strikes."""
        rules = {each.proxy: each.proxy.add(fault, when, **keywords) for each in self.rig.replicas}
        try:
            yield
        finally:
            for proxy, rule in rules.items():
                proxy.remove(rule)
        _need(any(rule.hits for rule in rules.values()))


class Missed(Exception):
    """There was nothing to strike, so the fault does not count."""


def fault(weight):
    def register(function):
        FAULTS[function.__name__] = function, weight
        return function

    return register


def _need(condition):
    if not condition:
        raise Missed
    return condition


def _a_while(random, most=4):
    time.sleep(random.uniform(1, most))


def _some(random, things, most):
    return random.sample(_need(things), min(len(things), random.randint(1, most)))


# The operator


def is_bind(request):
    return request.path.endswith("/binding")


def is_create(request):
    return request.method == "POST" and request.path.endswith("/pods")


def _is_not_lease(request):
    return "/leases" not in request.path


def strike(replica, when, fault, act, seconds=_AIM_SECONDS, bait=None, late_by=0):
    """Calls `act` as the first request that matches arrives, which then meets `fault`."""
    struck = threading.Event()

    def aim(request):
        if when(request) and not struck.is_set():
            act()
            struck.set()
            return True
        return False

    rule = replica.proxy.add(fault, aim, seconds=late_by)
    if bait:
        bait()
    struck.wait(seconds)
    replica.proxy.remove(rule)
    return struck.is_set()


def _kill_at(stage, when, fault, bait=None, late_by=0):
    with stage.leader() as leader:
        _need(strike(leader, when, fault, leader.child.kill, bait=bait, late_by=late_by))
        leader.restart()


@fault(2)
def kill(stage, random):
    with stage.leader() as leader:
        leader.restart()


@fault(1)
def stop_gently(stage, random):
    with stage.leader() as leader:
        leader.child.stop()
        leader.child.start()


@fault(1)
def kill_between_create_and_bind(stage, random):
    _kill_at(stage, is_bind, Fault.DROP, partial(stage.submit, "bait", 1, nodes=2))


@fault(2)
def kill_inside_a_gang(stage, random):
    """The second member's bind is lost, and the first one's lands."""

    def is_last_bind(request):
        return is_bind(request) and "/split-" in request.path and request.path.endswith("-1/binding")

    with stage.leader() as leader:
        bait = partial(stage.submit, "split", 5, nodes=2, queue="urgent")
        struck = strike(leader, is_last_bind, Fault.HANG, lambda: None, bait=bait)
        _need(struck)
        time.sleep(0.2)
        leader.restart()


@fault(1)
def kill_between_taint_and_bind(stage, random):
    def is_taint(request):
        return request.method == "PATCH" and b"berth-exclusive" in request.body

    _kill_at(stage, is_taint, Fault.LATE, partial(stage.submit, "bait", 1, exclusive=True, queue="urgent"))


@fault(1)
def kill_before_a_record(stage, random):
    _kill_at(
        stage, lambda request: b"finishedIndexes" in request.body, random.choice([Fault.DROP, Fault.LATE])
    )


@fault(1)
def late_write(stage, random):
    """A dead leader's create or bind lands once its successor is at work."""
    late_by = stage.lease + random.uniform(1, 4)
    _kill_at(stage, random.choice([is_create, is_create, is_bind]), Fault.LATE, late_by=late_by)
    time.sleep(late_by)


@fault(2)
def freeze_past_the_lease(stage, random):
    with stage.leader() as leader:
        leader.child.pause()
        time.sleep(stage.lease + random.uniform(0.5, 3))
        leader.child.resume()


@fault(1)
def delete_ended_pods_while_down(stage, random):
    with stage.leader() as leader:
        leader.restart()
        time.sleep(1.5)
        ended = [pod for pod in stage.rig.history.all("Pod") if pod["status"]["phase"] in ENDED]
        unrecorded = [pod for pod in ended if pod["metadata"].get("finalizers")]
        for pod in unrecorded[:30]:
            stage.rig.delete("Pod", key_of(pod))


# The control plane


def _restart(stage, *names):
    with stage.claim("control plane"):
        stage.rig.plane.restart(*names)


@fault(1)
def restart_api_server(stage, random):
    _restart(stage, "kube-apiserver")


@fault(1)
def restart_etcd(stage, random):
    _restart(stage, "etcd")


@fault(1)
def delete_in_a_compacted_gap(stage, random):
    """The leader keeps its Lease, loses its watches, and finds their history gone."""
    rig = stage.rig

    def is_following(request):
        return request.is_watch and "/leases" not in request.path

    with stage.claim("control plane"), stage.node(random) as (name, node), stage.claim("policy"):
        policy = workload.policies()[2]
        with stage.rule(Fault.DROP, is_following):
            for replica in rig.replicas:
                replica.proxy.cut(is_following)
            for kind, found in (("Pod", stage.running_pods()[:5]), ("Job", stage.disposable_jobs()[:1])):
                for each in found:
                    rig.delete(kind, key_of(each))
            rig.delete("Node", name)
            rig.delete("NodePolicy", key_of(policy))
            _a_while(random, 2)
            rig.plane.compact(revision := rig.history.catch_up())
            # The API server's cache would still serve the old versions, until they age out of it.
            for replica in rig.replicas:
                replica.proxy.expire(revision)
        _a_while(random)
        rig.create(node)
        rig.create(policy)


# The network


def _flaky(kind, probability):
    def inject(stage, random):
        when = random.choice([_is_not_lease, _is_not_lease, _is_not_lease, None])
        with stage.rule(kind, when, probability=probability, seconds=1):
            _a_while(random)

    return inject


FAULTS["throttle"] = _flaky(Fault.THROTTLE, 0.2), 4
FAULTS["server_errors"] = _flaky(Fault.ERROR, 0.3), 4
FAULTS["lost_replies"] = _flaky(Fault.LOSE_REPLY, 0.3), 6
FAULTS["broken_replies"] = _flaky(Fault.CUT, 0.1), 2


@fault(2)
def time_outs(stage, random):
    """Some are cut short, as by a gateway. The rest last until the operator gives up."""
    with stage.rule(Fault.HANG, lambda request: request.is_write and _is_not_lease(request), times=3):
        _a_while(random)
    stage.ending.wait(random.choice([0, 0, 35]))
    for replica in stage.rig.replicas:
        replica.proxy.cut(lambda request: request.fault is Fault.HANG)


@fault(5)
def lagging_watch(stage, random):
    plural = random.choice(["pods", "pods", "jobs", "nodes"])

    def is_lagging(request):
        return request.is_watch and request.path.endswith(plural)

    with stage.rule(Fault.LAG, is_lagging, seconds=random.uniform(0.5, 3)):
        _a_while(random, 5)


@fault(1)
def partition(stage, random):
    with stage.leader() as leader, leader.proxy.outage():
        _a_while(random, stage.lease + 1)


# Nodes


def _set_ready(rig, name, status):
    rig.patch("Node", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, "status")


@fault(4)
def delete_node(stage, random):
    with stage.node(random) as (name, node):
        stage.rig.delete("Node", name)
        _a_while(random)
        stage.rig.create(node)


@fault(3)
def unready_node(stage, random):
    with stage.node(random) as (name, _):
        _set_ready(stage.rig, name, "Unknown")
        _a_while(random, 6)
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
    for pod in _some(random, stage.running_pods(), 5):
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod["metadata"]["name"]},
        }
        stage.rig.call("POST", "Pod", key_of(pod), eviction, "eviction")


@fault(4)
def force_delete_pods(stage, random):
    for pod in _some(random, stage.running_pods(), 5):
        stage.rig.delete("Pod", key_of(pod), gracePeriodSeconds=0)


@fault(3)
def stuck_terminating(stage, random):
    with stage.node(random) as (name, _):
        pods = _need([pod for pod in stage.running_pods() if pod["spec"]["nodeName"] == name])
        _set_ready(stage.rig, name, "Unknown")
        for pod in pods:
            stage.rig.delete("Pod", key_of(pod))
        _a_while(random, 8)
        _set_ready(stage.rig, name, "True")


@fault(4)
def kubelet_rejects(stage, random):
    with stage.node(random) as (name, _):
        stage.rig.patch("Node", name, {"metadata": {"annotations": {"berth.dev/sim-reject": "2"}}})
        _a_while(random)
        left = stage.rig.call("GET", "Node", name)["metadata"].get("annotations", {})
        stage.rig.patch("Node", name, {"metadata": {"annotations": {"berth.dev/sim-reject": None}}})
        _need("berth.dev/sim-reject" not in left)


@fault(2)
def unpullable_image(stage, random):
    key = stage.submit("unpullable", 1, image="unpullable", array="1-3", nodes=random.randint(1, 2))
    _a_while(random, 8)
    stage.rig.patch("Job", key, {"spec": {"template": workload.job("", 1)["spec"]["template"]}})


@fault(3)
def intruder(stage, random):
    alone = [pod for pod in stage.running_pods() if '"exclusive":true' in str(pod["metadata"]["annotations"])]
    for pod in _some(random, alone, 1):
        name = f"intruder-{random.getrandbits(32)}"
        stage.rig.create(workload.pod(name, stage.longest, node=pod["spec"]["nodeName"]))


# Jobs, namespaces and policy


@fault(3)
def remake_job(stage, random):
    for job in _some(random, stage.disposable_jobs(), 1):
        stage.rig.delete("Job", key_of(job), propagationPolicy=random.choice(["Background", "Foreground"]))
        metadata = {key: job["metadata"][key] for key in ("name", "namespace", "labels")}
        spec = job["spec"] | {"suspend": False, "after": []}
        stage.rig.create(manifest("Job", "", **spec) | {"metadata": metadata})


@fault(2)
def cancel_job(stage, random):
    for job in _some(random, stage.disposable_jobs(), 1):
        stage.rig.patch("Job", key_of(job), {"spec": {"cancel": True}})


@fault(2)
def suspend_job(stage, random):
    for job in _some(random, stage.disposable_jobs(), 1):
        stage.rig.patch("Job", key_of(job), {"spec": {"suspend": True}})
        _a_while(random)
        stage.rig.patch("Job", key_of(job), {"spec": {"suspend": False}})


@fault(2)
def delete_namespace(stage, random):
    name = f"doomed-{random.getrandbits(32)}"
    stage.rig.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    stage.submit("doomed", 2, namespace=name, array="1-40", maxParallel=5)
    stage.submit("doomed", 20, namespace=name, nodes=2, reservations={"license.solver": 1})
    _a_while(random)
    stage.rig.delete("Namespace", name)


@fault(2)
def full_quota(stage, random):
    namespace = random.choice(workload.NAMESPACES[1:])
    used = sum(pod["metadata"]["namespace"] == namespace for pod in stage.running_pods())
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": str(used // 2)}}}
    with stage.claim(("quota", namespace)):
        stage.rig.create(quota | {"metadata": {"name": "full", "namespace": namespace}})
        stage.submit("over-quota", 1, namespace=namespace, nodes=3)
        _a_while(random)
        stage.rig.delete("ResourceQuota", f"{namespace}/full")


@fault(2)
def pod_security_refusal(stage, random):
    namespace, label = random.choice(workload.NAMESPACES[1:]), "pod-security.kubernetes.io/enforce"
    with stage.claim(("security", namespace)):
        stage.rig.patch("Namespace", namespace, {"metadata": {"labels": {label: "restricted"}}})
        stage.submit("insecure", 1, namespace=namespace, array="1-5")
        _a_while(random)
        stage.rig.patch("Namespace", namespace, {"metadata": {"labels": {label: None}}})


@fault(2)
def inject_sidecars(stage, random):
    with stage.claim("webhook"):
        stage.rig.create(stage.injector)
        _a_while(random, 8)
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
        _a_while(random)
        stage.rig.delete("NodePolicy", "passing")


@fault(2)
def reserve_node(stage, random):
    with stage.node(random) as (name, _):
        selector = {"matchLabels": {"kubernetes.io/hostname": name}}
        times = {"startTime": format_time(time.time() + 2), "duration": "2s"}
        stage.rig.create(manifest("NodeReservation", name, nodeSelector=selector, **times))
        time.sleep(4)
        stage.rig.delete("NodeReservation", name)
