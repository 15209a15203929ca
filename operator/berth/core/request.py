"""A job's spec, taken through its queues and limits to what a task of it really asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from berth.api import pods
from berth.api.fields import nearest
from berth.api.job import JobSpec
from berth.api.policies import QueueSpec
from berth.api.status import Reason
from berth.api.units import Amounts, Written, format_duration, parse_duration, shorten
from berth.core import demand as demands
from berth.core.ads import JobAd, judge_job, request_attributes
from berth.core.demand import Demand, Grant, PodSize, Refused
from berth.core.limits import Limit, Owner
from berth.core.pod_rules import PodRules
from berth.core.pod_terms import Identity, PodTerm
from berth.core.policy import Policy
from berth.core.volumes import Storage
from berth.expressions import Value, is_true, to_value


class Situation(NamedTuple):
    """What other objects, and other schedulers, have to say about a job."""

    storage: Storage = Storage()
    closed: tuple[tuple[str, tuple[str, ...]], ...] = ()  # why some nodes are ruled out for now, and which
    repelled_by: frozenset[PodTerm] = frozenset()


UNCONSTRAINED = Situation()


@dataclass(frozen=True, slots=True)
class Submission:
    """A Job or a plain pod, as far as placement reads it."""

    name: str
    namespace: str
    spec: JobSpec
    size: PodSize
    rules: PodRules
    plain: bool
    labels: Mapping[str, str]
    situation: Situation = field(default=UNCONSTRAINED, compare=False)

    def identity(self, index: int = 0) -> Identity:
        """That of a task's pods."""
        job = None if self.plain else self.name
        return Identity(self.namespace, self.labels, job, index, (), self.rules.claims).with_repels(
            self.rules.repels
        )

    @property
    def user(self) -> str:
        return self.spec.user or f"namespace:{self.namespace}"

    def as_admitted(self, added: Amounts, rules: PodRules) -> "Submission":
        """With what the API server's admission was seen to add to its pods."""
        beside = demands.freeze(pods.add_up(dict(self.size.beside), added))
        floor = tuple((name, amount + added.get(name, 0)) for name, amount in self.size.floor)
        return replace(self, size=self.size._replace(beside=beside, floor=floor), rules=rules)


class Request(NamedTuple):
    submission: Submission
    owner: Owner
    queue: QueueSpec
    walltime: float | None
    demand: Demand  # of nodes
    counters: Amounts
    ad: JobAd
    limits: list[Limit]  # that apply to the least grant, counters included


def ad_with(ad: JobAd, grant: Grant) -> dict[str, Value]:
    return {**ad, **request_attributes(grant.amounts, grant.exclusive)}


def limits_for(policy: Policy, ad: JobAd, counters: Amounts, now: float) -> list[Limit]:
    declared = [policy.counters[name] for name in counters if name in policy.counters]
    return [limit for limit in policy.limits if limit.applies(ad, now)] + declared


def base_ad(submission: Submission, attempt: int, queue: str, walltime: float | None) -> dict[str, Value]:
    spec = submission.spec
    ad = {name.lower(): to_value(value) for name, value in spec.attributes.items()}
    ad.update(
        name=submission.name, namespace=submission.namespace, user=submission.user, owner=submission.user
    )
    ad.update(
        groups=tuple(spec.groups), queue=queue, nodes=spec.nodes, attempt=attempt, plainpod=submission.plain
    )
    if walltime:
        ad["walltime"] = int(walltime)
    return ad


def resolve(
    submission: Submission, policy: Policy, now: float, attempt: int = 1, memory_kills: int = 0
) -> Request:
    """Raises Refused."""
    name, queue, walltime, demand = _route(submission, policy, now, attempt)
    counters = {resource: amount for resource, amount in demand.other if resource in policy.counters}
    if counters:
        demand = replace(demand, other=tuple(item for item in demand.other if item[0] not in counters))
    ad = base_ad(submission, attempt, name, walltime)
    growth = (submission.spec.memory_growth or 1) ** min(memory_kills, 60)
    demand = _under_ratios(demand, submission, growth, ad, policy, now)
    ad = ad_with(ad, demand.least)
    _check_accepts(name, queue, ad, now)
    limits = limits_for(policy, ad, counters, now)
    if broken := next((limit for limit in limits if limit.invalid), None):
        raise Refused(
            Reason.LIMIT, f"JobLimit {broken.name} is invalid, and stops the jobs that it may apply to"
        )
    if wait := submission.situation.storage.wait:
        raise Refused(*wait)
    owner = Owner(submission.user, submission.namespace, name)
    return Request(submission, owner, queue, walltime, demand, counters, ad, limits)


