"""Nodes kept for jobs that could run but find no room, and what else may use them meanwhile.

A node is held for one job at a time. Holds are made afresh in each pass, in the order of the queue; the
last pass's hold serves only to keep the choice steady.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from berth.api.units import Amounts
from berth.core.cluster import Cluster, Mask, Numbers, Rows
from berth.core.grants import fits, occupant_for, pod_charge
from berth.core.limits import task_charge
from berth.core.lines import Line
from berth.core.nodes import Node, Occupant
from berth.core.outlook import Outlook, ends_needed
from berth.core.windows import LEAD_TIME, clear_start

PATIENCE = 6 * 3600.0  # a hold behind pods of unknown end moves if none ends in this time, which then doubles
LAPSE = 3600.0  # with nowhere to move to, it lapses for this long
TAINTED_SHARE = 0.25  # of the nodes that are not dedicated; at least one
_FIRST_LOOK = 16  # nodes, beyond those that the task needs


@dataclass(eq=False)
class Hold:
    line: Line
    start: float
    then: dict[str, Node]  # each held node, as it will be at the start
    blockers: int = 0  # pods that must end first
    certain: bool = True
    progress_at: float = 0.0

    @property
    def stalls_at(self) -> float:
        """When it moves or lapses, unless one of its blockers ends first."""
        return math.inf if self.certain else self.progress_at + PATIENCE * (1 << self.line.stalls)

    @cached_property
    def charge(self) -> Amounts:
        """What the holder will take of its limits."""
        shape = self.line.shape
        return task_charge([pod_charge(shape.least, node) for node in self.then.values()], shape.counters)

    def tasks_served(self, most: int) -> int:
        """How many of the line's tasks the held nodes will have room for, up to `most`."""
        line, nodes, served = self.line, list(self.then.values()), 0
        while served < most and all(fits(line, node) for node in nodes):
            nodes = [node.plus(occupant_for(line, line.shape.least, node)) for node in nodes]
            served += 1
        return max(served, 1)


class Holds:
    def __init__(self, cluster: Cluster) -> None:
        self.all: list[Hold] = []
        self.by_node: dict[str, Hold] = {}
        self._cluster = cluster
        self._starts: tuple[int, Numbers] | None = None

    def add(self, hold: Hold) -> None:
        self.all.append(hold)
        self.by_node.update(dict.fromkeys(hold.then, hold))
        self._starts = None

    def starts(self) -> Numbers:
        """For each row, when its holder is due; infinity if it has none."""
        cluster = self._cluster
        if self._starts is None or self._starts[0] != cluster.layout:
            starts = np.full(len(cluster.nodes), math.inf)
            for hold in self.all:
                starts[cluster.rows_of(hold.then)] = hold.start
            self._starts = cluster.layout, starts
        return self._starts[1]

    def unheld(self, rows: Rows) -> Rows:
        return rows[self.starts()[rows] == math.inf] if self.all else rows

    def in_the_way(self, rows: Rows, end: float, line: Line) -> list[int]:
        """Those rows on which a pod that ends then would still run when another line's holder is due."""
        if not self.all:
            return []
        nodes = self._cluster.nodes
        overlapping = rows[self.starts()[rows] < end].tolist()
        return [row for row in overlapping if self.by_node[nodes[row].name].line is not line]

    def spares(self, newcomer: Occupant) -> bool:
        """Whether the holder of its node would still fit beside it."""
        hold = self.by_node[newcomer.node]
        return not hold.line.shape.demand.exclusive and fits(
            hold.line, hold.then[newcomer.node].plus(newcomer)
        )

    def count(self, newcomer: Occupant, end: float) -> None:
        hold = self.by_node.get(newcomer.node)
        if hold and end > hold.start:
            hold.then[newcomer.node] = hold.then[newcomer.node].plus(newcomer)

    def to_taint(self) -> set[str]:
        """The held nodes that other schedulers are kept from, so that no queue freezes a shared cluster."""
        if not self.all:
            return set()
        nodes = [self._cluster.nodes[row] for row in self._cluster.rows_of(self.by_node)]
        shared = [node.name for node in nodes if not node.host.side.dedicated]
        allowed = max(int(self._cluster.shared_nodes() * TAINTED_SHARE), 1)
        return {node.name for node in nodes} - set(shared[allowed:])


def hold_for(line: Line, rows: Rows, previous: Hold | None, outlook: Outlook) -> Hold | None:
    """A hold on those of the rows that will be free soonest."""
    cluster = line.shape.cluster
    best = same = _soonest(line, rows, previous, outlook)
    if best is None or previous is None:
        return best
    if best.then.keys() != previous.then.keys():
        same = _soonest(line, rows[_held_by(previous, rows)], None, outlook)
    if same is None or same.then.keys() != previous.then.keys():
        return best
    if same.blockers >= previous.blockers:
        same.progress_at = previous.progress_at
    if cluster.now >= same.stalls_at:
        return _move(line, rows, same, outlook)
    # Chasing guesses from node to node would drain none of them.
    return best if best.certain and best.start < same.start else same


