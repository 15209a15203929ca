"""Like tasks wait in one line. If its first cannot start, none can, so a pass costs by lines, not tasks."""

from bisect import bisect_left, insort
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from berth.api.status import Reason
from berth.core.jobs import Batch
from berth.core.limits import Overrun, Owner, accounts_of, task_charge
from berth.core.shapes import Shape

if TYPE_CHECKING:
    from berth.core.holds import Hold

_ARRIVAL = attrgetter("arrival")


class LineKey(NamedTuple):
    shape: Shape
    owner: Owner
    walltime: float | None
    size: int  # nodes for each task
    priority: int
    avoid: tuple[str, ...]  # nodes on which these tasks have failed


class Line:
    def __init__(self, key: LineKey) -> None:
        self.key = key
        self.shape, self.owner, self.walltime, self.size, self.priority, self.avoid = key
        self.accounts = accounts_of(self.shape.limits, self.owner)
        self.least_charge = task_charge([self.shape.least.amounts], self.shape.counters, self.size)
        self.batches: list[Batch] = []
        self.last_start = 0.0
        # How its last turn went.
        self.reason: Reason | None = None
        self.overrun: Overrun | None = None
        self.hold: Hold | None = None
        self.stalls = 0  # holds that it gave up for lack of progress
        self.no_hold_before = 0.0

    @property
    def waiting_since(self) -> float:
        """A run of like jobs is as old as its last start, so that a backlog cannot shut newcomers out."""
        return max(self.batches[0].job.ready_at, self.last_start)

    def add(self, batch: Batch) -> None:
        insort(self.batches, batch, key=_ARRIVAL)
        self.last_start = max(self.last_start, batch.job.last_start or 0)
        batch.line = self

    def remove(self, batch: Batch) -> None:
        del self.batches[bisect_left(self.batches, batch.arrival, key=_ARRIVAL)]
        batch.line = None
