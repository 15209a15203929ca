"""One pass over the lines. Each in turn starts a task, or waits at a limit, preempts, or holds nodes."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from berth.api.status import Reason
from berth.api.units import CPU
from berth.core.backlog import Backlog
from berth.core.cluster import Cluster, Rows
from berth.core.effort import Deferred
from berth.core.holds import Hold, Holds, hold_for, needs_whole_node, will_ever_fit
from berth.core.jobs import Attempt, Ending, Outcome
from berth.core.limits import WHOLE_BUDGET, Overrun
from berth.core.lines import Line
from berth.core.order import Order
from berth.core.preemption import preempt_for
from berth.core.rations import Rations
from berth.core.running import Running
from berth.core.search import Placement, Search
from berth.core.settings import Settings
from berth.core.sieve import Chances, Sieve

SIEVE_FROM = 48  # lines; behind a shorter queue a turn for each is quicker
SIEVE_AFTER = 4  # turns that came to nothing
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
        self._start, self._stop, self._lineup = start, stop, backlog.lineup
        self._lineup.check_reaches(cluster.changed_hosts.end)
        self._order = Order(self._lineup, running, settings.order == "fair", cluster.now)
        self._rations = backlog.rations = Rations(running.ledger, self._lineup, cluster.now)
        self._holds_of: dict[str, int] = {}
        self._holds_left = min(settings.holds, len(cluster.nodes))
        self._no_more_holds: set[str] = set()  # users
        self._victims_from = min(running.preemptible_levels(), default=math.inf)  # a queue priority
        self._overtaken = False
        self._sieve: Sieve | None = None
        self._sifted_at: tuple[int, ...] = ()

    def run(self, most_pods: float) -> bool:
        """False if it stopped early, with lines left that have not had their turn."""
        lineup, new_lines, fruitless = self._lineup, 0, 0
        while line := self._order.first():
            if most_pods <= 0 or new_lines >= _NEW_LINES_PER_PASS:
                return False
            unseen, lineup.unseen[line.slot] = lineup.unseen[line.slot], 0
            attempt = self._turn(line)
            self._order.advance(attempt)
            if attempt:
                most_pods -= line.size
            elif unseen:
                new_lines += 1
            elif not line.hold and len(lineup.entries) >= SIEVE_FROM:
                fruitless += 1
                if fruitless % SIEVE_AFTER == 0:
                    self._sift(line)
        holding = {hold.line: None for hold in self.holds.all}
        for line in lineup.holders:
            if line not in holding:
                line.hold, line.held_since = None, math.inf
        lineup.holders = holding
        return True

    def _sift(self, line: Line) -> None:
        if self._sieve is None:
            parts = self._cluster, self._running, self.holds, self._rations
            self._sieve = Sieve(self._lineup, self._order.alive, *parts)
        chances = Chances(self._holds_on_offer() > 0, self._no_more_holds)
        state = (
            len(self.started),
            len(self.holds.all),
            len(self._rations.taken_turns),
            len(self._no_more_holds),
        )
        with contextlib.suppress(Deferred):
            if state != self._sifted_at:
                self._sifted_at = state
                self._sieve.sift(chances)
            elif not (self._sieve.sift_family(line, chances) or self._sieve.sift_reach(line, chances)):
                return
            self._order.keep_only(self._sieve.users_left())

    def _turn(self, line: Line) -> Attempt | None:
        previous, line.hold, line.overrun = line.hold, None, None
        self._cluster.effort.begin(line.owner.user, line.shape.own_expressions)
        try:
            result = self._try(line, previous)
        except Deferred:
            result, line.judged_on = Reason.RESOURCES, -1
            self._backlog.park(line, judged=False)
        line.held_since = min(line.held_since, self._cluster.now) if line.hold else math.inf
        if isinstance(result, Attempt):
            return result
        line.reason = result
        return None

    def _try(self, line: Line, previous: Hold | None) -> Attempt | Reason:
        """Start its first task, or say why that waits."""
        if (matching := line.shape.matching()) is None:
            return self._backlog.park(line)
        self._lineup.reaches[line.slot] = id(matching)
        budget = self._rations.budget(line)
        overrun = budget.overrun(line.accounts, line.least_charge) if line.accounts else None
        search, job = Search(line, budget, self.holds), line.batches[0].job
        explain = "choice" not in job.latest and not job.plain
        placement = None if overrun else search.place(self._settings.packing, explain=explain)
        if placement is None:
            if previous and self._holds_while_lent(search, previous, bool(overrun)):
                return Reason.RESOURCES
            return self._wait_at_limit(line, overrun) if overrun else self._wait_for_nodes(search, previous)
        if self._lineup.young[True] and not self._overtaken:
            self._overtaken = not needs_whole_node(line, self._cluster.nodes[placement.rows[0]])
            if self._overtaken:
                self._running.ageing.overtake(self._cluster.now)
        attempt = self._start(line, placement)
        for occupant in attempt.occupants:
            self.holds.count(occupant, attempt.started + (attempt.walltime or math.inf))
        self.started.append(attempt)
        self._rations.lend(attempt)
        line.stopped_by, line.lent_until = frozenset(), 0
        return attempt

    def _holds_while_lent(self, search: Search, previous: Hold, at_limit: bool) -> bool:
        """Backfill that puts a holder at its limit for a while must not cost it its nodes."""
        line, cluster = search.line, self._cluster
        if cluster.now >= line.lent_until or not (at_limit or line.shape.elastic) or not self._may_hold(line):
            return False
        rows = np.intersect1d(line.shape.possible_rows(), np.array(cluster.rows_of(previous.then), np.intp))
        self._hold(line, rows, previous, not_before=line.lent_until)
        return line.hold is not None

    def _wait_for_nodes(self, search: Search, previous: Hold | None) -> Reason:
        line, shape, hosts = search.line, search.shape, self._cluster.host_changes.end
        may_hold, may_preempt = self._may_hold(line), self._victims_from < shape.queue.priority
        settled = line.reason is Reason.RESOURCES and line.judged_on == hosts and not shape.reservations
        if settled and not (may_hold or may_preempt or (shape.elastic and shape.policy.limits)):
            return Reason.RESOURCES
        rows = search.possible_rows()
        if len(rows) < line.size:
            if search.granter.overrun:
                return self._wait_at_limit(line, search.granter.overrun)
            return Reason.RESOURCES if shape.timed else Reason.UNSATISFIABLE
        if line.judged_on != hosts:
            self._note_width(line, rows)
            line.judged_on = hosts
        if may_hold or may_preempt:
            awaited = search.worth_waiting_for(rows)
            if len(awaited) >= line.size:
                evicts = may_preempt and self._preempt(search, awaited)
                if may_hold and not evicts:
                    self._hold(line, awaited, previous)
        if shape.reservations and len(search.unreserved(search.without_failures(rows))) < line.size:
            return Reason.RESERVATION
        return Reason.RESOURCES

    def _note_width(self, line: Line, rows: Rows) -> None:
        cores = self._cluster.room.get(CPU)
        largest = rows[0 if cores is None or len(rows) == 1 else cores[rows].argmax()]
        if needs_whole_node(line, self._cluster.nodes[largest]) != line.whole_node:
            line.whole_node = not line.whole_node
            self._lineup.touched[line] = None

    def _wait_at_limit(self, line: Line, overrun: Overrun) -> Reason:
        if WHOLE_BUDGET.overrun(line.accounts, line.least_charge):
            return Reason.UNSATISFIABLE
        unlimited = Search(line, WHOLE_BUDGET, self.holds)
        possible = unlimited.possible_rows()
        if len(possible) < line.size:
            return Reason.RESOURCES if line.shape.timed else Reason.UNSATISFIABLE
        if len(unlimited.unreserved(possible, ever=True)) < line.size:
            return Reason.RESERVATION
        line.overrun = overrun
        if self._rations.is_next_at(line, overrun) and will_ever_fit(line, possible):
            self._rations.take_turn(line, overrun)
        return Reason.LIMIT

    def _holds_on_offer(self) -> int:
        return min(self._holds_left, len(self._cluster.nodes) - len(self.holds.by_node))

    def _may_hold(self, line: Line) -> bool:
        """Holds go round: a user gets another only if enough are left for the others to draw level."""
        user, left = line.owner.user, self._holds_on_offer()
        if left <= 0 or self._cluster.now < line.no_hold_before or user in self._no_more_holds:
            return False
        if not (mine := self._holds_of.get(user)):
            return True
        for first, lines in self._order.firsts():
            if first.reason in _WANTS_NODES:
                left -= max(min(lines, mine - self._holds_of.get(first.owner.user, 0)), 0)
            if left <= 0:
                self._no_more_holds.add(user)
                return False
        return True

    def _hold(self, line: Line, rows: Rows, previous: Hold | None, not_before: float = 0) -> None:
        if hold := hold_for(line, self.holds.unheld(rows), previous, self._running.outlook):
            hold.start = max(hold.start, not_before)
            self._keep(hold)
            self._holds_of[line.owner.user] = self._holds_of.get(line.owner.user, 0) + 1
            self._holds_left -= 1
        elif line.no_hold_before > self._cluster.now:
            self._backlog.lapses[line] = None

    def _preempt(self, search: Search, rows: Rows) -> bool:
        line = search.line
        rows, order = search.unreserved(rows), search.criteria(self._settings.packing)
        batches = line.batches[:_PREEMPTIONS_PER_LINE]
        waiting = sum(min(len(batch), batch.job.may_start_more) for batch in batches)
        waiting = min(waiting, _PREEMPTIONS_PER_LINE, self._affordable(line))
        while waiting > 0 and not self._rations.budget(line).overrun(line.accounts, line.least_charge):
            found = preempt_for(line, self.holds.unheld(rows), order, self._running.outlook)
            if found is None:
                break
            self._keep(found[0])
            for victim in found[1]:
                self._stop(victim, Ending(Outcome.PREEMPTED))
            waiting -= found[0].tasks_served(waiting)
        return line.hold is not None

    def _affordable(self, line: Line) -> int:
        """How many of its tasks the limits would let start, since only those are worth an eviction."""
        budget = self._rations.budget(line)
        counts = (
            budget.left(account, resource) // line.least_charge[resource]
            for account in line.accounts
            for resource in account.limit.most
            if line.least_charge.get(resource)
        )
        return min(counts, default=_PREEMPTIONS_PER_LINE)

    def _keep(self, hold: Hold) -> None:
        self.holds.add(hold)
        self._rations.pledge(hold)
        self._lineup.holders[hold.line] = None
        hold.line.hold = hold.line.hold or hold
