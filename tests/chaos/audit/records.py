"""What must hold of a Job's status whenever it is written. `before` is the status that it replaces."""

from tests.chaos.audit.facts import ENDED, indexes
from tests.chaos.audit.placements import is_met, outcome_of

MAX_REQUEUES = 20


def _own_failures(job, index):
    return sum(each.failed_by_itself for each in job.attempts(index))


def _failed(status):
    return indexes(status.get("failedIndexes", ""))


def record_undone(world, job, before):
    if lost := indexes(before.get("finishedIndexes", "")) - job.finished:
        yield f"tasks {sorted(lost)} are no longer finished"
    if before.get("state") in ENDED and job.state != before["state"]:
        yield f"it went from {before['state']} to {job.state}"


def retry_spent(world, job, before):
    """Faults of the infrastructure spend none."""
    for group in job.status.get("retrying", ()):
        for index in indexes(group["indexes"]):
            if group.get("failures", 0) > (own := _own_failures(job, index)):
                yield f"task {index} is charged {group['failures']} failures, and had {own}"
    for index in _failed(job.status) - _failed(before):
        attempts, own = job.attempts(index), _own_failures(job, index)
        disrupted = len(attempts) - own
        gave_up = disrupted > MAX_REQUEUES or (disrupted and not job.spec.get("rerunnable", True))
        if own <= job.spec.get("retries", 0) and not gave_up:
            yield f"task {index} has failed for good after {own} failures of its own"


def unreported(world, job, before):
    lost = any(each["attempts"] > each.get("failures", 0) for each in job.status.get("retrying", ()))
    if lost and not (job.status.get("disruption") or job.spec.get("cancel")):
        yield "it has lost an attempt to the infrastructure, and does not say so"


def end_state(world, job, before):
    failed, finished = _failed(job.status), job.finished
    for index in finished - indexes(before.get("finishedIndexes", "")):
        successes = [each for each in job.attempts(index) if each.succeeded]
        if index not in failed and not successes:
            yield f"task {index} is recorded as a success, and had none"
        if index in failed and any(each.spoke_in_time and not each.pods[0].late for each in successes):
            yield f"task {index} is recorded as failed, and succeeded"
    if job.state not in ENDED or before.get("state") in ENDED:
        return
    if job.state != (right := _right_end(world, job, finished, failed)):
        yield f"it ended as {job.state}, and should be {right or 'under way'}"
    counts = {
        "total": len(job.indexes),
        "running": 0,
        "succeeded": len(finished - failed),
        "failed": len(failed),
    }
    if job.status.get("tasks") != counts:
        yield f"it counts {job.status.get('tasks')}, and should count {counts}"
    if live := [pod.key for pod in world.live if pod.job is job and not pod.late]:
        yield f"it has ended, and {live[0]} is live"


def _right_end(world, job, finished, failed):
    if finished == job.indexes:
        return "Failed" if failed else "Succeeded"
    if job.spec.get("cancel"):
        return "Cancelled"
    after = job.spec.get("after", ())
    broken = any(outcome_of(world, job, each["job"]) and not is_met(world, job, each) for each in after)
    return "Failed" if broken else None


def is_recorded(attempt):
    job = attempt.job
    groups = (each for each in job.status.get("retrying", ()) if attempt.index in indexes(each["indexes"]))
    retried = any(each["attempts"] >= attempt.number for each in groups)
    return retried or job.state in ENDED or attempt.index in job.finished


RULES = (record_undone, retry_spent, unreported, end_state)
