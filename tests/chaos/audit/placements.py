"""What must hold at the moment that Berth binds a pod. Each rule yields what is wrong.

`live` is the live pods that the rule counts, this one included.
"""

from collections import Counter

from tests.chaos.audit.facts import ENDED, STALE_SECONDS, amounts, holds

EXCLUSIVE_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/berth-exclusive"


def _known(world, pod):
    """Whether Berth has no excuse for not knowing of it."""
    return pod.ours or world.now - pod.bound_at > STALE_SECONDS


def overcommit(world, pod, live):
    used = sum((each.counted for each in live if each.node == pod.node and _known(world, each)), Counter())
    sizes = [each.allocatable for each in world.machines[pod.node].recent(world.now) if each]
    for resource in pod.counted:
        if sizes and used[resource] > (most := max(size[resource] for size in sizes)):
            yield f"{pod.node} has {most / 1000:g} {resource}, and its pods ask {used[resource] / 1000:g}"


def exclusive(world, pod, live):
    for other in live:
        if other.node != pod.node or other is pod or other.daemon:
            continue
        # Berth's watch of pods is in order, so it has seen whatever was bound before its own was created.
        seen = _known(world, other) or (pod.job and other.bound_revision < pod.created_revision)
        if other.exclusive or (pod.exclusive and seen):
            yield f"it shares {pod.node} with {other.key}, and one of them is exclusive"
    if pod.exclusive and not world.was_lost(pod.node) and EXCLUSIVE_TAINT not in world.taints[pod.node]:
        yield f"it is exclusive, and {pod.node} has no taint"


def limit(world, pod, live):
    for name, versions in world.limits.items():
        excesses = [spec and _excess(spec, pod, live) for spec in versions.recent(world.now)]
        if all(excesses):
            yield f"JobLimit {name} {excesses[0]}"
    if pod.job and (most := pod.job.spec.get("maxParallel")):
        running = {each.index for each in live if each.job is pod.job}
        if len(running) > most:
            yield f"{len(running)} tasks run, and maxParallel is {most}"


def _excess(spec, pod, live):
    ours = [each for each in live if each.ours]
    for counter, most in amounts(spec.get("counters")).items():
        if _reserved(pod, counter) and (used := sum(_reserved(each, counter) for each in ours)) > most:
            return f"has {most / 1000:g} {counter}, and {used / 1000:g} are taken"
    if "max" not in spec or not holds(spec.get("when"), pod.owner):
        return None
    per = spec.get("per", "cluster").title()
    peers = [
        each
        for each in ours
        if holds(spec.get("when"), each.owner) and each.owner.get(per) == pod.owner.get(per)
    ]
    used = sum(
        (each.counted for each in peers), amounts({"tasks": len({each.attempt or each for each in peers})})
    )
    for resource, most in amounts(spec["max"]).items():
        if used[resource] > most and (resource == "tasks" or pod.counted[resource]):
            return f"allows {most / 1000:g} {resource}, and {used[resource] / 1000:g} are taken"
    return None


def _reserved(pod, counter):
    return 1000 * int(pod.job.spec.get("reservations", {}).get(counter, 0)) if pod.job else 0


def wrong_node(world, pod, live):
    wanted = pod.job.spec.get("requirements") if pod.job else pod.annotations.get("berth.dev/requirements")
    versions = world.machines[pod.node].recent(world.now)
    if not any(each and each.open and holds(wanted, each.labels) for each in versions):
        yield f"{pod.node} has long been gone, closed or unsuitable"


def two_attempts(world, pod, live):
    for other in live if pod.job else ():
        if other.job is pod.job and other.index == pod.index and other.attempt is not pod.attempt:
            yield f"{other.key} of the same task is still live"


def run_again(world, pod, live):
    if not pod.job:
        return
    spec = pod.job.spec
    earlier = [
        each for each in pod.job.attempts(pod.index) if each is not pod.attempt and not each.pods[0].late
    ]
    if any(each.succeeded and each.spoke_in_time for each in earlier):
        yield "its task has already succeeded"
    elif pod.index in pod.job.finished or pod.job.state in ENDED:
        yield "its task is recorded as finished"
    elif sum(each.failed_undisturbed for each in earlier) > spec.get("retries", 0):
        yield "its task has spent its retries"
    elif not spec.get("rerunnable", True) and any(
        each.started and each.spoke_in_time and not each.failed_by_itself for each in earlier
    ):
        yield "its task is not rerunnable, and has started before"


def dependency(world, pod, live):
    for wanted in pod.job.spec.get("after", ()) if pod.job else ():
        if not is_met(world, pod.job, wanted):
            yield f"job {wanted['job']} has not ended as {wanted.get('state', 'Succeeded')}"


def outcome_of(world, job, name):
    """How a job of the same namespace has ended, by its pods, even if its status does not say so yet."""
    other = world.named.get(f"{job.key.partition('/')[0]}/{name}")
    if other is None or other.state in ENDED:
        return other and other.state
    if any(
        not is_met(world, other, each) and outcome_of(world, other, each["job"])
        for each in other.spec.get("after", ())
    ):
        return "Failed"
    tasks = [other.attempts(index) for index in other.indexes]
    if not all(tasks) or any(pod.job is other for pod in world.live):
        return None
    return "Succeeded" if all(any(each.succeeded for each in task) for task in tasks) else "Failed"


def is_met(world, job, wanted):
    outcome = outcome_of(world, job, wanted["job"])
    return outcome is not None and wanted.get("state", "Succeeded") in (outcome, "Finished")


RULES = (overcommit, exclusive, limit, wrong_node, two_attempts, run_again, dependency)
