"""What can be said of a Job before it exists."""

from typing import NamedTuple

from berth.api.fields import InvalidError, Manifest
from berth.api.status import Reason
from berth.core import clauses, intake
from berth.core.backlog import Backlog
from berth.core.demand import Refused
from berth.core.request import resolve


class Review(NamedTuple):
    rejection: str | None
    warnings: list[str]


def review(manifest: Manifest, backlog: Backlog, now: float) -> Review:
    """It evaluates none of the job's own expressions, so its cost does not grow with theirs."""
    try:
        request = resolve(intake.submission_of(manifest), backlog.policy, now)
    except InvalidError as error:
        return Review(str(error), [])
    except Refused as refusal:
        rejected = refusal.reason is Reason.REJECTED
        return Review(refusal.message, []) if rejected else Review(None, [refusal.message])
    shape = backlog.line_key(request).shape
    warnings = [
        f"no node has the attribute {each['name']}"
        + (f"; did you mean {each['nearest']}?" if "nearest" in each else "")
        for each in clauses.unknown_attributes(shape)
    ]
    return Review(None, [*warnings, *filter(None, [shape.ambiguity(), request.demand.note])])
