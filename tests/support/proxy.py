"""A loopback proxy in front of a real API server, which breaks requests on demand.

It runs in a thread of its own, so synchronous and asynchronous tests alike can switch faults at any time:

    with FaultProxy(cluster.kubeconfig, tmp_path) as proxy:      # give proxy.kubeconfig to the client
        proxy.add(Fault.LOSE_REPLY, when=lambda request: request.path.endswith("/binding"), times=1)
        rule = proxy.add(Fault.THROTTLE, probability=0.1)
        proxy.remove(rule)
"""

import asyncio
import collections
import contextlib
import enum
import json
import random
import secrets
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from berth.kube.blocking import LoopThread
from berth.kube.login import Login
from berth.sandbox.credentials import Authority, write_private

_REQUEST_HEADERS = ("Accept", "Content-Type", "User-Agent")
_REPLY_HEADERS = ("Content-Type", "Retry-After", "Warning")
_HISTORY = 100_000


class Fault(enum.Enum):
    THROTTLE = "a plain-text 429 with Retry-After: `seconds`"
    ERROR = "a 500; the server never sees the request"
    REFUSE = "a 400, as from a webhook; the server never sees the request"
    HANG = "no reply until the client gives up; the server never sees the request"
    DELAY = "the request reaches the server `seconds` late, unless the client gives up first"
    LATE = "the connection breaks, and the request still reaches the server `seconds` later"
    DROP = "the connection breaks before the server sees the request"
    LOSE_REPLY = "the server acts, then the connection breaks"
    LAG = "the reply, or each event of a watch, comes `seconds` late"
    CUT = "the connection breaks halfway through the reply, or through a watch's next event"


# These are drawn for each piece of a reply, so they also strike watches that are already open.
_ON_REPLIES = (Fault.LAG, Fault.CUT)
_ON_REQUESTS = tuple(fault for fault in Fault if fault not in _ON_REPLIES)


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    body: bytes = field(repr=False)
    port: int  # the client's, which tells its connections apart
    arrived: float = field(default_factory=time.monotonic)
    fault: Fault | None = None
    status: int | None = None  # the real server's

    @property
    def is_watch(self):
        return self.query.get("watch") in ("true", "1")

    @property
    def is_write(self):
        return self.method != "GET"


@dataclass(eq=False)
class Rule:
    fault: Fault
    when: Callable[[Request], object] | None
    probability: float
    times: int | None
    seconds: float
    hits: int = 0


