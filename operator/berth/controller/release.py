"""Takes Berth's marks off other people's objects, since nothing else would once the operator has gone."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from berth.api import names
from berth.errors import BerthError
from berth.kube.client import ApiError, Client, Json, retrying
from berth.kube.lease import Lease
from berth.kube.resources import NODES, PODS, Resource

_CONCURRENCY = 16
_ATTEMPTS = 8

Cleaner = Callable[[Json], Json | None]  # an object's merge patch, or None if it is clean


@dataclass
class Released:
    nodes: int = 0
    pods: int = 0


async def release(client: Client, state_namespace: str, patience: float) -> Released:
    """Works under the operator's Lease, so that no operator can put back what it removes."""
    lease = Lease(client, names.STATE_NAME, state_namespace)
    released = Released()
    failures: list[str] = []
    waiting = asyncio.timeout(patience)

    async def term(leader: Client) -> None:
        waiting.reschedule(None)
        failures.clear()
        released.nodes += await _sweep(leader, NODES, _without_taints, failures)
        released.pods += await _sweep(leader, PODS, _without_finalizer, failures)

    try:
        async with waiting:
            await lease.lead(term)
    except TimeoutError:
        where = f"the Lease {lease.namespace}/{lease.name}"
        raise BerthError(
            f"an operator still holds {where} ({lease.holder}); stop it first"
            if lease.holder
            else f"could not reach {where} in {patience:g} s"
        ) from None
    if failures:
        raise BerthError(f"could not release {len(failures)} objects, such as {failures[0]}")
    return released


async def _sweep(client: Client, resource: Resource, clean: Cleaner, failures: list[str]) -> int:
    """Returns how many objects it changed. One that refuses does not stop the rest."""
    metadata_only = resource is PODS
    slots = asyncio.Semaphore(_CONCURRENCY)

    async def release_one(obj: Json) -> bool:
        path = resource.path(obj["metadata"].get("namespace"), obj["metadata"]["name"])
        async with slots:
            try:
                await _patch_until_clean(client, path, obj, clean)
            except ApiError as error:
                if error.status != 404:
                    failures.append(f"{resource.kind} {obj['metadata']['name']}: {error}")
                return False
        return True

    count = 0
    async for page in client.pages(resource, metadata_only=metadata_only, attempts=_ATTEMPTS):
        count += sum(await asyncio.gather(*(release_one(obj) for obj in page if clean(obj))))
    return count


async def _patch_until_clean(client: Client, path: str, obj: Json, clean: Cleaner) -> None:
    """Taints and finalizers are lists that others write too, so each patch names the version it read."""

    async def attempt() -> None:
        nonlocal obj
        while patch := clean(obj):
            patch.setdefault("metadata", {})["resourceVersion"] = obj["metadata"]["resourceVersion"]
            try:
                await client.patch(path, patch, metadata_only=True)
                return
            except ApiError as error:
                if error.status != 409:
                    raise
            obj = await client.get(path)

    await retrying(attempt, _ATTEMPTS)


def _without_taints(node: Json) -> Json | None:
    taints = node["spec"].get("taints") or []
    kept = [taint for taint in taints if taint["key"] not in names.TAINTS]
    return {"spec": {"taints": kept}} if kept != taints else None


def _without_finalizer(pod: Json) -> Json | None:
    finalizers = pod["metadata"].get("finalizers") or []
    kept = [name for name in finalizers if name != names.OUTCOME_FINALIZER]
    return {"metadata": {"finalizers": kept}} if kept != finalizers else None
