"""Like tasks wait in one line. If its first cannot start, none can, so a pass costs by lines, not tasks."""

import math
from bisect import bisect_left, insort
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from berth.api.status import Reason
from berth.api.units import shared
from berth.core.jobs import Batch
from berth.core.limits import Overrun, Owner, accounts_of, task_charge
from berth.core.shapes import Shape

if TYPE_CHECKING:
    from berth.core.holds import Hold

_ARRIVAL = attrgetter("arrival")
_NO_LIMITS: frozenset[Overrun] = frozenset()


class LineKey(NamedTuple):
    shape: Shape
    owner: Owner
    walltime: float | None
    size: int  # nodes for each task
    priority: int
    avoid: tuple[str, ...]  # nodes on which these tasks have failed


class Line:
    __slots__ = (
        *("key", "shape", "owner", "walltime", "size", "priority", "avoid", "accounts", "least_charge"),
        *("batches", "last_start", "slot", "parked", "whole_node", "reason", "judged_on", "overrun"),
        *("stopped_by", "hold", "held_since", "stalls", "no_hold_before", "lent_until"),
    )

    def __init__(self, key: LineKey) -> None:
        self.key = key
        self.shape, self.owner, self.walltime, self.size, self.priority, self.avoid = key
        self.accounts = accounts_of(self.shape.limits, self.owner)
        self.least_charge = shared(task_charge([self.shape.least.amounts], self.shape.counters, self.size))
        self.batches: list[Batch] = []
        self.last_start = -math.inf
        self.slot = -1  # in the lineup
        self.parked = False
        # How its last turn went.
        self.reason: Reason | None = None
        self.judged_on = -1  # the state of the hosts when its reason was last worked out
        self.whole_node = False
        self.overrun: Overrun | None = None
        self.stopped_by: frozenset[Overrun] = _NO_LIMITS  # every limit that its first task has waited at
        self.hold: Hold | None = None
        self.held_since = math.inf
        self.lent_until = 0.0  # when the tasks end that backfilled on its hold's part of a limit
        self.stalls = 0  # holds that it gave up for lack of progress
        self.no_hold_before = 0.0

    def add(self, batch: Batch) -> None:
        insort(self.batches, batch, key=_ARRIVAL)
        if batch.job.last_start is not None:
            self.last_start = max(self.last_start, batch.job.last_start)
        if (former := batch.headed) and self.batches[0] is batch and not self.hold:
            # Neither an edit nor a change of policy makes a hold young again.
            self.hold, self.held_since = former.hold, former.held_since
            self.whole_node = former.whole_node
            self.stalls, self.no_hold_before = former.stalls, former.no_hold_before
        batch.forget_former_line()
        batch.line = self

    def remove(self, batch: Batch) -> None:
        batch.headed = self if self.batches[0] is batch else None
        del self.batches[bisect_left(self.batches, batch.arrival, key=_ARRIVAL)]
        batch.line = None
