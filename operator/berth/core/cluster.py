"""The nodes and what occupies them, as rows in name order with a NumPy column for each resource."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.api import names
from berth.api.units import MAX_AMOUNT, PODS, Amounts, shared
from berth.core.ads import fixed_attributes
from berth.core.census import Census
from berth.core.effort import Effort
from berth.core.node_policy import NodePolicies
from berth.core.nodes import Host, Node, NodeFacts, Occupant
from berth.core.rebuffs import Rebuffs
from berth.expressions import is_identifier

T = TypeVar("T")
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
Column = NDArray[np.int64]

NO_ROWS: Rows = np.empty(0, np.intp)

UNKNOWN_RUNTIME = 3600.0  # assumed of a pod with no time limit, and doubled each time that it is outlived
_LEAST_EXTENSION = 60.0
_JOURNAL_LENGTH = 8192


class Journal(Generic[T]):
    """The nodes that changed, in order, so that whatever is derived from them can catch up node by node."""

    def __init__(self) -> None:
        self.end = 0
        self._entries: list[T] = []

    def add(self, entry: T) -> None:
        self._entries.append(entry)
        self.end += 1
        if len(self._entries) > 2 * _JOURNAL_LENGTH:
            del self._entries[:_JOURNAL_LENGTH]

    def void(self) -> None:
        """Every node changed."""
        self._entries.clear()
        self.end += 1

    def since(self, cursor: int) -> list[T] | None:
        """None when the reader must start afresh, as one with a cursor of -1 always must."""
        start = len(self._entries) - (self.end - cursor)
        return self._entries[start:] if start >= 0 else None


class Cluster:
    def __init__(self) -> None:
        self.now = 0.0
        self.effort = Effort()
        self.rebuffs = Rebuffs()
        self.policies = NodePolicies(())
        self.facts: dict[str, NodeFacts] = {}
        # A pod may be seen before its node, or outlive it.
        self.occupants: dict[str, dict[Occupant, None]] = {}
        self.nodes: list[Node] = []
        self.rows: dict[str, int] = {}
        self.free: dict[str, Column] = {}
        self.room: dict[str, Column] = {}
        self.empty: Mask = np.empty(0, bool)
        self.census = Census(self.occupants)
        self.changes: Journal[int] = Journal()
        self.releases: Journal[int] = Journal()  # the changes that can make room
        self.host_changes: Journal[int] = Journal()
        self.changed_hosts: Journal[str] = Journal()  # the same by name, which outlasts a renumbering
        self.layout = 0  # counts the times that rows were renumbered
        self.retaint: set[str] = set()  # nodes whose taints may need to change
        self.resting: set[str] = set()  # nodes whose kubelet has just refused a pod
        self._stale: set[str] = set()
        self._surveys: dict[str, Any] = {}
        self._first_end: Numbers = np.empty(0)
        self._timelines: dict[str, list[Occupant]] = {}

    def set_node(self, facts: NodeFacts) -> None:
        if self.facts.get(facts.name) != facts:
            self.facts[facts.name] = facts
            self._stale.add(facts.name)

    def remove_node(self, name: str) -> None:
        if self.facts.pop(name, None):
            self._stale.add(name)

    def set_policies(self, policies: NodePolicies) -> None:
        if policies is not self.policies:
            self.policies = policies
            self._stale.update(self.facts)
            self._surveys = {}

    def set_resting(self, name: str, resting: bool) -> None:
        (self.resting.add if resting else self.resting.discard)(name)
        self._stale.add(name)

    def add(self, occupant: Occupant) -> None:
        self.occupants.setdefault(occupant.node, {})[occupant] = None
        self.census.count(occupant, 1)
        if (row := self._row_to_update(occupant)) is not None:
            self._store(row, self.nodes[row].plus(occupant), occupant)
            if occupant.ends < self._first_end[row]:
                self._first_end[row] = occupant.ends

    def remove(self, occupant: Occupant) -> None:
        neighbours = self.occupants[occupant.node]
        del neighbours[occupant]
        self.census.count(occupant, -1)
        if not neighbours:
            del self.occupants[occupant.node]
        if (row := self._row_to_update(occupant)) is not None:
            self._store(row, self.nodes[row].minus(occupant), occupant)
            self.releases.add(row)

    def refresh(self, now: float) -> None:
        """Bring the rows up to date with nodes, policies and daemons. Call it before reading them."""
        self.now = now
        if not self._stale:
            return
        rebuilt = {name: self._build(self.facts[name]) for name in self._stale if name in self.facts}
        same_nodes = all((name in self.rows) == (name in rebuilt) for name in self._stale)
        same_resources = all(self.room.keys() >= node.host.room.keys() for node in rebuilt.values())
        if same_nodes and same_resources and len(rebuilt) <= max(len(self.nodes) // 4, 1):
            for name, node in rebuilt.items():
                row = self.rows[name]
                for resource, column in self.room.items():
                    column[row] = node.host.room.get(resource, 0)
                self._first_end[row] = -math.inf
                self._store(row, node)
                self.releases.add(row)
                self.host_changes.add(row)
        else:
            self._lay_out([rebuilt.get(name) or self.nodes[self.rows[name]] for name in sorted(self.facts)])
        for name in self._stale:
            self.changed_hosts.add(name)
        self.retaint |= self._stale
        self._stale, self._surveys = set(), {}

    def node(self, name: str) -> Node | None:
        self.refresh(self.now)
        return self.nodes[self.rows[name]] if name in self.rows else None

    def with_room(self, amounts: Amounts, among: Mask, *, when_empty: bool = False) -> Mask:
        columns = self.room if when_empty else self.free
        for resource, amount in amounts.items():
            if resource not in columns:
                return np.zeros_like(among)
            among = among & (columns[resource] >= amount)
        return among

    def rows_of(self, nodes: Iterable[str]) -> list[int]:
        return [self.rows[name] for name in nodes if name in self.rows]

    def attribute_names(self) -> dict[str, str]:
        """Every name that a node has or a policy declares: as it is looked up, and as it is spelt."""

        def survey() -> dict[str, str]:
            labels = filter(is_identifier, set().union(*(facts.labels for facts in self.facts.values())))
            return {
                name.lower(): name
                for name in (*sorted(labels), *self.policies.declared, *names.NODE_ATTRIBUTES)
            }

        return self._surveyed("names", survey)

    def has_soft_taints(self) -> bool:
        taints = (taint for facts in self.facts.values() for taint in facts.taints)
        return self._surveyed(
            "soft taints", lambda: any(taint.effect == "PreferNoSchedule" for taint in taints)
        )

    def largest(self, resource: str) -> int:
        """The most that any node offers when empty."""
        return self._surveyed(
            f"most {resource}", lambda: int(self.room.get(resource, NO_ROWS).max(initial=0))
        )

    def shared_nodes(self) -> int:
        return self._surveyed("shared", lambda: sum(not node.host.side.dedicated for node in self.nodes))

    def _surveyed(self, what: str, survey: Callable[[], T]) -> T:
        if what not in self._surveys:
            self._surveys[what] = survey()
        result: T = self._surveys[what]
        return result

    def timeline(self, name: str) -> list[Occupant]:
        """A node's pods, daemons aside, in the order in which they should end."""
        if name not in self._timelines:
            workloads = (each for each in self.occupants.get(name, ()) if not each.daemon)
            self._timelines[name] = sorted(workloads, key=attrgetter("ends"))
        return self._timelines[name]

    def set_end(self, occupant: Occupant, ends: float, *, for_certain: bool) -> None:
        occupant.ends, occupant.ends_for_certain = ends, for_certain
        self._timelines.pop(occupant.node, None)
        if (row := self.rows.get(occupant.node)) is not None:
            self._first_end[row] = min(ends, self._first_end[row])
            self.changes.add(row)

    def extend_overdue(self) -> None:
        """Give a later end to each pod that has outlived its estimate, or is slow to stop."""
        for row in (self._first_end <= self.now).nonzero()[0].tolist():
            name = self.nodes[row].name
            for occupant in self.timeline(name):
                if occupant.ends > self.now:
                    break
                if occupant.ends_for_certain:
                    occupant.started = occupant.ends  # from here on, it is the delay that doubles
                span = max(occupant.ends - occupant.started, _LEAST_EXTENSION)
                while occupant.started + span <= self.now:
                    span *= 2
                self.set_end(occupant, occupant.started + span, for_certain=False)
            timeline = self.timeline(name)
            self._first_end[row] = timeline[0].ends if timeline else math.inf

    def _row_to_update(self, occupant: Occupant) -> int | None:
        self._timelines.pop(occupant.node, None)
        if occupant.exclusive:
            self.retaint.add(occupant.node)
        if occupant.daemon:
            self._stale.add(occupant.node)
        return None if occupant.node in self._stale else self.rows.get(occupant.node)

    def _store(self, row: int, node: Node, cause: Occupant | None = None) -> None:
        self.nodes[row] = node
        for resource in cause.amounts if cause and not cause.exclusive else self.free:
            if resource in self.free:
                self.free[resource][row] = node.free(resource)
        self.empty[row] = not node.pods
        self.changes.add(row)

    def _build(self, facts: NodeFacts) -> Node:
        side = self.policies.side_of(facts)
        occupants = self.occupants.get(facts.name, ())
        daemons = [each for each in occupants if each.daemon]
        room = facts.allocatable | side.consumables
        for daemon in daemons:
            for resource, amount in daemon.amounts.items():
                room[resource] = max(room.get(resource, 0) - amount, -MAX_AMOUNT)
        ports = tuple(port for daemon in daemons for port in daemon.ports)
        attributes = fixed_attributes(facts, side.attributes)
        host = Host(facts, side, attributes, shared(room), ports, facts.name in self.resting)
        return Node(host, {}).plus(*(each for each in occupants if not each.daemon))

    def _lay_out(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.rows = {node.name: row for row, node in enumerate(nodes)}
        resources = sorted({PODS}.union(*(node.host.room for node in nodes)))
        self.free = {name: np.array([node.free(name) for node in nodes], np.int64) for name in resources}
        self.room = {
            name: np.array([node.host.room.get(name, 0) for node in nodes], np.int64) for name in resources
        }
        self.empty = np.array([not node.pods for node in nodes], bool)
        self._first_end = np.full(len(nodes), -math.inf)
        self.layout += 1
        for journal in (self.changes, self.releases, self.host_changes):
            journal.void()
