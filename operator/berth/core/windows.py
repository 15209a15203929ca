"""NodeReservations: the times at which nodes are kept from a job."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from cronsim import CronSim

from berth.core.ads import JobAd, judge_job
from berth.core.cluster import Cluster, Mask
from berth.core.selectors import Selector, selects
from berth.expressions import is_true

LEAD_TIME = 3600.0  # a job with no walltime does not start this close to a window
_WINDOWS_SEARCHED = 100
_WINDOWS_KEPT = 1000
_CLOSES = attrgetter("closes")


class Window(NamedTuple):
    opens: float
    closes: float


_NEVER = Window(math.inf, math.inf)


@dataclass(eq=False)
class Reservation:
    name: str
    selector: Selector
    allows: str | None = None
    opens: float = -math.inf
    duration: float = math.inf
    schedule: str | None = None
    zone: str = "UTC"
    _known: list[Window] = field(default_factory=list)  # all of a schedule's, from `_known_from` on
    _known_from: float = math.inf
    _nodes: tuple[int, Mask] = field(default_factory=lambda: (-1, np.empty(0, bool)))

    @property
    def standing(self) -> bool:
        return not self.schedule and self.opens == -math.inf

    def admits(self, ad: JobAd, now: float) -> bool:
        return self.allows is not None and is_true(judge_job(self.allows, ad, now))

    def nodes(self, cluster: Cluster) -> Mask:
        if self._nodes[0] != cluster.host_changes.end:
            selected = [selects(self.selector, node.host.facts.labels) for node in cluster.nodes]
            self._nodes = cluster.host_changes.end, np.array(selected, bool)
        return self._nodes[1]

    def window(self, time: float) -> Window:
        """The one that is open at this time, or else the next."""
        if not self.schedule:
            closes = math.inf if self.duration == math.inf else self.opens + self.duration
            return Window(self.opens, closes) if time < closes else _NEVER
        known = self._known
        if time < self._known_from or len(known) > _WINDOWS_KEPT:
            known.clear()
        if known and time >= known[-1].closes:
            known.append(self._after(known[-1].opens))
            if time >= known[-1].closes:
                known.clear()
        if not known:
            self._known_from = time
            known.append(self._after(time - self.duration))
        return known[min(bisect_right(known, time, key=_CLOSES), len(known) - 1)]

    def _after(self, time: float) -> Window:
        assert self.schedule is not None
        opening = next(CronSim(self.schedule, datetime.fromtimestamp(time, ZoneInfo(self.zone))), None)
        return Window(opening.timestamp(), opening.timestamp() + self.duration) if opening else _NEVER

    def blocks(self, start: float, walltime: float | None) -> bool:
        return start + (walltime or LEAD_TIME) > self.window(start).opens


def clear_start(reservations: Iterable[Reservation], start: float, walltime: float | None) -> float:
    """The first time from `start` at which a run meets no window; infinity if none is in sight."""
    reservations = list(reservations)
    for _ in range(_WINDOWS_SEARCHED):
        if start == math.inf:
            break
        closings = [each.window(start).closes for each in reservations if each.blocks(start, walltime)]
        if not closings:
            return start
        start = max(closings)
    return math.inf
