"""Bounds the writes in flight and orders those that wait, so that paperwork never delays a placement."""

import asyncio
import enum
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from berth.kube.errors import ApiError
from berth.kube.retry import FIRST_DELAY, retrying

CONCURRENCY = 32

T = TypeVar("T")
log = logging.getLogger(__name__)


class Priority(enum.IntEnum):
    PLACE = 0  # creating and binding pods
    RECORD = 1  # outcomes, taints, stopping pods
    TIDY = 2  # releasing and deleting pods that have ended
    REPORT = 3  # why jobs wait, events


# For each priority: how often it may be passed over before it gets a turn ...
_PATIENCE = (0, 7, 7, 15)
# ... and the share of the slots that it and those below may fill, so that slow writes leave room for others.
_SHARE = (1.0, 0.75, 0.5, 0.25)


class Writer:
    """A 429 halves the number of slots, or at one slot pauses everything; successes win them back."""

    def __init__(self, concurrency: int = CONCURRENCY) -> None:
        self._most = concurrency
        self._limit = float(concurrency)
        self._cuts = 0
        self._resume: asyncio.TimerHandle | None = None
        self._active = [0 for _ in Priority]
        self._passed_over = [0 for _ in Priority]
        self._queues: list[deque[asyncio.Future[None]]] = [deque() for _ in Priority]
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    @property
    def limit(self) -> int:
        """How many writes may be in flight now."""
        return int(self._limit)

    @property
    def pending(self) -> int:
        """Background tasks that have not ended."""
        return len(self._tasks)

    def active(self, priority: Priority) -> int:
        return self._active[priority]

    def waiting(self, priority: Priority) -> int:
        return len(self._queues[priority])

    def slot(self, priority: Priority) -> "_Slot":
        """For `async with`. Let an ApiError pass through it, so that it sees a 429."""
        return _Slot(self, priority)

    async def send(
        self, priority: Priority, request: Callable[[], Awaitable[T]], attempts: int | None = None
    ) -> T:
        """Make the request in a slot until it gets a definite answer, giving the slot up between attempts.

        `request` is called only once it has the slot, so it can build its body from the latest facts.
        """

        async def attempt() -> T:
            async with _Slot(self, priority):
                return await request()

        return await retrying(attempt, attempts)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background until done or closed. An exception is logged."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        if self._closed:
            task.cancel()
        return task

    async def close(self) -> None:
        """Cancel the background tasks, and any spawned from now on, and wait for them to end."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            name = getattr(task.get_coro(), "__qualname__", "a background task")
            log.error("%s failed: %s", name, error, exc_info=None if isinstance(error, ApiError) else error)

    async def _acquire(self, priority: Priority) -> None:
        # Whoever waits has no room, so taking a free slot jumps no queue.
        if self._has_room(priority):
            self._active[priority] += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queues[priority].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the slot came in the same instant
                self._release(priority)
            raise

    def _release(self, priority: Priority) -> None:
        self._active[priority] -= 1
        self._grant()

    def _has_room(self, priority: int) -> bool:
        active, limit = self._active, int(self._limit)
        if self._resume or sum(active) >= limit:
            return False
        if priority == Priority.PLACE or not active[priority]:
            return True
        return all(sum(active[p:]) < limit * _SHARE[p] for p in range(1, priority + 1))

    def _grant(self) -> None:
        while ready := [p for p, queue in enumerate(self._queues) if queue and self._has_room(p)]:
            chosen = next((p for p in ready[:0:-1] if self._passed_over[p] >= _PATIENCE[p]), ready[0])
            turn = self._queues[chosen].popleft()
            if turn.cancelled():
                continue
            for priority in ready:
                self._passed_over[priority] += 1
            self._passed_over[chosen] = 0
            self._active[chosen] += 1
            turn.set_result(None)

    def _slow_down(self, retry_after: float | None) -> None:
        self._cuts += 1
        if self._limit < 2 and not self._resume:
            self._resume = asyncio.get_running_loop().call_later(retry_after or FIRST_DELAY, self._go_on)
        self._limit = max(self._limit / 2, 1)

    def _speed_up(self) -> None:
        self._limit = min(self._limit + 1 / self._limit, self._most)

    def _go_on(self) -> None:
        self._resume = None
        self._grant()


class _Slot:
    __slots__ = ("_cuts", "_priority", "_writer")

    def __init__(self, writer: Writer, priority: Priority) -> None:
        self._writer = writer
        self._priority = priority

    async def __aenter__(self) -> None:
        await self._writer._acquire(self._priority)
        self._cuts = self._writer._cuts

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        writer = self._writer
        if error is None:
            writer._speed_up()
        # Writes that were in flight together are refused together, and count as one signal.
        elif isinstance(error, ApiError) and error.status == 429 and self._cuts == writer._cuts:
            writer._slow_down(error.retry_after)
        writer._release(self._priority)
