"""What an update changes in a Job, and which changes the Job's progress still allows."""

import json

from berth.api.fields import InvalidError, Manifest
from berth.api.job import FIXED_ONCE_STARTED, JobSpec
from berth.api.status import ENDED

IDENTITY = ("user", "groups")
_TTL = "ttlSecondsAfterFinished"
# These only stop or tidy up a job, so no fault elsewhere in it may stand in their way.
CONTROLS = frozenset({"cancel", "suspend", _TTL})

_DEFAULTS = {field.alias: field.default for field in JobSpec.model_fields.values() if not field.is_required()}


def changed_fields(old: Manifest, new: Manifest) -> set[str]:
    """Of two specs. Spelling out a default is no change."""
    return {field for field in old.keys() | new.keys() if _text(old, field) != _text(new, field)}


def check_progress(status: Manifest, changed: set[str]) -> None:
    """Raises InvalidError."""
    if status.get("state") in ENDED and (late := changed - {_TTL}):
        raise InvalidError(
            f"spec.{min(late)}: the job has ended ({status['state']}), and only {_TTL} can change now. "
            "To run it again, delete it or submit it under another name"
        )
    if status.get("startTime") and (fixed := changed.intersection(FIXED_ONCE_STARTED)):
        raise InvalidError(f"spec.{min(fixed)}: cannot change once the job has started")


def _text(spec: Manifest, field: str) -> str:
    """Python holds True equal to 1, which an expression does not."""
    value = spec.get(field)
    return json.dumps(_DEFAULTS.get(field) if value is None else value, sort_keys=True)
