"""What each node will offer once some of its pods have gone, as columns that unlike jobs can share.

They tell holds and preemption which few nodes are worth a closer look.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial

import numpy as np

from berth.core.cluster import Cluster, Numbers, Rows
from berth.core.nodes import Node, Occupant
from berth.core.terms import Recent, RowCache

_COLUMNS_KEPT = 256
_SIGNIFICANT_BITS = 3


class Outlook:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._columns: Recent[Hashable, RowCache] = Recent(_COLUMNS_KEPT)  # each for one shape
        self._common: Recent[Hashable, RowCache] = Recent(_COLUMNS_KEPT)

    def column(self, key: Hashable, compute: Callable[[Node], float], rows: Rows) -> Numbers:
        """Each value is kept, under the key, until its node changes."""
        return self._columns.get(key, lambda: RowCache(self._cluster, compute)).values(rows)

    def age(self) -> None:
        self._columns.age()

    def _shared(self, compute: Callable[..., float], rows: Rows, *arguments: Hashable) -> Numbers:
        def make() -> RowCache:
            return RowCache(self._cluster, partial(compute, self._cluster, *arguments))

        return self._common.get((compute, *arguments), make).values(rows)

    def not_free_before(self, amounts: dict[str, int], empty: bool, rows: Rows) -> Numbers:
        """A time that is no later than the one at which each node has room for the amounts."""
        if empty:
            return self._shared(_last_end, rows)
        times = np.full(len(rows), -math.inf)
        for resource, amount in amounts.items():
            spare_bits = max(amount.bit_length() - _SIGNIFICANT_BITS, 0)
            rounded = amount >> spare_bits << spare_bits
            times = np.maximum(times, self._shared(_free_at, rows, resource, rounded))
        return times

    def lasting_room(self, resource: str, rows: Rows) -> Numbers:
        """What the pods that never end leave."""
        return self._shared(_lasting_room, rows, resource)

    def room_without(self, resource: str, priority: float, rows: Rows) -> Numbers:
        """What is free without pods that are stopping, and those that a queue of this priority may evict."""
        return self._shared(_room_without, rows, resource, priority)

    def largest_victim(self, resource: str, priority: int, rows: Rows) -> Numbers:
        return self._shared(_largest_victim, rows, resource, priority)


def is_stopping(occupant: Occupant) -> bool:
    return occupant.attempt is not None and occupant.attempt.stopping is not None


def is_evictable(occupant: Occupant, priority: float) -> bool:
    attempt = occupant.attempt
    return (
        attempt is not None and attempt.preemptible and attempt.priority < priority and not attempt.stopping
    )


def ends_needed(timeline: list[Occupant], resource: str, short: int) -> int:
    """How many of a node's pods must end to make up a shortfall; more than there are if that cannot be."""
    for count, occupant in enumerate(timeline):
        if short <= 0:
            return count
        short -= occupant.amounts.get(resource, 0)
    return len(timeline) + (short > 0)


def _last_end(cluster: Cluster, node: Node) -> float:
    timeline = cluster.timeline(node.name)
    return timeline[-1].ends if timeline else -math.inf


def _free_at(cluster: Cluster, resource: str, amount: int, node: Node) -> float:
    if node.exclusives:
        return _last_end(cluster, node)
    if (short := amount - node.free(resource)) <= 0:
        return -math.inf
    timeline = cluster.timeline(node.name)
    count = ends_needed(timeline, resource, short)
    return timeline[count - 1].ends if count <= len(timeline) else math.inf


def _room_beside(node: Node, resource: str, staying: Iterable[Occupant]) -> float:
    return max(node.host.room.get(resource, 0) - sum(each.amounts.get(resource, 0) for each in staying), 0)


def _lasting_room(cluster: Cluster, resource: str, node: Node) -> float:
    return _room_beside(
        node, resource, (each for each in cluster.timeline(node.name) if each.ends == math.inf)
    )


def _room_without(cluster: Cluster, resource: str, priority: float, node: Node) -> float:
    pods = cluster.timeline(node.name)
    staying = (each for each in pods if not (is_stopping(each) or is_evictable(each, priority)))
    return _room_beside(node, resource, staying)


def _largest_victim(cluster: Cluster, resource: str, priority: int, node: Node) -> float:
    victims = (each for each in cluster.timeline(node.name) if is_evictable(each, priority))
    return max((each.amounts.get(resource, 0) for each in victims), default=0)
