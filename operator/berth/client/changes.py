"""A Mirror for a command that someone waits on: changes to loop over, and an end when waiting cannot help."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from typing import Any, Literal, NamedTuple, TypeVar

from berth.kube.client import ApiError, Client, Json
from berth.kube.resources import Resource
from berth.kube.watch import Mirror

_CHECK_SECONDS = 2.0
_REFUSALS = 3  # in a row: an API server that is starting refuses everyone until it has read its roles

T = TypeVar("T")
log = logging.getLogger(__name__)


class Change(NamedTuple):
    kind: Literal["changed", "deleted", "listed"]
    body: Json  # empty for "listed"; of an object that went unseen, only its name, namespace and uid


async def together(*work: Awaitable[T]) -> list[T]:
    """As `gather`, but the first failure stops the rest, and is raised as itself."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(*tasks)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def changes(
    client: Client, resource: Resource, namespace: str | None, **selectors: str | None
) -> AsyncIterator[AsyncIterator[Change]]:
    """Every object, "listed", and then each change. It outlasts an outage, but not a refusal."""
    queue: asyncio.Queue[Change | None] = asyncio.Queue()
    known: dict[str, Json] = {}

    def on_change(body: Json) -> None:
        metadata = body["metadata"]
        known[metadata["uid"]] = {key: metadata.get(key) for key in ("name", "namespace", "uid")}
        queue.put_nowait(Change("changed", body))

    def on_delete(uid: str, last: Json | None) -> None:
        identity = known.pop(uid, None)
        queue.put_nowait(Change("deleted", last or {"metadata": identity}))

    def on_listed(_started: float) -> None:
        queue.put_nowait(Change("listed", {}))

    async def drain() -> AsyncGenerator[Change]:
        while change := await queue.get():
            yield change
        await following

    mirror = Mirror(client, resource, on_change, on_delete, on_listed, namespace=namespace, **selectors)  # type: ignore[arg-type]
    following = asyncio.ensure_future(together(mirror.run(patient=False), _guard(client, mirror, namespace)))
    following.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        async with contextlib.aclosing(drain()) as found:
            yield found
    finally:
        await stop(following)


async def _guard(client: Client, mirror: Mirror, namespace: str | None) -> None:
    """A Mirror retries for ever, even after the login has expired."""
    await mirror.listed.wait()
    refusals = 0
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        before, refusals = refusals, 0
        if mirror.healthy:
            continue
        query: Json = {"watch": True, "timeoutSeconds": 1, "fieldSelector": "metadata.name=none"}
        try:
            async for _ in client.stream(mirror.resource.path(namespace), seconds=10, **query):
                pass
        except ApiError as error:
            if error.status not in (401, 403, 404):
                log.warning("%s; still trying", error)
            elif (refusals := before + 1) == _REFUSALS:
                raise
