"""What placement depends on besides a job's spec, the policy and the nodes, and whom a change concerns."""

import math
from collections.abc import Iterable
from dataclasses import replace

from berth.api.fields import Manifest
from berth.api.status import Reason
from berth.api.units import MAX_QUOTED
from berth.core.census import Census
from berth.core.jobs import Job
from berth.core.lines import Line
from berth.core.pod_terms import PodTerm
from berth.core.request import UNCONSTRAINED, Situation, Submission
from berth.core.volumes import CLAIM, CLASS, VOLUME, Mounts, Storage, Topic, Volumes

KINDS = ("Namespace", CLAIM, VOLUME, CLASS)
_NO_DEVICES = "Berth cannot allocate resourceClaims for a plain pod; submit a Job, or use kube-scheduler"


class Surroundings:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._volumes = Volumes()
        self._readers: dict[Topic, dict[Job, None]] = {}
        self._topics: dict[Job, set[Topic]] = {}
        self._closed: dict[Job, dict[str, tuple[str, float]]] = {}  # by node: why, and until when

    def set_object(self, kind: str, namespace: str | None, name: str, manifest: Manifest | None) -> list[Job]:
        """Returns the jobs to judge again. No manifest means that the object is gone."""
        if kind == "Namespace":
            self._census.set_namespace(name, (manifest["metadata"].get("labels") or {}) if manifest else None)
            return []
        topics = self._volumes.set(kind, namespace or "default", name, manifest)
        return [job for topic in topics for job in self._readers.get(topic, ())]

    def close(self, job: Job, node: str, why: str, until: float) -> None:
        self._closed.setdefault(job, {})[node] = why[:MAX_QUOTED], until

    def next_opening(self) -> float:
        times = (until for nodes in self._closed.values() for _, until in nodes.values())
        return min(times, default=math.inf)

    def reopen(self, now: float) -> list[Job]:
        """Returns the jobs to which a node is open again."""
        due = [job for job, nodes in self._closed.items() if any(until <= now for _, until in nodes.values())]
        for job in due:
            if still := {node: entry for node, entry in self._closed.pop(job).items() if entry[1] > now}:
                self._closed[job] = still
        return due

    def forget(self, job: Job) -> None:
        self._closed.pop(job, None)
        self._follow(job, set())

    def situate(self, job: Job) -> None:
        """Bring the situation in the job's submission up to date."""
        if (submission := job.submission) is None:
            return
        rules = submission.rules
        constrained = rules.claims or rules.ephemeral or rules.claims_devices or job in self._closed
        if not (constrained or self._census.repellers) and submission.situation is UNCONSTRAINED:
            return
        closed: dict[str, list[str]] = {}
        for node, (why, _) in self._closed.get(job, {}).items():
            closed.setdefault(why, []).append(node)
        situation = Situation(
            self._storage(job, submission),
            tuple((why, tuple(nodes)) for why, nodes in closed.items()),
            self._repelling(submission),
        )
        if situation != submission.situation:
            job.submission = replace(submission, situation=situation)

    def misfiled(self, lines: Iterable[Line]) -> list[Job]:
        """The jobs of lines whose first is repelled by a pod that came after they were lined up.

        Labels are otherwise no part of a line, so the rest might wait behind it for nothing.
        """
        jobs: list[Job] = []
        for line in lines:
            first = line.batches[0].job.submission if len(line.batches) > 1 else None
            if first and not self._repelling(first) <= first.situation.repelled_by:
                jobs += (batch.job for batch in line.batches)
        return jobs

    def _repelling(self, submission: Submission) -> frozenset[PodTerm]:
        return frozenset(self._census.repelling(submission.identity()) if self._census.repellers else ())

    def _storage(self, job: Job, submission: Submission) -> Storage:
        rules = submission.rules
        if job.plain and rules.claims_devices:
            return Storage(wait=(Reason.UNSUPPORTED, _NO_DEVICES))
        if not (rules.claims or rules.ephemeral or job in self._topics):
            return Storage()
        mounts = Mounts(self._volumes, job.namespace, job.uid if job.plain else None)
        storage = mounts.storage(job.name, rules.claims, rules.ephemeral, submission.spec.nodes)
        self._follow(job, mounts.topics)
        return storage

    def _follow(self, job: Job, topics: set[Topic]) -> None:
        for topic in self._topics.pop(job, ()):
            del self._readers[topic][job]
            if not self._readers[topic]:
                del self._readers[topic]
        for topic in topics:
            self._readers.setdefault(topic, {})[job] = None
        if topics:
            self._topics[job] = topics
