"""What Berth writes on a pod so that anyone, above all a restarted operator, can count it as placed."""

import sys
from functools import lru_cache
from typing import NamedTuple

import orjson

from berth.api import names, pods
from berth.api.fields import Manifest
from berth.api.units import CPU, MAX_AMOUNT, MEMORY, Amounts, shared
from berth.core.demand import Grant
from berth.core.jobs import Attempt, Job
from berth.core.limits import Owner
from berth.core.nodes import Occupant
from berth.core.pod_rules import occupant_of


class Mark(NamedTuple):
    """The fields of the placement annotation. Whoever may edit the pod may edit them, so none is trusted."""

    node: str
    size: int
    queue: str
    started: float
    walltime: float | None
    exclusive: bool
    charge: Amounts
    counters: Amounts


class Member(NamedTuple):
    """Which pod of which attempt."""

    job_uid: str
    task_index: int
    attempt: int
    rank: int
    job_name: str


def annotations_for(attempt: Attempt, rank: int) -> dict[str, str]:
    occupant = attempt.occupants[rank]
    mark = Mark(
        node=occupant.node,
        size=len(attempt.occupants),
        queue=attempt.owner.queue,
        started=round(attempt.started),
        walltime=attempt.walltime,
        exclusive=occupant.exclusive,
        charge=occupant.amounts,
        counters=attempt.counters,
    )
    return {
        names.ATTEMPT_ANNOTATION: str(attempt.number),
        names.MEMBER_ANNOTATION: str(rank),
        names.PLACEMENT_ANNOTATION: orjson.dumps(mark._asdict()).decode(),
    }


def mark_of(pod: Manifest) -> Mark | None:
    text = (pod["metadata"].get("annotations") or {}).get(names.PLACEMENT_ANNOTATION)
    return None if text is None else _read_mark(text, pod["spec"].get("nodeName"))


@lru_cache(maxsize=16)  # each pod's is read several times in a row
def _read_mark(text: str, bound_to: str | None) -> Mark | None:
    try:
        written = orjson.loads(text)
        return Mark(
            node=bound_to or str(written["node"]),
            size=int(written["size"]),
            queue=sys.intern(str(written["queue"])),
            started=int(written["started"]),
            walltime=max(int(written["walltime"]), 1) if written["walltime"] else None,
            exclusive=written["exclusive"] is True,
            charge=_amounts(*written["charge"].items()),
            counters=_amounts(*written["counters"].items()),
        )
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        return None


@lru_cache(maxsize=256)
def _amounts(*written: tuple[str, int]) -> Amounts:
    return shared({name: min(max(int(amount), 0), MAX_AMOUNT) for name, amount in written})


def member_of(pod: Manifest) -> Member | None:
    """None unless a Berth Job owns the pod."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("apiVersion") == names.API_VERSION and owner.get("kind") == "Job":
            try:
                annotations = metadata["annotations"]
                attempt, rank = annotations[names.ATTEMPT_ANNOTATION], annotations[names.MEMBER_ANNOTATION]
                index = metadata["labels"][names.INDEX_LABEL]
                return Member(owner["uid"], int(index), int(attempt), int(rank), owner["name"])
            except (KeyError, ValueError):
                return None
    return None


def marked_occupant(pod: Manifest, mark: Mark | None, now: float) -> Occupant:
    """A pod at its requests or at what Berth charged for it, whichever is more."""
    occupant = occupant_of(pod, now)
    if mark:
        occupant.node, occupant.exclusive = sys.intern(mark.node), mark.exclusive
        if occupant.amounts != mark.charge:
            occupant.amounts = shared(pods.largest(occupant.amounts, mark.charge))
    return occupant


def attempt_of(job: Job, members: list[Manifest], now: float) -> Attempt | None:
    """The attempt that these pods, in rank order, belong to. None if the job's record has it as ended."""
    member, marks = member_of(members[0]), [mark for pod in members if (mark := mark_of(pod))]
    if len(marks) < len(members) or job.state:
        return None
    try:
        position = job.array.position_of(member.task_index) if member else 0
    except ValueError:
        return None
    number, ended = member.attempt if member else 1, job.histories.get(position)
    if position in job.finished or position in job.running or (ended and number <= ended.attempts):
        return None
    mark, requests = marks[0], shared(pods.requests_of(members[0]["spec"]))
    return Attempt(
        job=job,
        position=position,
        number=number,
        owner=Owner(
            job.submission.user if job.submission else f"namespace:{job.namespace}", job.namespace, mark.queue
        ),
        grant=Grant(requests.get(CPU, 0), requests.get(MEMORY, 0), mark.exclusive, requests),
        counters=mark.counters,
        started=min(mark.started, now),
        walltime=mark.walltime,
        occupants=[marked_occupant(pod, each, now) for pod, each in zip(members, marks, strict=True)],
    )
