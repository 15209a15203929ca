"""Elects one leader among the replicas, with a Lease.

No clock is compared with another machine's: a standby takes over once it has itself seen the Lease stay
unchanged for its duration. The leader stops well before that, counting from when it sent its last renewal.

    renewal sent      next renewal        fence shuts    server drops writes    standby may lead
    0                 0.15                0.7            0.9                    1.0 x duration
"""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from berth.kube.client import Client
from berth.kube.codec import Json
from berth.kube.errors import ApiError
from berth.kube.fence import Fence
from berth.kube.resources import LEASES

DURATION = 10

# Fractions of the duration.
_POLL = 0.1
_RENEW = 0.15
_REQUEST = 0.55
_DEADLINE = 0.7
_GRACE = 0.2

Term = Callable[[Client], Coroutine[Any, Any, None]]
log = logging.getLogger(__name__)


class Lease:
    def __init__(
        self,
        client: Client,
        name: str = "berth",
        namespace: str | None = None,
        *,
        identity: str | None = None,
        duration: int = DURATION,
    ) -> None:
        self.name = name
        self.namespace = namespace or client.namespace
        self.identity = identity or f"{socket.gethostname()}_{secrets.token_hex(4)}"  # no two may share one
        self.duration = duration
        self._client = client
        self._path = LEASES.path(self.namespace, name)
        self._record: Json | None = None
        self._free_at = -math.inf  # when the record last seen runs out, on our clock
        self._answered_at = -math.inf
        self._fence: Fence | None = None

    @property
    def leading(self) -> bool:
        return self._fence is not None and self._fence.open

    @property
    def holder(self) -> str | None:
        """Who held it when last seen."""
        return self._spec.get("holderIdentity") or None

    @property
    def healthy(self) -> bool:
        """Whether it has reached the Lease within one duration, as leader or as standby."""
        return time.monotonic() - self._answered_at < self.duration

    @property
    def _spec(self) -> Json:
        return (self._record or {}).get("spec") or {}

    async def lead(self, term: Term, after_loss: Callable[[], object] = lambda: None) -> None:
        """Run `term(client)` whenever this process leads; that client works only during that term.

        A term is cancelled when the lead is lost. Then `after_loss` runs, and the process stands by for the
        next. If a term ends or raises by itself, or this is cancelled, the Lease is released and this ends
        likewise. A definite refusal before the first term, such as a missing permission, is raised.
        """
        async with self._client.fork(timeout=self.duration * _REQUEST) as own:
            try:
                while not await self._serve(own, term, await self._stand_by(own)):
                    log.warning("lost the lead; standing by")
                    await self._outlast_writes()
                    after_loss()
            finally:
                await self._release(own)

    async def _stand_by(self, own: Client) -> float:
        """Wait for the Lease, and return when the claim that won it was sent."""
        complaint = None
        while True:
            pause = self.duration * _POLL
            try:
                await self._read(own)
                left = self._free_at - time.monotonic()
                if left <= 0 or (self.holder in (None, self.identity) and self._record):
                    return await self._claim(own)
                pause = min(pause, left)
            except ApiError as error:
                if error.status != 409:  # which is only a rival's win
                    if not error.transient and self._fence is None:
                        raise
                    if complaint != (complaint := str(error)):
                        log.warning("cannot take the lease %s: %s", self.name, error)
            await asyncio.sleep(pause)

    async def _serve(self, own: Client, term: Term, claimed: float) -> bool:
        """Run one term, and say whether it ended by itself."""
        log.info("leading as %s", self.identity)
        self._fence = fence = Fence(claimed + self.duration * _DEADLINE, self.duration * _GRACE)
        with contextlib.closing(fence):
            async with self._client.fork(fence=fence) as fenced:
                work = asyncio.create_task(term(fenced))
                renewals = asyncio.create_task(self._keep_renewing(own, fence))
                tasks = (work, renewals)
                try:
                    while fence.open and not (work.done() or renewals.done()):
                        left = fence.deadline - time.monotonic()
                        await asyncio.wait(tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED)
                    lost = not fence.open
                finally:
                    fence.shut()
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled() and (error := task.exception()):
                if not lost:
                    raise error
                log.warning("the term ended with an error: %r", error)
        return not lost

    async def _keep_renewing(self, own: Client, fence: Fence) -> None:
        """Renewals overlap, so that neither a slow API server nor one hung request ends the term."""
        async with asyncio.TaskGroup() as renewals:
            while fence.open:
                renewals.create_task(self._renew(own, fence))
                await asyncio.sleep(self.duration * _RENEW)

    async def _renew(self, own: Client, fence: Fence) -> None:
        patch = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "add", "path": "/spec/renewTime", "value": _now()},
        ]
        sent = time.monotonic()
        try:
            try:
                self._saw(await own.patch(self._path, patch, "json"))
            except ApiError as error:
                if error.status not in (404, 422):
                    raise
                await self._read(own)  # it has been deleted, or taken
                if self._record and self.holder != self.identity:
                    fence.shut()
                    return
                sent = await self._claim(own)
        except ApiError as error:
            log.warning("cannot renew the lease %s: %s", self.name, error)
        else:
            fence.extend(max(sent + self.duration * _DEADLINE, fence.deadline))

    async def _outlast_writes(self) -> None:
        """The next term must not list while a write of the last can still land."""
        if self._fence and self._fence.writes_in_doubt:
            await asyncio.sleep(self._fence.deadline + self._fence.grace - time.monotonic())

    async def _read(self, own: Client) -> None:
        try:
            self._saw(await own.get(self._path))
        except ApiError as error:
            if error.status != 404:
                raise
            self._record = None  # its holder may not know yet, so `_free_at` stands
            self._answered_at = time.monotonic()

    def _saw(self, record: Json) -> None:
        before, self._record = self._spec, record
        self._answered_at = time.monotonic()
        if self._spec != before:
            self._free_at = self._answered_at + self._spec.get("leaseDurationSeconds", self.duration)

    async def _claim(self, own: Client) -> float:
        """Take or renew the Lease, unless it has changed since it was read. Returns when that was sent."""
        now = _now()
        spec: Json = self._spec | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration,
            "renewTime": now,
        }
        if self.holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        sent = time.monotonic()
        if self._record:
            self._saw(await own.put(self._path, self._record | {"spec": spec}))
        else:
            lease = {"metadata": {"name": self.name}, "spec": spec}
            self._saw(await own.post(LEASES.path(self.namespace), lease))
        return sent

    async def _release(self, own: Client) -> None:
        if self.holder != self.identity:
            return
        if self._fence and self._fence.writes_in_doubt:
            # Their connections are shut, which makes the server drop them; let those it had begun land.
            await asyncio.sleep(self.duration * _POLL)
        for _ in range(2):  # a renewal that was cancelled in flight may get in between
            try:
                await self._read(own)
                if self._record and self.holder == self.identity:
                    spec = self._spec | {"holderIdentity": ""}
                    self._saw(await own.put(self._path, self._record | {"spec": spec}))
                return
            except ApiError as error:
                if error.status != 409:
                    log.warning("cannot release the lease %s: %s", self.name, error)
                    return


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
