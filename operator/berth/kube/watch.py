"""Lists a resource and then watches it, for ever, so that a caller's picture of it stays whole.

kopf's watches cost too much for each event, report no deletions after a gap, and never say when a list is
complete. A scheduler needs all three for pods and nodes.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterable
from typing import Any

from berth.kube.client import Client
from berth.kube.codec import Json, decode
from berth.kube.errors import ApiError
from berth.kube.resources import Resource
from berth.kube.retry import backoff

WATCH_SECONDS = 30  # the server is asked to end each watch by then; one that outlasts it by a third is dead
UNHEALTHY_SECONDS = 10.0  # how long a mirror may be cut off and still call itself healthy
BATCH = 100  # objects handled before other tasks get a turn
_PAGE_ATTEMPTS = 5  # a long list should not start again for one failed page
_STEADY_SECONDS = 1.0  # a watch that ends sooner is followed by a pause

log = logging.getLogger(__name__)


class Mirror:
    """Reports every change of a resource to plain functions, and keeps only each object's version.

    - `on_change(obj)`: an object is new or has changed.
    - `on_delete(uid, last)`: it is gone, or has left the selection. `last` is None if it went during a gap.
    - `on_listed(started)`: a list is complete. It is a consistent read, so whatever was created before
      the monotonic time `started`, and has not been reported, no longer exists.

    It reports nothing until the mirrors that it comes `after` have listed.
    `selectors` are `labelSelector` and `fieldSelector`.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        on_change: Callable[[Json], object],
        on_delete: Callable[[str, Json | None], object],
        on_listed: Callable[[float], object] | None = None,
        *,
        after: Iterable["Mirror"] = (),
        namespace: str | None = None,
        metadata_only: bool = False,
        watch_seconds: int = WATCH_SECONDS,
        **selectors: Any,
    ) -> None:
        self.resource = resource
        self.listed = asyncio.Event()  # set once the first list is complete
        self._client = client
        self._on_change = on_change
        self._on_delete = on_delete
        self._on_listed = on_listed
        self._after = tuple(after)
        self._namespace = namespace
        self._watch_seconds = watch_seconds
        self._query = selectors | {"metadata_only": metadata_only}
        self._versions: dict[str, str] = {}
        self._resume_from: str | None = None
        self._running = False
        self._cut_off_at: float | None = None

    @property
    def healthy(self) -> bool:
        """Whether it has listed, and has been following changes since, short breaks aside."""
        cut_off = self._cut_off_at is not None and time.monotonic() - self._cut_off_at > UNHEALTHY_SECONDS
        return self._running and self.listed.is_set() and not cut_off

    async def run(self, *, patient: bool = True) -> None:
        """Never returns. Until the first list is complete it raises what waiting will not cure,
        such as a missing CRD or permission, and unless `patient`, any other ApiError too."""
        self._running = True
        try:
            await self._follow(patient)
        finally:
            self._running = False

    async def _follow(self, patient: bool) -> None:
        failures = 0
        while True:
            retry_after, opened, before = None, None, self._resume_from
            try:
                if self._resume_from is None:
                    await self._list(_PAGE_ATTEMPTS if patient else 1)
                opened, before = time.monotonic(), self._resume_from
                await self._watch()
            except ApiError as error:
                self._note(error, patient, failures)
                retry_after = error.retry_after
            else:
                if time.monotonic() - opened >= _STEADY_SECONDS:
                    failures = 0
                    continue
            progressed = opened is not None and self._resume_from not in (None, before)
            failures = 1 if progressed else failures + 1
            await asyncio.sleep(backoff(failures, retry_after))

    def _note(self, error: ApiError, patient: bool, failures: int) -> None:
        expired = error.status == 410
        if not self.listed.is_set() and not (expired or (patient and error.transient)):
            raise error
        # A version from the future means that etcd was restored from a backup.
        if expired or "Too large resource version" in error.message:
            self._resume_from = None
        self._cut_off_at = self._cut_off_at or time.monotonic()
        level = logging.INFO if expired or not failures else logging.WARNING
        log.log(level, "following %s: %s", self.resource.plural, error)

    async def _list(self, attempts: int) -> None:
        started = time.monotonic()
        gone = set(self._versions)
        # Changes wait for the deletions, so that a name made again is never there twice.
        # The first list has none, and so keeps no object.
        changed: list[Json] = []

        def note(obj: Json) -> None:
            uid = obj["metadata"]["uid"]
            gone.discard(uid)
            if self._versions.get(uid) != obj["metadata"]["resourceVersion"]:
                (changed.append if gone else self._change)(obj)

        pages = self._client.lists(self.resource, self._namespace, attempts=attempts, **self._query)
        async for page in pages:
            version, items = page
            for earlier in self._after:
                await earlier.listed.wait()
            await _in_batches(note, items)
        await _in_batches(self._delete, list(gone))
        await _in_batches(self._change, changed)
        self._resume_from = version
        self.listed.set()
        if self._on_listed:
            try:
                self._on_listed(started)
            except Exception:
                log.exception("cannot handle the list of %s", self.resource.plural)

    async def _watch(self) -> None:
        seconds = random.randint((self._watch_seconds * 2 + 2) // 3, self._watch_seconds)
        chunks = self._client.stream(
            self.resource.path(self._namespace),
            seconds=seconds + max(self._watch_seconds / 3, 1),
            on_open=self._connected,
            watch=True,
            resourceVersion=self._resume_from,
            allowWatchBookmarks=True,
            timeoutSeconds=seconds,
            **self._query,
        )
        unfinished: list[bytes] = []
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                *lines, rest = chunk.split(b"\n")
                if lines and unfinished:
                    lines[0] = b"".join([*unfinished, lines[0]])
                    unfinished.clear()
                if rest:
                    unfinished.append(rest)
                await _in_batches(self._event, lines)

    def _connected(self) -> None:
        self._cut_off_at = None

    def _event(self, line: bytes) -> None:
        try:
            event = decode(line)
            kind, obj = event["type"], event["object"]
            if kind == "ERROR":
                raise ApiError.from_status(obj)
            version = obj["metadata"]["resourceVersion"]
        except (ValueError, KeyError) as error:
            self._resume_from = None  # resuming would only meet it again
            raise ApiError(0, "BadReply", "a watch event could not be read") from error
        if kind == "DELETED":
            self._delete(obj["metadata"]["uid"], obj)
        elif kind != "BOOKMARK":
            self._change(obj)
        self._resume_from = version

    def _change(self, obj: Json) -> None:
        metadata = obj["metadata"]
        self._versions[metadata["uid"]] = metadata["resourceVersion"]
        try:
            self._on_change(obj)
        except Exception:
            where = "/".join(filter(None, [metadata.get("namespace"), metadata.get("name")]))
            log.exception("cannot handle %s %s", self.resource.kind, where)

    def _delete(self, uid: str, last: Json | None = None) -> None:
        self._versions.pop(uid, None)
        try:
            self._on_delete(uid, last)
        except Exception:
            log.exception("cannot handle the deletion of %s %s", self.resource.kind, uid)


async def _in_batches(handle: Callable[[Any], None], items: Iterable[Any]) -> None:
    for count, item in enumerate(items, 1):
        handle(item)
        if count % BATCH == 0:
            await asyncio.sleep(0)


async def mirror(
    client: Client,
    resource: Resource,
    on_change: Callable[[Json], object],
    on_delete: Callable[[str, Json | None], object],
    on_listed: Callable[[float], object] | None = None,
    **options: Any,
) -> None:
    """Run a Mirror, for a caller that has no use for its health."""
    await Mirror(client, resource, on_change, on_delete, on_listed, **options).run()
