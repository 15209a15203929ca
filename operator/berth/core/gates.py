"""The rules that close nodes to one task for reasons that lie outside those nodes' own rows.

Other pods' places, a claim in use, and a refusal by kube-scheduler or a kubelet all pass with time, and no
hold hastens them. Most tasks meet none, and pay only for finding that out.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from berth.api.units import MAX_QUOTED
from berth.core.ads import attribute_input
from berth.core.census import Question, Tally
from berth.core.cluster import Mask, Numbers, Rows
from berth.core.lines import Line
from berth.core.pod_rules import has_label
from berth.core.pod_terms import Identity, PodTerm, Spread
from berth.core.ranking import Criterion
from berth.core.shapes import Shape

_FIRST_NODES_TRIED = 8  # for a gang whose pods have rules about each other


class Gate:
    """One rule. `own` tells the job's rules from what keeps it out against its will."""

    binds_gang = False  # whether placing one of a gang's pods changes where the next may go
    opened_by_starts = False

    def __init__(self, text: str, passable: Mask, *, own: bool) -> None:
        self.text, self.own = text[:MAX_QUOTED], own
        self.passable = passable  # by some pod of the task, if not by the first

    def admits(self, rows: Rows, placed: list[int]) -> Mask:
        """For the next pod, after those `placed` on other rows."""
        return self.passable[rows]


class _Places:
    """The values of a topology key, and how many of some pods each has."""

    def __init__(self, shape: Shape, key: str, tally: Tally, among: Mask | None = None) -> None:
        self.of_row = shape.terms.classes(frozenset({attribute_input("labels", key)})).of_rows()
        self.keyed = shape.terms.term(has_label(key), {}).values()
        self.among = self.keyed if among is None else self.keyed & among
        self.counts = np.bincount(self.of_row, tally.by_row(shape.cluster.rows) * self.among)

    @property
    def shared(self) -> bool:
        """Whether some place has several nodes."""
        return bool(np.bincount(self.of_row, self.keyed).max(initial=0) > 1)

    def after(self, placed: list[int]) -> NDArray[Any]:
        if not placed:
            return self.counts
        return self.counts + np.bincount(self.of_row[placed], self.among[placed], len(self.counts))

    def occupied(self) -> Mask:
        occupied: Mask = (self.counts > 0)[self.of_row]
        return occupied


class _Apart(Gate):
    def __init__(self, shape: Shape, term: PodTerm, pod: Identity) -> None:
        census = shape.cluster.census
        self._places = _Places(shape, term.topology, census.tally(Question((term,))))
        passable = ~self._places.occupied()
        if term in census.repellers and census.selects(term, pod):
            passable &= _unrepelled(shape, term)  # by pods with the same term, which it may not select
        text = f"podAntiAffinity: a {term.topology} that has no pod with {term.describe_pods()}"
        super().__init__(text, passable, own=True)
        self.binds_gang = census.selects(term, pod) and self._places.shared

    def admits(self, rows: Rows, placed: list[int]) -> Mask:
        admitted: Mask = self.passable[rows] & (self._places.after(placed)[self._places.of_row[rows]] == 0)
        return admitted


class _Together(Gate):
    """The first of some pods that all want each other may go anywhere."""

    opened_by_starts = True

    def __init__(self, term: PodTerm, places: _Places, *, first: bool, size: int) -> None:
        text = f"podAffinity: a {term.topology} that has a pod with {term.describe_pods()}"
        super().__init__(text, places.keyed if first else places.occupied(), own=True)
        self._places, self._size, self.binds_gang = places, size, first

    def admits(self, rows: Rows, placed: list[int]) -> Mask:
        place = self._places.of_row[rows]
        wanted = (
            place == self._places.of_row[placed[0]] if placed else np.bincount(place)[place] >= self._size
        )
        admitted: Mask = self.passable[rows] & wanted
        return admitted


class _Even(Gate):
    opened_by_starts = True

    def __init__(self, shape: Shape, spread: Spread, pod: Identity, size: int) -> None:
        census, term = shape.cluster.census, spread.term.for_pod(pod.namespace, pod.labels)
        # As in kube-scheduler, an empty selector counts no pods.
        tally = census.tally(Question((term,), counts_leaving=False)) if term.selector else Tally()
        self._places = places = _Places(shape, term.topology, tally, _spread_over(shape, spread))
        self._spread = spread
        self._eligible = np.bincount(places.of_row, places.among).nonzero()[0]
        self.binds_gang = bool(term.selector) and census.selects(term, pod)
        text = f"topologySpread: a skew of at most {spread.max_skew} across {term.topology}"
        later_pods = self.binds_gang and size > 1
        super().__init__(text, places.keyed if later_pods else self._balanced(slice(None), []), own=True)

    def admits(self, rows: Rows, placed: list[int]) -> Mask:
        return self._balanced(rows, placed)

    def _balanced(self, rows: Rows | slice, placed: list[int]) -> Mask:
        counts = self._places.after(placed)
        least = counts[self._eligible].min() if len(self._eligible) >= self._spread.min_domains else 0
        within = counts + self.binds_gang - least <= self._spread.max_skew
        balanced: Mask = within[self._places.of_row[rows]] & self._places.keyed[rows]
        return balanced


