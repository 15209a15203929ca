"""What the history says of pods, tasks and nodes. Nothing here judges."""

import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

FINALIZER = "berth.dev/outcome"
ENDED = ("Succeeded", "Failed", "Cancelled")
STALE_SECONDS = 60  # for which a change made by someone else may go unseen: a dead watch, then a hung write
WRITTEN_OFF_SECONDS = 25  # after which a force-deleted pod is taken to have stopped

_SUFFIXES = {"": 1000, "m": 1, "k": 10**6, "M": 10**9, "G": 10**12}
_SUFFIXES |= {f"{letter}i": 1000 * 1024**power for power, letter in enumerate("KMGT", 1)}


class Write(NamedTuple):
    revision: int
    time: float
    kind: str
    key: str  # namespace/name, or name
    value: dict | None  # None if it was deleted


def amounts(quantities):
    """In thousandths."""
    parts = {name: re.fullmatch(r"([\d.]+)(\w*)", str(text)) for name, text in (quantities or {}).items()}
    return Counter({name: round(float(part[1]) * _SUFFIXES[part[2]]) for name, part in parts.items()})


def indexes(text):
    found = set()
    for part in filter(None, str(text).split(",")):
        first, last, step = re.fullmatch(r"(\d+)(?:-(\d+))?(?::(\d+))?", part).groups()
        found.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return found


def holds(expression, values):
    """The one form of expression that the auditor reads: `MY.User == "ann"`."""
    if expression is None:
        return True
    name, wanted = re.fullmatch(r'(?:MY|TARGET)\.(\w+) == "([^"]*)"', expression).groups()
    return values.get(name) == wanted


class Versions:
    """An object's values over time. None stands for its absence."""

    def __init__(self):
        self._changes = [(-math.inf, None)]

    @property
    def latest(self):
        return self._changes[-1][1]

    def set(self, time, value):
        if value != self.latest:
            self._changes.append((time, value))

    def recent(self, now):
        """Each value that Berth may still believe."""
        for time, value in reversed(self._changes):
            yield value
            if time < now - STALE_SECONDS:
                return


class Machine(NamedTuple):
    allocatable: Counter
    labels: dict
    open: bool  # ready, and not cordoned


@dataclass(eq=False)
class Job:
    key: str
    spec: dict
    status: dict = field(default_factory=dict)
    gone: bool = False
    tasks: defaultdict = field(default_factory=lambda: defaultdict(dict))  # by index, then launch

    @property
    def indexes(self):
        return indexes(self.spec.get("array", 0))

    @property
    def finished(self):
        return indexes(self.status.get("finishedIndexes", ""))

    @property
    def state(self):
        return self.status.get("state")

    def attempts(self, index):
        return list(self.tasks[index].values())


@dataclass(eq=False)
class Attempt:
    job: Job
    index: int
    number: int
    pods: list = field(default_factory=list)  # those that were bound

    def __str__(self):
        return f"attempt {self.number} of task {self.index} of {self.job.key}"

    @property
    def whole(self):
        return len({pod.node for pod in self.pods}) == self.job.spec.get("nodes", 1)

    @property
    def succeeded(self):
        return self.whole and all(pod.phase == "Succeeded" for pod in self.pods)

    @property
    def spoke_in_time(self):
        return not any(pod.written_off for pod in self.pods)

    @property
    def failed_by_itself(self):
        return any(pod.own_failure for pod in self.pods)

    @property
    def failed_undisturbed(self):
        """Its own failure, with nothing else that Berth could have taken for the cause."""
        alone = len(self.pods) == 1 and self.whole
        return alone and self.failed_by_itself and self.pods[0].released_undisturbed

    @property
    def started(self):
        return any(pod.started for pod in self.pods)


