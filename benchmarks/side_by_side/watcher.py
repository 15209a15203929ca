"""Sees work arrive through a watch of its own, so that neither side is taken at its word."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from benchmarks.side_by_side.stage import BenchmarkError, Stage
from benchmarks.side_by_side.workloads import NAMESPACE, TAG
from berth.kube.client import Json
from berth.kube.resources import PODS, Resource
from berth.kube.watch import Mirror

STALL_SECONDS = 180
_WATCH_SECONDS = 3600


class Watcher:
    """`times` has the moment at which each object was first seen to count, in order."""

    def __init__(self, stage: Stage, what: str, counts: Callable[[Json], bool]) -> None:
        self.times: list[float] = []
        self._stage, self._what, self._counts = stage, what, counts
        self._seen: set[str] = set()
        self._wanted = 0
        self._reached = asyncio.Event()

    def see(self, manifest: Json) -> None:
        uid = manifest["metadata"]["uid"]
        if uid not in self._seen and self._counts(manifest):
            self._seen.add(uid)
            self.times.append(time.monotonic())
            if len(self.times) >= self._wanted:
                self._reached.set()

    async def until(self, count: int) -> float:
        """Returns the moment at which there were that many."""
        self._wanted, asked = count, time.monotonic()
        while len(self.times) < count:
            self._reached.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._reached.wait(), 1)
            self._stage.plane.check()
            if time.monotonic() - max([asked, *self.times[-1:]]) > STALL_SECONDS:
                logs = (child.report() for child in self._stage.plane.children.values())
                raise BenchmarkError(
                    "\n".join([f"stalled at {len(self.times)} of {count} {self._what}", *logs])
                )
        return self.times[count - 1]

    def require_exactly(self, count: int) -> None:
        """More would mean that some work ran twice."""
        if len(self.times) != count:
            raise BenchmarkError(f"saw {len(self.times)} {self._what}, not {count}")


def bound_pods(
    stage: Stage, tag: str, phase: str | None = None
) -> contextlib.AbstractAsyncContextManager[Watcher]:
    """It reads metadata alone. That is cheap, and the API server shares its encoding with neither side."""
    return _watching(
        stage,
        Watcher(stage, f"{phase or 'bound'} pods", lambda _: True),
        PODS,
        metadata_only=True,
        labelSelector=f"{TAG}={tag}",
        fieldSelector="spec.nodeName!=" + (f",status.phase={phase}" if phase else ""),
    )


def jobs_with(
    stage: Stage, resource: Resource, condition: str, status: str = "True", **selectors: str
) -> contextlib.AbstractAsyncContextManager[Watcher]:
    def counts(job: Json) -> bool:
        conditions = job.get("status", {}).get("conditions", ())
        return any((each["type"], each["status"]) == (condition, status) for each in conditions)

    return _watching(stage, Watcher(stage, f"Jobs with {condition}={status}", counts), resource, **selectors)


@contextlib.asynccontextmanager
async def _watching(
    stage: Stage, watcher: Watcher, resource: Resource, **query: Any
) -> AsyncIterator[Watcher]:
    mirror = Mirror(
        stage.client,
        resource,
        watcher.see,
        lambda _uid, _last: None,
        namespace=NAMESPACE,
        watch_seconds=_WATCH_SECONDS,
        **query,
    )
    following, listed = asyncio.create_task(mirror.run()), asyncio.create_task(mirror.listed.wait())
    try:
        await asyncio.wait([following, listed], return_when=asyncio.FIRST_COMPLETED)
        if following.done():
            following.result()
        yield watcher
    finally:
        following.cancel()
        listed.cancel()
