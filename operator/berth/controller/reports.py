"""Writes each job's status, and only when it has changed.

A record, which something waits on, goes at once. A report of progress or of why a job waits goes behind
placements, is merged with later ones, and may take only a share of the operator's time.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from berth.api.fields import Manifest
from berth.api.status import Reason, State
from berth.api.units import format_time
from berth.controller import pod_writes
from berth.controller.context import Context
from berth.controller.events import Events
from berth.controller.turns import Turns
from berth.core import record
from berth.core.jobs import Attempt, Job
from berth.kube.client import ApiError
from berth.kube.resources import JOBS, PODS
from berth.kube.writer import Priority

RECORD_INTERVAL = 0.2  # between two records of one job, so that an array's endings share a write
REPORT_INTERVAL = 1.0
DIAGNOSIS_INTERVAL = 10.0  # before a diagnosis with the same reason is worked out again
REFRESHES_PER_SECOND = 20
_LOOKED_AT_PER_SECOND = 2000
_LOOKED_AT_IN_A_ROW = 50
_DIAGNOSIS_PAUSE = 4  # times its cost, which bounds the share of time that diagnoses take
_WRITERS = {Priority.RECORD: 16, Priority.REPORT: 4}
_PLACEMENT_SECONDS = 0.01  # a head start for pods that are being created
_RETRY_SECONDS = 10.0
_NO_ROOM = (Reason.RESOURCES, Reason.UNSATISFIABLE)
_NEEDS_ATTENTION = frozenset(Reason) - {Reason.RESOURCES, Reason.LIMIT, Reason.DEPENDENCY, Reason.RESERVATION}

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Sheet:
    version: int = 0
    status: Manifest = field(default_factory=dict)  # as last written
    busy: bool = False  # being written, or waiting out its interval
    due: bool = False  # it changed meanwhile
    written_at: float = 0.0
    diagnosed_at: float = 0.0
    reason: Reason | None = None  # the core's, when it was last diagnosed
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Reports:
    def __init__(self, context: Context, events: Events) -> None:
        self._context, self._events, self._scheduler = context, events, context.scheduler
        self._sheets: WeakKeyDictionary[Job, _Sheet] = WeakKeyDictionary()
        self._turns = {priority: Turns() for priority in _WRITERS}
        self._dependents: WeakSet[Job] = WeakSet()  # whose status lacks an outcome that they depend on
        self._rota: deque[Job] = deque()
        self._no_diagnosis_before = 0.0
        self._writing = 0

    @property
    def idle(self) -> bool:
        return not self._writing and not any(self._turns.values())

    def start(self) -> None:
        for priority, count in _WRITERS.items():
            for _ in range(count):
                self._context.writer.spawn(self._work(priority))

    def seen(self, job: Job, manifest: Manifest) -> None:
        if job not in self._sheets:
            self._sheets[job] = _Sheet(status=(manifest.get("status") or {}) if not job.plain else {})
        sheet = self._sheets[job]
        sheet.version = max(sheet.version, int(manifest["metadata"]["resourceVersion"]))

    def changed(self, job: Job) -> None:
        if (sheet := self._sheets.get(job)) is None or (job.plain and (job.running or job.deleted)):
            return
        sheet.due = True
        if len(job.dependencies) > len(sheet.status.get("dependencies", ())):
            self._dependents.add(job)
        if not sheet.busy:
            final = job.state is not None or job in self._dependents
            self._turns[Priority.RECORD if sheet.waiters or final else Priority.REPORT].put(job)

    async def recorded(self, job: Job) -> None:
        """Until the Job's status holds all that is known now, or the Job is gone."""
        if job.deleted or job.plain:
            return
        waiter = asyncio.get_running_loop().create_future()
        self._sheets[job].waiters.append(waiter)
        self.changed(job)
        await waiter

    def with_unrecorded_dependencies(self, ended: Job) -> set[Job]:
        """The jobs that may know of this one's end only in memory."""
        return {
            *self._scheduler.dependencies.waiters(ended),
            *(job for job in self._dependents if ended.name in job.dependencies),
        }

    def placed(self, attempt: Attempt) -> None:
        job = attempt.job
        self._context.rush.count(len(attempt.occupants))
        if len(job.array) == 1 or (attempt.position, attempt.number) == (0, 1):
            self._events.post(job, "Scheduled", f"placed on {', '.join(attempt.nodes[:20])}")
        self.changed(job)

    def disrupted(self, job: Job, what: str) -> None:
        job.disruption = what
        if job.plain:
            self._events.post(job, *what.split(": ", 1), warning=True)
        self.changed(job)

    async def refresh(self, last_change: float) -> None:
        """Look at some waiting jobs, and report those whose reason, estimate or numbers are stale."""
        scheduler, now, budget = self._scheduler, time.monotonic(), REFRESHES_PER_SECOND
        if not self._rota:
            self._rota.extend(job for job in scheduler.jobs.values() if job.batches and not job.state)
        holders = [hold.line.batches[0].job for hold in scheduler.holds.all if hold.line.batches]
        due = [self._rota.popleft() for _ in range(min(len(self._rota), _LOOKED_AT_PER_SECOND))]
        for count, job in enumerate((*holders, *due), 1):
            if count % _LOOKED_AT_IN_A_ROW == 0:
                await asyncio.sleep(0)
            sheet = self._sheets.get(job)
            if sheet is None or sheet.due or job.state or not job.waiting:
                continue
            stale = sheet.diagnosed_at < min(last_change, now - DIAGNOSIS_INTERVAL) and budget > 0
            if stale or sheet.reason != scheduler.reason(job) or self._estimate_moved(job, sheet):
                budget -= stale
                self.changed(job)

    def _estimate_moved(self, job: Job, sheet: _Sheet) -> bool:
        estimate = self._scheduler.estimated_start(job)
        return not job.plain and sheet.status.get("estimatedStart") != (estimate and format_time(estimate))

    async def _work(self, priority: Priority) -> None:
        while True:
            await self._take_turn(await self._turns[priority].get(), priority)

    async def _take_turn(self, job: Job, priority: Priority) -> None:
        sheet = self._sheets[job]
        if priority is Priority.REPORT and sheet.due:
            await self._context.rush.give_way()
            if self._context.writer.active(Priority.PLACE):
                await asyncio.sleep(_PLACEMENT_SECONDS)
            if job.waiting and (pause := self._no_diagnosis_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
        if sheet.busy or not sheet.due:
            return
        sheet.busy = True
        interval = RECORD_INTERVAL if sheet.waiters or job.state else REPORT_INTERVAL
        wait = sheet.written_at + interval - time.monotonic() if len(job.array) > 1 or job.waiting else 0
        if wait > 0:
            self._context.later(min(wait, RECORD_INTERVAL), partial(self._free, job, sheet))
            return
        await self._settle(job, sheet, priority)

    async def _settle(self, job: Job, sheet: _Sheet, priority: Priority) -> None:
        waiters, sheet.waiters, sheet.due = sheet.waiters, [], False
        self._writing += 1
        try:
            if not job.deleted:
                await (self._write_plain if job.plain else self._write)(job, sheet, priority)
        except Exception as error:
            log.error(
                "cannot write the status of %s/%s: %s",
                job.namespace,
                job.name,
                error,
                exc_info=not isinstance(error, ApiError),
            )
            self._context.metrics.errors.labels("status").inc()
            sheet.waiters, sheet.due = waiters + sheet.waiters, True
            self._context.later(_RETRY_SECONDS, partial(self._free, job, sheet))
            return
        finally:
            self._writing -= 1
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._free(job, sheet)

    def _free(self, job: Job, sheet: _Sheet) -> None:
        sheet.busy = False
        if sheet.due:
            self.changed(job)

    def _diagnose(self, job: Job, sheet: _Sheet) -> Manifest | None:
        """For a job that is under way, the last one serves while its reason holds and it is fresh."""
        scheduler, started = self._scheduler, time.monotonic()
        reason = scheduler.reason(job) if job.waiting else None
        if job.running and reason is sheet.reason and started - sheet.diagnosed_at < DIAGNOSIS_INTERVAL:
            return sheet.status.get("diagnosis") if reason and not job.suspended else None
        scheduler.cluster.refresh(time.time())
        diagnosis = scheduler.diagnose(job)
        sheet.reason, sheet.diagnosed_at = reason, started
        self._no_diagnosis_before = (
            max(self._no_diagnosis_before, started) + (time.monotonic() - started) * _DIAGNOSIS_PAUSE
        )
        return diagnosis

    async def _write(self, job: Job, sheet: _Sheet, priority: Priority) -> None:
        before, client = sheet.status, self._context.client
        diagnosis, estimate = self._diagnose(job, sheet), self._scheduler.estimated_start(job)
        status = record.status_of(job, diagnosis, estimate, before.get("conditions", []), time.time())
        if status == before:
            return
        path = JOBS.path(job.namespace, job.name)

        def request() -> Awaitable[Manifest]:
            # The version keeps a delayed write from undoing a later one, or landing on a namesake.
            version = {"op": "replace", "path": "/metadata/resourceVersion", "value": str(sheet.version)}
            patch: list[Manifest] = [version, {"op": "add", "path": "/status", "value": status}]
            return client.patch(f"{path}/status", patch, "json", metadata_only=True)

        while True:
            try:
                self.seen(job, await self._context.writer.send(priority, request))
                break
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            current = await pod_writes.read(self._context, path)
            if current is None or current["metadata"]["uid"] != job.uid:
                return
            self.seen(job, current)
        sheet.status, sheet.written_at = status, time.monotonic()
        if len(job.dependencies) == len(status.get("dependencies", ())):
            self._dependents.discard(job)
        self._announce(job, before, status)

    def _announce(self, job: Job, before: Manifest, status: Manifest) -> None:
        state, reason, disruption = status["state"], status.get("reason"), status.get("disruption")
        if disruption and disruption != before.get("disruption"):
            self._events.post(job, *disruption.split(": ", 1), warning=True)
        is_news = (state, reason) != (before.get("state"), before.get("reason"))
        if is_news and state != State.RUNNING and (reason or state != State.WAITING):
            self._events.post(
                job, reason or state, status.get("message", ""), warning=reason in _NEEDS_ATTENTION
            )

    async def _write_plain(self, job: Job, sheet: _Sheet, priority: Priority) -> None:
        """A pod's own PodScheduled condition. Unschedulable is what tells an autoscaler to add a node."""
        if (
            job.running
            or (diagnosis := self._diagnose(job, sheet)) is None
            or diagnosis == sheet.status.get("diagnosis")
        ):
            return
        reason, message = (
            diagnosis["reason"],
            f"{diagnosis['reason']}: {diagnosis['verdict']}"[: record.MAX_MESSAGE],
        )
        shown = "Unschedulable" if reason in _NO_ROOM else reason
        conditions = [
            record.condition(
                "PodScheduled", False, shown, message, None, sheet.status.get("conditions", []), time.time()
            )
        ]
        # The version keeps this from contradicting a bind.
        patch = {"metadata": {"resourceVersion": str(sheet.version)}, "status": {"conditions": conditions}}
        path, client = PODS.path(job.namespace, job.name, "status"), self._context.client
        try:
            self.seen(
                job,
                await self._context.writer.send(
                    priority, lambda: client.patch(path, patch, "strategic", metadata_only=True)
                ),
            )
        except ApiError as error:
            if error.status != 409 and not error.gone:
                raise
            sheet.reason = None  # so that the next refresh tries again
            return
        if reason != sheet.status.get("diagnosis", {}).get("reason"):
            self._events.post(job, "FailedScheduling", message, warning=True)
        sheet.status, sheet.written_at = {"diagnosis": diagnosis, "conditions": conditions}, time.monotonic()
