"""Reads what placement depends on, once. `core.restore` makes a Scheduler of it."""

import logging
import time
from collections.abc import Iterable

from berth.api import names
from berth.api.units import parse_time
from berth.client import jobs
from berth.client.changes import together
from berth.kube import resources
from berth.kube.client import ApiError, Client, Json
from berth.kube.resources import POLICIES, UNFINISHED_PODS, Resource

_USUAL_NAMESPACES = ("berth-system", names.DEFAULT_STATE_NAMESPACE)
_LIVE_SECONDS = 60

log = logging.getLogger(__name__)


async def list_all(
    client: Client, resource: Resource, namespace: str | None = None, **selectors: str | None
) -> list[Json]:
    """Each with its kind, which the server leaves out of some lists."""
    found = []
    async for page in client.pages(resource, namespace, **selectors):
        for each in page:
            each["metadata"].pop("managedFields", None)
            found.append({"apiVersion": resource.group_version, "kind": resource.kind} | each)
    return found


async def read_cluster(client: Client) -> list[Json]:
    """Nodes, policies, what pods' rules read, the jobs and pods that still matter, and the saved state."""
    from berth.core.scheduler import SURROUNDINGS

    # The small lists go first: they are what fails for a user who may see only a namespace.
    policies = await together(*(list_all(client, each) for each in POLICIES))
    nodes, all_jobs, pods, state, *surroundings = await together(
        list_all(client, resources.NODES),
        list_all(client, resources.JOBS),
        list_all(client, resources.PODS, fieldSelector=UNFINISHED_PODS),
        state_if_readable(client, "usage"),
        *(_list_if_served(client, resources.BY_KIND[kind]) for kind in SURROUNDINGS),
    )
    others = [each for listed in (*policies, *surroundings) for each in listed]
    return [*state, *nodes, *others, *all_jobs, *filter(_takes_part, pods)]


def without_history(manifests: list[Json], newcomers: Iterable[Json] = ()) -> list[Json]:
    """Leaves out the jobs that have ended, unless another still has to learn how."""
    unfinished = [each for each in manifests if each["kind"] == "Job" and not jobs.has_ended(each)]
    awaited = {
        (job["metadata"]["namespace"], each["job"])
        for job in (*unfinished, *newcomers)
        for each in job["spec"].get("after") or ()
    }
    return [
        each
        for each in manifests
        if each["kind"] != "Job"
        or not jobs.has_ended(each)
        or (each["metadata"]["namespace"], each["metadata"]["name"]) in awaited
    ]


async def find_state(client: Client) -> Json | None:
    """The operator's ConfigMap, or None if it has written none."""
    refusal = None
    for namespace in await _state_namespaces(client):
        try:
            return await client.get(resources.CONFIG_MAPS.path(namespace, names.STATE_NAME))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            refusal = refusal or (error if error.status == 403 else None)
    if refusal:
        raise refusal
    return None


async def require_crds(client: Client) -> None:
    """Any user who is logged in may ask this."""
    await client.get(f"/apis/{names.API_VERSION}/")


async def state_if_readable(client: Client, needed_for: str) -> list[Json]:
    try:
        return list(filter(None, [await find_state(client)]))
    except ApiError as error:
        if error.reason != "Forbidden" or "system:anonymous" in error.message:
            raise
        log.warning("going on without %s: you may not read the ConfigMap %s", needed_for, names.STATE_NAME)
        return []


async def _state_namespaces(client: Client) -> list[str]:
    try:
        leases = await list_all(client, resources.LEASES, fieldSelector=f"metadata.name={names.STATE_NAME}")
    except ApiError as error:
        if error.status != 403:
            raise
        leases = []

    def likelihood(lease: Json) -> tuple[bool, bool, float]:
        renewed = parse_time(lease.get("spec", {}).get("renewTime") or lease["metadata"]["creationTimestamp"])
        is_live = abs(time.time() - renewed) < _LIVE_SECONDS
        return is_live, lease["metadata"]["namespace"] in _USUAL_NAMESPACES, renewed

    return [max(leases, key=likelihood)["metadata"]["namespace"]] if leases else list(_USUAL_NAMESPACES)


async def _list_if_served(client: Client, resource: Resource) -> list[Json]:
    try:
        return await list_all(client, resource)
    except ApiError as error:
        if error.status != 404:
            raise
        return []


def _takes_part(pod: Json) -> bool:
    return bool(
        pod["spec"].get("nodeName")
        or pod["spec"].get("schedulerName") == names.SCHEDULER_NAME
        or names.PLACEMENT_ANNOTATION in (pod["metadata"].get("annotations") or ())
    )
