"""The ConfigMap beside the Lease: usage history for the next leader, and holds for `berth nodes`."""

import logging
import time
from heapq import nlargest

import orjson

from berth.api import names
from berth.api.fields import Manifest
from berth.controller import pod_writes
from berth.controller.context import Context
from berth.core.saved_state import read_state
from berth.kube.client import ApiError
from berth.kube.resources import CONFIG_MAPS
from berth.kube.writer import Priority

USAGE_INTERVAL = 10.0  # after work has started or ended
STEADY_USAGE_INTERVAL = 300.0  # while the same work runs
# An object holds 1 MiB.
MAX_USERS = 5000
_MAX_HELD_NODES = 5000

log = logging.getLogger(__name__)


class State:
    def __init__(self, context: Context) -> None:
        self._context, self._scheduler = context, context.scheduler
        self._path = CONFIG_MAPS.path(context.options.state_namespace, names.STATE_NAME)
        self._holds = "[]"
        self._saved_at = time.time()
        self._saved_changes = 0

    async def load(self) -> None:
        if (config_map := await pod_writes.read(self._context, self._path)) is None:
            return
        self._holds = (config_map.get("data") or {}).get("holds", "[]")
        try:
            saved = read_state(config_map)
            self._scheduler.running.usage.restore(saved.users, min(saved.time, time.time()))
        except ValueError as error:
            log.warning("the usage history cannot be read, and starts afresh: %s", error)

    async def save(self, *, at_once: bool = False) -> None:
        """If there is anything new."""
        now, running = time.time(), self._scheduler.running
        changes, holds = self._scheduler.cluster.changes.end, self._describe_holds()
        interval = USAGE_INTERVAL if changes != self._saved_changes else STEADY_USAGE_INTERVAL
        usage_due = (at_once or now - self._saved_at >= interval) and (
            running.attempts or changes != self._saved_changes
        )
        if holds == self._holds and not usage_due:
            return
        users = dict(nlargest(MAX_USERS, running.usage.record(now).items(), key=lambda item: item[1]))
        self._saved_at, self._saved_changes = now, changes
        if not users and holds == self._holds:
            return
        try:
            await self._write({"usage": orjson.dumps({"time": now, "users": users}).decode(), "holds": holds})
            self._holds = holds
        except ApiError as error:
            log.warning("cannot save the usage history: %s", error)
            self._context.metrics.errors.labels("status").inc()
            self._saved_changes, self._holds = -1, ""  # it may have landed all the same

    def _describe_holds(self) -> str:
        holds, room = [], _MAX_HELD_NODES
        for hold in self._scheduler.holds.all:
            if hold.line.batches and room > 0:
                job, nodes = hold.line.batches[0].job, list(hold.then)[:room]
                holds.append(
                    {"namespace": job.namespace, "job": job.name, "start": int(hold.start), "nodes": nodes}
                )
                room -= len(nodes)
        return orjson.dumps(holds).decode()

    async def _write(self, data: Manifest) -> None:
        client, send = self._context.client, self._context.writer.send
        try:
            await send(
                Priority.REPORT, lambda: client.patch(self._path, {"data": data}, metadata_only=True), 2
            )
        except ApiError as error:
            if not error.gone:
                raise
            body = {"metadata": {"name": names.STATE_NAME}, "data": data}
            await send(
                Priority.REPORT,
                lambda: client.post(CONFIG_MAPS.path(self._context.options.state_namespace), body),
                2,
            )
