"""Pods that have ended: each loses its finalizer, and is left for its logs until it is one too many.

The garbage collector should take a deleted Job's pods, but misses a Job that is made again under the same
name while its watch is down. So Berth deletes those that it leaves.
"""

import asyncio
import math
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial

from berth.api.fields import Manifest
from berth.controller import pod_writes, rush
from berth.controller.context import Context
from berth.core import marks
from berth.kube.resources import JOBS
from berth.kube.writer import Priority

COLLECTOR_PATIENCE = 10.0
MAX_CHORES = 5000
_MAX_QUEUED = 64  # in the writer, where each costs ten times the memory
_CHORES = _RELEASE, _DELETE = "release", "delete"


@dataclass(slots=True)
class _Kept:
    job_path: str
    paths: dict[str, str] = field(default_factory=dict)  # by the pod's UID, oldest first


class Remains:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kept: dict[str, _Kept] = {}  # by the Job's UID
        self._chores: OrderedDict[tuple[str, str], tuple[str, float]] = OrderedDict()  # path, deadline
        self._any = asyncio.Event()
        self._owed = 0  # chores to be done before more pods are made

    @property
    def behind(self) -> bool:
        """Beyond a backlog, placements go no faster than the clean-up, or ended pods would pile up."""
        return self._owed > 0 and len(self._chores) > MAX_CHORES

    def expect(self, pods: int) -> None:
        self._owed = pods * len(_CHORES)

    async def run(self) -> None:
        context, writer = self._context, self._context.writer
        while await self._any.wait():
            self._any.clear()
            while self._chores:
                (chore, uid), (path, due) = next(iter(self._chores.items()))
                can_wait = time.monotonic() < due and len(self._chores) <= MAX_CHORES and context.rush.is_on()
                if can_wait or writer.waiting(Priority.TIDY) > _MAX_QUEUED:
                    await asyncio.sleep(0.05)
                    continue
                del self._chores[chore, uid]
                self._owed -= 1
                write = pod_writes.release if chore == _RELEASE else pod_writes.delete
                writer.spawn(write(context, path, uid, priority=Priority.TIDY))
                await asyncio.sleep(0)

    def release(self, path: str, uid: str, *, awaited: bool = False) -> None:
        """Its outcome must be recorded. It goes first if it is `awaited` by whoever has deleted it."""
        self._add_chore(_RELEASE, path, uid)
        if awaited:
            self._chores[_RELEASE, uid] = path, -math.inf
            self._chores.move_to_end((_RELEASE, uid), last=False)

    def delete(self, path: str, uid: str) -> None:
        self._add_chore(_DELETE, path, uid)

    def keep(self, namespace: str, job_name: str, job_uid: str, path: str, uid: str) -> None:
        exists = job_uid in self._context.scheduler.jobs
        if job_uid not in self._kept:
            self._kept[job_uid] = _Kept(JOBS.path(namespace, job_name))
            if not exists:
                self.job_deleted(job_uid)
        paths = self._kept[job_uid].paths
        paths[uid] = path
        if exists and len(paths) > self._context.options.keep_pods:
            oldest = next(iter(paths))
            self.delete(paths.pop(oldest), oldest)

    def forget(self, pod: Manifest) -> None:
        """Someone has deleted it."""
        uid = pod["metadata"]["uid"]
        self._chores.pop((_DELETE, uid), None)
        if (member := marks.member_of(pod)) and (kept := self._kept.get(member.job_uid)):
            kept.paths.pop(uid, None)

    def job_deleted(self, job_uid: str) -> None:
        if job_uid in self._kept:
            self._context.later(COLLECTOR_PATIENCE, partial(self._start_sweep, job_uid))

    def _add_chore(self, chore: str, path: str, uid: str) -> None:
        self._chores[chore, uid] = path, time.monotonic() + rush.LONGEST_SECONDS
        self._any.set()

    def _start_sweep(self, job_uid: str) -> None:
        self._context.writer.spawn(self._sweep(job_uid))

    async def _sweep(self, job_uid: str) -> None:
        """One pod at a time, since a collector that is merely slow will get to the rest."""
        context, kept = self._context, self._kept.get(job_uid)
        if kept is None:
            return
        if kept.paths:
            job = await pod_writes.read(context, kept.job_path, Priority.TIDY)
            if job and job["metadata"]["uid"] == job_uid:
                return  # it is still being deleted, and the end of that brings another sweep
        while kept.paths:
            uid, path = kept.paths.popitem()
            pod = await pod_writes.read(context, path, Priority.TIDY)
            # `--cascade=orphan` takes the owner off each pod before the Job goes, and those pods stay.
            member = marks.member_of(pod) if pod and "deletionTimestamp" not in pod["metadata"] else None
            if member and member.job_uid == job_uid:
                self.delete(path, uid)
        self._kept.pop(job_uid, None)
