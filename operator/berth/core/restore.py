"""Puts a cluster's objects into a new Scheduler, for whoever looks at a cluster without running it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from berth.api import names
from berth.api.fields import Manifest
from berth.api.policies import POLICY_SPECS
from berth.core import marks
from berth.core.jobs import Attempt, Job
from berth.core.pod_rules import has_ended
from berth.core.saved_state import is_state, read_state
from berth.core.scheduler import SURROUNDINGS, Scheduler


@dataclass
class Restored:
    attempts: dict[Attempt, list[Manifest]] = field(default_factory=dict)  # with their pods, by rank
    others: dict[str, Manifest] = field(default_factory=dict)  # other bound pods, by their key in `set_pod`
    problems: list[str] = field(default_factory=list)  # one for each object that was left out


def restore(scheduler: Scheduler, manifests: Iterable[Manifest], now: float) -> Restored:
    """Takes them in any order, each with its `kind`. Kinds that placement does not read are passed over."""
    restored, kinds = Restored(), _by_kind(manifests)
    _set_facts(scheduler, kinds, restored)
    for manifest in kinds["Job"]:
        with _alone(manifest, restored):
            scheduler.set_job(manifest, now)
    gangs: dict[tuple[Job, int, int], dict[int, Manifest]] = defaultdict(dict)
    for pod in kinds["Pod"]:
        with _alone(pod, restored):
            if has_ended(pod):
                continue
            member = marks.member_of(pod)
            if member and member.job_uid in scheduler.jobs:
                gang = gangs[scheduler.jobs[member.job_uid], member.task_index, -member.attempt]
                if gang.setdefault(member.rank, pod) is pod:
                    continue
            elif not member and _is_plain(pod):
                job = scheduler.set_job(pod, now)
                if marks.mark_of(pod):
                    gangs[job, 0, 0][0] = pod
                continue
            _set_other(scheduler, pod, now, restored)
    # A task's latest attempt comes first; an earlier one that is still stopping only takes room.
    for (job, _, _), gang in sorted(gangs.items(), key=lambda item: item[0][2]):
        _adopt(scheduler, job, [gang[rank] for rank in sorted(gang)], now, restored)
    return restored


def restore_nodes(scheduler: Scheduler, manifests: Iterable[Manifest], now: float) -> Restored:
    """Only the nodes, their policies and the room that pods take, which is much less work."""
    restored, kinds = Restored(), _by_kind(manifests)
    _set_facts(scheduler, kinds, restored)
    for pod in kinds["Pod"]:
        _set_other(scheduler, pod, now, restored)
    scheduler.schedule(now)
    return restored


def _by_kind(manifests: Iterable[Manifest]) -> dict[str, list[Manifest]]:
    kinds = defaultdict(list)
    for manifest in manifests:
        kinds[manifest["kind"]].append(manifest)
    return kinds


def _set_facts(scheduler: Scheduler, kinds: dict[str, list[Manifest]], restored: Restored) -> None:
    setters = {
        "Node": scheduler.set_node,
        **dict.fromkeys(POLICY_SPECS, scheduler.set_policy),
        **dict.fromkeys(SURROUNDINGS, scheduler.set_object),
    }
    for kind, set_one in setters.items():
        for manifest in kinds[kind]:
            with _alone(manifest, restored):
                set_one(manifest)
    for manifest in filter(is_state, kinds["ConfigMap"]):
        with _alone(manifest, restored):
            state = read_state(manifest)
            scheduler.running.usage.restore(state.users, state.time)


def _is_plain(pod: Manifest) -> bool:
    """Whether Berth has placed it or is to. One that was bound some other way is like any other pod."""
    spec = pod["spec"]
    waits = not (
        spec.get("nodeName") or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    )
    return spec.get("schedulerName") == names.SCHEDULER_NAME and (waits or marks.mark_of(pod) is not None)


def _adopt(scheduler: Scheduler, job: Job, pods: list[Manifest], now: float, restored: Restored) -> None:
    with _alone(pods[0], restored):
        if attempt := marks.attempt_of(job, pods, now):
            scheduler.adopt(attempt)
            restored.attempts[attempt] = pods
            return
    for pod in pods:
        _set_other(scheduler, pod, now, restored)


def _set_other(scheduler: Scheduler, pod: Manifest, now: float, restored: Restored) -> None:
    with _alone(pod, restored):
        key = pod["metadata"].get("uid") or _label(pod)
        if scheduler.set_pod(key, pod, now):
            restored.others[key] = pod


def _label(manifest: Manifest) -> str:
    metadata = manifest["metadata"]
    return f"{manifest['kind']} " + "/".join(filter(None, [metadata.get("namespace"), metadata.get("name")]))


@contextlib.contextmanager
def _alone(manifest: Manifest, restored: Restored) -> Iterator[None]:
    """One bad object never stops the others."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        restored.problems.append(f"{_label(manifest)} cannot be read: {cause}")
