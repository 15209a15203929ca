"""Which line goes next: queue priority first, then fifo or fair.

Each user's lines are sorted among themselves, and users compete with their first. So a job's own `priority`
can only put its owner's other jobs back, and a start moves one entry rather than all of that user's.

In fair order old holds go first, then overdue lines, and then the cheapest: the shortest and widest tasks of
the users who have had least.
"""

import heapq
from collections.abc import Iterable, Iterator

from berth.api.units import CORE, CPU
from berth.core.cluster import UNKNOWN_RUNTIME
from berth.core.lines import Line
from berth.core.running import Running
from berth.core.usage import HALF_LIFE

HOLD_KEPT_AFTER = 8 * 3600.0
_WIDTH_POWER = 1 / 4  # narrow tasks can backfill, so wide ones have more need of the front
_USAGE_POWER = 1 / 3
_RUNNING_WEIGHT = 1 / 4  # running cores count at once, so that equal users take turns on an empty cluster

_KEPT, _OVERDUE, _BY_COST = range(3)

# Queue priority, whether it has no kept hold, job priority, class, time or cost, arrival, cost, the line.
_Entry = tuple[int, bool, int, int, float, tuple[object, ...], float, Line]
_Turn = tuple[int, int, float, tuple[object, ...], str]


class Order:
    def __init__(self, lines: Iterable[Line], running: Running, fair: bool, now: float) -> None:
        self._usage, self._ageing, self._now = running.usage, running.ageing, now
        self._horizon = self._ageing.horizon(now)
        self._everyone = 1 + self._usage.of_everyone(now)
        self._decayed: dict[str, float] = {}
        self._entry = self._fair_entry if fair else _fifo_entry
        self._lines: dict[str, list[_Entry]] = {}
        for line in lines:
            user = line.owner.user
            if user in self._lines:
                heapq.heappush(self._lines[user], self._entry(line))
            else:
                self._decayed[user] = self._usage.decayed(user, now) if fair else 0
                self._lines[user] = [self._entry(line)]
        self._turns = sorted(map(self._turn, self._lines))

    def __iter__(self) -> Iterator[Line]:
        """The lines that are not done with, in no order."""
        return (entry[-1] for entries in self._lines.values() for entry in entries)

    def first(self) -> Line | None:
        return self._lines[self._turns[0][-1]][0][-1] if self._turns else None

    def advance(self, *, started: bool) -> None:
        """Be done with the first line. One that has started a task takes a new place for its next."""
        _, rank, _, _, user = self._turns[0]
        entries = self._lines[user]
        line = heapq.heappop(entries)[-1]
        if started and rank != _BY_COST:
            self._ageing.jumped_at[user] = self._now
        if started and line.batches:
            heapq.heappush(entries, self._entry(line))
        if entries:
            heapq.heapreplace(self._turns, self._turn(user))
        else:
            heapq.heappop(self._turns)

    def _fair_entry(self, line: Line) -> _Entry:
        shape, now = line.shape, self._now
        cores = max(line.least_charge.get(CPU, 0) / CORE, 1)
        # Short tasks are no way round fair share: to a user of the whole cluster, every task is a day long.
        floor = HALF_LIFE * (self._decayed[line.owner.user] - cores) / self._everyone / shape.share
        cost = max((line.walltime or UNKNOWN_RUNTIME) / cores**_WIDTH_POWER, floor)
        since = self._ageing.waiting_since(line, now)
        if now - HOLD_KEPT_AFTER >= max(since, line.held_since):
            rank, measure = _KEPT, line.held_since
        else:
            rank, measure = (_OVERDUE, since) if since < self._horizon else (_BY_COST, cost)
        arrival = line.batches[0].arrival
        return -shape.queue.priority, rank != _KEPT, -line.priority, rank, measure, arrival, cost, line

    def _turn(self, user: str) -> _Turn:
        queue_priority, _, _, rank, measure, arrival, cost, line = self._lines[user][0]
        if rank == _OVERDUE:
            # One user's overdue lines jump the queue one at a time, however many there are.
            measure = max(measure, self._ageing.jumped_at.get(user, measure))
            rank = _OVERDUE if measure < self._horizon else _BY_COST
        if rank == _BY_COST and cost:
            cores = (1 - _RUNNING_WEIGHT) * self._decayed[user] + _RUNNING_WEIGHT * self._usage.running(user)
            measure = cost * ((1 + cores) / line.shape.share) ** _USAGE_POWER
        return queue_priority, rank, measure, arrival, user


def _fifo_entry(line: Line) -> _Entry:
    return -line.shape.queue.priority, True, -line.priority, _BY_COST, 0, line.batches[0].arrival, 0, line