def _spread_over(shape: Shape, spread: Spread) -> Mask:
    """The nodes that count. Requirements go with node affinity here, and start policies with taints."""
    formulas = [has_label(each.term.topology) for each in shape.rules.spreads]
    formulas += [
        test.formula
        for test in shape.tests
        if (spread.honours_affinity if test.source else spread.honours_taints)
        and not test.formula.changing
        and test.formula not in shape.grant_tests
    ]
    return reduce(np.logical_and, (shape.term(each).values() for each in formulas))


def _unrepelled(shape: Shape, term: PodTerm) -> Mask:
    return ~_Places(shape, term.topology, shape.cluster.census.repellers[term]).occupied()


def may_meet_gates(shape: Shape) -> bool:
    return bool(shape.gated or shape.cluster.census.repellers or shape.cluster.resting)


def _first_pod(line: Line) -> Identity:
    if not line.batches or (job := line.batches[0].job).submission is None:
        return line.shape.submission.identity()
    return job.submission.identity(job.array.index_at(job.next_position(line.batches[0])))


def gates_for(line: Line) -> Iterator[Gate]:
    shape, pod, size = line.shape, _first_pod(line), line.size
    cluster, rules, census = shape.cluster, shape.rules, shape.cluster.census
    for claim, why in shape.situation.storage.one_at_a_time:
        if census.in_use(pod.namespace, claim):
            yield Gate(f"claim {claim} {why}", np.zeros(len(cluster.nodes), bool), own=True)
    if rules.attracts:
        question = Question(pod.resolve(rules.attracts))
        places = [_Places(shape, term.topology, census.tally(question)) for term in question.terms]
        first = census.answers(question, pod) and not any(each.counts.any() for each in places)
        for term, each in zip(question.terms, places, strict=True):
            yield _Together(term, each, first=first, size=size)
    yield from (_Apart(shape, term, pod) for term in pod.repels)
    yield from (_Even(shape, spread, pod, size) for spread in rules.spreads)
    for term in census.repelling(pod):
        cluster.rebuffs.repelled[line] = None
        text = f"another pod in the same {term.topology} has an anti-affinity to this job's pods"
        yield Gate(text, _unrepelled(shape, term), own=False)
    for why, nodes in (*shape.situation.closed, ("its kubelet has just refused a pod", cluster.resting)):
        if rows := cluster.rows_of(nodes):
            passable = np.ones(len(cluster.nodes), bool)
            passable[rows] = False
            yield Gate(why, passable, own=False)


def leanings(line: Line) -> Iterator[Criterion]:
    """What the task would prefer of other pods' places. These order nodes, and close none."""
    shape, pod = line.shape, _first_pod(line)

    def counts(term: PodTerm, *, without_key: float = 0, counts_leaving: bool = True) -> Numbers:
        question = Question(pod.resolve([term]), counts_leaving)
        places = _Places(shape, term.topology, shape.cluster.census.tally(question))
        return np.where(places.keyed, places.counts[places.of_row], without_key)

    if shape.rules.leanings:
        scores = reduce(np.add, (weight * counts(term) for weight, term in shape.rules.leanings))
        yield Criterion("pod affinity", scores.take)
    if shape.rules.soft_spreads:
        alike = (
            counts(term, without_key=math.inf, counts_leaving=False) for term in shape.rules.soft_spreads
        )
        yield Criterion("like pods in its topology", reduce(np.add, alike).take, highest_wins=False)


def arrange(gates: list[Gate], rows: Rows, size: int) -> list[int]:
    """Rows for a gang's pods, each the first in `rows` that the pods before it leave open.

    Fewer than `size` if it finds no way to place them all.
    """
    best: list[int] = []
    for _ in range(_FIRST_NODES_TRIED):
        placed: list[int] = []
        left = rows
        while len(placed) < size and len(left):
            admitted = reduce(np.logical_and, (gate.admits(left, placed) for gate in gates))
            if not admitted[at := int(admitted.argmax())]:
                break
            placed.append(int(left[at]))
            left = np.delete(left, at)
        best = max(best, placed, key=len)
        if len(best) == size or not placed or (len(gates) == 1):
            break
        rows = rows[rows != placed[0]]
    return best
