"""One pass over the lines. Each in turn starts a task, or waits at a limit, preempts, or holds nodes."""

import math
from collections import Counter
from collections.abc import Callable

from berth.api.status import Reason
from berth.core.backlog import Backlog
from berth.core.cluster import Cluster, Rows
from berth.core.effort import Deferred
from berth.core.holds import Hold, Holds, hold_for, will_ever_fit
from berth.core.jobs import Attempt, Ending, Outcome
from berth.core.limits import WHOLE_BUDGET, Budget, Ledger, Overrun
from berth.core.lines import Line
from berth.core.order import Order
from berth.core.preemption import preempt_for
from berth.core.running import Running
from berth.core.search import Placement, Search
from berth.core.settings import Settings

_PREEMPTIONS_PER_LINE = 64  # in one pass
_NEW_LINES_PER_PASS = 500
_WANTS_NODES = (None, Reason.RESOURCES, Reason.RESERVATION)


class Cycle:
    def __init__(
        self,
        cluster: Cluster,
        backlog: Backlog,
        running: Running,
        settings: Settings,
        start: Callable[[Line, Placement], Attempt],
        stop: Callable[[Attempt, Ending], None],
    ) -> None:
        self.holds = Holds(cluster)
        self.started: list[Attempt] = []
        self._cluster, self._backlog, self._running, self._settings = cluster, backlog, running, settings
        self._start, self._stop = start, stop
        self._order = Order(backlog.active, running, settings.order == "fair", cluster.now)
        self._holds_of: dict[str, int] = {}
        self._holds_left = min(settings.holds, len(cluster.nodes))
        self._taken_turns: set[Overrun] = set()
        self._kept = Ledger()  # at one limit, for lines that still wait at another
        self._pledges: list[Hold] = []  # holders that limits apply to
        self._wanting: Counter[str] | None = None  # each user's lines that may yet ask for a hold

    def run(self, most_pods: float) -> bool:
        """False if it stopped early, with lines left that have not had their turn."""
        new_lines = 0
        while line := self._order.first():
            if most_pods <= 0 or new_lines >= _NEW_LINES_PER_PASS:
                return False
            before, previous = line.reason, line.hold
            line.hold = line.overrun = None
            self._cluster.effort.begin(line.owner.user, line.shape.own_expressions)
            try:
                reason = self._take_turn(line, previous)
            except Deferred:
                reason, line.judged_on = Reason.RESOURCES, -1
            if reason is None:
                most_pods -= line.size
                line.stopped_by.clear()
            else:
                line.reason = reason
                new_lines += before is None
                if self._wanting is not None:
                    self._wanting[line.owner.user] -= before in _WANTS_NODES
            line.held_since = min(line.held_since, self._cluster.now) if line.hold else math.inf
            self._order.advance(started=reason is None)
        return True

    def _take_turn(self, line: Line, previous: Hold | None) -> Reason | None:
        """Why its first task waits, or None if that has started."""
        shape = line.shape
        if shape.matching() is None:
            self._backlog.park(line)
            return Reason.AMBIGUOUS if shape.ambiguity() else Reason.UNSATISFIABLE
        budget = self._budget(line)
        if line.accounts and (overrun := budget.overrun(line.accounts, line.least_charge)):
            return self._wait_at_limit(line, overrun)
        search = Search(line, budget, self.holds)
        job = line.batches[0].job
        if placement := search.place(
            self._settings.packing, explain="choice" not in job.latest and not job.plain
        ):
            attempt = self._start(line, placement)
            for occupant in attempt.occupants:
                self.holds.count(occupant, attempt.started + (attempt.walltime or math.inf))
            self.started.append(attempt)
            return None
        return self._wait_for_nodes(search, previous)

    def _wait_for_nodes(self, search: Search, previous: Hold | None) -> Reason:
        line, shape, hosts = search.line, search.shape, self._cluster.host_changes.end
        may_hold = self._may_hold(line)
        may_preempt = self._running.has_victims_below(shape.queue.priority)
        settled = line.reason is Reason.RESOURCES and line.judged_on == hosts and not shape.reservations
        if settled and not (may_hold or may_preempt or (shape.elastic and shape.policy.limits)):
            return Reason.RESOURCES
        rows, line.judged_on = search.possible_rows(), hosts
        if len(rows) < line.size:
            if search.granter.overrun:
                return self._wait_at_limit(line, search.granter.overrun)
            return Reason.RESOURCES if shape.timed else Reason.UNSATISFIABLE
        if may_hold or may_preempt:
            awaited = search.worth_waiting_for(rows)
            if (
                len(awaited) >= line.size
                and not (may_preempt and self._preempt(search, awaited))
                and may_hold
            ):
                self._hold(line, awaited, previous)
        if shape.reservations and len(search.unreserved(search.without_failures(rows))) < line.size:
            return Reason.RESERVATION
        return Reason.RESOURCES

    def _budget(self, line: Line) -> Budget:
        """What the limits leave, less what holders will need by the time that this line's task ends."""
        if not (line.shape.policy.limits and (line.accounts or line.shape.elastic)):
            return WHOLE_BUDGET
        pledged = Ledger()
        for hold in self._pledges:
            if hold.start < self._cluster.now + (line.walltime or math.inf):
                pledged.add(hold.line.accounts, hold.charge)
        return Budget(self._running.ledger, self._kept, pledged, taken_turns=self._taken_turns)

    def _wait_at_limit(self, line: Line, overrun: Overrun) -> Reason:
        """A job keeps later ones from what is left of its limit, or small jobs would starve it."""
        unlimited = Search(line, WHOLE_BUDGET, self.holds)
        possible = unlimited.possible_rows()
        if WHOLE_BUDGET.overrun(line.accounts, line.least_charge):
            return Reason.UNSATISFIABLE
        if len(possible) < line.size:
            return Reason.RESOURCES if line.shape.timed else Reason.UNSATISFIABLE
        if len(unlimited.unreserved(possible, ever=True)) < line.size:
            return Reason.RESERVATION
        line.overrun = overrun
        if (
            overrun not in self._taken_turns
            and self._is_next_at(line, overrun)
            and will_ever_fit(line, possible)
        ):
            self._taken_turns.add(overrun)
            # Without this, two busy limits could each fill up again while the line waits at the other.
            self._kept.add({each.account for each in line.stopped_by} - {overrun.account}, line.least_charge)
            line.stopped_by.add(overrun)
        return Reason.LIMIT

    def _is_next_at(self, line: Line, overrun: Overrun) -> bool:
        """False if only a holder's pledge stops it, and so shorter tasks may still backfill."""
        left = Budget(self._running.ledger).left(*overrun)
        return line.shape.elastic or line.least_charge.get(overrun.resource, 0) > left

    def _may_hold(self, line: Line) -> bool:
        """Holds go round: a user gets another only if enough are left for the others to draw level."""
        left = min(self._holds_left, len(self._cluster.nodes) - len(self.holds.by_node))
        if left <= 0 or self._cluster.now < line.no_hold_before:
            return False
        if not (mine := self._holds_of.get(line.owner.user)):
            return True
        if self._wanting is None:
            self._wanting = Counter(each.owner.user for each in self._order if each.reason in _WANTS_NODES)
        for user, lines in self._wanting.items():
            left -= max(min(lines, mine - self._holds_of.get(user, 0)), 0)
            if left <= 0:
                return False
        return True

    def _hold(self, line: Line, rows: Rows, previous: Hold | None) -> None:
        if hold := hold_for(line, self.holds.unheld(rows), previous):
            self._keep(hold)
            self._holds_of[line.owner.user] = self._holds_of.get(line.owner.user, 0) + 1
            self._holds_left -= 1

    def _preempt(self, search: Search, rows: Rows) -> bool:
        line = search.line
        rows, order = search.unreserved(rows), search.criteria(self._settings.packing)
        waiting = sum(
            min(len(batch), batch.job.may_start_more) for batch in line.batches[:_PREEMPTIONS_PER_LINE]
        )
        waiting = min(waiting, _PREEMPTIONS_PER_LINE, self._affordable(line))
        while waiting > 0 and not self._budget(line).overrun(line.accounts, line.least_charge):
            found = preempt_for(line, self.holds.unheld(rows), order)
            if found is None:
                break
            self._keep(found[0])
            for victim in found[1]:
                self._stop(victim, Ending(Outcome.PREEMPTED))
            waiting -= found[0].tasks_served(waiting)
        return line.hold is not None

    def _affordable(self, line: Line) -> int:
        """How many of its tasks the limits would let start, since only those are worth an eviction."""
        budget = self._budget(line)
        counts = (
            budget.left(account, resource) // line.least_charge[resource]
            for account in line.accounts
            for resource in account.limit.most
            if line.least_charge.get(resource)
        )
        return min(counts, default=_PREEMPTIONS_PER_LINE)

    def _keep(self, hold: Hold) -> None:
        self.holds.add(hold)
        hold.line.hold = hold.line.hold or hold
        if hold.line.accounts:
            self._pledges.append(hold)