class FaultProxy:
    """Acts with the identity in `upstream`, for whoever has the token in its own `kubeconfig`."""

    def __init__(self, upstream, folder, seed=0):
        self.injected = collections.Counter()  # by Fault
        self._history = collections.deque(maxlen=_HISTORY)
        self._login = Login(None, upstream)
        self._folder = folder / f"proxy-{secrets.token_hex(4)}"
        self._token = secrets.token_urlsafe()
        self._random = random.Random(seed)
        self._rules = []
        self._open = {}  # each request in progress, with its connection
        self._silenced = set()
        self._late = []
        self._oldest = 0  # the oldest version from which a watch may start

    def __enter__(self):
        self._folder.mkdir()
        self._loop = LoopThread()
        self._loop.run(self._start())
        return self

    def __exit__(self, *exception):
        self._loop.run(self._stop())
        self._loop.close()

    def add(self, fault, when=None, *, probability=1.0, times=None, seconds=1.0):
        """The first rule that strikes a request wins. `when` runs in the proxy's thread."""
        rule = Rule(fault, when, probability, times, seconds)
        self._rules = [*self._rules, rule]
        return rule

    def remove(self, rule):
        self._rules = [each for each in self._rules if each is not rule]

    def clear(self):
        self._rules = []

    def requests(self, when=None):
        """The latest requests, oldest first."""
        return list(filter(when, self._history.copy()))

    def cut(self, when=None):
        """Breaks the connections of the requests in progress, such as watches."""
        self._loop.run(self._cut(when))

    def silence(self, when=None):
        """The replies in progress stop for good, with their connections left open."""
        self._silenced.update(filter(when, self._open.copy()))

    def expire(self, version):
        """Watches from before this version get a 410, as once it has left the API server's cache."""
        self._oldest = version

    @contextlib.contextmanager
    def outage(self):
        """Every connection breaks, and so does each new one."""
        rule = Rule(Fault.DROP, None, 1.0, None, 0)
        self._rules = [rule, *self._rules]
        self.cut()
        try:
            yield rule
        finally:
            self.remove(rule)

    async def _start(self):
        authority = Authority()
        pair = authority.server()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(write_private(self._folder / "server.pem", pair.certificate + pair.key))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        self.server = f"https://127.0.0.1:{self._runner.addresses[0][1]}"
        trusted = write_private(self._folder / "ca.pem", authority.certificate)
        context = {"cluster": "proxy", "user": "proxy", "namespace": self._login.config.namespace}
        cluster = {"server": self.server, "certificate-authority": str(trusted)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "users": [{"name": "proxy", "user": {"token": self._token}}],
            "contexts": [{"name": "proxy", "context": context}],
            "current-context": "proxy",
        }
        self.kubeconfig = write_private(self._folder / "kubeconfig", json.dumps(config).encode())

    async def _stop(self):
        for delivery in self._late:
            delivery.cancel()
        await self._cut(None)
        await self._runner.cleanup()
        await self._session.close()

    async def _cut(self, when):
        for request in list(filter(when, self._open)):
            self._open[request].abort()

    def _draw(self, request, faults):
        for rule in self._rules:
            if rule.fault not in faults or rule.hits == rule.times or (rule.when and not rule.when(request)):
                continue
            if self._random.random() < rule.probability:
                rule.hits += 1
                self.injected[rule.fault] += 1
                request.fault = rule.fault
                return rule.fault, rule.seconds
        return None, 0

    async def _handle(self, incoming):
        if incoming.headers.get("Authorization") != f"Bearer {self._token}":
            return web.Response(status=401, text="Unauthorized")
        transport = incoming.transport
        port, body = transport.get_extra_info("peername")[1], await incoming.content.read()
        request = Request(incoming.method, incoming.path, dict(incoming.query), body, port)
        self._history.append(request)
        self._open[request] = transport
        try:
            return await self._answer(incoming, request)
        except (aiohttp.ClientError, OSError):
            transport.abort()
            await asyncio.Future()  # the lost connection cancels this
        finally:
            del self._open[request]
            self._silenced.discard(request)

    async def _answer(self, incoming, request):
        fault, seconds = self._draw(request, _ON_REQUESTS)
        match fault:
            case Fault.THROTTLE:
                text = "Too many requests, please try again later.\n"
                return web.Response(status=429, text=text, headers={"Retry-After": str(round(seconds))})
            case Fault.ERROR:
                status = {"kind": "Status", "code": 500, "reason": "InternalError", "message": "injected"}
                return web.json_response(status, status=500)
            case Fault.REFUSE:
                status = {"kind": "Status", "code": 400, "reason": "BadRequest", "message": "injected"}
                return web.json_response(status, status=400)
            case Fault.HANG:
                await asyncio.Future()
            case Fault.DELAY:
                await asyncio.sleep(seconds)
            case Fault.LATE:
                self._late.append(asyncio.create_task(self._deliver_late(incoming, request, seconds)))
                raise ConnectionAbortedError
            case Fault.DROP:
                raise ConnectionAbortedError
        if request.is_watch and 0 < int(request.query.get("resourceVersion", 0)) < self._oldest:
            status = {
                "kind": "Status",
                "code": 410,
                "reason": "Expired",
                "message": "too old resource version",
            }
            return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")
        async with self._forward(incoming, request) as reply:
            request.status = reply.status
            if fault is Fault.LOSE_REPLY:
                raise ConnectionAbortedError
            return await self._relay(incoming, request, reply)

    async def _deliver_late(self, incoming, request, seconds):
        await asyncio.sleep(seconds)
        with contextlib.suppress(aiohttp.ClientError, OSError):
            async with self._forward(incoming, request) as reply:
                request.status = reply.status

    def _forward(self, incoming, request):
        config = self._login.config
        headers = [(name, incoming.headers[name]) for name in _REQUEST_HEADERS if name in incoming.headers]
        return self._session.request(
            request.method,
            URL(config.server + incoming.raw_path, encoded=True),
            data=request.body or None,
            headers=[*config.headers, *headers],
            ssl=config.tls,
            server_hostname=config.server_name,
            allow_redirects=False,
        )

    async def _relay(self, incoming, request, reply):
        headers = [(name, value) for name in _REPLY_HEADERS for value in reply.headers.getall(name, ())]
        outgoing = web.StreamResponse(status=reply.status, headers=headers)
        await outgoing.prepare(incoming)
        # Pieces are stamped as they come, so that lag delays a stream and does not also throttle it.
        pieces = asyncio.Queue()
        reader = asyncio.create_task(_read_into(pieces, reply))
        try:
            while True:
                came, piece = await pieces.get()
                if request in self._silenced:
                    await asyncio.Future()
                if piece is None:
                    raise ConnectionAbortedError
                if not piece:
                    return outgoing
                fault, seconds = self._draw(request, _ON_REPLIES)
                if fault is Fault.LAG:
                    await asyncio.sleep(came + seconds - time.monotonic())
                if fault is Fault.CUT:
                    await outgoing.write(piece[: len(piece) // 2])
                    raise ConnectionAbortedError
                await outgoing.write(piece)
        finally:
            reader.cancel()


async def _read_into(pieces, reply):
    """Ends with an empty piece, or with None if the server broke off."""
    try:
        async for piece in reply.content.iter_any():
            pieces.put_nowait((time.monotonic(), piece))
        pieces.put_nowait((time.monotonic(), b""))
    except (aiohttp.ClientError, OSError):
        pieces.put_nowait((time.monotonic(), None))