def will_ever_fit(line: Line, rows: Rows) -> bool:
    """False if services or node reservations leave too few of the rows, however long it waits."""
    nodes, now, found = line.shape.cluster.nodes, line.shape.cluster.now, 0
    for row in rows:
        found += _clear_of_windows(line, [row], max(_free_at(line, nodes[row]), now)) < math.inf
        if found == line.size:
            return True
    return False


def needs_whole_node(line: Line, node: Node) -> bool:
    """Whether a pod that took a tenth of the node would be enough to keep the line's out."""
    tenth = {resource: (amount + 8) // 10 for resource, amount in node.host.room.items()}
    return not fits(line, Node(node.host, tenth, pods=1))


def _held_by(hold: Hold, rows: Rows) -> Mask:
    cluster = hold.line.shape.cluster
    held = np.zeros(len(cluster.nodes), bool)
    held[cluster.rows_of(hold.then)] = True
    return held[rows]


def _move(line: Line, rows: Rows, stalled: Hold, outlook: Outlook) -> Hold | None:
    """To other nodes, though a gang keeps those that are ready."""
    cluster, held = line.shape.cluster, _held_by(stalled, rows)
    line.stalls += 1
    held[held] = _start_times(line, rows[held], outlook) > cluster.now
    moved = _soonest(line, rows[~held], None, outlook)
    if moved is None:
        line.no_hold_before = cluster.now + LAPSE
    return moved


def _soonest(line: Line, rows: Rows, previous: Hold | None, outlook: Outlook) -> Hold | None:
    cluster = line.shape.cluster
    if len(rows) < line.size:
        return None
    if len(rows) > line.size + _FIRST_LOOK:
        rows = _contenders(line, rows, previous, outlook)
    times = _start_times(line, rows, outlook)
    if line.size == 1:
        chosen = [int(times.argmin())]
    else:
        keys = [~_held_by(previous, rows), times] if previous else [times]
        chosen = np.lexsort(keys)[: line.size].tolist()
    held = [int(rows[at]) for at in chosen]
    start = _clear_of_windows(line, held, float(times[chosen[-1]]))
    if start == math.inf:
        return None
    hold = Hold(line, start, {}, progress_at=cluster.now)
    for row in held:
        node = cluster.nodes[row]
        leaving = [each for each in cluster.timeline(node.name) if each.ends <= start]
        hold.then[node.name] = node.minus(*leaving)
        hold.blockers += len(leaving)
        hold.certain = hold.certain and all(each.ends_for_certain for each in leaving)
    return hold


def _contenders(line: Line, rows: Rows, previous: Hold | None, outlook: Outlook) -> Rows:
    """Few of the rows, which include those that will be free soonest."""
    shape, cluster, looked_at = line.shape, line.shape.cluster, line.size + _FIRST_LOOK
    bounds = np.maximum(
        outlook.not_free_before(shape.least.amounts, shape.demand.exclusive, rows), cluster.now
    )
    for reservation in shape.reservations:
        opens, closes = reservation.window(cluster.now)
        meets = reservation.nodes(cluster)[rows] & (bounds + (line.walltime or LEAD_TIME) > opens)
        bounds[meets] = np.maximum(bounds[meets], closes)
    likely = _held_by(previous, rows) if previous else np.zeros(len(rows), bool)
    likely[np.argpartition(bounds, looked_at)[:looked_at]] = True
    to_beat = np.sort(_start_times(line, rows[likely], outlook))[line.size - 1]
    contenders: Rows = rows[likely | (bounds < to_beat)]
    return contenders


def _start_times(line: Line, rows: Rows, outlook: Outlook) -> Numbers:
    shape, cluster = line.shape, line.shape.cluster
    if len(rows) == 1 or shape.timed:
        times = np.array([max(_free_at(line, cluster.nodes[row]), cluster.now) for row in rows.tolist()])
    else:
        times = np.maximum(outlook.column(("free at", shape), partial(_free_at, line), rows), cluster.now)
    if shape.reservations:
        reserved = np.logical_or.reduce([each.nodes(cluster)[rows] for each in shape.reservations])
        for at in reserved.nonzero()[0].tolist():
            times[at] = _clear_of_windows(line, [rows[at]], float(times[at]))
    return times


def _clear_of_windows(line: Line, rows: Iterable[int], start: float) -> float:
    cluster, rows = line.shape.cluster, list(rows)
    if not line.shape.reservations:
        return start
    return clear_start(
        (each for each in line.shape.reservations if each.nodes(cluster)[rows].any()), start, line.walltime
    )


def _free_at(line: Line, node: Node) -> float:
    """When a pod of the line will fit, if the node's pods end as expected and no others come."""
    shape = line.shape
    timeline = shape.cluster.timeline(node.name)
    gone = len(timeline) if shape.demand.exclusive or node.exclusives else 0
    for resource, needed in shape.least.amounts.items():
        if (short := needed - node.free(resource)) > 0 and gone < len(timeline):
            gone = max(gone, ends_needed(timeline, resource, short))
    if gone > len(timeline):
        return math.inf
    if shape.changing_tests or shape.elastic:
        node = node.minus(*timeline[:gone])
        while not fits(line, node):
            if gone == len(timeline):
                return math.inf
            node = node.minus(timeline[gone])
            gone += 1
    return timeline[gone - 1].ends if gone else -math.inf
