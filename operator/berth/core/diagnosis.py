"""Why a line waits, as one status.Diagnosis. Conditions, events, the CLI and the simulator only render it.

It names no other job and no other user, since its reader may have no right to see them.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from itertools import accumulate

import numpy as np

from berth.api.fields import Manifest, nearest
from berth.api.status import Reason
from berth.api.units import PODS, describe_amount, format_amount, format_time
from berth.core import clauses
from berth.core.cluster import Mask, Rows
from berth.core.gates import Gate
from berth.core.holds import Holds
from berth.core.limits import WHOLE_BUDGET, Budget, Overrun
from berth.core.lines import Line
from berth.core.search import Search
from berth.core.shapes import Test
from berth.core.suggestions import suggest
from berth.core.windows import Reservation

MAX_REFUSALS = 10
_REFUSALS_SAMPLED = 200
_COUNT_WORDS = {
    "available": "could take a pod",
    "full": "full",
    "held": "held or reserved",
    "overLimit": "too large for its limits",
    "tooSmall": "too small",
    "nodeRefuses": "refusing the job",
    "jobRefuses": "ruled out by the job",
}


def plain_diagnosis(reason: Reason, verdict: str) -> Manifest:
    return {"reason": reason.value, "verdict": verdict}


def _sorted_into(**masks: Mask) -> dict[str, int]:
    """Counts each node under the first name that has it."""
    left = np.ones_like(masks["available"])
    counts = {"total": len(left)}
    for name, mask in masks.items():
        counts[name] = int(np.count_nonzero(left & mask))
        left &= ~mask
    return {name: count for name, count in counts.items() if count or name != "overLimit"}


class Examination:
    """Sorts every node into one of the diagnosis's counts, and words the result."""

    def __init__(self, line: Line, budget: Budget, holds: Holds) -> None:
        self._line, self._shape, self._cluster = line, line.shape, line.shape.cluster
        self._budget, self._holds = budget, holds
        shape, cluster = self._shape, self._cluster
        self._search = search = Search(line, WHOLE_BUDGET, holds)
        self._possible = self._mask(search.possible_rows())
        self._unpaid = search.granter.overrun
        offered = shape.possible_rows()
        unpaid = self._mask(search.unpaid_rows(offered))
        self._open = self._mask(shape.open_rows())
        self._available = self._mask(search.available_rows())
        usable = self._possible | self._available
        # A clause that a node would pass once it empties makes it full, not refused.
        self._passes = {test: self._passing(test) | usable for test in shape.tests}
        self._wanted = self._all(test for test in shape.tests if test.source)
        self._willing = self._wanted & self._all(test for test in shape.tests if not test.source)
        self._big_enough = cluster.with_room(shape.least.amounts, self._willing, when_empty=True)
        self._usable = usable
        # Where its grant would be judged amiss, the first test that reads the grant takes the blame.
        judges = [test for test in shape.tests if test.formula in shape.grant_tests]
        amiss = self._mask(offered) & ~usable & ~unpaid & bool(judges)
        by_job = ~self._wanted | (amiss & all(test.source for test in judges))
        by_node = ~self._willing | amiss
        for gate in search.gates:
            (by_job if gate.own else by_node)[usable & ~gate.passable] = True
        self._counts = _sorted_into(
            jobRefuses=by_job,
            nodeRefuses=by_node,
            overLimit=unpaid & ~usable,
            tooSmall=~usable,
            full=~self._open,
            held=~self._available,
            available=self._available,
        )

    def diagnosis(self) -> Manifest:
        shape = self._shape
        if ambiguity := shape.ambiguity():
            return plain_diagnosis(Reason.AMBIGUOUS, ambiguity)
        table = clauses.table(shape)
        refusals, shortfall, unknown = self._refusals(), self._shortfall(), clauses.unknown_attributes(shape)
        overrun = WHOLE_BUDGET.overrun(self._line.accounts, self._line.least_charge)
        if overrun or np.count_nonzero(self._usable) < self._line.size:
            reason = Reason.RESOURCES if shape.timed and not overrun else Reason.UNSATISFIABLE
            overrun = overrun or (self._unpaid if self._big_enough.any() else None)
            verdict = self._too_large(overrun) if overrun else self._never(refusals, shortfall, unknown)
        elif overrun := self._line.overrun:
            reason, verdict = Reason.LIMIT, self._at_limit(overrun)
        else:
            reason, verdict = self._not_now(shortfall)
        could_start = len(self._search.arranged(self._available.nonzero()[0])) == self._line.size
        suggestion = None if could_start and not overrun else suggest(self._line, self._budget, self._holds)
        details = {
            "nodes": self._counts,
            "clauses": table,
            "refusals": refusals,
            "shortfall": shortfall,
            "unknownAttributes": unknown,
            "limit": overrun and overrun.account.limit.name,
            "suggestion": suggestion,
        }
        verdict = "; ".join(filter(None, [verdict, suggestion]))
        return plain_diagnosis(reason, verdict) | {field: value for field, value in details.items() if value}

    def _mask(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self._cluster.nodes), bool)
        mask[rows] = True
        return mask

    def _passing(self, test: Test) -> Mask:
        return self._shape.term(test.formula, when_empty=True).values()

    def _all(self, tests: Iterable[Test]) -> Mask:
        return reduce(
            np.logical_and, (self._passes[test] for test in tests), np.ones(len(self._cluster.nodes), bool)
        )

    def _refusals(self) -> list[Manifest]:
        shape, cluster = self._shape, self._cluster
        rows = (self._wanted & ~self._willing).nonzero()[0]
        found: Counter[str] = Counter()
        for gate in self._search.gates:
            found[gate.text] += 0 if gate.own else int(np.count_nonzero(self._usable & ~gate.passable))
        classes = shape.terms.classes(
            frozenset().union(*(t.formula.inputs for t in shape.tests if not t.source)), when_empty=True
        )
        numbers, sizes = np.unique(classes.of_rows()[rows], return_counts=True)
        for at, (number, size) in enumerate(zip(numbers.tolist(), sizes.tolist(), strict=True)):
            node = classes.examples[number]
            text = shape.rules.obstacle(node) or (
                node.host.side.refusal(node, shape.ad, cluster.now) if at < _REFUSALS_SAMPLED else None
            )
            found[text or "other start policies"] += size
        return [{"text": text, "nodes": count} for text, count in found.most_common(MAX_REFUSALS) if count]

    def _shortfall(self) -> list[Manifest]:
        """Resources of which too few matching nodes have enough: free if it could run, at all if not."""
        cluster, could_run = self._cluster, np.count_nonzero(self._usable) >= self._line.size
        columns, among = (cluster.free, self._usable) if could_run else (cluster.room, self._willing)
        short: list[Manifest] = []
        for resource, needed in self._shape.least.amounts.items() if among.any() else ():
            offers = columns[resource][among] if resource in columns else np.zeros(1, np.int64)
            best = max(int(offers.max()), 0)
            if best < needed and not (resource == PODS and short):
                short.append(
                    {
                        "resource": resource,
                        "needs": describe_amount(resource, needed),
                        "best": describe_amount(resource, best),
                    }
                )
        return short

    def _never(
        self,
        refusals: list[Manifest],
        shortfall: list[Manifest],
        unknown: list[Manifest],
    ) -> str:
        cluster, size = self._cluster, self._line.size
        undeclared = [name for name in self._shape.least.amounts if name not in cluster.room]
        if not cluster.nodes:
            return "the cluster has no nodes"
        if undeclared:
            close = nearest(undeclared[0], [*cluster.room, *self._shape.policy.counters])
            return f"no node, consumable or counter declares {undeclared[0]}" + (
                f"; did you mean {close}?" if close else ""
            )
        if usable := np.count_nonzero(self._usable):
            return f"needs {size} nodes, and only {usable} of {len(cluster.nodes)} could ever take it"
        if not self._wanted.any():
            tests = [test for test in self._shape.tests if test.source]
            left = accumulate((self._passes[test] for test in tests), np.logical_and)
            last = next(test for test, mask in zip(tests, left, strict=True) if not mask.any())
            return clauses.verdict(clauses.row(self._shape, last, 0), unknown)
        if not self._willing.any():
            return f"every matching node refuses it: {refusals[0]['text']}"
        if shortfall:
            return ", and ".join(
                f"needs {each['needs']}, but the largest matching node offers {each['best']}"
                for each in shortfall
            )
        if self._big_enough.any():
            return "no matching node's policy accepts what the job would be granted there"
        return f"no matching node has {self._needs()} together"

    def _not_now(self, shortfall: list[Manifest]) -> tuple[Reason, str]:
        line, counts = self._line, self._counts
        if blocking := self._blocking_reservation():
            window = blocking.window(self._cluster.now)
            when = "" if blocking.standing else f" from {format_time(window.opens)}"
            until = f" to {format_time(window.closes)}" if window.closes < math.inf else ""
            return Reason.RESERVATION, f"NodeReservation {blocking.name} keeps its nodes{when}{until}"
        if gate := self._closed_gate():
            wanted = (
                f"waits for {gate.text}" if gate.own else f"is kept from the nodes that would do: {gate.text}"
            )
        elif line.size > 1:
            wanted = f"needs {line.size} nodes with {self._needs()} each"
        elif self._shape.demand.exclusive:
            wanted = "needs an empty node"
        elif shortfall:
            wanted = ", and ".join(
                f"needs {each['needs']}, but the most free on a matching node is {each['best']}"
                for each in shortfall
            )
        else:
            changing = [test.text for test in self._shape.tests if test.formula.changing and test.text]
            wanted = f"needs a node with {self._needs()} free" + (
                f" on which {changing[0]}" if changing else ""
            )
        tally = ", ".join(
            f"{counts[name]} {words}" for name, words in _COUNT_WORDS.items() if counts.get(name)
        )
        nodes = "node" if counts["total"] == 1 else "nodes"
        return Reason.RESOURCES, f"{wanted} (of {counts['total']} {nodes}: {tally})"

    def _closed_gate(self) -> Gate | None:
        """One without which the job would start now, or which closes every node that it could use."""
        size = self._line.size
        left = self._open if np.count_nonzero(self._open) >= size else self._usable
        for gate in self._search.gates:
            if np.count_nonzero(left := left & gate.passable) < size:
                return gate
        if len(self._search.arranged(left.nonzero()[0])) < size:
            return next((gate for gate in self._search.gates if gate.binds_gang), None)
        return None

    def _blocking_reservation(self) -> Reservation | None:
        """One without which the job would start now, or which keeps it from every node that it could use."""
        size, now = self._line.size, self._cluster.now
        rows = (self._open if np.count_nonzero(self._open) >= size else self._usable).nonzero()[0]
        if len(self._search.unreserved(rows)) >= size:
            return None
        blocking = (each for each in self._shape.reservations if each.blocks(now, self._line.walltime))
        return next((each for each in blocking if each.nodes(self._cluster)[rows].any()), None)

    def _needs(self) -> str:
        amounts = self._shape.least.amounts
        return (
            " and ".join(describe_amount(name, amounts[name]) for name in amounts if name != PODS)
            or "a pod slot"
        )

    def _too_large(self, overrun: Overrun) -> str:
        account, resource = overrun
        needed, most = self._line.least_charge.get(resource, 0), account.limit.most[resource]
        what = (
            f"needs {describe_amount(resource, needed)}" if needed > most else "is charged for its whole node"
        )
        return f"{what}, but {account} allows {describe_amount(resource, most)} in all"

    def _at_limit(self, overrun: Overrun) -> str:
        account, resource = overrun
        left, needed = self._budget.left(account, resource), self._line.least_charge.get(resource, 0)
        allows = f"{account} allows {describe_amount(resource, account.limit.most[resource])}"
        if needed > left:
            needs, rest = format_amount(resource, needed), format_amount(resource, max(left, 0))
            return f"{allows}; the job needs {needs}, and {rest} is left"
        rest = (
            "too little is left for a whole node"
            if self._shape.demand.exclusive
            else "an earlier job waits for it"
        )
        return f"{allows}, and {rest}"
