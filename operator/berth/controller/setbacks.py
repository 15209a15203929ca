"""Keeps a job, or a node, back for a time that doubles, so that no refusal becomes a hot loop."""

import time
from collections import defaultdict
from functools import partial

from berth.api.status import Reason
from berth.controller.context import Context, doubling
from berth.controller.runs import JobNotes
from berth.core.demand import Refused
from berth.core.jobs import Job

MAX_PAUSE = 60.0  # of a job whose pods are refused
MAX_REST = 300.0  # of a node whose kubelet refuses pods
RULED_OUT_FOR = 300.0  # a node on which kube-scheduler would not bind a job's pod
_MAX_GROWTH = 4  # of a pause that starts long


class Setback(Exception):
    """The placement cannot be carried out. With no message, the next pass will simply do better."""

    def __init__(self, message: str | None = None, *, invalid: bool = False, node: str | None = None) -> None:
        super().__init__(message)
        self.message, self.invalid, self.node = message, invalid, node


class Setbacks:
    def __init__(self, context: Context) -> None:
        self.notes: defaultdict[Job, JobNotes] = defaultdict(JobNotes)
        self._context, self._scheduler = context, context.scheduler
        self._refusals: dict[str, int] = {}  # in a row, by node

    def pause(self, job: Job, setback: Setback, first_pause: float = 1) -> None:
        if setback.message is None or job.deleted:
            return
        self._context.metrics.errors.labels("launch").inc()
        if setback.node:
            self._scheduler.rule_out(job, setback.node, setback.message, time.time() + RULED_OUT_FOR)
            return
        if job.obstacle:
            return
        notes = self.notes[job]
        notes.setbacks += 1
        job.obstacle = obstacle = _obstacle(job, setback.message, setback.invalid)
        self._scheduler.rejudge(job)
        seconds = first_pause * doubling(notes.setbacks, max(MAX_PAUSE / first_pause, _MAX_GROWTH))
        self._context.later(seconds, partial(self._lift, job, obstacle))

    def rest(self, node: str) -> None:
        """A kubelet that refuses one pod would refuse the next, and so eat a whole queue."""
        self._context.metrics.errors.labels("kubelet").inc()
        self._refusals[node] = self._refusals.get(node, 0) + 1
        self._scheduler.cluster.set_resting(node, True)
        self._context.later(doubling(self._refusals[node], MAX_REST), partial(self._wake, node))

    def started(self, job: Job, node: str) -> None:
        self.forget_node(node)
        if notes := self.notes.get(job):
            notes.setbacks = 0

    def forget_node(self, node: str) -> None:
        self._refusals.pop(node, None)

    def _lift(self, job: Job, obstacle: Refused) -> None:
        if job.obstacle is obstacle:
            job.obstacle = None
            self._scheduler.rejudge(job)
            self._context.news.set()

    def _wake(self, node: str) -> None:
        self._scheduler.cluster.set_resting(node, False)
        self._context.news.set()


def _obstacle(job: Job, message: str, invalid: bool) -> Refused:
    if "exceeded quota" in message:
        return Refused(Reason.LIMIT, message)
    if invalid:
        return Refused(Reason.INVALID, message if job.plain else f"spec.template: {message}")
    return Refused(Reason.RESOURCES, message)
