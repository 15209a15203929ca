"""Passes Jobs to the core, and deletes those whose time to live has run out."""

import asyncio
import time
from functools import partial

from berth.api import names
from berth.api.fields import Manifest
from berth.controller.attempts import Attempts
from berth.controller.context import Context
from berth.controller.reports import Reports
from berth.core.jobs import Job
from berth.kube.client import ApiError
from berth.kube.resources import JOBS
from berth.kube.writer import Priority


class JobFeed:
    def __init__(self, context: Context, attempts: Attempts, reports: Reports) -> None:
        self._context, self._attempts, self._reports = context, attempts, reports
        self._scheduler = context.scheduler
        self._expiries: dict[Job, asyncio.TimerHandle] = {}

    def on_change(self, manifest: Manifest) -> None:
        metadata = manifest["metadata"]
        if "deletionTimestamp" in metadata:
            self.on_delete(metadata["uid"], manifest)
            return
        job = self._scheduler.jobs.get(metadata["uid"])
        if job is None or job.generation != metadata["generation"]:
            job = self._scheduler.set_job(manifest, time.time())
            self._attempts.forget(job)
            written = (metadata.get("annotations") or {}).items()
            if passed_on := {key: value for key, value in written if key.startswith(names.SIMULATION_PREFIX)}:
                self._attempts.notes[job].annotations = passed_on
            self._context.news.set()
        self._reports.seen(job, manifest)

    def on_delete(self, uid: str, _last: Manifest | None) -> None:
        self._attempts.remains.job_deleted(uid)
        if job := self._scheduler.jobs.get(uid):
            self._scheduler.remove_job(uid)
            self._attempts.forget(job)
            self.follow(job)
            self._reports.changed(job)  # which frees whoever waits for its record
            self._context.news.set()

    def follow(self, job: Job) -> None:
        """Set or move the time at which an ended job is deleted."""
        if timer := self._expiries.pop(job, None):
            timer.cancel()
        if job.ended_at is not None and job.ttl is not None and not job.deleted:
            left = max(job.ended_at + job.ttl - time.time(), 0)
            self._expiries[job] = self._context.later(left, partial(self._expire, job))

    def _expire(self, job: Job) -> None:
        del self._expiries[job]
        self._context.writer.spawn(self._delete(job))

    async def _delete(self, job: Job) -> None:
        """Only once those that depend on it have its outcome in their own status."""
        await self._reports.recorded(job)
        await asyncio.gather(*map(self._reports.recorded, self._reports.with_unrecorded_dependencies(job)))
        options = {"preconditions": {"uid": job.uid}, "propagationPolicy": "Background"}
        path, client = JOBS.path(job.namespace, job.name), self._context.client
        try:
            await self._context.writer.send(
                Priority.RECORD, lambda: client.delete(path, options, metadata_only=True)
            )
        except ApiError as error:
            if error.status != 409 and not error.gone:
                raise
