"""The operator's process. kopf runs it and reports on policy objects; the lease decides when it leads."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import kopf
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from berth.api import names
from berth.api.fields import InvalidError
from berth.api.policies import POLICY_SPECS
from berth.controller import memory
from berth.controller.context import Options
from berth.controller.hosting import kopf_settings, logged_in_registry, run_kopf
from berth.controller.leader import Leader
from berth.controller.metrics import Metrics
from berth.core.record import MAX_MESSAGE, condition
from berth.errors import BerthError
from berth.kube.client import ApiError, Client, retrying
from berth.kube.lease import Lease
from berth.kube.resources import JOBS, LEASES, POLICIES

_WEBHOOK = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/berth"
_FIRST_TRIES = 8

log = logging.getLogger(__name__)


class Operator:
    def __init__(self, client: Client, options: Options, metrics: Metrics, lease_seconds: int) -> None:
        self._client, self._options, self._metrics = client, options, metrics
        self._lease = Lease(client, names.STATE_NAME, options.state_namespace, duration=lease_seconds)
        self._leader: Leader | None = None
        self._stopping = asyncio.Event()

    async def run(self, host: str, port: int) -> None:
        """Until SIGTERM or SIGINT."""
        asyncio.get_running_loop().set_exception_handler(_log_loop_error)
        await _check_cluster(self._client)
        registry = logged_in_registry(self._client)
        for resource in POLICIES:
            kopf.on.event(names.GROUP, names.VERSION, resource.plural, registry=registry)(_report_validity)
        failed = asyncio.Event()
        async with self._serving(host, port):
            # kopf does not watch over tasks, and cancels those made after it starts.
            leading = asyncio.create_task(self._lease.lead(self._term, memory.forget_the_term))
            leading.add_done_callback(lambda _: failed.set())

            @kopf.on.cleanup(registry=registry)
            async def step_down(**_: Any) -> None:
                self._stopping.set()
                if self._leader is None:
                    leading.cancel()
                await asyncio.wait([leading])

            await run_kopf(registry, kopf_settings(), failed)
            with contextlib.suppress(asyncio.CancelledError):
                await leading

    async def _term(self, client: Client) -> None:
        self._leader = Leader(self._options, client, self._metrics)
        try:
            await self._leader.lead(self._stopping)
        except* BerthError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._leader = None

    @contextlib.asynccontextmanager
    async def _serving(self, host: str, port: int) -> AsyncIterator[None]:
        application = web.Application()
        application.add_routes(
            [
                web.get("/metrics", self._scrape),
                web.get("/healthz", self._alive),
                web.get("/readyz", self._ready),
            ]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            if port:
                ProcessCollector(registry=self._metrics.registry)
                try:
                    await web.TCPSite(runner, host, port).start()
                except OSError as error:
                    raise BerthError(
                        f"cannot serve metrics on {host}:{port}: {error.strerror}; see --metrics-port"
                    ) from None
            yield
        finally:
            await runner.cleanup()

    async def _scrape(self, _request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self._metrics.registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def _alive(self, _request: web.Request) -> web.Response:
        return _probe("the deciding loop has stalled" if self._leader and self._leader.stalled else None)

    async def _ready(self, _request: web.Request) -> web.Response:
        if not self._lease.healthy:
            return _probe("the Lease cannot be reached")
        return _probe(
            "a watch is down, or has yet to list" if self._leader and not self._leader.watching else None
        )


def _log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The fence shuts connections behind the loop's back. Each request on them reports its own failure."""
    if "transport" in context or isinstance(context.get("exception"), ConnectionError):
        log.debug("%s", context["message"])
    else:
        loop.default_exception_handler(context)


def _probe(problem: str | None) -> web.Response:
    return web.Response(status=503 if problem else 200, text=problem or "ok")


async def find_state_namespace(client: Client) -> str:
    """Where an operator already keeps its Lease, so that a second one stands by instead of competing."""
    with contextlib.suppress(ApiError):
        leases = await retrying(
            lambda: client.get(LEASES.path(), fieldSelector=f"metadata.name={names.STATE_NAME}"), 3
        )
        if leases["items"]:
            newest = max(leases["items"], key=lambda lease: lease.get("spec", {}).get("renewTime") or "")
            return str(newest["metadata"]["namespace"])
    return names.DEFAULT_STATE_NAMESPACE


async def _check_cluster(client: Client) -> None:
    await retrying(lambda: client.get(JOBS.path(), limit=1), _FIRST_TRIES)
    try:
        await client.get(_WEBHOOK)
    except ApiError as error:
        if error.status == 404:
            log.warning("the admission webhook is not installed, so each Job's spec.user is taken as written")


async def _report_validity(*, type: str | None, body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    """Every replica writes the same, so this needs no leader."""
    if type == "DELETED":
        return
    try:
        POLICY_SPECS[body["kind"]].parse(body.get("spec") or {})
        valid, message = True, ""
    except InvalidError as error:
        valid, message = False, str(error)[:MAX_MESSAGE]
    before = body.get("status", {}).get("conditions", [])
    generation = body["metadata"]["generation"]
    conditions = [
        condition("Ready", valid, "Valid" if valid else "Invalid", message, generation, before, time.time())
    ]
    if conditions != before:
        patch.status["conditions"] = conditions
