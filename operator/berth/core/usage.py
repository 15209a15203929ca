"""Each user's recent use of cores, which fades by half in a day."""

import math
from dataclasses import dataclass

from berth.api.units import CORE

HALF_LIFE = 86400.0
_NEGLIGIBLE = 1e-3


@dataclass(slots=True)
class _Use:
    decayed: float
    at: float
    millicores: int = 0

    def decayed_at(self, now: float) -> float:
        kept: float = 0.5 ** (max(now - self.at, 0) / HALF_LIFE)
        return kept * self.decayed + (1 - kept) * self.millicores / CORE

    def add(self, millicores: int, now: float) -> None:
        self.decayed, self.at = self.decayed_at(now), max(now, self.at)
        self.millicores += millicores


class Usage:
    def __init__(self) -> None:
        self._users: dict[str, _Use] = {}
        self._everyone = _Use(0, -math.inf)

    def add(self, user: str, millicores: int, now: float) -> None:
        """From now on the user has this many more, or fewer, running."""
        if user not in self._users:
            self._users[user] = _Use(0, now)
        self._users[user].add(millicores, now)
        self._everyone.add(millicores, now)

    def decayed(self, user: str, now: float) -> float:
        """The cores that the user has had, as an average weighted towards the present."""
        return self._users[user].decayed_at(now) if user in self._users else 0.0

    def of_everyone(self, now: float) -> float:
        return self._everyone.decayed_at(now)

    def running(self, user: str) -> float:
        return self._users[user].millicores / CORE if user in self._users else 0.0

    def record(self, now: float) -> dict[str, float]:
        """Every user's decayed cores. Those who have faded away are forgotten."""
        self._users = {
            user: use
            for user, use in self._users.items()
            if use.millicores or use.decayed_at(now) > _NEGLIGIBLE
        }
        return {user: use.decayed_at(now) for user, use in self._users.items()}

    def restore(self, record: dict[str, float], at: float) -> None:
        """Call it before any running attempt is counted."""
        self._users = {user: _Use(decayed, at) for user, decayed in record.items()}
        self._everyone = _Use(sum(record.values()), at)
