"""Which of the nodes that could take a pod gets it. Keys are compared in turn, and never summed."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.api.fields import Manifest
from berth.api.units import CPU, MEMORY, describe_amount
from berth.core.ads import Input
from berth.core.cluster import Rows
from berth.core.formulas import Formula
from berth.core.nodes import Node
from berth.core.shapes import Shape, is_scarce

Scores = Callable[[Rows], NDArray[Any]]


def _scarce_kinds(node: Node) -> frozenset[str]:
    return frozenset(name for name, amount in node.host.room.items() if amount > 0 and is_scarce(name))


_SCARCE_KINDS = Formula(
    "scarce", lambda node, *_: len(_scarce_kinds(node)), frozenset({Input(_scarce_kinds)})
)


class Criterion(NamedTuple):
    name: str
    scores: Scores
    highest_wins: bool = True
    show: Callable[[float], str] = "{:g}".format


def criteria(
    shape: Shape, packing: str, by_grant: Callable[[Formula], Scores] | None = None
) -> list[Criterion]:
    """In order. After the last, the name decides, which is the order of the rows."""
    if by_grant and any(key.formula.reads_grant for key in shape.keys):
        return list(_criteria(shape, packing, by_grant))
    state = packing, shape.cluster.host_changes.end
    if shape.criteria is None or shape.criteria[0] != state:
        shape.criteria = state, list(_criteria(shape, packing, None))
    return shape.criteria[1]


def _criteria(
    shape: Shape, packing: str, by_grant: Callable[[Formula], Scores] | None
) -> Iterator[Criterion]:
    cluster = shape.cluster
    for name, formula in shape.keys:
        scores = by_grant(formula) if by_grant and formula.reads_grant else shape.term(formula).values
        yield Criterion(name, scores, show=_show_tier if name == "queue's tier" else "{:g}".format)
    if cluster.has_soft_taints():
        yield Criterion(
            "PreferNoSchedule taints",
            shape.terms.term(shape.rules.soft_taints(), {}).values,
            highest_wins=False,
        )
    if any(map(is_scarce, cluster.room)):
        # Every candidate has the kinds that the job needs, so any more are kinds that it would strand.
        yield Criterion("kinds of scarce resource", shape.term(_SCARCE_KINDS).values, highest_wins=False)
    for resource in (*shape.scarce, CPU, MEMORY):
        if resource in cluster.free:
            yield Criterion(
                f"free {resource} ({packing})",
                cluster.free[resource].take,
                highest_wins=packing == "spread",
                show=lambda amount, resource=resource: describe_amount(resource, int(amount)),  # type: ignore[misc]
            )


def _show_tier(score: float) -> str:
    return "none" if score == -math.inf else f"{-score:g}"


def best_rows(rows: Rows, order: list[Criterion], count: int) -> list[int]:
    """The `count` best, best first."""
    if len(rows) == 1:
        return [int(rows[0])]
    if count > 1:
        scores = [-each.scores(rows) if each.highest_wins else each.scores(rows) for each in reversed(order)]
        return [int(row) for row in rows[np.lexsort([rows, *scores])[:count]]]
    for criterion in order:
        rows, _ = _leaders(rows, criterion)
        if len(rows) == 1:
            break
    return [int(rows[0])]


def _leaders(rows: Rows, criterion: Criterion) -> tuple[Rows, float]:
    """Those with the best score, and that score."""
    scores = criterion.scores(rows)
    best = scores.item(scores.argmax() if criterion.highest_wins else scores.argmin())
    return rows[scores == best], best


def best_with_reasons(rows: Rows, order: list[Criterion], nodes: list[Node]) -> tuple[int, Manifest]:
    """The best row, and a status.Choice that says what set it above the next."""
    candidates, rivals, keys = len(rows), rows, []
    for criterion in order:
        if len(rows) == 1:
            break
        rivals, (rows, score) = rows, _leaders(rows, criterion)
        shown = criterion.show(score)
        keys.append({"name": criterion.name, "chosen": shown, "runnerUp": shown})
    best = int(rows[0])
    choice: Manifest = {"node": nodes[best].name, "candidates": candidates}
    if candidates == 1:
        return best, choice
    if len(rows) > 1:
        second = int(rows[1])
        keys.append({"name": "name", "chosen": nodes[best].name, "runnerUp": nodes[second].name})
    else:
        decisive, *rest = order[len(keys) - 1 :]
        seconds, score = _leaders(rivals[rivals != best], decisive)
        second, keys[-1]["runnerUp"] = best_rows(seconds, rest, 1)[0], decisive.show(score)
    return best, choice | {"runnerUp": nodes[second].name, "keys": keys}
