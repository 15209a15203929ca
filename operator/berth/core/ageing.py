"""When a line has waited long enough to go first.

Hours alone would be too slow behind a stream of short jobs, so waits are also measured in *turnovers*: one
is complete when as many cores have been given back as were in use.
"""

import math
from collections import deque
from collections.abc import Hashable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from berth.core.jobs import Job
    from berth.core.lines import Line

OVERDUE_AFTER = 48 * 3600.0
OVERDUE_TURNOVERS = 24
# A task that needs a whole node never finds a gap between small ones, so it is overdue sooner.
WHOLE_NODE_OVERDUE_AFTER = 4 * 3600.0
WHOLE_NODE_TURNOVERS = 3


class Peers:
    """Tasks of one user that do not age while one of them is being served."""

    __slots__ = ("__weakref__", "last_end", "running")

    def __init__(self) -> None:
        self.running = 0
        self.last_end = -math.inf

    def last_served(self, now: float) -> float:
        return now if self.running else self.last_end

    def end(self, now: float) -> None:
        self.running, self.last_end = self.running - 1, now


class Ageing:
    def __init__(self) -> None:
        self.seniors: dict[str, Peers] = {}  # by user: tasks that started as the oldest of those overdue
        self._alike: WeakValueDictionary[Hashable, Peers] = WeakValueDictionary()
        self._turnovers = deque([-math.inf] * OVERDUE_TURNOVERS, maxlen=OVERDUE_TURNOVERS)
        self._in_use = self._peak = self._given_back = 0
        self._whole_node_horizon = -math.inf

    def horizons(self, now: float) -> tuple[float, float]:
        """A wait that began before this is overdue: for most lines, and for those that need whole nodes."""
        horizon = max(now - OVERDUE_AFTER, self._turnovers[0])
        return horizon, max(horizon, self._whole_node_horizon)

    def overtake(self, now: float) -> None:
        """A small task has started. Where all tasks take whole nodes, none is at a disadvantage."""
        self._whole_node_horizon = max(now - WHOLE_NODE_OVERDUE_AFTER, self._turnovers[-WHOLE_NODE_TURNOVERS])

    def last_served(self, line: "Line", now: float) -> float:
        """When a task like the line's last ran."""
        job = line.batches[0].job
        peers = job.peers or self.peers_of(job)
        return max(line.last_start, peers.last_served(now))

    def peers_of(self, job: "Job") -> Peers:
        """Its user's jobs that ask for the same thing. Unlike a line, they outlast a change of policy."""
        if job.peers is None:
            job.peers = self._alike.setdefault(_kind(job), Peers())
        return job.peers

    def start(self, millicores: int) -> None:
        self._in_use += max(millicores, 1)

    def end(self, millicores: int, now: float) -> None:
        self._peak = max(self._peak, self._in_use)
        self._in_use -= max(millicores, 1)
        self._given_back += max(millicores, 1)
        if self._given_back >= self._peak:
            self._turnovers.append(now)
            self._peak = self._given_back = 0
            horizon = self.horizons(now)[0]
            self.seniors = {
                user: own for user, own in self.seniors.items() if own.last_served(now) >= horizon
            }


def _kind(job: "Job") -> Hashable:
    if (submission := job.submission) is None:
        return job.uid
    spec = submission.spec
    return (
        *(submission.user, job.namespace, submission.size, submission.rules),
        *(spec.queue, spec.requirements, spec.nodes, spec.walltime, spec.exclusive),
        repr((spec.reservations, spec.attributes)),
    )
