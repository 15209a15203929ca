"""Keeps Berth's taints on exactly the nodes that other schedulers must stay off."""

import asyncio
import logging
from collections.abc import Iterable

from berth.api import names
from berth.api.fields import Manifest
from berth.controller import pod_writes
from berth.controller.context import Context
from berth.kube.client import ApiError
from berth.kube.resources import NODES
from berth.kube.writer import Priority

_RETRY_SECONDS = 10.0

log = logging.getLogger(__name__)


class Taints:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cluster = context.scheduler.cluster
        self._known: dict[str, tuple[int, list[Manifest]]] = {}  # each node's version and taints
        self._held: set[str] = set()
        self._writing: dict[str, asyncio.Task[ApiError | None]] = {}

    def seen(self, node: Manifest) -> None:
        name, version = node["metadata"]["name"], int(node["metadata"]["resourceVersion"])
        before, taints = self._known.get(name, (0, [])), node.get("spec", {}).get("taints") or []
        if version > before[0]:  # the watch may lag behind a write's reply
            self._known[name] = version, taints
            if _ours(taints) != _ours(before[1]):
                self._cluster.retaint.add(name)
                self._context.news.set()

    def forget(self, name: str) -> None:
        self._known.pop(name, None)

    def follow_holds(self) -> None:
        """Called less often than holds are made, since most are gone again within a second."""
        held = self._context.scheduler.holds.to_taint()
        self._cluster.retaint |= held ^ self._held
        self._held = held
        self.follow()

    def follow(self) -> None:
        names_due, self._cluster.retaint = self._cluster.retaint, set()
        for name in names_due:
            self._write(name)

    async def applied(self, nodes: Iterable[str]) -> None:
        """Until these nodes have the taints that they should. Raises ApiError."""
        for task in [task for name in nodes if (task := self._write(name))]:
            if error := await asyncio.shield(task):
                raise error

    def _wanted(self, name: str) -> set[str]:
        node = self._cluster.node(name)
        reasons = {
            names.DEDICATED_TAINT: node and node.host.side.dedicated,
            names.EXCLUSIVE_TAINT: node and node.exclusives,
            names.HOLD_TAINT: name in self._held,
        }
        return {key for key, applies in reasons.items() if applies}

    def _is_wrong(self, name: str) -> bool:
        return name in self._known and _ours(self._known[name][1]) != self._wanted(name)

    def _write(self, name: str) -> asyncio.Task[ApiError | None] | None:
        if name not in self._writing and self._is_wrong(name):
            self._writing[name] = self._context.writer.spawn(self._correct(name))
        return self._writing.get(name)

    async def _correct(self, name: str) -> ApiError | None:
        try:
            while self._is_wrong(name) and (node := await self._patch(name)):
                self.seen(node)
        except ApiError as error:
            log.warning("cannot set the taints of node %s: %s", name, error)
            self._context.metrics.errors.labels("taint").inc()
            self._context.later(_RETRY_SECONDS, lambda: self._write(name))
            return error
        finally:
            del self._writing[name]
        return None

    async def _patch(self, name: str) -> Manifest | None:
        """Returns the node as it now is. Others write the same list, so the patch names the version read."""
        version, taints = self._known[name]
        others = [taint for taint in taints if taint["key"] not in names.TAINTS]
        ours = [{"key": key, "effect": "NoSchedule"} for key in sorted(self._wanted(name))]
        patch = {"metadata": {"resourceVersion": str(version)}, "spec": {"taints": [*others, *ours]}}
        path, client = NODES.path(name=name), self._context.client
        try:
            return await self._context.writer.send(Priority.RECORD, lambda: client.patch(path, patch))
        except ApiError as error:
            if error.status != 409 and not error.gone:
                raise
        return await pod_writes.read(self._context, path)


def _ours(taints: list[Manifest]) -> set[str]:
    return {taint["key"] for taint in taints if taint["key"] in names.TAINTS}
