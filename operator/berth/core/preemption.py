"""Makes room for a job by evicting as few attempts of lower, preemptible queues as will let it start."""

import math
from itertools import combinations

import numpy as np

from berth.core import ranking
from berth.core.cluster import Rows
from berth.core.grants import fits
from berth.core.holds import Hold
from berth.core.jobs import Attempt
from berth.core.lines import Line
from berth.core.nodes import Node, Occupant
from berth.core.terms import RowCache

_SETS_TRIED = 500  # on one node, in the search for fewer victims than the greedy choice has


def preempt_for(line: Line, rows: Rows, order: list[ranking.Criterion]) -> tuple[Hold, list[Attempt]] | None:
    """A hold on some of the rows, and the attempts to stop there. Those already stopping need no stopping."""
    shape, cluster = line.shape, line.shape.cluster

    def cost(node: Node) -> float:
        found = _victims(line, node)
        return len(found[0]) if found else math.inf

    costs = shape.caches.setdefault("victims", RowCache(cluster, cost))
    rows = rows[np.isfinite(costs.values(rows))]
    if len(rows) < line.size:
        return None
    chosen = ranking.best_rows(rows, [ranking.Criterion("victims", costs.values, False), *order], line.size)
    hold = Hold(line, cluster.now, {}, progress_at=cluster.now)
    attempts: dict[Attempt, None] = {}
    for row in chosen:
        found = _victims(line, cluster.nodes[row])
        assert found is not None
        attempts.update(dict.fromkeys(each.attempt for each in found[0] if each.attempt))
        hold.then[found[1].name] = found[1]
    return hold, list(attempts)


def _victims(line: Line, node: Node) -> tuple[list[Occupant], Node] | None:
    """The fewest pods that must go, and the node without them. The newest go first, to lose least work."""
    priority, needed = line.shape.queue.priority, line.shape.least.amounts
    stopping, eligible = [], []
    for occupant in line.shape.cluster.timeline(node.name):
        if occupant.attempt and occupant.attempt.stopping:
            stopping.append(occupant)
        elif occupant.attempt and occupant.attempt.preemptible and occupant.attempt.priority < priority:
            eligible.append(occupant)
    node = node.minus(*stopping)
    if not fits(line, node.minus(*eligible)):
        return None
    short = {name: amount - node.free(name) for name, amount in needed.items() if amount > node.free(name)}

    def help_given(occupant: Occupant) -> float:
        return sum(min(occupant.amounts.get(name, 0) / lacking, 1) for name, lacking in short.items())

    eligible.sort(
        key=lambda each: (
            -help_given(each),
            len(each.attempt.occupants) if each.attempt else 0,
            -each.started,
        )
    )
    victims, rest = list(eligible), node.minus(*eligible)
    for occupant in reversed(eligible):
        if fits(line, spared := rest.plus(occupant)):
            victims.remove(occupant)
            rest = spared
    while victims and math.comb(len(eligible), len(victims) - 1) <= _SETS_TRIED:
        fewer = next(
            (each for each in combinations(eligible, len(victims) - 1) if fits(line, node.minus(*each))), None
        )
        if fewer is None:
            break
        victims = list(fewer)
    return victims, node.minus(*victims)
