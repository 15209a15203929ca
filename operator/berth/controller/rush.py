"""Puts paperwork off during a burst of starting or ending pods.

A status write or a deletion costs the API server more than a new pod does, and the kubelets need its
time too. So the order of the writer's queue is not enough.
"""

import asyncio
import math
import time

PODS_PER_SECOND = 50  # above this, it is a rush
LONGEST_SECONDS = 30.0  # after which paperwork goes at full speed again, or it would never catch up
PAUSE_SECONDS = 0.5
_MEMORY_SECONDS = 0.5  # of the moving average


class Rush:
    def __init__(self) -> None:
        self._rate = self._counted_at = self._began_at = 0.0

    def count(self, pods: int) -> None:
        now = time.monotonic()
        before = self._rate_at(now)
        if before <= PODS_PER_SECOND:
            self._began_at = now
        self._rate, self._counted_at = before + pods / _MEMORY_SECONDS, now

    async def give_way(self) -> None:
        """For work that should slow to a trickle."""
        if self.is_on():
            await asyncio.sleep(PAUSE_SECONDS)

    def is_on(self) -> bool:
        now = time.monotonic()
        return self._rate_at(now) > PODS_PER_SECOND and now - self._began_at < LONGEST_SECONDS

    def _rate_at(self, now: float) -> float:
        return self._rate * math.exp((self._counted_at - now) / _MEMORY_SECONDS)
