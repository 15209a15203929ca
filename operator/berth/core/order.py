"""Which line goes next: queue priority first, then fifo or fair.

Each user's lines are sorted among themselves, and users compete with their first. So a job's own `priority`
can only put its owner's other jobs back, and a start moves one entry rather than all of that user's.

In fair order old holds go first, then overdue lines, and then the cheapest: the shortest and widest tasks of
the users who have had least.
"""

import heapq
from collections.abc import Container, Iterator
from itertools import islice

from berth.api.units import CORE, CPU
from berth.core.ageing import Peers
from berth.core.cluster import UNKNOWN_RUNTIME
from berth.core.jobs import Attempt
from berth.core.lines import Line
from berth.core.lineup import BY_COST, KEPT, OVERDUE, Entry, Lineup
from berth.core.running import Running
from berth.core.usage import HALF_LIFE

HOLD_KEPT_AFTER = 8 * 3600.0
# Age alone would put a standing backlog first for ever, so a backlog's counts from when it was last served.
BACKLOG = 32  # waiting tasks of one user, above which they are a backlog
SERVED_FOR = 3600.0  # after a like task has ended, a line of fewer is not overdue for this long
_WIDTH_POWER = 1 / 4  # narrow tasks can backfill, so wide ones have more need of the front
_USAGE_POWER = 1 / 3
_RUNNING_WEIGHT = 1 / 4  # running cores count at once, so that equal users take turns on an empty cluster

_Turn = tuple[int, int, float, tuple[object, ...], str]


class _Own:
    """One user's lines in one pass. They are drawn from the lineup only as they are needed."""

    __slots__ = ("decayed", "frontier", "has_backlog", "heap", "passed_over", "rest")

    def __init__(self, rest: Iterator[int], decayed: float) -> None:
        self.rest, self.decayed = rest, decayed
        self.heap: list[Entry] = []
        self.frontier: Entry | None = None  # nothing in `rest` comes before this
        self.passed_over = 0
        self.has_backlog: bool | None = None  # worked out when first needed


