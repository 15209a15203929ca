"""Who may use what is left of each limit in one pass: a job at a limit keeps its turn, a holder its part."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterable
from operator import attrgetter

from berth.api.status import Reason
from berth.core.holds import Hold
from berth.core.jobs import Attempt
from berth.core.limits import WHOLE_BUDGET, Account, Budget, Ledger, Overrun
from berth.core.lines import Line
from berth.core.lineup import Entry, Lineup

_START = attrgetter("start")


class Rations:
    def __init__(self, ledger: Ledger, lineup: Lineup, now: float) -> None:
        self.unused = Budget(ledger)
        self.taken_turns: dict[Overrun, Entry] = {}  # each with its taker's place
        self.pledged_by: dict[Account, float] = {}  # when the last holder that it applies to is due
        self.seen: set[Line] = set()
        self._ledger, self._entries, self._now = ledger, lineup.entries, now
        self._kept = Ledger()  # at one limit, for lines that still wait at another
        self._pledges: list[Hold] = []  # soonest first
        self._budgets: dict[int, Budget] = {}  # by the number of pledges that they count

    def budget(self, line: Line) -> Budget:
        """What the limits leave, less what holders will need by the time that this line's task ends."""
        if not (line.accounts or (line.shape.elastic and line.shape.policy.limits)):
            return WHOLE_BUDGET
        self.seen.add(line)
        return self.until(self._now + (line.walltime or math.inf))

    def until(self, end: float) -> Budget:
        due = bisect_left(self._pledges, end, key=_START)
        if due not in self._budgets:
            pledged = Ledger()
            for hold in self._pledges[:due]:
                pledged.add(hold.line.accounts, hold.charge)
            self._budgets[due] = Budget(self._ledger, self._kept, pledged, taken_turns=self.taken_turns)
        return self._budgets[due]

    def pledge(self, hold: Hold) -> None:
        if hold.line.accounts:
            insort(self._pledges, hold, key=_START)
            self._budgets.clear()
        for account in hold.line.accounts:
            self.pledged_by[account] = max(hold.start, self.pledged_by.get(account, hold.start))

    def lend(self, attempt: Attempt) -> None:
        """Note the holders whose part of a limit it may be using, since it ends before they are due."""
        end = attempt.started + (attempt.walltime or math.inf)
        for hold in self._pledges[bisect_left(self._pledges, end, key=_START) :]:
            if not set(hold.line.accounts).isdisjoint(attempt.accounts or ()):
                hold.line.lent_until = max(end, hold.line.lent_until)

    def is_next_at(self, line: Line, overrun: Overrun) -> bool:
        """False behind another's turn, and if only a pledge stops it, since shorter tasks may backfill."""
        if overrun in self.taken_turns or self.is_behind(line.accounts, line.least_charge):
            return False
        return line.shape.elastic or line.least_charge.get(overrun.resource, 0) > self.unused.left(*overrun)

    def is_behind(self, accounts: Iterable[Account], resources: Iterable[str]) -> bool:
        taken = self.taken_turns
        return bool(taken) and any((account, name) in taken for account in accounts for name in resources)

    def take_turn(self, line: Line, overrun: Overrun) -> None:
        """Keep later lines from what is left of the limit, or small jobs would starve this one."""
        self.taken_turns[overrun] = self._entries[line.slot]
        # Without this, two busy limits could each fill up again while the line waits at the other.
        self._kept.add({each.account for each in line.stopped_by} - {overrun.account}, line.least_charge)
        line.stopped_by |= {overrun}

    def revise(self, line: Line) -> Reason | None:
        """The line's reason, with the limits looked at again if the pass had no need to give it a turn."""
        if line.accounts and line not in self.seen and line.reason in (Reason.RESOURCES, Reason.LIMIT):
            place = self._entries.get(line.slot)
            overrun = self.budget(line).overrun(line.accounts, line.least_charge)
            if overrun in self.taken_turns and place and place < self.taken_turns[overrun]:
                overrun = self.unused.overrun(line.accounts, line.least_charge)
            line.overrun = overrun
            line.reason = Reason.LIMIT if line.overrun else Reason.RESOURCES
        return line.reason
