"""Writes that take a pod away. Each names the pod's UID, so none can touch a later pod of the same name."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

from berth.api import names
from berth.api.fields import Manifest
from berth.controller.context import Context, doubling
from berth.kube.client import ApiError
from berth.kube.writer import Priority

_MAX_PAUSE = 60.0

log = logging.getLogger(__name__)


async def _insist(
    context: Context, request: Callable[[], Awaitable[Manifest]], priority: Priority = Priority.RECORD
) -> Manifest | ApiError:
    """The reply, or the error which says that the object has gone or changed.

    Any other refusal, as by a webhook, is waited out: to give up would leave a pod or its finalizer for ever.
    """
    for refusals in itertools.count(1):
        try:
            return await context.writer.send(priority, request)
        except ApiError as error:
            if error.gone or error.status == 409 or "metadata.uid" in error.message:
                return error
            log.warning("a request was refused, and will be tried again: %s", error)
            context.metrics.errors.labels("status").inc()
        await asyncio.sleep(doubling(refusals, _MAX_PAUSE))
    raise AssertionError("unreachable")


async def read(context: Context, path: str, priority: Priority = Priority.RECORD) -> Manifest | None:
    reply = await _insist(context, lambda: context.client.get(path), priority)
    return None if isinstance(reply, ApiError) else reply


async def delete(
    context: Context,
    path: str,
    uid: str,
    *,
    version: str | None = None,
    force: bool = False,
    priority: Priority = Priority.RECORD,
) -> bool:
    """False if the pod has changed since `version`."""
    options: Manifest = {"preconditions": {"uid": uid, "resourceVersion": version}}
    if force:
        options["gracePeriodSeconds"] = 0
    reply = await _insist(context, lambda: context.client.delete(path, options, metadata_only=True), priority)
    return not (version and isinstance(reply, ApiError) and reply.status == 409)


async def release(context: Context, path: str, uid: str, priority: Priority = Priority.TIDY) -> None:
    """Let the pod vanish, now or whenever it is deleted."""
    patch = {"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": [names.OUTCOME_FINALIZER]}}
    await _insist(
        context, lambda: context.client.patch(path, patch, "strategic", metadata_only=True), priority
    )


async def discard(context: Context, path: str, uid: str) -> Manifest | None:
    """Remove a pod that is not bound. If a bind got there first, leave the pod and return it."""
    while (pod := await read(context, path)) and pod["metadata"]["uid"] == uid:
        if pod["spec"].get("nodeName"):
            return pod
        if await delete(context, path, uid, version=pod["metadata"]["resourceVersion"]):
            await release(context, path, uid, Priority.RECORD)  # a launch may be waiting for its name
            break
    return None
