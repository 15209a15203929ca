"""How long a line has gone unserved, and when that is long enough for it to go first.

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
OVERDUE_TURNOVERS = 12


class Peers:
    """One user's jobs that ask for the same thing. Unlike a line, they outlast a change of policy."""

    __slots__ = ("__weakref__", "last_end", "running")

    def __init__(self) -> None:
        self.running = 0
        self.last_end = -math.inf


class Ageing:
    def __init__(self) -> None:
        self.jumped_at: dict[str, float] = {}  # when each user last started a task for being overdue
        self._peers: WeakValueDictionary[Hashable, Peers] = WeakValueDictionary()
        self._turnovers = deque([-math.inf], maxlen=OVERDUE_TURNOVERS)
        self._in_use = self._peak = self._given_back = 0

    def horizon(self, now: float) -> float:
        """A wait that began before this is overdue."""
        return max(now - OVERDUE_AFTER, self._turnovers[0])

    def waiting_since(self, line: "Line", now: float) -> float:
        """A line does not age while a like task runs, so that a backlog cannot shut newcomers out."""
        job = line.batches[0].job
        peers = job.peers or self.peers_of(job)
        return now if peers.running else max(job.ready_at, line.last_start, peers.last_end)

    def peers_of(self, job: "Job") -> Peers:
        if job.peers is None:
            job.peers = self._peers.setdefault(_kind(job), Peers())
        return job.peers

    def start(self, peers: Peers, millicores: int) -> None:
        peers.running += 1
        self._in_use += max(millicores, 1)

    def end(self, peers: Peers, millicores: int, now: float) -> None:
        peers.running, peers.last_end = peers.running - 1, now
        self._peak = max(self._peak, self._in_use)
        self._in_use -= max(millicores, 1)
        self._given_back += max(millicores, 1)
        if self._given_back >= self._peak:
            self._turnovers.append(now)
            self._peak = self._given_back = 0
            horizon = self.horizon(now)
            self.jumped_at = {user: at for user, at in self.jumped_at.items() if at >= horizon}


def _kind(job: "Job") -> Hashable:
    if (submission := job.submission) is None:
        return job.uid
    spec = submission.spec
    return (
        *(submission.user, job.namespace, submission.size, submission.rules),
        *(spec.queue, spec.requirements, spec.nodes, spec.walltime, spec.exclusive),
        repr((spec.reservations, spec.attributes)),
    )
