"""Writes that take a pod away. Each names the pod's UID, so none can touch a later pod of the same name."""

from berth.api import names
from berth.api.fields import Manifest
from berth.controller.context import Context, is_gone
from berth.kube.client import ApiError
from berth.kube.writer import Priority


async def read(context: Context, path: str) -> Manifest | None:
    try:
        return await context.writer.send(Priority.RECORD, lambda: context.client.get(path))
    except ApiError as error:
        if not is_gone(error):
            raise
        return None


async def delete(
    context: Context, path: str, uid: str, *, version: str | None = None, force: bool = False
) -> bool:
    """False if the pod has changed since `version`."""
    options: Manifest = {"preconditions": {"uid": uid, "resourceVersion": version}}
    if force:
        options["gracePeriodSeconds"] = 0
    try:
        await context.writer.send(
            Priority.RECORD, lambda: context.client.delete(path, options, metadata_only=True)
        )
    except ApiError as error:
        if error.status != 409 and not is_gone(error):
            raise
        return error.status != 409 or version is None
    return True


async def release(context: Context, path: str, uid: str) -> None:
    """Let the pod vanish, now or whenever it is deleted."""
    patch = {"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": [names.OUTCOME_FINALIZER]}}
    try:
        await context.writer.send(
            Priority.RECORD, lambda: context.client.patch(path, patch, "strategic", metadata_only=True)
        )
    except ApiError as error:
        if not (is_gone(error) or error.status == 409 or "metadata.uid" in error.message):
            raise


async def discard(context: Context, path: str, uid: str) -> Manifest | None:
    """Remove a pod that is not bound. If a bind got there first, leave the pod and return it."""
    while (pod := await read(context, path)) and pod["metadata"]["uid"] == uid:
        if pod["spec"].get("nodeName"):
            return pod
        if await delete(context, path, uid, version=pod["metadata"]["resourceVersion"]):
            await release(context, path, uid)
            break
    return None
