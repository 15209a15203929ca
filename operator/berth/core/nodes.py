"""A node in three layers: its Node object, that with policy applied, and that with its pods at one moment."""

import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from berth.api import names
from berth.api.fields import Manifest
from berth.api.units import MAX_AMOUNT, PODS, Amounts, parse_amounts, shared
from berth.core.pod_terms import Identity
from berth.expressions import Value

if TYPE_CHECKING:
    from berth.core.jobs import Attempt
    from berth.core.node_policy import NodeSide

_NO_POD_LIMIT = 2**30
_CORDON = "node.kubernetes.io/unschedulable"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Port(NamedTuple):
    number: int
    protocol: str
    address: str

    def clashes_with(self, other: "Port") -> bool:
        same_address = self.address == other.address or "0.0.0.0" in (self.address, other.address)
        return same_address and self[:2] == other[:2]


@dataclass(frozen=True, slots=True)
class NodeFacts:
    """What placement reads of a Node. A heartbeat, or a taint of Berth's own, leaves it equal."""

    name: str
    labels: dict[str, str]
    capacity: Amounts
    allocatable: Amounts
    taints: tuple[Taint, ...]
    ready: bool
    architecture: str
    system: str

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        written = manifest["metadata"].get("labels") or {}
        labels = {sys.intern(key): sys.intern(value) for key, value in written.items()}
        info = status.get("nodeInfo") or {}
        capacity, allocatable = (
            parse_amounts(status.get("capacity")),
            parse_amounts(status.get("allocatable")),
        )
        taints = {
            Taint(taint["key"], taint.get("value") or "", taint["effect"])
            for taint in spec.get("taints") or ()
            if taint["key"] not in names.TAINTS
        }
        if spec.get("unschedulable"):
            taints.add(Taint(_CORDON, "", "NoSchedule"))
        return cls(
            name=manifest["metadata"]["name"],
            labels=labels,
            capacity=shared(allocatable | capacity),
            allocatable=shared({PODS: _NO_POD_LIMIT} | capacity | allocatable),
            taints=tuple(sorted(taints)),
            ready=all(
                each["status"] == "True" for each in status.get("conditions") or () if each["type"] == "Ready"
            ),
            architecture=labels.get("kubernetes.io/arch") or info.get("architecture") or "amd64",
            system=labels.get("kubernetes.io/os") or info.get("operatingSystem") or "linux",
        )


@dataclass(frozen=True, slots=True)
class Host:
    """Everything about a node that does not change when jobs come and go."""

    facts: NodeFacts
    side: "NodeSide"
    attributes: dict[str, Value]  # by lower-case name
    room: Amounts  # what it offers when empty: allocatable and consumables, less its daemons
    daemon_ports: tuple[Port, ...]
    resting: bool  # its kubelet has just refused a pod


@dataclass(slots=True, eq=False)
class Occupant:
    """A pod, or a placement that will become one."""

    node: str
    amounts: Amounts
    started: float = 0.0
    ends: float = math.inf  # a service never does
    ends_for_certain: bool = False
    daemon: bool = False
    exclusive: bool = False
    ports: tuple[Port, ...] = ()
    attempt: "Attempt | None" = None
    pod: Identity | None = None


@dataclass(slots=True, eq=False)
class Node:
    """A host with some pods on it, daemons aside. It is never changed, so it can stand for a future too."""

    host: Host
    used: Amounts
    pods: int = 0
    exclusives: int = 0
    ports: tuple[Port, ...] = ()

    @property
    def name(self) -> str:
        return self.host.facts.name

    def free(self, resource: str) -> int:
        free = 0 if self.exclusives else self.host.room.get(resource, 0) - self.used.get(resource, 0)
        return free if free > -MAX_AMOUNT else -MAX_AMOUNT  # pods that name their node can ask for anything

    def has_room(self, amounts: Amounts) -> bool:
        room, used = self.host.room, self.used
        for resource, amount in amounts.items():
            if amount > room.get(resource, 0) - used.get(resource, 0):
                return False
        return not self.exclusives

    def plus(self, *occupants: Occupant) -> "Node":
        return self._changed(occupants, 1)

    def minus(self, *occupants: Occupant) -> "Node":
        return self._changed(occupants, -1)

    def _changed(self, occupants: tuple[Occupant, ...], sign: int) -> "Node":
        used, exclusives, ports = self.used.copy(), self.exclusives, list(self.ports)
        for occupant in occupants:
            for resource, amount in occupant.amounts.items():
                used[resource] = used.get(resource, 0) + sign * amount
            exclusives += sign * occupant.exclusive
            for port in occupant.ports:
                (ports.append if sign > 0 else ports.remove)(port)
        return Node(self.host, used, self.pods + sign * len(occupants), exclusives, tuple(ports))
