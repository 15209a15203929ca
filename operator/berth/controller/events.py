"""Kubernetes events. They are a courtesy, so under load the oldest are dropped rather than slow real work."""

import asyncio
import contextlib
import time
from collections import deque

from berth.api import names
from berth.api.fields import Manifest
from berth.api.units import format_time
from berth.controller.context import Context
from berth.core.jobs import Job
from berth.kube.client import ApiError
from berth.kube.resources import EVENTS
from berth.kube.writer import Priority

EVENTS_PER_SECOND = 25
MAX_QUEUED = 1000
_MAX_MESSAGE = 1000


class Events:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queued: deque[tuple[Job, str, str, bool, float]] = deque(maxlen=MAX_QUEUED)
        self._any = asyncio.Event()

    def post(self, job: Job, reason: str, message: str, *, warning: bool = False) -> None:
        self._queued.append((job, reason, message, warning, time.time()))
        self._any.set()

    async def run(self) -> None:
        while await self._any.wait():
            self._any.clear()
            while self._queued:
                await self._context.rush.give_way()
                await self._send(*self._queued.popleft())

    async def _send(self, job: Job, reason: str, message: str, warning: bool, at: float) -> None:
        if job.deleted and not job.plain:
            return
        kind = (
            {"apiVersion": "v1", "kind": "Pod"}
            if job.plain
            else {"apiVersion": names.API_VERSION, "kind": "Job"}
        )
        event: Manifest = {
            "metadata": {"generateName": f"{job.name[:200]}-"},
            "involvedObject": kind | {"namespace": job.namespace, "name": job.name, "uid": job.uid},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_MAX_MESSAGE],
            "source": {"component": names.SCHEDULER_NAME},
            "firstTimestamp": format_time(at),
            "lastTimestamp": format_time(at),
            "count": 1,
        }
        client, path = self._context.client, EVENTS.path(job.namespace)
        with contextlib.suppress(ApiError):
            await self._context.writer.send(
                Priority.REPORT, lambda: client.post(path, event, metadata_only=True), 1
            )
        await asyncio.sleep(1 / EVENTS_PER_SECOND)
