"""The core on a clock that only the test moves, with nodes, policies, pods and jobs in a line each."""

from berth.api.names import API_VERSION
from berth.api.units import CORE, CPU, MEMORY
from berth.core import record
from berth.core.jobs import Ending, Outcome
from berth.core.scheduler import Scheduler
from berth.core.settings import Settings

START = 1_893_456_000.0  # 2030-01-01T00:00:00Z
GI = 2**30
GPU = "nvidia.com/gpu"


def container(name="main", requests=None, limits=None, **more):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "busybox", "resources": resources, **more}


def template(requests=None, limits=None, labels=None, beside=(), **spec):
    containers = [container("main", requests, limits), *beside]
    return {"metadata": {"labels": labels or {}}, "spec": {"containers": containers, **spec}}


def node(name, cpu=4, memory="16Gi", labels=None, more=None, allocatable=None, ready=True, **spec):
    capacity = {"cpu": cpu, "memory": memory, "pods": 110, **(more or {})}
    status = {
        "capacity": capacity,
        "allocatable": capacity | (allocatable or {}),
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


class World:
    def __init__(self, **settings):
        self.scheduler = Scheduler(Settings(**settings))
        self.now = START
        self.jobs = {}

    def node(self, name, *arguments, daemon=None, **keywords):
        """`daemon` gives the requests of a DaemonSet's pod on it."""
        self.scheduler.set_node(node(name, *arguments, **keywords))
        if daemon is not None:
            self.pod(f"daemon-{name}", name, daemon, owner="DaemonSet")

    def policy(self, kind, name, **spec):
        self.scheduler.set_policy({"kind": kind, "metadata": {"name": name}, "spec": spec})

    def node_policy(self, name, labels=None, **spec):
        selection = {"nodeSelector": {"matchLabels": labels}} if labels else {"allNodes": True}
        self.policy("NodePolicy", name, **selection, **spec)

    def pod(self, name, node, requests=None, labels=None, owner=None, metadata=None, status=None, **spec):
        """Someone else's."""
        pod = template(requests, labels=labels, nodeName=node, **spec) | {"status": status or {}}
        owners = [{"apiVersion": "apps/v1", "kind": owner}] if owner else []
        pod["metadata"] |= {
            "name": name,
            "namespace": "default",
            "ownerReferences": owners,
            **(metadata or {}),
        }
        self.scheduler.set_pod(name, pod, self.now)

    def job(self, name, cpu=None, memory=None, more=None, namespace="default", **spec):
        amounts = {"cpu": cpu, "memory": memory, **(more or {})}
        reservations = {resource: amount for resource, amount in amounts.items() if amount is not None}
        spec = {"template": template(), "reservations": reservations, **spec}
        metadata = {"name": name, "namespace": namespace, "uid": name}
        return self._submit({"apiVersion": API_VERSION, "kind": "Job", "metadata": metadata, "spec": spec})

    def plain_pod(self, name, *arguments, annotations=None, **keywords):
        """Takes the arguments of `template`, and annotations without their prefix."""
        pod = template(*arguments, schedulerName="berth", **keywords) | {"kind": "Pod"}
        prefixed = {f"berth.dev/{key}": value for key, value in (annotations or {}).items()}
        pod["metadata"] |= {"name": name, "namespace": "default", "uid": name, "annotations": prefixed}
        return self._submit(pod)

    def _submit(self, manifest):
        job = self.jobs[manifest["metadata"]["name"]] = self.scheduler.set_job(manifest, self.now)
        return job

    def run(self):
        """Passes until there is nothing more to do. Returns the attempts started."""
        starts = []
        for _ in range(10_000):
            plan = self.scheduler.schedule(self.now)
            starts += plan.starts
            if not plan.more:
                return starts
        raise AssertionError("the scheduler always asks for another pass")

    def place(self, name, *arguments, **keywords):
        """Submits a job, and returns its node, its nodes if it has several pods, or None."""
        self.job(name, *arguments, **keywords)
        return self.where(name)

    def where(self, name):
        self.run()
        nodes = [node for attempt in self.jobs[name].running.values() for node in attempt.nodes]
        return nodes if len(nodes) > 1 else next(iter(nodes), None)

    def attempt(self, name):
        self.run()
        return next(iter(self.jobs[name].running.values()))

    def granted(self, name):
        """Cores and GiB."""
        amounts = self.attempt(name).grant.amounts
        return amounts.get(CPU, 0) / CORE, amounts.get(MEMORY, 0) / GI

    def finish(self, *names, outcome=Outcome.SUCCEEDED):
        for name in names:
            for attempt in list(self.jobs[name].running.values()):
                self.scheduler.finish(attempt, Ending(outcome, node=attempt.nodes[0]), self.now)

    def why(self, name):
        """The diagnosis, whose counts of nodes must add up."""
        self.run()
        diagnosis = self.scheduler.diagnose(self.jobs[name])
        counts = dict((diagnosis or {}).get("nodes", {"total": 0}))
        assert counts.pop("total") == sum(counts.values())
        return diagnosis

    def waits(self, name):
        """Its reason and verdict, as one line."""
        diagnosis = self.why(name)
        assert diagnosis, f"{name} does not wait: {self.status(name)}"
        return f"{diagnosis['reason']}: {diagnosis['verdict']}"

    def status(self, name):
        job = self.jobs[name]
        return record.status_of(job, self.why(name), self.scheduler.estimated_start(job), [], self.now)
