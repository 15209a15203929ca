"""Which line goes next: queue priority first, then fifo or fair.

Each user's lines are sorted among themselves, and users compete with their first. So a job's own `priority`
can only put its owner's other jobs back, and a start moves one entry rather than all of that user's.
"""

import heapq
import math
from collections.abc import Iterable

from berth.core.cluster import UNKNOWN_RUNTIME
from berth.core.lines import Line
from berth.core.usage import Usage

OVERDUE_AFTER = 36 * 3600.0  # in fair order, lines that have waited this long go first, oldest first

_Arrival = tuple[float, int, int]
_Standing = tuple[bool, float, _Arrival]  # whether it goes by cost; the cost, or else its age; the tie-break
_Entry = tuple[int, int, _Standing, Line]


class Order:
    def __init__(self, lines: Iterable[Line], usage: Usage, fair: bool, now: float) -> None:
        self._usage, self._fair, self._now = usage, fair, now
        self._lines: dict[str, list[_Entry]] = {}
        for line in lines:
            self._lines.setdefault(line.owner.user, []).append(self._entry(line))
        self.users = len(self._lines)
        for entries in self._lines.values():
            heapq.heapify(entries)
        self._turns = [self._turn(user) for user in self._lines]
        heapq.heapify(self._turns)

    def first(self) -> Line | None:
        return self._lines[self._turns[0][-1]][0][-1] if self._turns else None

    def advance(self, *, again: bool) -> None:
        """Be done with the first line; with `again`, it takes a new place for its next task."""
        user = self._turns[0][-1]
        entries = self._lines[user]
        line = heapq.heappop(entries)[-1]
        if again:
            heapq.heappush(entries, self._entry(line))
        if entries:
            heapq.heapreplace(self._turns, self._turn(user))
        else:
            heapq.heappop(self._turns)

    def _entry(self, line: Line) -> _Entry:
        arrival, since = line.batches[0].arrival, line.waiting_since
        if not self._fair:
            standing = False, 0.0, arrival
        elif self._now - since >= OVERDUE_AFTER:
            standing = False, since, arrival
        else:
            standing = True, (line.walltime or UNKNOWN_RUNTIME) / math.sqrt(line.shape.share), arrival
        return -line.shape.queue.priority, -line.priority, standing, line

    def _turn(self, user: str) -> tuple[int, _Standing, str]:
        queue_priority, _, (by_cost, cost, arrival), _ = self._lines[user][0]
        if by_cost:
            # Running cores count at once, so that equal users take turns on an empty cluster.
            cost *= math.sqrt(1 + (self._usage.decayed(user, self._now) + self._usage.running(user)) / 2)
        return queue_priority, (by_cost, cost, arrival), user
