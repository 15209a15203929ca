"""Rules out, all at once, the lines to which a turn would be of no use.

It only saves time: a line stays in unless it surely cannot start, hold, preempt or take a turn at a limit.
Room only shrinks during a pass, so a line that is ruled out stays out until the next.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from berth.api.units import CPU, MAX_AMOUNT, MEMORY, PODS
from berth.core.cluster import Cluster, Column, Mask, Numbers, Rows
from berth.core.holds import Holds
from berth.core.limits import Budget
from berth.core.lines import Line
from berth.core.lineup import Lineup
from berth.core.needs import Purse, other_amounts
from berth.core.rations import Rations
from berth.core.running import Running
from berth.core.windows import LEAD_TIME

_SIZES = (CPU, MEMORY)
_SMALLEST_FAMILY = 8  # for fewer lines, a turn each is quicker


class Chances(NamedTuple):
    """What is still to be had in the pass."""

    holds_left: bool
    no_more_holds: Collection[str]  # users


class Sieve:
    def __init__(
        self,
        lineup: Lineup,
        alive: bytearray,
        cluster: Cluster,
        running: Running,
        holds: Holds,
        rations: Rations,
    ) -> None:
        lineup.needs.measure(len(alive))
        self._needs, self._columns = lineup.needs, lineup.needs.columns
        self._alive, self._exempt = np.frombuffer(alive, bool), np.array(lineup.unseen, bool)
        self._exempt[[line.slot for line in lineup.holders]] = True
        self._reaches = np.array(lineup.reaches)
        self._cluster, self._running, self._holds, self._rations = cluster, running, holds, rations

    def users_left(self) -> set[str]:
        numbers = np.bincount(self._columns["user"][self._alive.nonzero()[0]]).nonzero()[0]
        return set(map(self._needs.users.keys.__getitem__, numbers.tolist()))

    def sift(self, chances: Chances) -> None:
        """Judge all lines as if every node matched."""
        slots = self._alive.nonzero()[0]
        useful = self._could_use(slots, np.arange(len(self._cluster.nodes)), chances)
        if any(purse.accounts for purse in self._needs.purses.numbers) and useful.any():
            useful = self._within_limits(slots, useful)
        self._alive[slots] = useful | self._exempt[slots]

    def sift_family(self, line: Line, chances: Chances) -> bool:
        """Judge the lines that the same nodes match as this one, if they are many. Raises Deferred."""
        family, shape, cluster = self._columns["family"][line.slot], line.shape, self._cluster
        if self._needs.families.counts[family] < _SMALLEST_FAMILY or not cluster.nodes:
            return False
        slots = (
            self._alive & ~self._exempt & (self._columns["family"][: len(self._alive)] == family)
        ).nonzero()[0]
        if len(slots) < _SMALLEST_FAMILY:
            return False
        open_rows, rows = self._matching(line, when_empty=False), self._matching(line, when_empty=True)
        useful = self._could_start(slots, open_rows, line.size)
        if shape.reservations:
            opens = np.full(len(cluster.nodes), math.inf)
            for each in shape.reservations:
                opens = np.where(
                    each.nodes(cluster), np.minimum(opens, each.window(cluster.now).opens), opens
                )
            ends = cluster.now + np.nan_to_num(self._needs.walltime[slots], posinf=LEAD_TIME)
            free = self._free(open_rows)
            useful &= self._fit_in_time(
                slots, ends, opens[open_rows], free, np.full_like(free, -1), line.size
            )
            rows = rows[opens[rows] > -math.inf]
        return self._keep(slots, useful | self._could_wait(slots, rows, line.size, chances))

    def sift_reach(self, line: Line, chances: Chances) -> bool:
        """Judge the lines whose tests, however they differ, leave the same nodes as this one's."""
        if (matching := line.shape.matching()) is None:
            return False
        slots = (self._alive & ~self._exempt & (self._reaches == id(matching))).nonzero()[0]
        if len(slots) < _SMALLEST_FAMILY:
            return False
        return self._keep(slots, self._could_use(slots, matching.nonzero()[0], chances))

    def _keep(self, slots: Rows, useful: Mask) -> bool:
        """Whether any was ruled out."""
        if any(purse.accounts for purse in self._needs.purses.numbers):
            useful |= self._would_take_turn(slots)
        self._alive[slots] = useful
        return not useful.all()

    def _matching(self, line: Line, *, when_empty: bool) -> Rows:
        shape, cluster = line.shape, self._cluster
        among = cluster.empty if shape.demand.exclusive and not when_empty else np.ones_like(cluster.empty)
        roomy = cluster.with_room(other_amounts(shape.least.amounts), among, when_empty=when_empty)
        rows = roomy.nonzero()[0]
        for test in shape.tests:
            if len(rows) and test.formula not in shape.grant_tests:
                rows = rows[shape.term(test.formula, when_empty=when_empty).values(rows) > 0]
        return rows

    # Nodes. An *offer* has two rows, cores and memory, and a column for each node; -1 offers nothing.

    def _free(self, rows: Rows) -> Column:
        free = self._cluster.free
        return np.array([free[name][rows] if name in free else rows * 0 for name in _SIZES]).clip(0)

    def _could_use(self, slots: Rows, rows: Rows, chances: Chances) -> Mask:
        open_rows = rows[self._cluster.free[PODS][rows] > 0] if len(rows) else rows
        return self._could_start(slots, open_rows, 1) | self._could_wait(slots, rows, 1, chances)

    def _could_start(self, slots: Rows, rows: Rows, size: int) -> Mask:
        due, free = self._holds.starts()[rows], self._free(rows)
        spare = free.copy()
        for at in (due < math.inf).nonzero()[0].tolist():
            name = self._cluster.nodes[rows[at]].name
            hold = self._holds.by_node[name]
            then, least = hold.then[name], hold.line.shape.least
            left = [max(then.free(each) - least.amounts.get(each, 0), 0) for each in _SIZES]
            spare[:, at] = -1 if least.exclusive else np.minimum(left, free[:, at])
        ends = self._cluster.now + self._needs.walltime[slots]
        return self._fit_in_time(slots, ends, due, free, spare, size)

    def _fit_in_time(
        self, slots: Rows, ends: Numbers, due: Numbers, free: Column, spare: Column, size: int
    ) -> Mask:
        """A node offers what is `free` to a task that ends by the time it is `due`, or else its `spare`."""
        fit = self._fit(slots, free, size)
        for time in np.unique(due[due < math.inf]).tolist():
            later = (fit & (ends > time)).nonzero()[0]
            fit[later] = self._fit(slots[later], np.where(due <= time, spare, free), size)
        return fit

    def _could_wait(self, slots: Rows, rows: Rows, size: int, chances: Chances) -> Mask:
        """For a hold, or for evictions."""
        rows, outlook, could = self._holds.unheld(rows), self._running.outlook, np.zeros(len(slots), bool)
        if chances.holds_left:
            could = self._fit(slots, np.array([outlook.lasting_room(name, rows) for name in _SIZES]), size)
            numbers = self._needs.users.numbers
            could &= ~np.isin(self._columns["user"][slots], [numbers[user] for user in chances.no_more_holds])
        for level in self._running.preemptible_levels():
            above = (self._columns["priority"][slots] > level).nonzero()[0]
            if len(above):
                offer = np.array([outlook.room_without(name, level + 1, rows) for name in _SIZES])
                could[above] |= self._fit(slots[above], offer, size)
        return could

    def _fit(self, slots: Rows, offer: Column | Numbers, size: int) -> Mask:
        if offer.shape[1] < size or not len(slots):
            return np.zeros(len(slots), bool)
        cores, memory = self._columns["cpu"][slots], self._columns["memory"][slots]
        most = np.partition(offer, -size)[:, -size] if size > 1 else offer.max(axis=1)
        fit: Mask = (cores <= most[0]) & (memory <= most[1])
        if fit.any():
            offer = offer[:, (offer[0] >= cores.min()) & (offer[1] >= memory.min())]
            offer = offer[:, np.argsort(offer[0])]
            # For each number of cores, the most memory on a node with at least that many.
            with_cores = np.maximum.accumulate(np.append(offer[1], -1)[::-1])[::-1]
            steps = (with_cores[:-1] > with_cores[1:]).nonzero()[0]
            best = np.append(with_cores[steps], -1)
            fit &= best[offer[0][steps].searchsorted(cores)] >= memory
        return fit

    # Limits

    def _within_limits(self, slots: Rows, useful: Mask) -> Mask:
        """Those that the limits let act, and those whose turn at a limit might stop one of them."""
        rations, purse_of = self._rations, self._columns["purse"][slots]
        acting = useful.nonzero()[0]
        purses = self._purses(purse_of[acting])
        stopped = self._exceed(slots[acting], purses, rations.unused, behind=True)
        if rations.pledged_by:
            due = np.full(len(self._needs.purses.counts), math.inf)
            for number, purse in purses.items():
                times = [rations.pledged_by[each] for each in purse.accounts if each in rations.pledged_by]
                due[number] = max(times, default=math.inf)
            pledged = {number: purse for number, purse in purses.items() if due[number] < math.inf}
            overlap = self._cluster.now + self._needs.walltime[slots[acting]] > due[purse_of[acting]]
            stopped |= overlap & self._exceed(slots[acting], pledged, rations.until(math.inf), behind=True)
        useful[acting[stopped]] = False
        at_stake = {account for each in self._purses(purse_of[useful]).values() for account in each.accounts}
        rivals = np.zeros(len(self._needs.purses.counts), bool)
        for purse, number in self._needs.purses.numbers.items() if at_stake else ():
            rivals[number] = not at_stake.isdisjoint(purse.accounts)
        others = (rivals[purse_of] & ~useful).nonzero()[0]
        useful[others] = self._would_take_turn(slots[others])
        return useful

    def _would_take_turn(self, slots: Rows) -> Mask:
        purse_of, rations = self._columns["purse"][slots], self._rations
        purses = {
            number: purse
            for number, purse in self._purses(purse_of).items()
            if not rations.is_behind(purse.accounts, purse.resources)
        }
        elastic = np.isin(purse_of, [number for number, purse in purses.items() if purse.elastic])
        return elastic | self._exceed(slots, purses, rations.unused, behind=False)

    def _purses(self, numbers: Column) -> dict[int, Purse]:
        keys = self._needs.purses.keys
        return {
            each: keys[each] for each in np.bincount(numbers).nonzero()[0].tolist() if keys[each].accounts
        }

    def _exceed(self, slots: Rows, purses: dict[int, Purse], budget: Budget, *, behind: bool) -> Mask:
        """Which need more than the budget leaves in one of these purses, or are `behind` another's turn."""
        left = np.full((2, len(self._needs.purses.counts)), MAX_AMOUNT)
        for number, purse in purses.items():
            if budget.overrun(purse.accounts, dict(purse.others)) or (
                behind and self._rations.is_behind(purse.accounts, purse.resources)
            ):
                left[:, number] = -1
                continue
            for at, name in enumerate(_SIZES):
                if name in purse.resources:
                    amounts = (budget.left(each, name) for each in purse.accounts if name in each.limit.most)
                    left[at, number] = min(amounts)
        purse_of, sizes = self._columns["purse"][slots], self._columns["size"][slots]
        exceed: Mask = self._columns["cpu"][slots] > left[0][purse_of] // sizes
        exceed |= self._columns["memory"][slots] > left[1][purse_of] // sizes
        return exceed