class Pod:
    def __init__(self, key, manifest, jobs):
        metadata, spec = manifest["metadata"], manifest["spec"]
        owners = {
            (each["apiVersion"], each["kind"]): each["uid"] for each in metadata.get("ownerReferences", ())
        }
        self.key, self.namespace = key, metadata["namespace"]
        self.job = jobs.get(owners.get(("berth.dev/v1alpha1", "Job")))
        self.ours = bool(self.job) or spec.get("schedulerName") == "berth"
        self.daemon = ("apps/v1", "DaemonSet") in owners
        self.index = int(metadata["labels"]["berth.dev/index"]) if self.job else 0
        self.requests = self.counted = _requests(spec["containers"])
        self.node = self.attempt = self.bound_at = self.bound_revision = self.forced_at = None
        self.phase = "Pending"
        self.started = self.deleting = self.gone = self.written_off = self.late = False
        self.own_failure = self.released_undisturbed = self.finalized = False

    @property
    def live(self):
        return (
            bool(self.node) and self.phase in ("Pending", "Running") and not (self.gone or self.written_off)
        )

    @property
    def mark(self):
        return json.loads(self.annotations.get("berth.dev/placement", "{}"))

    @property
    def exclusive(self):
        asked = self.job.spec.get("exclusive") if self.job else self.annotations.get("berth.dev/exclusive")
        return self.ours and (asked in (True, "true") or self.mark.get("exclusive", False))

    @property
    def owner(self):
        spec = self.job.spec if self.job else {}
        return {
            "User": spec.get("user", f"namespace:{self.namespace}"),
            "Namespace": self.namespace,
            "Queue": spec.get("queue", self.annotations.get("berth.dev/queue", "default")),
        }

    def update(self, manifest, now):
        metadata, status = manifest["metadata"], manifest.get("status", {})
        self.annotations = metadata.get("annotations", {})
        self.deleting = "deletionTimestamp" in metadata
        if self.deleting and not metadata.get("deletionGracePeriodSeconds") and self.forced_at is None:
            self.forced_at = now
        phase = status.get("phase", "Pending")
        if phase == "Failed" != self.phase:
            disturbed = any(each["type"] == "DisruptionTarget" for each in status.get("conditions", ()))
            undisturbed = not (status.get("reason") or disturbed or (self.deleting and _was_killed(status)))
            # The kubelet names the deadline only if that is what it killed the pod for.
            self.own_failure = undisturbed or status.get("reason") == "DeadlineExceeded"
        self.phase = phase
        self.started = self.started or phase in ("Running", "Succeeded")
        finalized = FINALIZER in metadata.get("finalizers", ())
        if self.finalized and not finalized:
            self.released_undisturbed = not self.deleting
        self.finalized = finalized

    def leave_out_injected(self, manifest):
        written = {each["name"] for each in self.job.spec["template"]["spec"]["containers"]}
        self.counted = _requests(each for each in manifest["spec"]["containers"] if each["name"] in written)


def _was_killed(status):
    ends = (each["state"].get("terminated", {}) for each in status.get("containerStatuses", ()))
    return any(end.get("exitCode") in (137, 143) and end.get("reason") != "OOMKilled" for end in ends)


def _requests(containers):
    return sum(
        (amounts(each.get("resources", {}).get("requests")) for each in containers), amounts({"pods": 1})
    )


