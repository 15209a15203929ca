"""Faults of the operator, the control plane and the network between them."""

import threading
import time
from functools import partial

from tests.chaos import workload
from tests.chaos.audit.facts import ENDED
from tests.chaos.faults.stage import FAULTS, MOURNING_SECONDS, a_while, fault, need
from tests.chaos.rig import key_of
from tests.support.proxy import Fault

_AIM_SECONDS = 8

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
        need(strike(leader, when, fault, leader.child.kill, bait=bait, late_by=late_by))
        stage.replace(leader)


@fault(2)
def kill(stage, random):
    with stage.leader() as leader:
        stage.replace(leader)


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
        need(struck)
        time.sleep(0.2)
        stage.replace(leader)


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
    late_by = MOURNING_SECONDS + random.uniform(1, 4)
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
        stage.replace(leader)
        ended = [pod for pod in stage.rig.history.all("Pod") if pod["status"]["phase"] in ENDED]
        unrecorded = [pod for pod in ended if pod["metadata"].get("finalizers")]
        for pod in unrecorded[:30]:
            stage.rig.delete("Pod", key_of(pod))


# The control plane


def _restart(stage, *names):
    with stage.claim("control plane"):
        plane = stage.rig.plane
        for name in names:
            plane.children[name].kill()
            plane.children[name].start()
        while not plane.api.answers("/readyz") and not any(plane.children[name].died for name in names):
            time.sleep(0.2)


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
            a_while(random, 2)
            rig.plane.compact(revision := rig.history.catch_up())
            # The API server's cache would still serve the old versions, until they age out of it.
            for replica in rig.replicas:
                replica.proxy.expire(revision)
        a_while(random)
        rig.create(node)
        rig.create(policy)


# The network


def _flaky(kind, probability):
    def inject(stage, random):
        when = random.choice([_is_not_lease, _is_not_lease, _is_not_lease, None])
        with stage.rule(kind, when, probability=probability, seconds=1):
            a_while(random)

    return inject


FAULTS["throttle"] = _flaky(Fault.THROTTLE, 0.2), 4
FAULTS["server_errors"] = _flaky(Fault.ERROR, 0.3), 4
FAULTS["lost_replies"] = _flaky(Fault.LOSE_REPLY, 0.3), 6
FAULTS["broken_replies"] = _flaky(Fault.CUT, 0.1), 2


@fault(2)
def time_outs(stage, random):
    """Some are cut short, as by a gateway. The rest last until the operator gives up."""
    with stage.rule(Fault.HANG, lambda request: request.is_write and _is_not_lease(request), times=3):
        a_while(random)
    stage.ending.wait(random.choice([0, 0, 35]))
    for replica in stage.rig.replicas:
        replica.proxy.cut(lambda request: request.fault is Fault.HANG)


@fault(5)
def lagging_watch(stage, random):
    plural = random.choice(["pods", "pods", "jobs", "nodes"])

    def is_lagging(request):
        return request.is_watch and request.path.endswith(plural)

    with stage.rule(Fault.LAG, is_lagging, seconds=random.uniform(0.5, 3)):
        a_while(random, 5)


@fault(1)
def dead_watch(stage, random):
    """It stays open and brings nothing, at times until the operator gives it up."""
    plural = random.choice(["pods", "jobs", "nodes"])
    proxy = need(stage.rig.leader()).proxy
    watch = need(proxy.requests(lambda request: request.is_watch and request.path.endswith(plural)))[-1]
    proxy.silence(lambda request: request is watch)
    stage.ending.wait(random.choice([3, 3, 45]))
    proxy.cut(lambda request: request is watch)


@fault(1)
def partition(stage, random):
    with stage.leader() as leader, leader.proxy.outage():
        time.sleep(stage.lease * random.uniform(0.2, 1.1))
