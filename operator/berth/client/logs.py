"""The output of jobs' pods, for every task and attempt."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from berth.api import names
from berth.client import jobs
from berth.client.changes import changes, stop, together
from berth.kube.client import ApiError, Client, Json
from berth.kube.resources import PODS

MAX_STREAMS = 100  # pods followed at once; the others' turn comes as these end
MAX_LINE = 64 * 1024  # a longer line is passed on in pieces
_RETRY_SECONDS = 2.0
_STAMP_LENGTH = len("2030-01-01T00:00:00.000000000+00:00 ")
_NAMES_IN_SELECTOR = 50

log = logging.getLogger(__name__)


class Source(NamedTuple):
    job: str
    task: int
    attempt: int
    rank: int


Write = Callable[[Json, Source, bytes], object]  # given the job, and whole lines unless one is too long


@dataclass(frozen=True)
class Selection:
    task: int | None = None
    attempt: int | None = None
    rank: int | None = None
    container: str | None = None  # if not the first
    tail: int | None = None

    def takes(self, source: Source) -> bool:
        wanted = (self.task, self.attempt, self.rank)
        return all(number in (None, actual) for number, actual in zip(wanted, source[1:], strict=True))

    def labels(self, job_names: Sequence[str]) -> str:
        few = len(job_names) <= _NAMES_IN_SELECTOR
        task = "" if self.task is None else f",{names.INDEX_LABEL}={self.task}"
        return names.JOB_LABEL + (f" in ({','.join(job_names)})" if few else "") + task


class Logs:
    def __init__(
        self, client: Client, namespace: str, owners: Sequence[Json], selection: Selection, write: Write
    ) -> None:
        self._client, self._namespace, self._selection, self._write = client, namespace, selection, write
        self._jobs = {job["metadata"]["uid"]: job for job in owners}
        self._names = [job["metadata"]["name"] for job in owners]
        self._over: dict[str, asyncio.Event] = {}  # by pod uid; set once it will print no more
        self._streams: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(MAX_STREAMS)
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def followed(self) -> int:
        """How many pods `follow` has found."""
        return len(self._over)

    async def read(self) -> int:
        """What the pods have printed so far, one after another. Returns how many could be read."""
        failures, started = [], await self._started()
        for source, pod in started:
            try:
                await self._copy(pod, source, _Unstamper(), follow=False)
            except ApiError as error:
                if error.status in (0, 401, 403) or len(started) == 1:
                    raise
                log.warning("no log from pod %s: %s", pod["metadata"]["name"], error)
                failures.append(error)
        if started and len(failures) == len(started):
            raise failures[0]
        return len(started) - len(failures)

    async def follow(self, on_change: Callable[[Json], object] | None = None) -> list[Json]:
        """Until the jobs end; returns them. A log that cannot be read is a warning, and ends nothing."""
        watching = asyncio.ensure_future(self._watch())
        waiting = asyncio.ensure_future(jobs.wait(self._client, self._namespace, self._names, on_change))
        try:
            either: list[asyncio.Future[Any]] = [waiting, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._failure.done():
                self._failure.result()
            ended = waiting.result()
            await stop(watching)
            with _warning():
                for source, pod in await self._started():  # the watch may be behind
                    self._start(pod, source)
            for over in self._over.values():
                over.set()
            await together(*self._streams)
            return ended
        finally:
            await stop(watching, waiting, self._failure, *self._streams)

    async def _started(self) -> list[tuple[Source, Json]]:
        pages = self._client.pages(PODS, self._namespace, labelSelector=self._selection.labels(self._names))
        found = [(source, pod) async for page in pages for pod in page if (source := self._source(pod))]
        return sorted(found, key=lambda pair: pair[0])

    async def _watch(self) -> None:
        with _warning():
            labels = self._selection.labels(self._names)
            async with changes(self._client, PODS, self._namespace, labelSelector=labels) as found:
                async for kind, pod in found:
                    if kind == "changed" and (source := self._source(pod)):
                        self._start(pod, source)
                    over = self._over.get(pod.get("metadata", {}).get("uid"))
                    if over and (kind == "deleted" or pod["status"].get("phase") in ("Succeeded", "Failed")):
                        over.set()

    def _source(self, pod: Json) -> Source | None:
        """None unless the pod is wanted and has something to show."""
        metadata, status = pod["metadata"], pod.get("status") or {}
        job, container = self._owner(pod), self._container(pod)
        containers = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
        has_run = any(
            each.get("lastState") or "waiting" not in each["state"]
            for each in containers
            if each["name"] == container
        )
        if job is None or not has_run:
            return None
        written = (metadata.get("annotations") or {}) | metadata["labels"]
        keys = (names.INDEX_LABEL, names.ATTEMPT_ANNOTATION, names.MEMBER_ANNOTATION)
        try:
            source = Source(job["metadata"]["name"], *(int(written[key]) for key in keys))
        except (KeyError, ValueError):
            return None
        return source if self._selection.takes(source) else None

    def _container(self, pod: Json) -> str:
        """The template's first: admission may have put a sidecar before it."""
        job = self._owner(pod)
        containers = job and (job["spec"].get("template") or {}).get("spec", {}).get("containers")
        return self._selection.container or str((containers or pod["spec"]["containers"])[0].get("name"))

    def _owner(self, pod: Json) -> Json | None:
        owners = (owner["uid"] for owner in pod["metadata"].get("ownerReferences") or ())
        return next((self._jobs[uid] for uid in owners if uid in self._jobs), None)

    def _start(self, pod: Json, source: Source) -> None:
        uid = pod["metadata"]["uid"]
        if uid not in self._over:
            self._over[uid] = asyncio.Event()
            stream = asyncio.ensure_future(self._follow_pod(pod, source, self._over[uid]))
            self._streams.add(stream)
            stream.add_done_callback(self._done)

    def _done(self, stream: asyncio.Task[None]) -> None:
        if not stream.cancelled() and (error := stream.exception()):  # such as a closed pipe
            if not self._failure.done():
                self._failure.set_exception(error)
        else:
            self._streams.discard(stream)

    async def _follow_pod(self, pod: Json, source: Source, over: asyncio.Event) -> None:
        """A stream may break off while its pod runs on, so only one begun after the end is the last."""
        lines, was_read = _Unstamper(), False
        async with self._turns:
            while True:
                is_last = over.is_set()
                try:
                    await self._copy(pod, source, lines, follow=not is_last)
                    was_read = True
                except ApiError as error:
                    if error.status == 403 or (is_last and not (was_read and error.status == 404)):
                        log.warning("some logs cannot be read: %s", error)
                    if error.status == 403:
                        return
                if is_last:
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), _RETRY_SECONDS)

    async def _copy(self, pod: Json, source: Source, lines: "_Unstamper", *, follow: bool) -> None:
        since = lines.resume()
        chunks: AsyncGenerator[bytes] = self._client.stream(
            PODS.path(self._namespace, pod["metadata"]["name"], "log"),
            container=self._container(pod),
            follow=follow,
            timestamps=True,
            sinceTime=since,
            tailLines=None if since else self._selection.tail,
        )
        job = self._owner(pod) or {}
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    if text := lines.feed(chunk):
                        self._write(job, source, text)
        except ApiError as error:
            if error.message.endswith("known addresses: []"):
                cause = "the node has no address. The sandbox's nodes run no containers, and so have no logs"
                raise ApiError(400, "NoKubelet", cause) from None
            raise
        if text := lines.finish():
            self._write(job, source, text)


