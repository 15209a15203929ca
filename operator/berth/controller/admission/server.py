"""The HTTPS server that kopf's admission runs on.

kopf's own has no path for a probe, refuses requests over 1 MiB, and closes its port to load a certificate.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast

import kopf
import orjson
from aiohttp import web

from berth.api import webhook
from berth.controller.admission.edits import IDENTITY
from berth.errors import BerthError
from berth.kube.codec import Json, decode

MAX_REQUEST_BYTES = 8 << 20  # an update carries the object twice, and the API server takes 3 MiB of each
CERTIFICATE_POLL_SECONDS = 2.0
_FILES = ("tls.crt", "tls.key")
_REASONS = {HTTPStatus.BAD_REQUEST: "BadRequest", HTTPStatus.FORBIDDEN: "Forbidden"}

# The whole of the AdmissionRequest being handled, of which kopf passes on only an outline.
REQUEST: ContextVar[Json] = ContextVar("request")

log = logging.getLogger(__name__)


class Certificate:
    """A TLS context that follows the files of a Secret's volume."""

    def __init__(self, folder: Path) -> None:
        self.context = _server_context()
        self._folder = folder
        self._loaded: list[bytes] = []
        self._load()

    async def follow(self) -> None:
        complaint = None
        while True:
            await asyncio.sleep(CERTIFICATE_POLL_SECONDS)
            try:
                if self._load():
                    log.info("loaded a new certificate")
            except BerthError as error:
                if complaint != (complaint := str(error)):
                    log.warning("keeping the certificate in use: %s", error)

    def _load(self) -> bool:
        paths = [self._folder / name for name in _FILES]
        try:
            contents = [path.read_bytes() for path in paths]
            if contents == self._loaded:
                return False
            # A pair that does not match would leave a context without a key, so try it on a spare one.
            for context in (_server_context(), self.context):
                context.load_cert_chain(paths[0], paths[1])
        except OSError as error:
            raise BerthError(f"cannot use {' and '.join(_FILES)} in {self._folder}: {error}") from error
        self._loaded = contents
        return True


class Server:
    """A webhook server in kopf's sense. kopf starts it once it can answer."""

    def __init__(self, host: str, port: int, certificate: Certificate) -> None:
        self._host = host
        self._port = port
        self._certificate = certificate

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        self._kopf = fn
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.add_routes([web.post(webhook.PATH, self._review), web.get("/healthz", _alive)])
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=webhook.TIMEOUT_SECONDS)
        await runner.setup()
        try:
            try:
                await web.TCPSite(
                    runner, self._host, self._port, ssl_context=self._certificate.context
                ).start()
            except OSError as error:
                raise BerthError(f"cannot listen on {self._host}:{self._port}: {error.strerror}") from error
            log.info("serving admission on %s:%d", self._host, self._port)
            yield {"url": f"https://{self._host}:{self._port}{webhook.PATH}"}
            await self._certificate.follow()
        finally:
            await runner.cleanup()

    async def _review(self, request: web.Request) -> web.Response:
        try:
            review = decode(await request.read())
            REQUEST.set(review["request"])
            reply = cast(Json, await self._kopf(cast(Any, review | {"request": _outline(review["request"])})))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error!r}") from None
        if status := reply["response"].get("status"):
            status["reason"] = _REASONS.get(status["code"], "InternalError")
        return web.Response(body=orjson.dumps(reply), content_type="application/json")


def _outline(request: Json) -> Json:
    """Only what kopf needs to pick a handler and patch the stamp.

    It would copy and compare the rest, at more than the cost of judging it, and keep a memo for each uid.
    """
    spec = request["object"].get("spec") or {}
    # With no other key, kopf would remove the whole spec when it removes a stamp.
    outline = {"template": None} | {field: spec[field] for field in IDENTITY if field in spec}
    return request | {"object": {"spec": outline}, "oldObject": None}


def _server_context() -> ssl.SSLContext:
    return ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)


async def _alive(_request: web.Request) -> web.Response:
    return web.Response(text="ok")
