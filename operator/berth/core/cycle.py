"""One pass over the lines. Each in turn starts a task, or waits at a limit, preempts, or holds nodes."""

import math
from collections import Counter
from collections.abc import Callable

from berth.api.status import Reason
from berth.core.backlog import Backlog
from berth.core.cluster import Cluster, Rows
from berth.core.holds import Hold, Holds, hold_for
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
        self._order = Order(backlog.active, running.usage, settings.order == "fair", cluster.now)
        self._holds_of: Counter[str] = Counter()
        self._holds_left = settings.holds
        self._taken_turns: set[Overrun] = set()
        self._pledges: list[Hold] = []  # holders that limits apply to

    def run(self, most_pods: float) -> bool:
        """False if it stopped early, with lines left that have not had their turn."""
        new_lines = 0
        while line := self._order.first():
            if most_pods <= 0 or new_lines >= _NEW_LINES_PER_PASS:
                return False
            is_new = line.reason is None
            started = self._take_turn(line)
            most_pods -= line.size * started
            new_lines += is_new and not started
            self._order.advance(again=started and bool(line.batches))
        return True

    def _take_turn(self, line: Line) -> bool:
        previous, line.hold, line.overrun = line.hold, None, None
        if line.shape.matching() is None:
            self._backlog.park(line)
            return _wait(line, Reason.AMBIGUOUS if line.shape.ambiguity() else Reason.UNSATISFIABLE)
        budget = self._budget(line)
        if overrun := budget.overrun(line.accounts, line.least_charge):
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
            return True
        may_hold = self._may_hold(line)
        may_preempt = self._running.has_victims_below(line.shape.queue.priority)
        if (
            not (may_hold or may_preempt or (line.shape.elastic and line.accounts))
            and line.reason is Reason.RESOURCES
        ):
            return False
        rows = search.possible_rows()
        if len(rows) < line.size:
            if search.granter.overrun:
                return self._wait_at_limit(line, search.granter.overrun)
            return _wait(line, Reason.RESOURCES if line.shape.timed else Reason.UNSATISFIABLE)
        rows = search.without_failures(rows)
        if not (may_preempt and self._preempt(search, rows)) and may_hold:
            self._hold(line, rows, previous)
        return _wait(
            line, Reason.RESERVATION if len(search.unreserved(rows)) < line.size else Reason.RESOURCES
        )

    def _budget(self, line: Line) -> Budget:
        """What the limits leave, less what holders will need by the time that this line's task ends."""
        if not line.shape.policy.limits:
            return WHOLE_BUDGET
        pledged = Ledger()
        for hold in self._pledges:
            if hold.start < self._cluster.now + (line.walltime or math.inf):
                pledged.add(hold.line.accounts, hold.charge)
        return Budget(self._running.ledger, pledged, taken_turns=self._taken_turns)

    def _wait_at_limit(self, line: Line, overrun: Overrun) -> bool:
        """A job keeps later ones from what is left of its limit, or small jobs would starve it."""
        unlimited = Search(line, WHOLE_BUDGET, self.holds)
        too_large = WHOLE_BUDGET.overrun(line.accounts, line.least_charge)
        possible = unlimited.possible_rows()
        if too_large or len(possible) < line.size:
            return _wait(line, Reason.UNSATISFIABLE)
        if len(unlimited.unreserved(possible, ever=True)) < line.size:
            return _wait(line, Reason.RESERVATION)
        line.overrun = overrun
        self._taken_turns.add(overrun)
        return _wait(line, Reason.LIMIT)

    def _may_hold(self, line: Line) -> bool:
        """Holds go round the users who have something waiting."""
        each = max(self._settings.holds // self._order.users, 1)
        if self._holds_left <= 0 or len(self.holds.by_node) >= len(self._cluster.nodes):
            return False
        return self._holds_of[line.owner.user] < each and self._cluster.now >= line.no_hold_before

    def _hold(self, line: Line, rows: Rows, previous: Hold | None) -> None:
        if hold := hold_for(line, self.holds.unheld(rows), previous):
            self._keep(hold)
            self._holds_of[line.owner.user] += 1
            self._holds_left -= 1

    def _preempt(self, search: Search, rows: Rows) -> bool:
        line = search.line
        rows, order = search.unreserved(rows), search.criteria(self._settings.packing)
        waiting = sum(
            min(len(batch), batch.job.may_start_more) for batch in line.batches[:_PREEMPTIONS_PER_LINE]
        )
        waiting = min(waiting, _PREEMPTIONS_PER_LINE)
        while waiting > 0 and not self._budget(line).overrun(line.accounts, line.least_charge):
            found = preempt_for(line, self.holds.unheld(rows), order)
            if found is None:
                break
            self._keep(found[0])
            for victim in found[1]:
                self._stop(victim, Ending(Outcome.PREEMPTED))
            waiting -= found[0].tasks_served(waiting)
        return line.hold is not None

    def _keep(self, hold: Hold) -> None:
        self.holds.add(hold)
        hold.line.hold = hold.line.hold or hold
        if hold.line.accounts:
            self._pledges.append(hold)


def _wait(line: Line, reason: Reason) -> bool:
    line.reason = reason
    return False
