"""Reads, steers and waits for Jobs, as plain dicts."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from berth.client.changes import Change, changes
from berth.errors import BerthError
from berth.kube.client import ApiError, Client, Json, retrying
from berth.kube.resources import JOBS, is_plain

ENDED = ("Succeeded", "Failed", "Cancelled")  # status.ENDED, which would load pydantic
_ATTEMPTS = 3


class NoSuchJob(BerthError):
    def __init__(self, namespace: str | None, name: str) -> None:
        super().__init__(
            f"there is no job {name!r} in " + (f"namespace {namespace!r}" if namespace else "any namespace")
        )


def state_of(job: Json) -> str:
    """A job that the operator has not seen yet is waiting."""
    return str((job.get("status") or {}).get("state") or "Waiting")


def has_ended(job: Json) -> bool:
    return state_of(job) in ENDED


def exit_status(job: Json) -> int:
    """Of a job that has ended: that of its first failed task, if it has one."""
    if state_of(job) == "Succeeded":
        return 0
    code = (job["status"].get("failure") or {}).get("exitCode", 0)
    return int(code) if state_of(job) == "Failed" and 0 < code < 256 else 1


async def get(client: Client, namespace: str, name: str) -> Json:
    with _named(namespace, name):
        return await client.get(JOBS.path(namespace, name))


async def steer(client: Client, namespace: str, name: str, **spec: bool) -> Json:
    """Set `suspend` or `cancel`. A job that has ended is returned as it is."""
    job = await get(client, namespace, name)
    if has_ended(job):
        return job
    with _named(namespace, name):
        return await retrying(lambda: client.patch(JOBS.path(namespace, name), {"spec": spec}), _ATTEMPTS)


async def wait(
    client: Client, namespace: str, names: Sequence[str], on_change: Callable[[Json], object] | None = None
) -> list[Json]:
    """The jobs as they ended, in the order named."""
    jobs: dict[str, Json] = {}
    unfinished = set(names)
    async with watch(client, namespace, names) as found:
        async for kind, job in found:
            if kind == "listed":
                if missing := [name for name in names if name not in jobs]:
                    raise NoSuchJob(namespace, missing[0])
            elif (name := job["metadata"]["name"]) in unfinished:
                if kind == "deleted" and not has_ended(job):
                    raise BerthError(f"job {name} was deleted before it was seen to end")
                jobs[name] = job
                if on_change:
                    on_change(job)
                if has_ended(job):
                    unfinished.remove(name)
            if not unfinished:
                break
    return [jobs[name] for name in names]


def watch(
    client: Client, namespace: str | None, names: Sequence[str] = (), labels: str | None = None
) -> contextlib.AbstractAsyncContextManager[AsyncIterator[Change]]:
    """A field selector takes only one name, so with several the caller sees other jobs too."""
    for name in names:
        JOBS.path(namespace, name)  # refuses what cannot be a name
    return changes(client, JOBS, namespace, fieldSelector=name_selector(names), labelSelector=labels)


def name_selector(names: Sequence[str]) -> str | None:
    return f"metadata.name={names[0]}" if len(names) == 1 and is_plain(names[0]) else None


@contextlib.contextmanager
def _named(namespace: str, name: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.gone:
            raise NoSuchJob(namespace, name) from None
        raise
