"""Requests to the API server, one attempt each, with dicts in and out.

The `kubernetes` library's typed calls cost several times the CPU of a plain request, and CPU for each request
is what bounds the operator. Keyword arguments become the query, in the API's spelling (`labelSelector`).
"""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

import aiohttp
import orjson
from multidict import CIMultiDict
from yarl import URL

from berth.kube.codec import Json, Page, decode, decode_item, decode_page
from berth.kube.config import Config
from berth.kube.errors import ApiError, one_line
from berth.kube.fence import Fence
from berth.kube.login import Login
from berth.kube.resources import Resource
from berth.kube.retry import retrying

__all__ = ["ApiError", "Client", "Json", "connect", "retrying"]

REQUEST_SECONDS = 30.0
CONNECT_SECONDS = 10.0
STARTING_SECONDS = 30.0  # after an outage, in which a refusal is not taken as final
PAGE_SIZE = 2000  # etcd counts all that is left for each page, so small ones cost more
MAX_CONNECTIONS = 256
FIELD_MANAGER = "berth"

A = TypeVar("A")
T = TypeVar("T")
PatchKind = Literal["merge", "json", "strategic", "apply"]
Observer = Callable[[str, int, float], None]

_SENDING_SECONDS = 0.001
_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{_JSON}"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
_NO_REPLY = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@contextlib.asynccontextmanager
async def connect(
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
    *,
    on_warning: Callable[[str], None] | None = None,
    observe: Observer | None = None,
    timeout: float = REQUEST_SECONDS,
) -> AsyncIterator["Client"]:
    """A client for the kubeconfig's cluster. Nothing is sent until the first request.

    `observe(verb, status, seconds)` hears of every attempt; its verb is the HTTP method.
    """
    async with contextlib.aclosing(
        Client(Login(context, kubeconfig), on_warning, observe, timeout)
    ) as client:
        yield client


