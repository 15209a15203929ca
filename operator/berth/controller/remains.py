"""Ended pods, which are left for their logs until there are too many or their Job is gone.

The garbage collector should take a deleted Job's pods, but misses a Job that is made again under the same
name while its watch is down. So Berth deletes those that it leaves.
"""

import asyncio
import time
from collections import OrderedDict
from functools import partial

from berth.api.fields import Manifest
from berth.controller import pod_writes, rush
from berth.controller.context import Context
from berth.core import marks
from berth.kube.resources import JOBS
from berth.kube.writer import Priority

COLLECTOR_PATIENCE = 10.0
_MAX_QUEUED = 64  # in the writer, where each costs ten times the memory
_RELEASE, _DELETE = "release", "delete"


class Remains:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._paths: dict[str, dict[str, str]] = {}  # by the Job's UID, then the pod's, oldest first
        self._chores: OrderedDict[tuple[str, str], tuple[str, float]] = OrderedDict()  # path, and since when
        self._any = asyncio.Event()

    @property
    def untidy(self) -> int:
        return len(self._chores) + self._context.writer.waiting(Priority.TIDY)

    async def run(self) -> None:
        context, writer = self._context, self._context.writer
        while await self._any.wait():
            self._any.clear()
            while self._chores:
                (chore, uid), (path, since) = next(iter(self._chores.items()))
                can_wait = time.monotonic() - since < rush.LONGEST_SECONDS and context.rush.is_on()
                if can_wait or writer.waiting(Priority.TIDY) > _MAX_QUEUED:
                    await asyncio.sleep(0.05)
                    continue
                del self._chores[chore, uid]
                write = pod_writes.release if chore == _RELEASE else pod_writes.delete
                writer.spawn(write(context, path, uid, priority=Priority.TIDY))
                await asyncio.sleep(0)

    def release_soon(self, path: str, uid: str) -> None:
        """Its outcome is recorded. If it is deleted meanwhile, it is released at once, as a stray."""
        self._add_chore(_RELEASE, path, uid)

    def keep(self, job_uid: str, path: str, uid: str) -> None:
        if job_uid not in self._paths:
            self._paths[job_uid] = {}
            if job_uid not in self._context.scheduler.jobs:
                self.job_deleted(job_uid)
        paths = self._paths[job_uid]
        paths[uid] = path
        if len(paths) > self._context.options.keep_pods and job_uid in self._context.scheduler.jobs:
            oldest = next(iter(paths))
            self._add_chore(_DELETE, paths.pop(oldest), oldest)

    def pod_deleted(self, pod: Manifest) -> None:
        uid = pod["metadata"]["uid"]
        for chore in (_RELEASE, _DELETE):
            self._chores.pop((chore, uid), None)
        if member := marks.member_of(pod):
            self._paths.get(member.job_uid, {}).pop(uid, None)

    def job_deleted(self, job_uid: str) -> None:
        if job_uid in self._paths:
            self._context.later(COLLECTOR_PATIENCE, partial(self._start_sweep, job_uid))

    def _add_chore(self, chore: str, path: str, uid: str) -> None:
        self._chores[chore, uid] = path, time.monotonic()
        self._any.set()

    def _start_sweep(self, job_uid: str) -> None:
        self._context.writer.spawn(self._sweep(job_uid))

    async def _sweep(self, job_uid: str) -> None:
        paths = self._paths.get(job_uid, {})
        while paths:
            uid, path = paths.popitem()
            pod = await pod_writes.read(self._context, path)
            if pod and await self._has_lost_its_job(pod, job_uid):
                await pod_writes.delete(self._context, path, uid, version=pod["metadata"]["resourceVersion"])
        self._paths.pop(job_uid, None)

    async def _has_lost_its_job(self, pod: Manifest, job_uid: str) -> bool:
        """`--cascade=orphan` takes the owner off each pod before the Job goes, and those pods stay."""
        metadata = pod["metadata"]
        owner = next((each for each in metadata.get("ownerReferences", ()) if each["uid"] == job_uid), None)
        if owner is None:
            return False
        job = await pod_writes.read(self._context, JOBS.path(metadata["namespace"], owner["name"]))
        return job is None or job["metadata"]["uid"] != job_uid
