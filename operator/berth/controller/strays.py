"""Pods of a Job's that no attempt of this term made: from before a restart, or from a write that came late.

One whose attempt is still open is adopted. Any other is stopped, and is charged to its limits until it has.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from berth.api import names
from berth.api.fields import Manifest
from berth.controller import pod_builder, pod_writes
from berth.controller.attempts import Attempts
from berth.controller.context import Context
from berth.controller.reports import Reports
from berth.controller.runs import Run, annotation
from berth.core import marks
from berth.core.jobs import Ending, Job, Outcome
from berth.core.pod_rules import has_ended
from berth.kube.resources import PODS


class Strays:
    def __init__(
        self, context: Context, attempts: Attempts, reports: Reports, feed: Callable[[Manifest], None]
    ) -> None:
        self._context, self._attempts, self._reports, self._feed = context, attempts, reports, feed
        self._scheduler = context.scheduler
        self._listed: dict[tuple[str, int, int], dict[int, Manifest]] | None = {}  # by attempt, then rank
        self._unbound: list[asyncio.Task[None]] = []
        self._busy: set[str] = set()  # that are being removed

    def found(self, pod: Manifest, member: marks.Member) -> None:
        if not pod["spec"].get("nodeName"):
            task = self._spawn_once(pod, self._discard(pod))
            if task and self._listed is not None:
                self._unbound.append(task)
        elif self._listed is not None and not self._is_history(pod, member):
            gang = self._listed.setdefault(member[:3], {})
            if gang.setdefault(member.rank, pod)["metadata"]["uid"] != pod["metadata"]["uid"]:
                self._clear_away(pod, member, None)  # a copy that someone has made
            elif _is_whole_and_live(gang):  # to keep them all until the list ends would take gigabytes
                pods = _by_rank(self._listed.pop(member[:3]))
                if run := self._adopt(pods, member):
                    self._attempts.catch_up(run, pods)
        elif run := self._adopt([pod], member):
            self._attempts.catch_up(run, [pod])
            self._attempts.give_way(run)

    def listed(self) -> None:
        """The first list is whole, and so is each gang that will ever be."""
        gangs = [_by_rank(gang) for gang in (self._listed or {}).values()]
        # All are counted before any is found to have ended, or its job might end with pods still running.
        runs = [self._adopt(pods) for pods in gangs]
        self._listed = None
        for run, pods in zip(runs, gangs, strict=True):
            if run:
                self._attempts.catch_up(run, pods)

    async def settled(self) -> None:
        """Until no bind of an earlier leader's can still land."""
        await asyncio.gather(*self._unbound, return_exceptions=True)
        self._unbound.clear()

    def release(self, pod: Manifest, job: Job | None = None) -> None:
        if not has_finalizer(pod):
            return
        path, uid, awaited = _path(pod), pod["metadata"]["uid"], "deletionTimestamp" in pod["metadata"]

        async def once_recorded() -> None:  # which must not keep the manifest while it waits
            if job:
                await self._reports.recorded(job)
            self._attempts.remains.release(path, uid, awaited=awaited)

        self._spawn_once(pod, once_recorded())

    def _job_of(self, pod: Manifest, member: marks.Member) -> Job | None:
        job = self._scheduler.jobs.get(member.job_uid)
        return job if job and not job.plain and job.namespace == pod["metadata"]["namespace"] else None

    def _is_history(self, pod: Manifest, member: marks.Member) -> bool:
        job = self._job_of(pod, member)
        return has_ended(pod) and not (job and marks.attempt_of(job, [pod], time.time()))

    async def _discard(self, pod: Manifest) -> None:
        """Its placement died with whoever made it. If a bind gets there first, it is a stray like others."""
        if bound := await pod_writes.discard(self._context, _path(pod), pod["metadata"]["uid"]):
            self._busy.discard(pod["metadata"]["uid"])
            if not self._attempts.deciding:  # later on, the watch will bring it soon enough
                self._feed(bound)

    def _adopt(self, pods: list[Manifest], member: marks.Member | None = None) -> Run | None:
        member, mark = member or marks.member_of(pods[0]), marks.mark_of(pods[0])
        assert member is not None
        job = self._job_of(pods[0], member)
        if job and mark and (attempt := marks.attempt_of(job, pods, time.time())):
            return self._attempts.adopt(attempt, pods, mark.size)
        for pod in pods:
            self._clear_away(pod, member, job)
        return None

    def _clear_away(self, pod: Manifest, member: marks.Member, job: Job | None) -> None:
        """A pod whose attempt is over, or whose Job is."""
        metadata = pod["metadata"]
        written_off = metadata.get("deletionGracePeriodSeconds") == 0
        if not (has_ended(pod) or written_off) and self._stop(pod, member):
            return
        changes = self._scheduler.cluster.changes.end
        self._scheduler.set_pod(metadata["uid"], pod, time.time())
        if self._scheduler.cluster.changes.end != changes:
            self._context.news.set()
        self.release(pod, job)
        from_before = job is not None and self._listed is not None
        if "deletionTimestamp" in metadata:
            self._attempts.remains.forget(pod)
            if written_off and self._listed is not None and not metadata.get("finalizers"):
                # The API server deletes in two writes, and drops the second if its caller has died.
                self._attempts.remains.delete(_path(pod), metadata["uid"])
        elif has_ended(pod) and (from_before or member.job_uid not in self._scheduler.jobs):
            self._attempts.remains.keep(
                metadata["namespace"], member.job_name, member.job_uid, _path(pod), metadata["uid"]
            )

    def _stop(self, pod: Manifest, member: marks.Member) -> bool:
        """As the one attempt of a stand-in for its Job, which has been deleted. False if it has no mark."""
        metadata = pod["metadata"]
        stand_in = Job(member.job_uid, member.job_name, metadata["namespace"], 0, 0)
        stand_in.deleted = True
        try:
            stand_in.set_tasks(str(member.task_index))
        except ValueError:
            return False
        stand_in.queue_unfinished()
        if (attempt := marks.attempt_of(stand_in, [pod], time.time())) is None:
            return False
        attempt.owner = attempt.owner._replace(
            user=annotation(pod, pod_builder.USER_ANNOTATION) or attempt.owner.user
        )
        run = self._attempts.adopt(attempt, [pod])
        self._scheduler.stop(attempt, Ending(Outcome.CANCELLED))
        self._attempts.catch_up(run, [pod])
        return True

    def _spawn_once(self, pod: Manifest, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        uid = pod["metadata"]["uid"]
        if uid in self._busy:
            work.close()
            return None
        self._busy.add(uid)
        task = self._context.writer.spawn(work)
        task.add_done_callback(lambda _: self._busy.discard(uid))
        return task


def _by_rank(gang: dict[int, Manifest]) -> list[Manifest]:
    return [gang[rank] for rank in sorted(gang)]


def _is_whole_and_live(gang: dict[int, Manifest]) -> bool:
    mark = marks.mark_of(next(iter(gang.values())))
    if mark is None or len(gang) < mark.size:
        return False
    return not any(has_ended(pod) or "deletionTimestamp" in pod["metadata"] for pod in gang.values())


def has_finalizer(pod: Manifest) -> bool:
    return names.OUTCOME_FINALIZER in (pod["metadata"].get("finalizers") or ())


def _path(pod: Manifest) -> str:
    return PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