def _under_ratios(
    asked: Demand, submission: Submission, growth: float, ad: JobAd, policy: Policy, now: float
) -> Demand:
    """A ratio changes the request, which may bring another `when` to hold; so go on until none does."""
    demand = demands.grown(asked, growth)
    ratios = [limit for limit in policy.limits if limit.ratio]
    applied: set[Limit] = set()
    while True:
        judged = ad_with(ad, demand.least) if ratios else ad
        found = {limit for limit in ratios if limit.applies(judged, now)}
        if found <= applied:
            return demand
        applied |= found
        ratio = demands.strictest(limit.ratio for limit in ratios if limit in applied and limit.ratio)
        assert ratio is not None
        limited = demands.with_memory_limit(asked, ratio, submission.size, submission.plain)
        demand = demands.within_ratio(demands.grown(limited, growth))


def _route(
    submission: Submission, policy: Policy, now: float, attempt: int
) -> tuple[str, QueueSpec, float | None, Demand]:
    """Follow routes to the last queue. The defaults and maxima of those on the way still count."""
    spec = submission.spec
    name = spec.queue
    visited: list[str] = []
    defaults: dict[str, Written] = {}
    default_walltime, most = None, None
    while True:
        queue = _queue(name, visited, policy)
        visited.append(name)
        defaults |= queue.defaults.reservations
        default_walltime = queue.defaults.walltime or default_walltime
        if queue.max_walltime and (most is None or parse_duration(queue.max_walltime) < most[0]):
            most = parse_duration(queue.max_walltime), name
        walltime = _walltime(spec, default_walltime, most)
        if submission.plain:
            demand = demands.plain_demand(submission.size, spec.exclusive)
        else:
            demand = demands.job_demand(submission.size, spec.reservations, defaults, spec.exclusive)
        ad = ad_with(base_ad(submission, attempt, name, walltime), demand.least) if queue.routes else {}
        taken = (
            route.to
            for route in queue.routes
            if route.when is None or is_true(judge_job(route.when, ad, now))
        )
        if (following := next(taken, name)) == name:
            return name, queue, walltime, demand
        _check_accepts(name, queue, ad, now)
        name = following


def _queue(name: str, visited: list[str], policy: Policy) -> QueueSpec:
    if name in visited:
        raise Refused(Reason.INVALID, f"spec.queue: the routes go round: {' -> '.join([*visited, name])}")
    if problem := policy.problems.get(("Queue", name)):
        raise Refused(Reason.INVALID, f"spec.queue: Queue {name} is invalid: {problem}")
    if name not in policy.queues:
        close = nearest(name, policy.queues)
        routed = f", to which Queue {visited[-1]} routes" if visited else ""
        hint = f"; did you mean {close}?" if close else ""
        raise Refused(Reason.INVALID, f"spec.queue: there is no Queue {shorten(name)}{routed}{hint}")
    return policy.queues[name]


def _walltime(spec: JobSpec, default: Written | None, most: tuple[float, str] | None) -> float | None:
    own = [parse_duration(spec.walltime)] if spec.walltime else []
    if deadline := spec.template["spec"].get("activeDeadlineSeconds"):
        own.append(deadline)
    if own and most and min(own) > most[0]:
        asked, allowed = format_duration(min(own)), format_duration(most[0])
        raise Refused(
            Reason.REJECTED, f"spec.walltime: {asked} is above the {allowed} that Queue {most[1]} allows"
        )
    fallbacks = ([parse_duration(default)] if default else []) + ([most[0]] if most else [])
    return min(own or fallbacks, default=None)


def _check_accepts(name: str, queue: QueueSpec, ad: JobAd, now: float) -> None:
    if queue.accepts is not None and not is_true(judge_job(queue.accepts, ad, now)):
        raise Refused(Reason.REJECTED, f"Queue {name} accepts only jobs for which {queue.accepts[:300]}")