class Order:
    def __init__(self, lineup: Lineup, running: Running, fair: bool, now: float) -> None:
        self._lineup, self._fair, self._now = lineup, fair, now
        self._usage, self._ageing = running.usage, running.ageing
        self._horizons = self._ageing.horizons(now)
        lineup.promote(self._horizons)
        lineup.refresh(self._best_entry if fair else _fifo_entry, ages=fair)
        self.alive = lineup.filled.copy()  # by slot; whoever clears one takes that line out of the pass
        self._users = {
            user: _Own(filter(self.alive.__getitem__, slots), self._usage.decayed(user, now) if fair else 0)
            for user, slots in lineup.by_user.items()
        }
        self._drawn_early = set(lineup.holders) if fair else set()
        for line in self._drawn_early:
            heapq.heappush(self._users[line.owner.user].heap, self._entry(line))
        for own in self._users.values():
            self._draw(own)
        if fair and self._users:
            self._everyone = 1 + self._usage.of_everyone(now)
            self._least_share = min(own.heap[0][-1].shape.share for own in self._users.values())
        self._turns = sorted(map(self._turn, self._users))

    def firsts(self) -> Iterator[tuple[Line, int]]:
        """Each user's next line, with how many of theirs are left."""
        for *_, user in self._turns:
            own = self._users[user]
            yield own.heap[0][-1], len(self._lineup.by_user[user]) - own.passed_over

    def keep_only(self, users: Container[str]) -> None:
        """The others have no line left."""
        self._turns = sorted(turn for turn in self._turns if turn[-1] in users)

    def first(self) -> Line | None:
        while self._turns:
            line = self._users[self._turns[0][-1]].heap[0][-1]
            if self.alive[line.slot] and line.batches:
                return line
            self.advance(None)
        return None

    def advance(self, started: Attempt | None) -> None:
        """Be done with the first line. One that has started a task takes a new place for its next."""
        user = self._turns[0][-1]
        own = self._users[user]
        entry = heapq.heappop(own.heap)
        line = entry[-1]
        if started and entry[3] != BY_COST and not own.passed_over:
            started.seniors = self._ageing.seniors.setdefault(user, Peers())
            started.seniors.running += 1
        if started and line.batches:
            heapq.heappush(own.heap, self._entry(line))
        else:
            self.alive[line.slot] = 0
            own.passed_over += not started
        if entry is own.frontier:
            self._draw(own)
        if own.heap:
            heapq.heapreplace(self._turns, self._turn(user))
        else:
            heapq.heappop(self._turns)

    def _draw(self, own: _Own) -> None:
        for slot in own.rest:
            filed = self._lineup.entries[slot]
            line = filed[-1]
            if line in self._drawn_early or not line.batches:
                continue
            if filed[3] == OVERDUE and (entry := self._entry(line))[3] == BY_COST:
                heapq.heappush(own.heap, entry)
                continue
            heapq.heappush(own.heap, filed)
            own.frontier = filed
            return

    def _best_entry(self, line: Line, *, served: bool = False) -> Entry:
        batch = line.batches[0]
        overdue = not served and batch.job.ready_at < self._horizons[line.whole_node]
        rank, measure = (OVERDUE, batch.job.ready_at) if overdue else (BY_COST, _cost(line))
        return -line.shape.queue.priority, True, -line.priority, rank, measure, batch.arrival, line.slot, line

    def _entry(self, line: Line) -> Entry:
        """A line does not age while a like task runs, so that an array cannot shut newcomers out."""
        if not self._fair:
            return _fifo_entry(line)
        batch, served = line.batches[0], self._ageing.last_served(line, self._now)
        if self._now - HOLD_KEPT_AFTER >= max(served, line.held_since, batch.job.ready_at):
            return -line.shape.queue.priority, False, 0, KEPT, line.held_since, batch.arrival, line.slot, line
        lately = served >= self._horizons[line.whole_node] and self._has_backlog(line.owner.user)
        return self._best_entry(line, served=lately or self._now - served < SERVED_FOR)

    def _turn(self, user: str) -> _Turn:
        own = self._users[user]
        queue_priority, _, _, rank, measure, arrival, _, line = own.heap[0]
        if rank != BY_COST and self._has_backlog(user):
            served = self._ageing.last_served(line, self._now)
            if seniors := self._ageing.seniors.get(user):
                served = max(served, seniors.last_served(self._now))
            if served < (self._now - HOLD_KEPT_AFTER if rank == KEPT else self._horizons[line.whole_node]):
                measure = max(measure, served)
            else:
                rank, measure = BY_COST, _cost(line)
        if self._fair and rank == BY_COST:
            share = line.shape.share / self._least_share
            cores = (1 - _RUNNING_WEIGHT) * own.decayed + _RUNNING_WEIGHT * self._usage.running(user)
            # Short tasks are no way round fair share: to a user of half the cluster, all are a day long.
            floor = 2 * HALF_LIFE * (own.decayed - _cores(line)) / self._everyone / share
            cost = min(max(measure, floor), HALF_LIFE)
            measure = cost * (1 + cores / share) ** _USAGE_POWER
        return queue_priority, rank, measure, arrival, user

    def _has_backlog(self, user: str) -> bool:
        own = self._users[user]
        if own.has_backlog is None:
            slots = self._lineup.by_user[user]
            sizes = (len(batch) for slot in slots for batch in self._lineup.entries[slot][-1].batches)
            own.has_backlog = len(slots) > BACKLOG or sum(islice(sizes, BACKLOG + 1)) > BACKLOG
        return own.has_backlog


def _cores(line: Line) -> float:
    return max(line.least_charge.get(CPU, 0) / CORE, 1)


def _cost(line: Line) -> float:
    cost: float = (line.walltime or UNKNOWN_RUNTIME) / _cores(line) ** _WIDTH_POWER
    return cost


def _fifo_entry(line: Line) -> Entry:
    return (
        -line.shape.queue.priority,
        True,
        -line.priority,
        BY_COST,
        0,
        line.batches[0].arrival,
        line.slot,
        line,
    )
