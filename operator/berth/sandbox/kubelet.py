"""One process that plays the kubelet of every simulated node: `python -m berth.sandbox.kubelet`.

It shares the machine with what benchmarks measure, so it has one watch for pods and one for nodes, sends no
heartbeats, and writes a pod's status at most twice: when it starts and when it ends.
"""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import uvloop

from berth.api import units
from berth.api.pods import requests_of
from berth.kube.client import ApiError, Client, Json, connect
from berth.kube.resources import NODES, PODS
from berth.kube.watch import Mirror
from berth.kube.writer import Priority, Writer
from berth.sandbox import nodes, pod_status
from berth.sandbox.pod_status import Exit
from berth.sandbox.workload import Workload, workload_of

_CONCURRENCY = 8
_NATIVE = (units.PODS, units.CPU, units.MEMORY, units.DISK)  # in the order that the kubelet checks them

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Pod:
    latest: Json
    requests: Mapping[str, int] = field(default_factory=dict)  # what it holds of its node
    workload: Workload | None = None  # set when it is admitted
    started: float = 0.0
    ended: bool = False
    removed: bool = False
    alarm: asyncio.TimerHandle | None = None
    last_write: asyncio.Task[None] | None = None


@dataclass(slots=True)
class _Node:
    """It may stand for a name that pods are bound to and no Node has."""

    working: bool = False
    allocatable: Mapping[str, str] = field(default_factory=dict)
    used: Counter[str] = field(default_factory=Counter)
    pods: dict[str, _Pod] = field(default_factory=dict)
    reject_annotation: str = ""
    rejections_left: int = 0


