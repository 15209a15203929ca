"""Looks for nodes for the first task of a line: filter, grant, rank."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from berth.api.fields import Manifest
from berth.api.units import CPU
from berth.core import gates, ranking
from berth.core.cluster import Numbers, Rows
from berth.core.demand import Grant
from berth.core.formulas import Formula
from berth.core.grants import Granter, Harmless, Offer, occupant_for
from berth.core.holds import Holds
from berth.core.limits import WHOLE_BUDGET, Budget
from berth.core.lines import Line
from berth.core.request import ad_with
from berth.core.terms import distinct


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
        self._offers: list[Offer] = []
        self._offer_of: Rows | None = None
        self._gates: list[gates.Gate] | None = None

    @property
    def gates(self) -> list[gates.Gate]:
        if self._gates is None:
            self._gates = list(gates.gates_for(self.line)) if gates.may_meet_gates(self.shape) else []
        return self._gates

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
        """Those of the possible rows on which a hold or an eviction would let the task start."""
        if self.shape.costly:
            return rows[:0]
        rows = self._through_gates(self.without_failures(rows))
        if not self._is_interlocked() or CPU not in self.cluster.free:
            return rows
        emptiest_first = rows[np.argsort(-self.cluster.free[CPU][rows], kind="stable")]
        return np.array(sorted(self.arranged(emptiest_first)), np.intp)

    def arranged(self, rows: Rows) -> list[int]:
        """The first of these rows that the task's pods can have together; too few if there are none such."""
        if self._is_interlocked():
            return gates.arrange([gate for gate in self.gates if gate.binds_gang], rows, self.line.size)
        return [int(row) for row in rows[: self.line.size].tolist()]

    def _is_interlocked(self) -> bool:
        return self.line.size > 1 and any(gate.binds_gang for gate in self.gates)

    def _through_gates(self, rows: Rows) -> Rows:
        for gate in self.gates:
            rows = rows.compress(gate.passable.take(rows))
        return rows

    def unreserved(self, rows: Rows, *, ever: bool = False) -> Rows:
        """The nodes that no node reservation keeps from a run that starts now, or for `ever`."""
        for reservation in self.shape.reservations:
            if reservation.standing if ever else reservation.blocks(self.cluster.now, self.line.walltime):
                rows = rows[~reservation.nodes(self.cluster)[rows]]
        return rows

    def available_rows(self) -> Rows:
        """The nodes on which a pod may start now."""
        return self._available(self._roomy_rows())

    def _roomy_rows(self) -> Rows:
        """Those of which it remains to ask what they would grant, and whether a holder is spared."""
        rows = self.shape.open_rows()
        return self._through_gates(self.without_failures(self.unreserved(rows))) if len(rows) else rows

    def _available(self, rows: Rows) -> Rows:
        if not len(rows):
            return rows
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
        placement, shape, rebuffs = self._place(packing, explain), self.shape, self.cluster.rebuffs
        if placement is None:
            rebuffs.awaiting_pods |= any(gate.opened_by_starts for gate in self._gates or ())
            if (shape.changing_tests or shape.grant_tests) and not shape.demand.exclusive:
                rebuffs.refused[shape] = None
        return placement

    def _place(self, packing: str, explain: bool) -> Placement | None:
        size, rows = self.line.size, self._roomy_rows()
        if len(rows) < size:
            return None
        if size == 1 and not explain and (placement := self._on_the_favourite(rows, packing)):
            return placement
        if len(rows := self._available(rows)) < size:
            return None
        order = self.criteria(packing) if len(rows) > 1 else []
        choice = None
        if self._is_interlocked():
            chosen = self.arranged(np.array(ranking.best_rows(rows, order, len(rows))))
            if len(chosen) < size:
                return None
        else:
            if explain:
                best, choice = ranking.best_with_reasons(rows, order, self.cluster.nodes)
            chosen = [best] if explain and size == 1 else ranking.best_rows(rows, order, size)
        grant = self._common_grant(chosen) if self.shape.elastic else self.shape.least
        return Placement(chosen, grant, choice) if grant else None

    def _on_the_favourite(self, rows: Rows, packing: str) -> Placement | None:
        """The best node usually has a grant to make, and then no other need be asked for one."""
        shape = self.shape
        if not shape.elastic or shape.costly or any(key.formula.reads_grant for key in shape.keys):
            return None
        chosen = ranking.best_rows(rows, self.criteria(packing), 1)
        contested = self._holds.in_the_way(np.array(chosen), self._end, self.line)
        grant = self.granter.best(self.cluster.nodes[chosen[0]], self._holds.spares if contested else None)
        return Placement(chosen, grant, None) if grant else None

    def criteria(self, packing: str) -> list[ranking.Criterion]:
        by_grant: Callable[[Formula], ranking.Scores] | None = None
        if self._offer_of is not None:
            by_grant = lambda formula: partial(self._scores_by_grant, formula)  # noqa: E731
        order, rules = ranking.criteria(self.shape, packing, by_grant), self.shape.rules
        if rules.leanings or rules.soft_spreads:
            keys = len(self.shape.keys)
            return [*order[:keys], *gates.leanings(self.line), *order[keys:]]
        return order

    def _granted(self, rows: Rows, *, when_empty: bool, contested: list[int] | None = None) -> Rows:
        classes = self.shape.terms.classes(self.shape.grant_inputs, when_empty=when_empty)
        of_row = classes.of_rows()
        numbers = distinct(of_row.take(rows))
        self._offers = self.granter.offers([classes.examples[number] for number in numbers])
        places = np.zeros(len(classes.examples), np.intp)
        places[numbers] = np.arange(len(numbers))
        self._offer_of = places.take(of_row)
        for row in contested or ():
            if self._offers[self._offer_of[row]].grant:
                self._offer_of[row] = len(self._offers)
                self._offers.append(self.granter.offer(self.cluster.nodes[row], self._holds.spares))
        granted = np.array([offer.grant is not None for offer in self._offers], bool)
        return rows.compress(granted.take(self._offer_of.take(rows)))

    def unpaid_rows(self, rows: Rows) -> Rows:
        """Those of the rows last offered where only a limit stood in the way."""
        if self._offer_of is None:
            return rows[:0]
        return rows.compress(
            np.array([bool(offer.overrun) for offer in self._offers], bool)[self._offer_of[rows]]
        )

    def _scores_by_grant(self, formula: Formula, rows: Rows) -> Numbers:
        assert self._offer_of is not None
        places, scores = self._offer_of.take(rows), np.zeros(len(self._offers))
        for place in distinct(places):
            node, grant, _, known = self._offers[place]
            if grant and formula not in known:
                self.cluster.effort.step()
                known[formula] = formula.compute(node, ad_with(self.shape.ad, grant), self.cluster.now)
            scores[place] = known.get(formula, 0)
        return scores.take(places)

    def _common_grant(self, rows: list[int]) -> Grant | None:
        """A gang's pods get equal grants: the least of what each node offers."""
        assert self._offer_of is not None
        grants: list[Grant] = [grant for row in rows if (grant := self._offers[self._offer_of[row]].grant)]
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