class Client:
    """With `metadata_only`, a reply holds only the object's metadata, which spares both ends the rest."""

    def __init__(
        self,
        login: Login,
        on_warning: Callable[[str], None] | None,
        observe: Observer | None,
        timeout: float,
        fence: Fence | None = None,
    ) -> None:
        self.namespace = login.config.namespace
        self._login = login
        self._on_warning = on_warning
        self._observe = observe
        self._seconds = timeout
        self._timeout = _limits(timeout)
        self._fence = fence
        # A connection's TLS buffers grow to fit its largest burst, and never shrink. In one pool, a busy
        # watch would take another connection at each renewal, and leave each 0.5 MiB larger.
        self._requests, self._streams = _pool(fence), _pool(fence)

    @property
    def config(self) -> Config:
        return self._login.config

    def fork(
        self, *, timeout: float | None = None, fence: Fence | None = None
    ) -> "contextlib.aclosing[Client]":
        """A client with the same login and connections of its own, for `async with`."""
        return contextlib.aclosing(
            Client(self._login, self._on_warning, self._observe, timeout or self._seconds, fence)
        )

    async def aclose(self) -> None:
        await self._requests.close()
        await self._streams.close()

    async def get(self, path: str, *, metadata_only: bool = False, **query: Any) -> Json:
        return await self._call("GET", path, query, _METADATA if metadata_only else _JSON)

    async def post(self, path: str, body: Json, *, metadata_only: bool = False, **query: Any) -> Json:
        return await self._call("POST", path, query, _METADATA if metadata_only else _JSON, body)

    async def put(self, path: str, body: Json, *, metadata_only: bool = False, **query: Any) -> Json:
        return await self._call("PUT", path, query, _METADATA if metadata_only else _JSON, body)

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        kind: PatchKind = "merge",
        *,
        metadata_only: bool = False,
        **query: Any,
    ) -> Json:
        if kind == "apply":
            query = {"fieldManager": FIELD_MANAGER, "force": True} | query
        accept = _METADATA if metadata_only else _JSON
        return await self._call("PATCH", path, query, accept, body, _PATCH_TYPES[kind])

    async def delete(
        self, path: str, body: Json | None = None, *, metadata_only: bool = False, **query: Any
    ) -> Json:
        return await self._call("DELETE", path, query, _METADATA if metadata_only else _JSON, body)

    async def lists(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        metadata_only: bool = False,
        attempts: int = 1,
        **query: Any,
    ) -> AsyncGenerator[tuple[str, Iterator[Json]]]:
        """The version and the items of each page of one consistent list. `attempts` is for each page."""
        path = resource.path(namespace)
        accept = _METADATA_LIST if metadata_only else _JSON
        query = {"limit": PAGE_SIZE} | query

        async def fetch_once() -> Page:
            return self._read(decode_page, await self._exchange("GET", path, query, accept))

        def opened(page: Page) -> tuple[str, Iterator[Json]]:
            read_item = partial(self._read, partial(decode_item, resource.kind))
            return page.metadata["resourceVersion"], map(read_item, page.items or ())

        fetch = partial(retrying, fetch_once, attempts)
        page = await fetch()
        # The token carries the version.
        query |= {"resourceVersion": None, "resourceVersionMatch": None}
        while token := page.metadata.get("continue"):
            query["continue"] = token
            following = asyncio.create_task(fetch())
            try:
                # Let the request out, so that the server makes the next page while the caller reads this one.
                await asyncio.wait([following], timeout=_SENDING_SECONDS)
                yield opened(page)
                page = await following
            finally:
                following.cancel()
        yield opened(page)

    async def pages(
        self, resource: Resource, namespace: str | None = None, **query: Any
    ) -> AsyncGenerator[list[Json]]:
        """The items of each page. With no namespace, those of all namespaces."""
        async for _, items in self.lists(resource, namespace, **query):
            yield list(items)

    async def stream(
        self,
        path: str,
        *,
        seconds: float | None = None,
        metadata_only: bool = False,
        on_open: Callable[[], None] | None = None,
        **query: Any,
    ) -> AsyncGenerator[bytes]:
        """A reply's bytes as they come, for logs and watches; broken off with an error after `seconds`."""
        accept = _METADATA if metadata_only else f"{_JSON},*/*"
        started, status = time.monotonic(), 0
        try:
            try:
                await self._freshen()
                response = await self._send(self._streams, "GET", path, query, accept, _limits(seconds))
                status = response.status
            finally:
                if self._observe:
                    self._observe("GET", status, time.monotonic() - started)
            async with response:
                if status >= 300:
                    raise self._refusal(path, response, await response.read())
                if on_open:
                    on_open()
                while chunk := await response.content.readany():
                    yield chunk
        except _NO_REPLY as error:
            raise self._no_reply(error) from error

    async def _call(self, verb: str, path: str, query: dict[str, Any], accept: str, *content: Any) -> Json:
        return self._read(decode, await self._exchange(verb, path, query, accept, *content))

    async def _exchange(
        self,
        verb: str,
        path: str,
        query: dict[str, Any],
        accept: str,
        body: object = None,
        content_type: str = _JSON,
    ) -> bytes:
        data = None if body is None else _encode(body)
        await self._freshen()
        fence = self._fence if verb != "GET" else None
        if fence:
            query["timeout"] = f"{min(fence.check(), self._seconds) * 1000:.0f}ms"
            fence.writes_in_doubt += 1
        started, status = time.monotonic(), 0
        try:
            response = await self._send(
                self._requests, verb, path, query, accept, self._timeout, data, content_type
            )
            reply = await response.read()  # which frees the connection, or closes it if it fails
            status = response.status
        except _NO_REPLY as error:
            raise self._no_reply(error) from error
        finally:
            if self._observe:
                self._observe(verb, status, time.monotonic() - started)
        if fence:
            fence.writes_in_doubt -= 1
        if self._on_warning:
            for header in response.headers.getall("Warning", ()):
                for text in _WARNING.findall(header):
                    self._on_warning(one_line(re.sub(r"\\(.)", r"\1", text)))
        if status >= 300:
            raise self._refusal(path, response, reply)
        return reply

    def _read(self, parse: Callable[[A], T], reply: A) -> T:
        try:
            return parse(reply)
        except ValueError as error:
            raise ApiError(0, "BadReply", f"{self.config.server} did not answer as an API server") from error

    async def _freshen(self) -> None:
        if time.monotonic() >= self._login.stale_at:
            await self._login.refresh()

    async def _send(
        self,
        pool: aiohttp.ClientSession,
        verb: str,
        path: str,
        query: dict[str, Any],
        accept: str,
        timeout: aiohttp.ClientTimeout,
        data: bytes | None = None,
        content_type: str = _JSON,
    ) -> aiohttp.ClientResponse:
        config = self._login.config
        headers = CIMultiDict(config.headers)
        headers["User-Agent"] = FIELD_MANAGER  # the server names a write's field manager after it
        headers["Accept"] = accept
        headers["Content-Type"] = content_type
        return await pool.request(
            verb,
            URL(f"{config.server}{path}{_query_string(query)}", encoded=True),
            data=data,
            headers=headers,
            allow_redirects=False,
            timeout=timeout,
            ssl=config.tls,
            server_hostname=config.server_name,
            proxy=config.proxy,
        )

    def _refusal(self, path: str, response: aiohttp.ClientResponse, reply: bytes) -> ApiError:
        if response.status == 401:
            self._login.refused()
        error = ApiError.from_reply(path, response.status, reply, response.headers.get("Retry-After"))
        # An API server answers before it has loaded the roles and the CRDs.
        unloaded = error.reason == "MissingCRDs" or (error.status == 403 and '" cannot ' in error.message)
        if unloaded and time.monotonic() - self._login.cut_off_at < STARTING_SECONDS:
            return ApiError(503, "Starting", "it has just come back, and may not have loaded everything yet")
        return error

    def _no_reply(self, error: Exception) -> ApiError:
        self._login.cut_off_at = time.monotonic()
        cluster = f"the cluster at {self.config.server}"
        if isinstance(error, TimeoutError):
            return ApiError(0, "Timeout", f"{cluster} did not answer in time")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
            return ApiError(0, "Unreachable", f"the certificate of {cluster} is not trusted: {cause}")
        if isinstance(error, aiohttp.ClientConnectorError):
            refused = isinstance(error.os_error, ConnectionRefusedError)
            cause = "connection refused" if refused else error.os_error.strerror or error.os_error
            return ApiError(0, "Unreachable", f"cannot reach {cluster}: {cause}")
        if isinstance(error, aiohttp.ClientHttpProxyError):  # its own text has the proxy's password
            return ApiError(0, "Unreachable", f"cannot reach {cluster}: the proxy answered {error.status}")
        return ApiError(0, "Disconnected", f"lost the connection to {cluster}: {error}")


def _pool(fence: Fence | None) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=MAX_CONNECTIONS, socket_factory=fence.new_socket if fence else None
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
    )
    # aiohttp would quietly send a PUT or DELETE again, and hide that the first may have taken effect.
    session._retry_connection = False
    return session


def _limits(seconds: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS)


def _encode(body: object) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError as error:
        raise ApiError(400, "BadRequest", f"the object cannot be sent as JSON: {error}") from error


def _query_string(query: dict[str, Any]) -> str:
    if not query:
        return ""
    pairs = [(k, str(v).lower() if isinstance(v, bool) else v) for k, v in query.items() if v is not None]
    return f"?{urlencode(pairs, doseq=True, errors='surrogateescape')}"