class Kubelet:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._writer = Writer(_CONCURRENCY)
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)
        self._listed = False  # until then, we do not know what holds a node's room
        self._node_names: dict[str, str] = {}  # by the uid of a node or a pod

    async def run(self) -> None:
        node_mirror = Mirror(self._client, NODES, self._node_changed, self._node_deleted)
        pod_mirror = Mirror(
            self._client,
            PODS,
            self._pod_changed,
            self._pod_deleted,
            self._pods_listed,
            fieldSelector="spec.nodeName!=",
        )
        await asyncio.gather(node_mirror.run(), pod_mirror.run())

    def _node_changed(self, manifest: Json) -> None:
        metadata, status = manifest["metadata"], manifest.get("status", {})
        name = self._node_names[metadata["uid"]] = metadata["name"]
        node = self._nodes[name]
        annotations = metadata.get("annotations", {})
        simulated = annotations.get(nodes.SIMULATE, "").lower() != "false"
        conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
        if simulated and not conditions:
            self._patch_node(name, nodes.registration(manifest))
        reject = annotations.get(nodes.REJECT, "")
        if reject != node.reject_annotation:
            node.reject_annotation, node.rejections_left = reject, int(reject) if reject.isdecimal() else 0
        node.allocatable = status.get("allocatable", {})
        was_working, node.working = node.working, simulated and conditions.get("Ready") == "True"
        if node.working and not was_working:
            self._advance_all(node)

    def _node_deleted(self, uid: str, _last: Json | None) -> None:
        node = self._nodes[self._node_names.pop(uid)]
        node.working, node.reject_annotation, node.rejections_left = False, "", 0

    def _pods_listed(self, _started: float) -> None:
        self._listed = True
        for node in self._nodes.values():
            self._advance_all(node)

    def _pod_changed(self, manifest: Json) -> None:
        uid = manifest["metadata"]["uid"]
        name = self._node_names[uid] = manifest["spec"]["nodeName"]
        node = self._nodes[name]
        pod = node.pods.setdefault(uid, _Pod(manifest))
        pod.latest = manifest
        if manifest["status"]["phase"] in ("Succeeded", "Failed"):
            self._release(node, pod)
        elif "startTime" in manifest["status"] and not (pod.workload or pod.ended):  # started before we were
            started = units.parse_time(manifest["status"]["startTime"])
            self._hold(node, pod, _demand(manifest), started)
        self._advance(node, pod)

    def _pod_deleted(self, uid: str, _last: Json | None) -> None:
        node = self._nodes[self._node_names.pop(uid)]
        self._release(node, node.pods.pop(uid))

    def _advance_all(self, node: _Node) -> None:
        for pod in node.pods.values():
            self._advance(node, pod)

    def _advance(self, node: _Node, pod: _Pod) -> None:
        """Does whatever is due for the pod."""
        if not (node.working and self._listed):
            return
        if "deletionTimestamp" in pod.latest["metadata"]:
            self._terminate(node, pod)
            return
        if not (pod.workload or pod.ended):
            self._admit(node, pod)
        if pod.workload and not pod.ended:
            self._end_when_due(node, pod, pod.workload)

    def _admit(self, node: _Node, pod: _Pod) -> None:
        now, demand, spec = time.time(), _demand(pod.latest), pod.latest["spec"]
        if refusal := self._staged_refusal(node, spec["nodeName"]) or _shortage(node, demand):
            pod.ended = True
            self._write_status(pod, pod_status.rejected(*refusal, now))
            return
        workload = self._hold(node, pod, demand, now)
        if not workload.starts:
            self._write_status(pod, pod_status.pulling(spec, now))
        elif workload.seconds:  # like a real kubelet, it may never see a quick container run
            self._write_status(pod, pod_status.running(spec, now))

    def _staged_refusal(self, node: _Node, name: str) -> tuple[str, str] | None:
        if not node.rejections_left:
            return None
        node.rejections_left -= 1
        if not node.rejections_left:
            self._patch_node(name, {"metadata": {"annotations": {nodes.REJECT: None}}})
        return units.CPU, f"as the annotation {nodes.REJECT} asks"

    def _end_when_due(self, node: _Node, pod: _Pod, workload: Workload) -> None:
        deadline = pod.latest["spec"].get("activeDeadlineSeconds", math.inf)  # which may change
        left = pod.started + min(workload.seconds, deadline) - time.time()
        if pod.alarm:
            pod.alarm.cancel()
        if left > 0:
            if left < math.inf:
                pod.alarm = asyncio.get_running_loop().call_later(left, self._advance, node, pod)
        elif workload.seconds <= deadline:
            self._end(node, pod, workload.outcome)
        else:
            self._end(node, pod, _killed(pod), **pod_status.DEADLINE_EXCEEDED)

    def _terminate(self, node: _Node, pod: _Pod) -> None:
        metadata, workload = pod.latest["metadata"], pod.workload
        if pod.ended and not metadata.get("deletionGracePeriodSeconds"):
            return  # only a finalizer keeps it
        if workload and not pod.ended and pod.started + workload.seconds <= time.time():
            self._end_when_due(node, pod, workload)  # it finished while its node was out of reach
        if not pod.ended:
            self._end(node, pod, _killed(pod))
        if not pod.removed:
            pod.removed = True
            path = PODS.path(metadata["namespace"], metadata["name"])
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._write_in_turn(pod, lambda: self._client.delete(path, options, metadata_only=True))

    def _end(self, node: _Node, pod: _Pod, outcome: Exit, **fields: str) -> None:
        now = time.time()
        self._release(node, pod)
        self._write_status(
            pod, pod_status.ended(pod.latest["spec"], pod.started or now, now, outcome) | fields
        )

    def _hold(self, node: _Node, pod: _Pod, demand: Mapping[str, int], started: float) -> Workload:
        node.used.update(demand)
        pod.requests, pod.started, pod.workload = demand, started, workload_of(pod.latest)
        return pod.workload

    def _release(self, node: _Node, pod: _Pod) -> None:
        node.used.subtract(pod.requests)
        pod.requests, pod.ended = {}, True
        if pod.alarm:
            pod.alarm.cancel()

    def _write_status(self, pod: _Pod, status: Json) -> None:
        metadata = pod.latest["metadata"]
        path = PODS.path(metadata["namespace"], metadata["name"], "status")
        patch = {"metadata": {"uid": metadata["uid"]}, "status": status}  # never a later pod of this name
        self._write_in_turn(pod, lambda: self._client.patch(path, patch, "strategic", metadata_only=True))

    def _patch_node(self, name: str, patch: Json) -> None:
        path = NODES.path(None, name, "status")
        self._writer.spawn(self._write(lambda: self._client.patch(path, patch, metadata_only=True), None))

    def _write_in_turn(self, pod: _Pod, request: Callable[[], Awaitable[Json]]) -> None:
        pod.last_write = self._writer.spawn(self._write(request, pod.last_write))

    async def _write(self, request: Callable[[], Awaitable[Json]], after: asyncio.Task[None] | None) -> None:
        if after:
            await after
        try:
            await self._writer.send(Priority.PLACE, request)
        except ApiError as error:
            if error.status not in (404, 409):  # the watch will bring what happened instead
                log.warning("%s", error)


def _killed(pod: _Pod) -> Exit:
    return pod_status.TERMINATED if pod.workload and pod.workload.starts else pod_status.NEVER_RAN


def _demand(pod: Json) -> dict[str, int]:
    return {**requests_of(pod["spec"]), units.PODS: 1}


def _shortage(node: _Node, demand: Mapping[str, int]) -> tuple[str, str] | None:
    """Like the real kubelet, it overlooks an extended resource that the node does not advertise."""
    for resource in (*_NATIVE, *demand):
        if demand.get(resource) and (resource in node.allocatable or "/" not in resource):
            capacity = units.parse_amount(resource, node.allocatable.get(resource, 0))
            used = node.used[resource]
            if used + demand[resource] > capacity:
                return resource, f"requested: {demand[resource]}, used: {used}, capacity: {capacity}"
    return None


async def _main() -> None:
    async with connect() as client:
        await Kubelet(client).run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(_main())
