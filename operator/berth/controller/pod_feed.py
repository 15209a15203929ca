"""Sorts every pod event: one of an attempt, a plain pod to place, a stray of some Job's, or someone else's.

Rebuilding after a restart is no special case: every pod of a Job's is a stray until it is adopted.
"""

import asyncio
import time
from collections.abc import Coroutine, Hashable
from typing import Any

from berth.api import names
from berth.api.fields import Manifest
from berth.controller import pod_writes
from berth.controller.attempts import Attempts
from berth.controller.context import Context
from berth.controller.reports import Reports
from berth.core import marks
from berth.core.intake import PLAIN_POD_FIELDS
from berth.core.jobs import Job
from berth.core.pod_rules import has_ended
from berth.kube.resources import PODS


class PodFeed:
    def __init__(self, context: Context, attempts: Attempts, reports: Reports) -> None:
        self._context, self._attempts, self._reports = context, attempts, reports
        self._scheduler = context.scheduler
        self._gangs: dict[tuple[str, int, int], list[Manifest]] = {}  # until the first list is whole
        self._listed = False
        self._unbound: list[asyncio.Task[None]] = []
        self._busy: set[str] = set()  # strays that are being removed
        self._plain: dict[str, Hashable] = {}  # what was last read of each plain pod that waits

    def on_change(self, pod: Manifest) -> None:
        uid = pod["metadata"]["uid"]
        if own := self._attempts.owner_of(pod):
            self._attempts.observe(own, pod)
            if own.run.attempt.job.plain and not own.bound:
                self._on_plain(pod)
        elif member := marks.member_of(pod):
            self._on_stray(pod, member)
        elif pod["spec"].get("schedulerName") == names.SCHEDULER_NAME and not _has_finalizer(pod):
            self._on_plain(pod)
        else:
            self._count(uid, pod)
            if _has_finalizer(pod):  # its Job was deleted, and told to leave its pods
                self._spawn_once(uid, pod_writes.release(self._context, _path(pod), uid))

    def on_delete(self, uid: str, last: Manifest | None) -> None:
        if own := self._attempts.by_uid.get(uid):
            if last:
                self._attempts.observe(own, last)
            self._attempts.vanished(own)
        self._scheduler.remove_pod(uid)
        self._drop_plain(uid)
        self._context.news.set()

    def on_listed(self, started: float) -> None:
        for members in self._gangs.values():
            self._adopt(sorted(members, key=lambda pod: marks.member_of(pod) or ()))
        self._gangs, self._listed = {}, True
        self._attempts.relisted(started)

    async def settled(self) -> None:
        """Until no bind of an earlier leader's can still land."""
        await asyncio.gather(*self._unbound, return_exceptions=True)
        self._unbound.clear()

    def _count(self, uid: str, pod: Manifest) -> None:
        cluster = self._scheduler.cluster
        before = cluster.changes.end
        occupant = self._scheduler.set_pod(uid, pod, time.time())
        if cluster.changes.end != before or (occupant and occupant.daemon):
            self._context.news.set()
            if occupant and self._listed:
                self._attempts.repair(occupant.node)

    def _on_plain(self, pod: Manifest) -> None:
        metadata, spec, uid = pod["metadata"], pod["spec"], pod["metadata"]["uid"]
        if spec.get("nodeName") and not has_ended(pod) and marks.mark_of(pod):
            job = self._scheduler.set_job(pod | {"kind": "Pod"}, time.time())
            if attempt := marks.attempt_of(job, [pod], time.time()):
                self._attempts.adopt(attempt, [pod])
                return
        if (
            spec.get("nodeName")
            or spec.get("schedulingGates")
            or "deletionTimestamp" in metadata
            or has_ended(pod)
        ):
            self._drop_plain(uid)
            self._count(uid, pod)
            return
        annotations = metadata.get("annotations") or {}
        read = (
            metadata.get("generation"),
            *(annotations.get(names.PREFIX + field) for field in PLAIN_POD_FIELDS),
        )
        if self._plain.get(uid) != read:
            self._plain[uid] = read
            self._scheduler.set_job(pod | {"kind": "Pod"}, time.time())
            self._context.news.set()
        self._reports.seen(self._scheduler.jobs[uid], pod)

    def _drop_plain(self, uid: str) -> None:
        self._plain.pop(uid, None)
        if job := self._scheduler.jobs.get(uid):
            self._scheduler.remove_job(uid)
            self._attempts.forget(job)

    def _job_of(self, pod: Manifest, member: marks.Member) -> Job | None:
        job = self._scheduler.jobs.get(member.job_uid)
        return job if job and not job.plain and job.namespace == pod["metadata"]["namespace"] else None

    def _on_stray(self, pod: Manifest, member: marks.Member) -> None:
        uid, mark = pod["metadata"]["uid"], marks.mark_of(pod)
        if not pod["spec"].get("nodeName"):
            if (task := self._spawn_once(uid, self._discard(pod))) and not self._listed:
                self._unbound.append(task)
        elif not self._listed and mark and mark.size > 1:
            self._gangs.setdefault(member[:3], []).append(pod)
        else:
            self._adopt([pod])

    async def _discard(self, pod: Manifest) -> None:
        """Its placement died with whoever made it."""
        if bound := await pod_writes.discard(self._context, _path(pod), pod["metadata"]["uid"]):
            self.on_change(bound)

    def _adopt(self, members: list[Manifest]) -> None:
        member, mark = marks.member_of(members[0]), marks.mark_of(members[0])
        job = member and self._job_of(members[0], member)
        if job and mark and (attempt := marks.attempt_of(job, members, time.time())):
            for pod in members:
                self._scheduler.remove_pod(pod["metadata"]["uid"])
            self._attempts.adopt(attempt, members, mark.size)
            self._context.news.set()
            return
        for pod in members:
            uid = pod["metadata"]["uid"]
            self._count(uid, pod)
            if _has_finalizer(pod) or (
                job and not has_ended(pod) and "deletionTimestamp" not in pod["metadata"]
            ):
                self._spawn_once(uid, self._clear_away(pod, job))
            if job and has_ended(pod) and not self._listed:
                self._attempts.keep(job, pod["metadata"]["name"], uid)

    async def _clear_away(self, pod: Manifest, job: Job | None) -> None:
        """A pod whose attempt is over, or whose Job is."""
        path, uid = _path(pod), pod["metadata"]["uid"]
        if job:
            if not has_ended(pod):
                await pod_writes.delete(self._context, path, uid)
            await self._reports.recorded(job)
        await pod_writes.release(self._context, path, uid)

    def _spawn_once(self, uid: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        if uid in self._busy:
            work.close()
            return None
        self._busy.add(uid)
        task = self._context.writer.spawn(work)
        task.add_done_callback(lambda _: self._busy.discard(uid))
        return task


def _path(pod: Manifest) -> str:
    return PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"])


def _has_finalizer(pod: Manifest) -> bool:
    return names.OUTCOME_FINALIZER in (pod["metadata"].get("finalizers") or ())
