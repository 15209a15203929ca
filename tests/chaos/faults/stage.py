"""What the faults of one run share."""

import contextlib
import itertools
import threading
import time
from collections import defaultdict

from tests.chaos import workload
from tests.chaos.rig import LEASE, key_of

MOURNING_SECONDS = 2
FAULTS = {}  # by name: the function, and how many of it there are in a deck


class Stage:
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

    def replace(self, leader):
        """Kills it and starts it again. Its Lease is cut short, or a run would be mostly waiting."""
        leader.child.kill()
        dead = self.rig.call("GET", "Lease", LEASE)["spec"]["holderIdentity"]
        leader.child.start()
        time.sleep(MOURNING_SECONDS)
        lease = self.rig.call("GET", "Lease", LEASE)
        if lease["spec"]["holderIdentity"] == dead and leader.is_named(dead):
            version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            self.rig.patch("Lease", LEASE, {"metadata": version, "spec": {"holderIdentity": ""}})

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
        need(any(rule.hits for rule in rules.values()))


class Missed(Exception):
    """There was nothing to strike, so the fault does not count."""


def fault(weight):
    def register(function):
        FAULTS[function.__name__] = function, weight
        return function

    return register


def need(condition):
    if not condition:
        raise Missed
    return condition


def a_while(random, most=4):
    time.sleep(random.uniform(1, most))


def some(random, things, most):
    return random.sample(need(things), min(len(things), random.randint(1, most)))