class World:
    """The cluster as of the last write applied."""

    def __init__(self):
        self.now = 0.0
        self.jobs = {}  # by UID, deleted ones too
        self.named = {}  # the latest Job of each name
        self.pods = {}  # by key, while they exist
        self.live = {}  # as an ordered set
        self.machines = defaultdict(Versions)
        self.taints = {}
        self.limits = defaultdict(Versions)
        self.policies = {}
        self.holds = []
        self.reported = set()  # the keys of Jobs and plain pods with an event about a lost race
        self._absent_at = {}  # when each node that was ever deleted was last absent
        self._webhooks_changed = self._lead_taken = -math.inf

    def on(self, node):
        return [pod for pod in self.live if pod.node == node]

    def was_lost(self, node):
        """Whether it is gone, or Berth may think so."""
        return node not in self.taints or self.now - self._absent_at.get(node, -math.inf) < STALE_SECONDS

    def apply(self, write):
        """Returns the Job or the Pod that was written, if it was one."""
        self.now, value = write.time, write.value
        match write.kind:
            case "Pod":
                return self._pod(write)
            case "Job":
                return self._job(write.key, value)
            case "Node":
                self._node(write.key, value)
            case "JobLimit":
                self.limits[write.key].set(self.now, value and value["spec"])
            case "NodePolicy":
                self.policies[write.key] = value["spec"] if value else {}
            case "Webhook":
                self._webhooks_changed = self.now
            case "ConfigMap" if value and value["metadata"]["name"] == "berth":
                self.holds = json.loads(value["data"]["holds"])
            case "Lease" if value and value["metadata"]["name"] == "berth":
                self._lead_taken = datetime.fromisoformat(value["spec"]["acquireTime"]).timestamp()
            case "Event" if value and value["reason"] == "LostRace":
                self.reported.add("{namespace}/{name}".format(**value["involvedObject"]))
        return None

    def write_off(self):
        """A force-deleted pod may run on, but is given up once its node is gone or it has stayed silent."""
        for pod in [pod for pod in self.live if pod.forced_at is not None]:
            if self.now - pod.forced_at > WRITTEN_OFF_SECONDS or self.was_lost(pod.node):
                pod.written_off = True
                del self.live[pod]

    def _node(self, name, value):
        if value is None or (name in self._absent_at and name not in self.taints):
            self._absent_at[name] = self.now
        if value is None:
            self.machines[name].set(self.now, None)
            self.taints.pop(name, None)
            return
        spec, status = value.get("spec", {}), value["status"]
        ready = all(each["status"] == "True" for each in status.get("conditions", ()))
        labels, is_open = value["metadata"].get("labels", {}), ready and not spec.get("unschedulable")
        self.machines[name].set(self.now, Machine(amounts(status["allocatable"]), labels, is_open))
        self.taints[name] = {each["key"] for each in spec.get("taints", ())}

    def _job(self, key, value):
        if value is None:
            self.named[key].gone = True
            return self.named[key]
        job = self.named[key] = self.jobs.setdefault(value["metadata"]["uid"], Job(key, value["spec"]))
        job.spec, job.status = value["spec"], value.get("status", {})
        job.gone = "deletionTimestamp" in value["metadata"]
        return job

    def _pod(self, write):
        if write.value is None:
            pod = self.pods.pop(write.key)
            pod.gone, pod.finalized = True, False
        else:
            is_new = write.key not in self.pods
            if is_new:
                self.pods[write.key] = Pod(write.key, write.value, self.jobs)
                self.pods[write.key].created_revision = write.revision
            pod = self.pods[write.key]
            pod.update(write.value, self.now)
            if not pod.node and write.value["spec"].get("nodeName"):
                self._bind(pod, write, is_new)
        if not pod.live:
            self.live.pop(pod, None)
        elif pod.forced_at is not None:
            self.write_off()
        return pod

    def _bind(self, pod, write, is_new):
        pod.node, pod.bound_at, pod.bound_revision = write.value["spec"]["nodeName"], self.now, write.revision
        pod.late = pod.ours and pod.mark.get("started", math.inf) < self._lead_taken - 1  # it is rounded
        self.live[pod] = None
        if pod.job:
            if is_new and self.now - self._webhooks_changed < STALE_SECONDS:
                pod.leave_out_injected(write.value)  # created on its node, just as admission changed its ways
            number = int(pod.annotations["berth.dev/attempt"])
            launch = number, pod.annotations.get("berth.dev/launch")
            pod.attempt = pod.job.tasks[pod.index].setdefault(launch, Attempt(pod.job, pod.index, number))
            pod.attempt.pods.append(pod)
