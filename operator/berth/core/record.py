"""A job's status: written so that people can read it, and read back so that a restart repeats no work."""

from berth.api.fields import Manifest
from berth.api.indexes import Positions
from berth.api.status import ENDED, Reason, State
from berth.api.units import PODS, format_amount, format_time, parse_time
from berth.core.demand import Grant, Refused
from berth.core.jobs import History, Job

MAX_FAILED_RANGES = 1000
MAX_MESSAGE = 2000
_MAX_WITH_AVOID = 500  # beyond this many histories, the nodes to avoid are not kept across a restart
_LATEST = ("queue", "nodes", "granted", "choice")


def state_of(job: Job) -> State:
    if job.state:
        return job.state
    if job.running:
        return State.RUNNING
    return State.SUSPENDED if job.suspended else State.WAITING


def status_of(
    job: Job, diagnosis: Manifest | None, estimate: float | None, conditions: list[Manifest], now: float
) -> Manifest:
    """A status.JobStatus. `conditions` are the last ones written, whose times are kept."""
    state = state_of(job)
    reason, message = summary_of(job, state, diagnosis)
    message = message[:MAX_MESSAGE]
    failed = len(job.finished) - job.succeeded
    times = {
        "estimatedStart": estimate,
        "startTime": job.first_start,
        "lastStartTime": job.last_start if job.last_start != job.first_start else None,
        "completionTime": job.ended_at,
    }
    status = {
        "state": state.value,
        "reason": reason,
        "message": message,
        "observedGeneration": job.generation,
        "diagnosis": diagnosis,
        "conditions": _conditions(job, state, reason, message, conditions, now),
        "tasks": {
            "total": len(job.array),
            "running": len(job.running),
            "succeeded": job.succeeded,
            "failed": failed,
        },
        **{field: job.latest.get(field) for field in _LATEST},
        **({"granted": _granted(job.latest["grant"])} if "grant" in job.latest else {}),
        **{field: format_time(time) for field, time in times.items() if time is not None},
        "array": job.written_array,
        "finishedIndexes": job.array.format(job.finished),
        "failedIndexes": job.array.format(job.failed, MAX_FAILED_RANGES),
        "retrying": _retrying(job) if not job.state else None,
        "failure": job.failure,
        "disruption": job.disruption and job.disruption[:MAX_MESSAGE],
        "dependencies": {name: outcome.value for name, outcome in job.dependencies.items()},
    }
    return {field: value for field, value in status.items() if value}


def _granted(grant: Grant) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in grant.amounts.items() if name != PODS}


def summary_of(job: Job, state: State, diagnosis: Manifest | None) -> tuple[str | None, str]:
    total = len(job.array)
    note = f"; {job.latest['note']}" if job.latest.get("note") else ""
    if state is State.FAILED and job.verdict:
        return job.verdict.reason.value, job.verdict.message
    if state is State.FAILED and job.failure:
        count = f"{len(job.finished) - job.succeeded} of {total} tasks failed; " if total > 1 else ""
        return job.failure["reason"], count + job.failure["message"]
    if state is State.WAITING and diagnosis:
        return diagnosis["reason"], diagnosis["verdict"]
    if total > 1:
        progress = f"{job.succeeded} of {total} tasks succeeded" + (
            f", {len(job.running)} run" if job.running else ""
        )
    elif job.running:
        nodes = job.latest.get("nodes", [])
        progress = f"runs on {', '.join(nodes[:5])}" + (", ..." if len(nodes) > 5 else "")
    else:
        progress = state.value.lower()
    if state is State.RUNNING and diagnosis:
        verdict = diagnosis["verdict"]
        return diagnosis["reason"], f"{progress}; {verdict}{'' if note in verdict else note}"
    return None, progress + note


def _conditions(
    job: Job, state: State, reason: str | None, message: str, before: list[Manifest], now: float
) -> list[Manifest]:
    placed = bool(job.running) or (job.first_start is not None and state in ENDED)
    wanted = [
        ("Scheduled", True, "Placed", "") if placed else ("Scheduled", False, reason or state.value, message)
    ]
    if state in ENDED:
        wanted.append(
            ("Complete" if state is State.SUCCEEDED else "Failed", True, reason or state.value, message)
        )
    return [condition(*each, job.generation, before, now) for each in wanted]


def condition(
    kind: str,
    holds: bool,
    reason: str,
    message: str,
    generation: int | None,
    before: list[Manifest],
    now: float,
) -> Manifest:
    """A status.Condition, which keeps its time from `before` unless it has turned."""
    same = (each for each in before if (each.get("type"), each.get("status")) == (kind, str(holds)))
    since = next(same, {}).get("lastTransitionTime") or format_time(now)
    written = {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
    }
    return written | ({"observedGeneration": generation} if generation else {})


def _retrying(job: Job) -> list[Manifest]:
    keep_avoid = len(set(job.histories.values())) <= _MAX_WITH_AVOID
    groups: dict[History, Positions] = {}
    for position, history in sorted(job.histories.items()):
        groups.setdefault(history if keep_avoid else history._replace(avoid=()), Positions()).add(
            position, position + 1
        )
    return [
        {"indexes": job.array.format(positions), "attempts": history.attempts, "failures": history.failures}
        | {"requeues": history.requeues, "memoryKills": history.memory_kills, "avoid": list(history.avoid)}
        for history, positions in groups.items()
    ]


def restore(job: Job, status: Manifest) -> None:
    """Take up a new Job object where its status left off. One that cannot be read runs nothing."""
    try:
        _restore(job, status)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        job.finished, job.failed, job.histories, job.succeeded = Positions(), Positions(), {}, 0
        job.verdict = Refused(Reason.INVALID, f"status: the record of what has run cannot be read: {error}")
    job.queue_unfinished()


def _restore(job: Job, status: Manifest) -> None:
    if not status:
        return
    job.set_tasks(status.get("array"))
    job.finished = job.array.parse(status.get("finishedIndexes", ""))
    job.failed = job.array.parse(status.get("failedIndexes", ""))
    job.succeeded = int(status.get("tasks", {}).get("succeeded", 0))
    for group in status.get("retrying", ()):
        counts = (group.get(field, 0) for field in ("failures", "requeues", "memoryKills"))
        history = History._make((group["attempts"], *counts, tuple(group.get("avoid", ()))))
        for start, stop in job.array.parse(group["indexes"]).runs():
            job.histories.update(dict.fromkeys(range(start, stop), history))
    job.failure, job.disruption = status.get("failure"), status.get("disruption")
    job.dependencies = {name: State(outcome) for name, outcome in status.get("dependencies", {}).items()}
    job.latest = {field: status[field] for field in _LATEST if field in status}
    job.first_start, job.last_start, job.ended_at = (
        parse_time(status[field]) if field in status else None
        for field in ("startTime", "lastStartTime", "completionTime")
    )
    job.last_start = job.last_start or job.first_start
    if status.get("state") in ENDED:
        job.state = State(status["state"])
        if job.state is State.FAILED and job.waiting:
            job.verdict = Refused(Reason(status["reason"]), status.get("message", ""))
