"""Sends built Jobs to a cluster."""

import secrets
from collections.abc import Callable, Sequence

from berth.api.fields import Manifest
from berth.api.status import ENDED
from berth.errors import BerthError
from berth.importers.jobs import NAME_LABEL, SUFFIX_LENGTH, short_name
from berth.kube.client import ApiError, Client
from berth.kube.resources import JOBS

_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so no words


class NotAllCreated(BerthError):
    def __init__(self, cause: ApiError, name: str, created: Sequence[Manifest], total: int) -> None:
        message = str(cause)
        if cause.reason in ("Timeout", "Disconnected") or cause.status >= 500:
            message += f"; {name} may have been created all the same, so look before you submit again"
        if total > 1:
            done = ", ".join(job["metadata"]["name"] for job in created) or "none"
            message += f"; stopped at {name}, having created {len(created)} of {total}: {done}"
        super().__init__(message)
        self.exit_code = cause.exit_code


async def create(
    client: Client,
    namespace: str,
    jobs: Sequence[Manifest],
    *,
    exact_names: bool,
    tell: Callable[[str], None],
) -> list[Manifest]:
    """The Jobs as stored. Without `exact_names` they get a random suffix, so a script can be sent again."""
    suffix = (
        "" if exact_names else "-" + "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(SUFFIX_LENGTH))
    )
    awaited = dict.fromkeys(each["job"] for job in jobs for each in job["spec"].get("after", ()))
    meant = {name: await _jobs_called(client, namespace, name, tell) for name in awaited}
    created: list[Manifest] = []
    for job in jobs:
        name = job["metadata"]["name"] + suffix
        after = [
            each | {"job": actual} for each in job["spec"].get("after", ()) for actual in meant[each["job"]]
        ]
        body = job | {
            "metadata": job["metadata"] | {"name": name, "namespace": namespace},
            "spec": job["spec"] | ({"after": after} if after else {}),
        }
        try:
            created.append(await client.post(JOBS.path(namespace), body))
        except ApiError as error:
            raise NotAllCreated(error, name, created, len(jobs)) from None
    return created


async def _jobs_called(client: Client, namespace: str, name: str, tell: Callable[[str], None]) -> list[str]:
    """Of the Jobs that have this name or were submitted under it: the newest, and any that have not ended."""

    async def listed(**selector: str) -> dict[str, Manifest]:
        pages = client.pages(JOBS, namespace, **selector)
        return {job["metadata"]["name"]: job async for page in pages for job in page}

    found = await listed(fieldSelector=f"metadata.name={name}")
    # A name that Berth made up, suffix and all, means that one Job.
    if all(job["metadata"].get("labels", {}).get(NAME_LABEL, name) == name for job in found.values()):
        found |= await listed(labelSelector=f"{NAME_LABEL}={short_name(name)}")
    if not found:
        tell(f"warning: there is no job called {name!r}, so this one will not start")
        return [name]
    newest = max(job["metadata"]["creationTimestamp"] for job in found.values())
    names = sorted(
        actual
        for actual, job in found.items()
        if job["metadata"]["creationTimestamp"] == newest or job.get("status", {}).get("state") not in ENDED
    )
    if names != [name]:
        tell(f"note: the dependency on {name!r} means {', '.join(names)}")
    return names
