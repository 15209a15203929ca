"""The kube-scheduler extender: its HTTP protocol, and the watches that keep a Scheduler to consult."""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

import numpy as np
import orjson
from aiohttp import web

from berth.api import names
from berth.controller.admission.picture import Picture
from berth.core.cluster import Rows
from berth.core.demand import Refused
from berth.core.effort import Deferred
from berth.core.foreign import ForeignPod, is_exempt
from berth.errors import BerthError
from berth.kube.client import Client, Json
from berth.kube.resources import NAMESPACES, PODS, UNFINISHED_PODS
from berth.kube.watch import Mirror

EXEMPT_LABEL = names.PREFIX + "extender"  # on a namespace, with the value "ignore"
MAX_REQUEST_BYTES = 64 << 20  # 5,000 whole Nodes, for a scheduler without nodeCacheCapable
MAX_NODES = 50_000
NEW_NODE_SECONDS = 0.5  # kube-scheduler may hear of a node a moment before this process does
_POLL_SECONDS = 0.02
_TOO_COSTLY = "the pod's requirements take too long to evaluate"

log = logging.getLogger(__name__)


class Question(NamedTuple):
    pod: Json
    names: list[str]
    nodes: list[Json] | None  # if they were sent whole

    @classmethod
    def read(cls, body: bytes) -> "Question":
        """Raises ValueError."""
        arguments = orjson.loads(body)
        try:
            pod, listed, whole = arguments["Pod"], arguments.get("NodeNames"), arguments.get("Nodes")
            nodes = None if listed is not None else whole["items"] or []
            listed = listed if nodes is None else [node["metadata"]["name"] for node in nodes]
            if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
                raise TypeError
            if not isinstance(pod["metadata"]["namespace"], str) or not pod["spec"]["containers"]:
                raise TypeError
        except (LookupError, TypeError, AttributeError):
            raise ValueError(
                "it needs a Pod with a namespace and containers, and NodeNames or Nodes"
            ) from None
        if len(listed) > MAX_NODES:
            raise ValueError(f"it names more than {MAX_NODES:,} nodes")
        return cls(pod, listed, nodes)


class Extender(Picture):
    """Admission's picture of nodes and policies, with the pods on those nodes."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._exempt: dict[str, str] = {}  # namespaces, by uid
        if client.config.context is None:  # in a pod, so a policy must not keep this from coming back
            self._exempt["own"] = client.namespace
        running = f"spec.nodeName!=,{UNFINISHED_PODS}"
        self.mirrors += [
            Mirror(client, PODS, self._set_pod, self._remove_pod, fieldSelector=running),
            Mirror(
                client,
                NAMESPACES,
                self._exempt_namespace,
                self._bind_namespace,
                metadata_only=True,
                labelSelector=f"{EXEMPT_LABEL}=ignore",
            ),
        ]

    async def filter(self, question: Question) -> Json:
        """A refusal is never an `Error`, which an ignorable extender's scheduler would take as consent."""
        failed = {} if self._is_exempt(question.pod) else await self._refusals(question)
        reply: Json = {"FailedAndUnresolvableNodes": failed}  # so that no pod is preempted in vain
        if question.nodes is None:
            return reply | {"NodeNames": [name for name in question.names if name not in failed]}
        passed = [node for node in question.nodes if node["metadata"]["name"] not in failed]
        return reply | {"Nodes": {"items": passed}}

    async def prioritize(self, question: Question) -> list[Json]:
        scores: dict[str, int] = {}
        if not self._is_exempt(question.pod):
            with contextlib.suppress(Refused, Deferred):
                pod = ForeignPod(self._scheduler, question.pod, time.time())
                known, rows = self._rows(question.names)
                scores = dict(zip(known, pod.scores(rows), strict=True))
        return [{"Host": name, "Score": scores.get(name, 0)} for name in question.names]

    async def _refusals(self, question: Question) -> dict[str, str]:
        cluster, deadline = self._scheduler.cluster, time.monotonic() + NEW_NODE_SECONDS
        unseen = question.names
        while (
            unseen := [name for name in unseen if name not in cluster.facts]
        ) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        try:
            pod = ForeignPod(self._scheduler, question.pod, time.time())
            refusals = pod.refusals(self._rows(question.names)[1])
        except Refused as refusal:
            return dict.fromkeys(question.names, refusal.message)
        except Deferred:
            return dict.fromkeys(question.names, _TOO_COSTLY)
        unknown = {name: "Berth has not seen the node" for name in question.names if name not in cluster.rows}
        return unknown | {cluster.nodes[row].name: words for row, words in refusals.items()}

    def _rows(self, wanted: list[str]) -> tuple[list[str], Rows]:
        cluster = self._scheduler.cluster
        known = [name for name in wanted if name in cluster.rows]
        return known, np.array(cluster.rows_of(known), np.intp)

    def _is_exempt(self, pod: Json) -> bool:
        return is_exempt(pod) or pod["metadata"]["namespace"] in self._exempt.values()

    def _set_pod(self, pod: Json) -> None:
        self._scheduler.set_pod(pod["metadata"]["uid"], pod, time.time())

    def _remove_pod(self, uid: str, _last: Json | None) -> None:
        self._scheduler.remove_pod(uid)

    def _exempt_namespace(self, namespace: Json) -> None:
        self._exempt[namespace["metadata"]["uid"]] = namespace["metadata"]["name"]

    def _bind_namespace(self, uid: str, _last: Json | None) -> None:
        self._exempt.pop(uid, None)


async def serve(client: Client, host: str, port: int) -> None:
    """Until SIGTERM or SIGINT."""
    extender, stopping = Extender(client), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(mirror.run()) for mirror in extender.mirrors]
            tasks.append(group.create_task(_listen(extender, host, port)))
            await stopping.wait()
            for task in tasks:
                task.cancel()
    except* BerthError as errors:
        raise errors.exceptions[0] from None


async def _listen(extender: Extender, host: str, port: int) -> None:
    for mirror in extender.mirrors:
        await mirror.listed.wait()
    gc.freeze()  # or the objects of each large request would have the whole cluster searched for cycles

    async def health(_request: web.Request) -> web.Response:
        if behind := [mirror.resource.plural for mirror in extender.mirrors if not mirror.healthy]:
            return web.Response(
                status=HTTPStatus.SERVICE_UNAVAILABLE, text=f"cannot watch {', '.join(behind)}"
            )
        return web.Response(text="ok")

    application = web.Application(client_max_size=MAX_REQUEST_BYTES)
    application.router.add_post("/filter", _handler(extender.filter))
    application.router.add_post("/prioritize", _handler(extender.prioritize))
    application.router.add_get("/healthz", health)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise BerthError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        log.info("serving the extender on %s:%d", host, port)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _handler(
    answer: Callable[[Question], Awaitable[object]],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        try:
            if (request.content_length or 0) > MAX_REQUEST_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, request.content_length or 0)
            return _reply(await answer(Question.read(await request.read())))
        except web.HTTPRequestEntityTooLarge:
            cause = f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB: set nodeCacheCapable"
            return _reply({"Error": cause}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("refused a request to %s: %r", request.path, error)
            return _reply({"Error": f"the request is not ExtenderArgs: {error}"}, HTTPStatus.BAD_REQUEST)

    return handle


def _reply(body: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")
