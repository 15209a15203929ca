"""Berth from Python: build a job, submit it, wait for it, and ask why. See docs/python.md.

The command line runs on the modules here too, so these names are loaded only when someone asks for them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from berth.api.job import JobSpec
    from berth.api.status import JobStatus, Reason, State
    from berth.client.building import build
    from berth.client.session import Berth, Job
    from berth.client.why import Forecast
    from berth.errors import BerthError

__all__ = ["Berth", "BerthError", "Forecast", "Job", "JobSpec", "JobStatus", "Reason", "State", "build"]

_HOMES = {
    "Berth": "berth.client.session",
    "BerthError": "berth.errors",
    "Forecast": "berth.client.why",
    "Job": "berth.client.session",
    "JobSpec": "berth.api.job",
    "JobStatus": "berth.api.status",
    "Reason": "berth.api.status",
    "State": "berth.api.status",
    "build": "berth.client.building",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)
