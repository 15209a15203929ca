"""Ended pods, which are left for their logs until there are too many or their Job is gone.

The garbage collector should take a deleted Job's pods, but misses a Job that is made again under the same
name while its watch is down. So Berth deletes those that it leaves.
"""

from functools import partial

from berth.api.fields import Manifest
from berth.controller import pod_writes
from berth.controller.context import Context
from berth.core import marks
from berth.kube.resources import JOBS
from berth.kube.writer import Priority

COLLECTOR_PATIENCE = 10.0


class Remains:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._paths: dict[str, dict[str, str]] = {}  # by the Job's UID, then the pod's, oldest first

    def keep(self, job_uid: str, path: str, uid: str) -> None:
        if job_uid not in self._paths:
            self._paths[job_uid] = {}
            if job_uid not in self._context.scheduler.jobs:
                self.job_deleted(job_uid)
        paths = self._paths[job_uid]
        paths[uid] = path
        if len(paths) > self._context.options.keep_pods and job_uid in self._context.scheduler.jobs:
            oldest = next(iter(paths))
            deletion = pod_writes.delete(self._context, paths.pop(oldest), oldest, priority=Priority.TIDY)
            self._context.writer.spawn(deletion)

    def pod_deleted(self, pod: Manifest) -> None:
        if member := marks.member_of(pod):
            self._paths.get(member.job_uid, {}).pop(pod["metadata"]["uid"], None)

    def job_deleted(self, job_uid: str) -> None:
        if job_uid in self._paths:
            self._context.later(COLLECTOR_PATIENCE, partial(self._start_sweep, job_uid))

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
