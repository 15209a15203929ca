"""NodeReservations: the times at which nodes are kept from a job."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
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
    _known: tuple[float, Window] = (math.inf, _NEVER)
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
        asked, window = self._known
        if not asked <= time < window.closes:
            after = datetime.fromtimestamp(time - self.duration, ZoneInfo(self.zone))
            opening = next(CronSim(self.schedule, after), None)
            window = Window(opening.timestamp(), opening.timestamp() + self.duration) if opening else _NEVER
            self._known = time, window
        return window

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