class _Unstamper:
    """Takes the kubelet's times off a log's lines, and by them drops what an earlier stream has shown."""

    def __init__(self) -> None:
        self._latest, self._at_latest = b"", 0  # the latest time shown, and how many lines had it
        self._to_skip = 0
        self._rest = b""
        self._in_line = self._skipping = False

    def resume(self) -> str | None:
        """Where a new stream should start. The server rounds that down to a second."""
        self._rest, self._in_line, self._to_skip = b"", False, self._at_latest
        return self._latest.decode(errors="replace") or None

    def feed(self, chunk: bytes) -> bytes:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        shown = [self._take(line + b"\n") for line in lines]
        if len(self._rest) > MAX_LINE:
            shown.append(self.finish())
        return b"".join(shown)

    def finish(self) -> bytes:
        rest, self._rest = self._rest, b""
        return self._take(rest) if rest else b""

    def _take(self, piece: bytes) -> bytes:
        starts_line, self._in_line = not self._in_line, not piece.endswith(b"\n")
        if starts_line:
            space = piece.find(b" ", 0, _STAMP_LENGTH)
            is_stamped = space > 0 and piece[:4].isdigit()  # the kubelet's own complaints are not
            self._skipping = is_stamped and self._was_shown(piece[:space])
            piece = piece[space + 1 :] if is_stamped else piece
        return b"" if self._skipping else piece

    def _was_shown(self, stamp: bytes) -> bool:
        if self._to_skip and stamp <= self._latest:
            self._to_skip -= stamp == self._latest
            return True
        self._to_skip = 0
        self._latest, self._at_latest = stamp, self._at_latest + 1 if stamp == self._latest else 1
        return False


@contextlib.contextmanager
def _warning() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        log.warning("some logs cannot be read: %s", error)
