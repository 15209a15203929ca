"""Reads the ConfigMap in which the operator keeps usage and shows its holds. `names` gives the format."""

import json
import math
from typing import Any, NamedTuple

from berth.api import names


class SavedHold(NamedTuple):
    namespace: str
    job: str
    start: float
    nodes: list[str]


class SavedState(NamedTuple):
    time: float  # at which `users` was true
    users: dict[str, float]  # decayed cores
    holds: list[SavedHold]


def is_state(config_map: dict[str, Any]) -> bool:
    return bool(config_map["metadata"].get("name") == names.STATE_NAME)


def read_state(config_map: dict[str, Any]) -> SavedState:
    """Raises ValueError."""
    data = config_map.get("data") or {}
    try:
        usage, holds = json.loads(data.get("usage") or "{}"), json.loads(data.get("holds") or "[]")
        return SavedState(
            _amount(usage.get("time", 0)),
            {user: _amount(cores) for user, cores in usage.get("users", {}).items()},
            [
                SavedHold(
                    str(hold["namespace"]),
                    str(hold["job"]),
                    _amount(hold["start"]),
                    [*map(str, hold["nodes"])],
                )
                for hold in holds
            ],
        )
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("its usage or holds are not as Berth writes them") from None


def _amount(written: Any) -> float:
    if not 0 <= (amount := float(written)) < math.inf:
        raise ValueError(written)
    return amount
