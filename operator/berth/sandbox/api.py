"""A synchronous face on the client, for setting a cluster up and looking at it.

It also finds kinds by discovery, since it handles whatever manifests it is given.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from berth.kube.blocking import LoopThread
from berth.kube.client import ApiError, Client, Json, connect, retrying
from berth.kube.resources import JOBS, Resource
from berth.sandbox.errors import SandboxError

_CONCURRENCY = 16
_READ_ATTEMPTS = 4

Request = tuple[str, str, Json | None]  # method, path, body


class Api:
    """Its event loop has a thread of its own, so asynchronous code can call it too."""

    def __init__(self, kubeconfig: Path) -> None:
        self._loop = LoopThread()
        self._exit = contextlib.AsyncExitStack()
        self._client: Client = self._loop.run(self._exit.enter_async_context(connect(kubeconfig=kubeconfig)))
        self._names: dict[str, Resource] = {}

    def close(self) -> None:
        self._loop.run(self._exit.aclose())
        self._loop.close()

    def request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        """A PATCH is a JSON merge patch. Raises ApiError."""
        return self._loop.run(self._send(method, path, body, **query))

    def request_all(self, requests: Sequence[Request]) -> list[Json | ApiError]:
        """Several at a time. Each gets its reply or its error, in the order given."""
        replies: dict[int, Json | ApiError] = {}
        waiting = enumerate(requests)

        async def work() -> None:
            for index, request in waiting:
                try:
                    replies[index] = await self._send(*request)
                except ApiError as error:
                    replies[index] = error

        async def work_together() -> None:
            await asyncio.gather(*(work() for _ in range(_CONCURRENCY)))

        self._loop.run(work_together())
        return [replies[index] for index in range(len(requests))]

    def answers(self, path: str) -> bool:
        try:
            self._loop.run(self._client.get(path))
        except ApiError as error:
            return error.reason == "BadReply"  # /readyz says a plain `ok`
        return True

    def create(self, manifest: Json, namespace: str = "default") -> Json:
        return self.request(*self._creation(manifest, namespace))

    def create_all(
        self, manifests: Iterable[Json], namespace: str = "default", exist_ok: bool = False
    ) -> None:
        """Several at a time, so in no fixed order."""
        for reply in self.request_all([self._creation(each, namespace) for each in manifests]):
            if isinstance(reply, ApiError) and not (exist_ok and reply.reason == "AlreadyExists"):
                raise reply

    def resource(self, name: str) -> Resource:
        """By kind, plural or short name, with `.group` if need be. A bare `job` is Berth's."""
        if name.lower() not in self._names:
            self.discover()
        if name.lower() not in self._names:
            raise SandboxError(f"the cluster has no kind {name}")
        return self._names[name.lower()]

    def discover(self) -> dict[Resource, list[str]]:
        """Each resource that the server has now, with its verbs."""
        groups = self.request("GET", "/apis")["groups"]
        paths = ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups)]
        verbs = {}
        for reply in self.request_all([("GET", path, None) for path in paths]):
            if isinstance(reply, ApiError):
                continue
            for entry in reply["resources"]:
                if "/" not in entry["name"]:
                    resource = Resource(
                        reply["groupVersion"], entry["name"], entry["kind"], entry["namespaced"]
                    )
                    verbs[resource] = entry["verbs"]
                    self._learn(resource, entry.get("shortNames", []))
        return verbs

    def _learn(self, resource: Resource, short_names: list[str]) -> None:
        for name in (resource.kind.lower(), resource.plural, *short_names):
            self._names[f"{name}.{_group(resource.group_version)}"] = resource
            if name not in self._names or resource == JOBS:
                self._names[name] = resource

    def _creation(self, manifest: Json, namespace: str) -> Request:
        resource = self.resource(f"{manifest['kind']}.{_group(manifest['apiVersion'])}")
        return "POST", resource.path(manifest["metadata"].get("namespace", namespace)), manifest

    async def _send(self, method: str, path: str, body: Json | None, **query: Any) -> Json:
        if method == "GET":
            return await retrying(lambda: self._client.get(path, **query), _READ_ATTEMPTS)
        reply: Json = await getattr(self._client, method.lower())(path, body, **query)
        return reply


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]
