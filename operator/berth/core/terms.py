"""Evaluates formulas over all nodes at the cost of the few that differ.

Nodes that agree on what a formula reads form a class. The formula is computed on one of each class, and NumPy
spreads the results. When a node changes, only its class is looked up again.
"""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from berth.core.ads import Input, JobAd, ad_key
from berth.core.cluster import NO_ROWS, Cluster, Numbers, Rows
from berth.core.formulas import Formula
from berth.core.nodes import Node

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Shares the values that were used most recently. Whoever has one may keep it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[K, V] = {}

    def get(self, key: K, make: Callable[[], V]) -> V:
        value = self._values.pop(key) if key in self._values else make()
        self._values[key] = value
        if len(self._values) > self._size:
            del self._values[next(iter(self._values))]
        return value


class Classes:
    def __init__(self, cluster: Cluster, inputs: frozenset[Input], when_empty: bool) -> None:
        self.examples: list[Node] = []  # one for each class; a new list when classes are renumbered
        self._cluster = cluster
        self._keys = [each.key for each in inputs]
        self._when_empty = when_empty
        changing = not when_empty and any(each.changing for each in inputs)
        self._journal = cluster.changes if changing else cluster.host_changes
        self._cursor = -1
        self._numbers: dict[Hashable, int] = {}
        self._of_row = NO_ROWS

    def of_rows(self) -> Rows:
        """Each row's class."""
        if self._cursor == self._journal.end:
            return self._of_row
        nodes, changed = self._cluster.nodes, self._journal.since(self._cursor)
        if len(self.examples) > 4 * len(nodes) + 1000:  # most are of states that no node is in any more
            self.examples, self._numbers, changed = [], {}, None
        if changed is None:
            self._of_row = np.array([self._classify(node) for node in nodes], np.intp)
        else:
            for row in set(changed):
                self._of_row[row] = self._classify(nodes[row])
        self._cursor = self._journal.end
        return self._of_row

    def _classify(self, node: Node) -> int:
        if self._when_empty:
            node = Node(node.host, {})
        number = self._numbers.setdefault(tuple([key(node) for key in self._keys]), len(self.examples))
        if number == len(self.examples):
            self.examples.append(node)
        return number


class Term:
    """A formula for one job, and for all that agree with it on what the formula reads."""

    def __init__(self, cluster: Cluster, classes: Classes, formula: Formula, ad: JobAd) -> None:
        self._cluster = cluster
        self._classes = classes
        self._formula = formula
        self._ad = ad
        self._examples: list[Node] | None = None
        self._results: Numbers = np.empty(0)  # by class; NaN until computed
        self._computed = 0
        self._computed_at = 0.0

    def values(self, rows: Rows | slice = slice(None)) -> Numbers:
        classes = self._classes.of_rows()[rows]
        examples, now = self._classes.examples, self._cluster.now
        if examples is not self._examples or (self._formula.timed and int(now) != int(self._computed_at)):
            self._examples, self._results, self._computed, self._computed_at = examples, np.empty(0), 0, now
        if self._computed < len(examples):
            if len(self._results) < len(examples):
                self._results = np.concatenate([self._results, np.full(len(examples), np.nan)])
            values = self._results[classes]
            unknown = np.isnan(values).nonzero()[0]
            if not len(unknown):
                return values
            wanted = classes[unknown]
            for number in (np.unique(wanted) if len(wanted) > 1 else wanted).tolist():
                self._results[number] = self._formula.compute(examples[number], self._ad, now)
                self._computed += 1
        return self._results[classes]


class Terms:
    """Hands out classes and terms, shared between all that ask for the same."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._classes: Recent[Hashable, Classes] = Recent(256)
        self._terms: Recent[Hashable, Term] = Recent(4096)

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
