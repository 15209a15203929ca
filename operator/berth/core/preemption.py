"""Makes room for a job by evicting as few attempts of lower, preemptible queues as will let it start."""

import math
from itertools import combinations

import numpy as np

from berth.api.units import PODS
from berth.core import ranking
from berth.core.cluster import Column, Numbers, Rows
from berth.core.grants import fits
from berth.core.holds import Hold
from berth.core.jobs import Attempt
from berth.core.lines import Line
from berth.core.nodes import Node, Occupant
from berth.core.outlook import Outlook, is_evictable, is_stopping

_SETS_TRIED = 500  # on one node, in the search for fewer victims than the greedy choice has


def preempt_for(
    line: Line, rows: Rows, order: list[ranking.Criterion], outlook: Outlook
) -> tuple[Hold, list[Attempt]] | None:
    """A hold on some of the rows, and the attempts to stop there. Those already stopping need no stopping."""
    cluster, chosen = line.shape.cluster, _cheapest(line, rows, order, outlook)
    if not chosen:
        return None
    hold = Hold(line, cluster.now, {}, progress_at=cluster.now)
    attempts: dict[Attempt, None] = {}
    for row in chosen:
        found = _victims(line, cluster.nodes[row])
        assert found is not None
        attempts.update(dict.fromkeys(each.attempt for each in found[0] if each.attempt))
        hold.then[found[1].name] = found[1]
    return hold, list(attempts)


def _cheapest(line: Line, rows: Rows, order: list[ranking.Criterion], outlook: Outlook) -> list[int]:
    """The nodes with the fewest victims. A bound stands in for each count until its node comes to the top."""
    shape, nodes = line.shape, line.shape.cluster.nodes

    def count(node: Node) -> float:
        found = _victims(line, node)
        return len(found[0]) if found else math.inf

    counts, exact = np.full(len(nodes), math.inf), np.zeros(len(nodes), bool)
    counts[rows] = _fewest_possible(line, rows, outlook)
    order = [ranking.Criterion("victims", counts.take, highest_wins=False), *order]
    key, looked_at = ("victims", shape, shape.timed and shape.cluster.now), line.size
    while len(rows := rows[np.isfinite(counts[rows])]) >= line.size:
        best = np.array(ranking.best_rows(rows, order, looked_at))
        if not exact[best[: line.size]].all():
            bounds, counts[best], exact[best] = counts[best], outlook.column(key, count, best), True
            if (bounds != counts[best])[: line.size].any():
                looked_at *= 8
                continue
        return [int(row) for row in best[: line.size]]
    return []


def _fewest_possible(line: Line, rows: Rows, outlook: Outlook) -> Numbers:
    shape, priority, fewest = line.shape, line.shape.queue.priority, np.zeros(len(rows))
    needs: dict[str, int | Column] = {**shape.least.amounts}
    if shape.demand.exclusive:
        needs[PODS] = shape.cluster.room[PODS][rows]
    for resource, needed in needs.items():
        short = needed - outlook.room_without(resource, -math.inf, rows)
        fewest = np.maximum(fewest, np.ceil(short / outlook.largest_victim(resource, priority, rows).clip(1)))
        fewest[outlook.room_without(resource, priority, rows) < needed] = math.inf
    return fewest


def _victims(line: Line, node: Node) -> tuple[list[Occupant], Node] | None:
    """The fewest pods that must go, and the node without them. The newest go first, to lose least work."""
    priority, needed = line.shape.queue.priority, line.shape.least.amounts
    pods = line.shape.cluster.timeline(node.name)
    eligible = [each for each in pods if is_evictable(each, priority)]
    node = node.minus(*filter(is_stopping, pods))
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
