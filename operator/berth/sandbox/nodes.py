"""Nodes for the simulated kubelet, shaped as a real kubelet registers them."""

import time
from collections.abc import Mapping, Sequence

from berth.api.units import format_time
from berth.kube.codec import Json

Amounts = Mapping[str, str | int | float]

SIMULATE = "berth.dev/sim-kubelet"  # "false" leaves the node to a real kubelet, or to a test
REJECT = "berth.dev/sim-reject"  # how many of the next pods the node turns away
DEFAULT_CAPACITY = {"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"}


def node_manifest(
    name: str,
    cpu: str | int | float = DEFAULT_CAPACITY["cpu"],
    memory: str | int = DEFAULT_CAPACITY["memory"],
    labels: Mapping[str, str] | None = None,
    extended: Amounts | None = None,
    allocatable: Amounts | None = None,
    *,
    pods: int | str = DEFAULT_CAPACITY["pods"],
    taints: Sequence[Json] = (),
    annotations: Mapping[str, str] | None = None,
    ready: bool = True,
    simulated: bool = True,
) -> Json:
    """A Node with its status. `allocatable` names only what differs from the capacity."""
    amounts = {**DEFAULT_CAPACITY, "cpu": cpu, "memory": memory, "pods": pods, **(extended or {})}
    capacity = {resource: str(amount) for resource, amount in amounts.items()}
    reduced = {resource: str(amount) for resource, amount in (allocatable or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {**_standard_labels(name), **(labels or {})},
            "annotations": {**({} if simulated else {SIMULATE: "false"}), **(annotations or {})},
        },
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | reduced,
            "conditions": [ready_condition(ready)],
            "nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"},
        },
    }


def default_nodes(count: int) -> list[Json]:
    """Nodes of 4, 8 and 16 cores in turn, with 4Gi a core."""
    sizes = (4 << (index % 3) for index in range(count))
    return [node_manifest(f"node-{index}", cores, f"{4 * cores}Gi") for index, cores in enumerate(sizes, 1)]


def registration(node: Json) -> Json:
    """The status patch that completes a Node which someone applied without conditions."""
    metadata, status = node["metadata"], node.get("status", {})
    allocatable = status.get("allocatable", {})
    capacity = DEFAULT_CAPACITY | allocatable | status.get("capacity", {})
    labels = _standard_labels(metadata["name"]) | metadata.get("labels", {})
    info = status.get("nodeInfo", {})
    return {
        "metadata": {"resourceVersion": metadata["resourceVersion"], "labels": labels},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | allocatable,
            "conditions": [ready_condition(True)],
            "nodeInfo": {
                "architecture": info.get("architecture") or labels["kubernetes.io/arch"],
                "operatingSystem": info.get("operatingSystem") or labels["kubernetes.io/os"],
            },
        },
    }


def ready_condition(ready: bool) -> Json:
    """Not ready is `Unknown`, which is what a lost node gets."""
    now = format_time(time.time())
    return {
        "type": "Ready",
        "status": "True" if ready else "Unknown",
        "reason": "KubeletReady" if ready else "NodeStatusUnknown",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }


def _standard_labels(name: str) -> dict[str, str]:
    hostname = name[:63].rstrip(".-")  # a name may be longer than a label's value
    return {"kubernetes.io/hostname": hostname, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
