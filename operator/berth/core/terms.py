"""Evaluates formulas over all nodes at the cost of the few that differ.

Nodes that agree on what a formula reads form a class. The formula is computed on one of each class, and NumPy
spreads the results. When a node changes, only its class is looked up again.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from berth.core.ads import Input, JobAd, ad_key, key_of
from berth.core.cluster import NO_ROWS, Cluster, Mask, Numbers, Rows
from berth.core.effort import Deferred
from berth.core.formulas import Formula
from berth.core.nodes import Node

K = TypeVar("K")
V = TypeVar("V")

SLOW_CLOCK = 60  # seconds for which results that read the time are kept, if they took more than one pass
_NOTHING: Mask = np.empty(0, bool)


class Recent(Generic[K, V]):
    """Shares the values that were used most recently, and any others that someone still has."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[K, V] = OrderedDict()
        self._idle: dict[K, V] = {}  # not used since the last `age`
        self._older: WeakValueDictionary[K, V] = WeakValueDictionary()

    def get(self, key: K, make: Callable[[], V]) -> V:
        if (value := self._values.pop(key, None)) is None:
            value = self._idle.pop(key, None) if self._idle else None
        if value is None and self._older:
            value = self._older.pop(key, None)
        self._values[key] = value = make() if value is None else value
        if len(self._values) > self._size:
            oldest, dropped = self._values.popitem(last=False)
            self._older[oldest] = dropped
        return value

    def age(self) -> None:
        """Let go of the values that were not used between the last call and this."""
        self._older.update(self._idle)
        self._idle, self._values = self._values, OrderedDict()


class Classes:
    def __init__(self, cluster: Cluster, inputs: frozenset[Input], when_empty: bool) -> None:
        self.examples: list[Node] = []  # one for each class; a new list when classes are renumbered
        self._cluster = cluster
        self._key = key_of(inputs)
        self._steps_to_classify = 2 * len(inputs)
        self._when_empty = when_empty
        changing = not when_empty and any(each.changing for each in inputs)
        self._journal = cluster.changes if changing else cluster.host_changes
        self._cursor = -1
        self._policies = cluster.policies
        self._numbers: dict[Hashable, int] = {}
        self._of_row = NO_ROWS

    def of_rows(self) -> Rows:
        """Each row's class."""
        if self._cursor == self._journal.end:
            return self._of_row
        cluster = self._cluster
        nodes, changed = cluster.nodes, self._journal.since(self._cursor)
        # An example carries its node's policies, and in time most stand for states that no node is in.
        if self._policies is not cluster.policies or len(self.examples) > 2 * len(nodes) + 1000:
            self.examples, self._numbers, self._policies, changed = [], {}, cluster.policies, None
        if changed is None:
            self._cursor = -1
            cluster.effort.step(len(nodes) * self._steps_to_classify)
            self._of_row = np.array([self._classify(node) for node in nodes], np.intp)
        else:
            for row in set(changed):
                self._of_row[row] = self._classify(nodes[row])
        self._cursor = self._journal.end
        return self._of_row

    def _classify(self, node: Node) -> int:
        if self._when_empty:
            node = Node(node.host, {})
        number = self._numbers.setdefault(self._key(node), len(self.examples))
        if number == len(self.examples):
            self.examples.append(node)
        return number


def distinct(numbers: Rows) -> list[int]:
    """Of some classes, in order."""
    found: list[int] = (np.bincount(numbers).nonzero()[0] if len(numbers) > 1 else numbers).tolist()
    return found


class Term:
    """A formula for one job, and for all that agree with it on what the formula reads."""

    def __init__(self, cluster: Cluster, classes: Classes, formula: Formula, ad: JobAd) -> None:
        self._cluster = cluster
        self._classes = classes
        self._formula = formula
        self._ad = ad
        self._examples: list[Node] | None = None
        self._results: NDArray[Any] = _NOTHING  # by class
        self._known = _NOTHING
        self._computed = 0
        self._computed_at = 0.0
        self._clock = 1

    def values(self, rows: Rows | None = None) -> NDArray[Any]:
        """A mask for a test, and numbers for anything else. Raises Deferred."""
        classes = self._classes.of_rows() if rows is None else self._classes.of_rows().take(rows)
        examples = self._classes.examples
        if examples is not self._examples or (self._formula.timed and self._is_outdated()):
            self._examples, self._computed, self._computed_at = examples, 0, self._cluster.now
            self._results, self._known = np.empty(0, bool if self._formula.test else float), _NOTHING
        if self._computed < len(examples):
            if len(self._known) < len(examples):
                self._grow(len(examples) * 5 // 4)
            known = self._known.take(classes)
            if np.count_nonzero(known) < len(classes):
                self._compute(examples, distinct(classes[~known]))
        return self._results.take(classes)

    def _is_outdated(self) -> bool:
        return int(self._cluster.now) - int(self._computed_at) not in range(self._clock)

    def _grow(self, size: int) -> None:
        self._cluster.effort.step()
        more = np.zeros(size - len(self._known), bool)
        self._results, self._known = (
            np.concatenate([self._results, more]),
            np.concatenate([self._known, more]),
        )

    def _compute(self, examples: list[Node], numbers: list[int]) -> None:
        compute, step, now = self._formula.compute, self._cluster.effort.step, self._cluster.now
        try:
            for number in numbers:
                step()
                self._results[number], self._known[number] = compute(examples[number], self._ad, now), True
                self._computed += 1
        except Deferred:
            self._clock, self._computed_at = SLOW_CLOCK, now  # or it would begin again each second
            raise


class Terms:
    """Hands out classes and terms, shared between all that ask for the same."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._classes: Recent[Hashable, Classes] = Recent(128)
        self._terms: Recent[Hashable, Term] = Recent(1024)
        self._masks: WeakValueDictionary[bytes, Mask] = WeakValueDictionary()

    def age(self) -> None:
        self._terms.age()

    def shared_mask(self, mask: Mask) -> Mask:
        """One read-only copy for all who have an equal one."""
        content = mask.tobytes()
        return self._masks.setdefault(content, np.frombuffer(content, bool))

    def classes(self, inputs: frozenset[Input], *, when_empty: bool = False) -> Classes:
        return self._classes.get((inputs, when_empty), lambda: Classes(self.cluster, inputs, when_empty))

    def term(self, formula: Formula, ad: JobAd, *, when_empty: bool = False) -> Term:
        when_empty = when_empty and formula.changing
        return self._terms.get(
            (formula.identity, ad_key(ad, formula.job_names), when_empty),
            lambda: Term(self.cluster, self.classes(formula.inputs, when_empty=when_empty), formula, ad),
        )


class RowCache:
    """A number for each row that depends on the node's very pods, kept until that node changes."""

    def __init__(self, cluster: Cluster, compute: Callable[[Node], float]) -> None:
        self._cluster = cluster
        self._compute = compute
        self._cursor = -1
        self._values: Numbers = np.empty(0)

    def values(self, rows: Rows) -> Numbers:
        nodes, journal = self._cluster.nodes, self._cluster.changes
        changed = journal.since(self._cursor)
        if changed is None:
            self._values = np.full(len(nodes), np.nan)
        elif changed:
            self._values[changed] = np.nan
        self._cursor = journal.end
        for row in rows[np.isnan(self._values[rows])].tolist():
            self._values[row] = self._compute(nodes[row])
        return self._values[rows]
