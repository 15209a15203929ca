"""Looks for nodes for the first task of a line: filter, grant, rank."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from berth.api.fields import Manifest
from berth.core import ranking
from berth.core.cluster import Numbers, Rows
from berth.core.demand import Grant
from berth.core.formulas import Formula
from berth.core.grants import Granter, Harmless, occupant_for
from berth.core.holds import Holds
from berth.core.limits import WHOLE_BUDGET, Budget
from berth.core.lines import Line
from berth.core.nodes import Node
from berth.core.request import ad_with


class Placement(NamedTuple):
    rows: list[int]
    grant: Grant
    choice: Manifest | None


class Search:
    def __init__(self, line: Line, budget: Budget, holds: Holds) -> None:
        self.line, self.shape, self.cluster = line, line.shape, line.shape.cluster
        self.granter = Granter(line, budget)
        self._holds = holds
        self._end = self.cluster.now + (line.walltime or math.inf)
        # Where the grant depends on the node: the distinct offers, and each row's place among them.
        self._offers: list[tuple[Node, Grant | None]] = []
        self._offer_of: Rows | None = None

    def possible_rows(self) -> Rows:
        """The nodes that could take a pod if they were empty, at a price that the budget allows."""
        rows = self.shape.possible_rows()
        return self._granted(rows, when_empty=True) if self.shape.elastic and len(rows) else rows

    def without_failures(self, rows: Rows) -> Rows:
        """Leave out the nodes that the task failed on, unless it could then never run."""
        if not self.line.avoid:
            return rows
        possible = self.unreserved(Search(self.line, WHOLE_BUDGET, self._holds).possible_rows(), ever=True)
        failed = self.cluster.rows_of(self.line.avoid)
        while failed and len(np.setdiff1d(possible, failed)) < self.line.size:
            del failed[0]
        return np.setdiff1d(rows, failed)

    def worth_waiting_for(self, rows: Rows) -> Rows:
        return self.without_failures(rows)

    def unreserved(self, rows: Rows, *, ever: bool = False) -> Rows:
        """The nodes that no node reservation keeps from a run that starts now, or for `ever`."""
        for reservation in self.shape.reservations:
            if reservation.standing if ever else reservation.blocks(self.cluster.now, self.line.walltime):
                rows = rows[~reservation.nodes(self.cluster)[rows]]
        return rows

    def available_rows(self) -> Rows:
        """The nodes on which a pod may start now."""
        rows = self.shape.open_rows()
        if not len(rows):
            return rows
        rows = self.without_failures(self.unreserved(rows))
        contested = self._holds.in_the_way(rows, self._end, self.line)
        if self.shape.elastic:
            return self._granted(rows, when_empty=False, contested=contested)
        nodes, least = self.cluster.nodes, self.shape.least
        harmed = [
            row for row in contested if not self._holds.spares(occupant_for(self.line, least, nodes[row]))
        ]
        if len(harmed) == len(rows):
            return rows[:0]
        return np.delete(rows, rows.searchsorted(harmed)) if harmed else rows

    def place(self, packing: str, *, explain: bool) -> Placement | None:
        size, rows = self.line.size, self.available_rows()
        if len(rows) < size:
            return None
        order = self.criteria(packing) if len(rows) > 1 else []
        choice = None
        if explain:
            best, choice = ranking.best_with_reasons(rows, order, self.cluster.nodes)
        chosen = [best] if explain and size == 1 else ranking.best_rows(rows, order, size)
        grant = self._common_grant(chosen) if self.shape.elastic else self.shape.least
        return Placement(chosen, grant, choice) if grant else None

    def criteria(self, packing: str) -> list[ranking.Criterion]:
        by_grant: Callable[[Formula], ranking.Scores] | None = None
        if self._offer_of is not None:
            by_grant = lambda formula: partial(self._scores_by_grant, formula)  # noqa: E731
        return list(ranking.criteria(self.shape, packing, by_grant))

    def _granted(self, rows: Rows, *, when_empty: bool, contested: list[int] | None = None) -> Rows:
        classes = self.shape.terms.classes(self.shape.grant_inputs, when_empty=when_empty)
        numbers, places = np.unique(classes.of_rows()[rows], return_inverse=True)
        examples = [classes.examples[number] for number in numbers.tolist()]
        self._offers = [(node, self.granter.best(node)) for node in examples]
        self._offer_of = np.zeros(len(self.cluster.nodes), np.intp)
        self._offer_of[rows] = places
        for row in contested or ():
            node = self.cluster.nodes[row]
            self._offer_of[row] = len(self._offers)
            self._offers.append((node, self.granter.best(node, self._holds.spares)))
        granted: Rows = rows[
            np.array([grant is not None for _, grant in self._offers], bool)[self._offer_of[rows]]
        ]
        return granted

    def _scores_by_grant(self, formula: Formula, rows: Rows) -> Numbers:
        assert self._offer_of is not None
        ad, now = self.shape.ad, self.cluster.now
        scores = [
            formula.compute(node, ad_with(ad, grant), now) if grant else 0 for node, grant in self._offers
        ]
        return np.array(scores, np.float64)[self._offer_of[rows]]

    def _common_grant(self, rows: list[int]) -> Grant | None:
        """A gang's pods get equal grants: the least of what each node offers."""
        assert self._offer_of is not None
        grants: list[Grant] = [grant for row in rows if (grant := self._offers[self._offer_of[row]][1])]
        if len(grants) == 1:
            return grants[0]
        common = self.shape.demand.grant(
            min(grant.cpu for grant in grants),
            min(grant.memory for grant in grants),
            all(grant.exclusive for grant in grants),
        )
        contested = self._holds.in_the_way(np.array(rows), self._end, self.line)
        for row in rows:
            harmless: Harmless | None = self._holds.spares if row in contested else None
            if not self.granter.accepts(self.cluster.nodes[row], common, harmless):
                return None
        return common
