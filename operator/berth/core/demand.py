"""How much one pod asks for, and how memory per core changes that.

Amounts here are for the whole pod. Its first container gets them less what runs beside it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from berth.api import pods
from berth.api.fields import Manifest
from berth.api.status import Reason
from berth.api.units import (
    ALL,
    CORE,
    CPU,
    MAX_AMOUNT,
    MEMORY,
    MIB,
    PODS,
    UNBOUNDED,
    Amounts,
    Span,
    Written,
    describe_amount,
    format_amount,
    parse_amounts,
    parse_span,
    shared,
)
from berth.core.limits import Ratio

LEAST_MEMORY = 64 * MIB  # memory that was not asked for shrinks no further
HELPER_MEMORY = 128 * MIB  # under a ratio, the limit of a second container that names no memory

Frozen = tuple[tuple[str, int], ...]
Wishes = tuple[tuple[str, Written], ...]


def freeze(amounts: Amounts) -> Frozen:
    return tuple(sorted(item for item in amounts.items() if item[1]))


class Refused(Exception):
    """Why a job cannot even be matched against nodes."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class PodSize(NamedTuple):
    """A template's requests, split where the grant goes."""

    first: Frozen
    beside: Frozen  # other containers, sidecars, overhead, and whatever admission was seen to add
    floor: Frozen  # the most that an init container needs
    unmetered: int  # containers beside the first that name no memory
    memory_limit: int | None  # of the whole pod, if every container has one

    @classmethod
    def of(cls, spec: Manifest) -> "PodSize":
        first, *others = spec["containers"]
        inits = spec.get("initContainers") or ()
        others += filter(pods.is_sidecar, inits)
        limits = list(map(_memory_limit, (first, *others)))
        init_limits = list(map(_memory_limit, inits))
        pod_limit = _memory_limit(spec)
        return cls(
            first=freeze(pods.container_requests(first)),
            beside=freeze(
                pods.add_up(*map(pods.container_requests, others), parse_amounts(spec.get("overhead")))
            ),
            floor=freeze(pods.requests_of(spec | {"containers": [{}]})),
            unmetered=sum(not pods.container_requests(each).get(MEMORY) for each in others),
            memory_limit=pod_limit
            or (max([sum(limits), *init_limits]) if all(limits + init_limits) else None),
        )


def _memory_limit(owner: Manifest) -> int:
    return parse_amounts((owner.get("resources") or {}).get("limits")).get(MEMORY, 0)


class Grant(NamedTuple):
    cpu: int
    memory: int
    exclusive: bool
    amounts: Amounts  # all that the pod takes of its node


@dataclass(frozen=True)
class Demand:
    cpu: Span
    memory: int  # the least
    other: Frozen
    beside: Frozen
    floor: Frozen
    exclusive: bool
    memory_asked: bool
    all_memory: bool = False
    limits_memory: bool = False  # whether the memory granted becomes the pod's limit
    ratio: Ratio | None = None
    memory_follows_cores: bool = False  # by the ratio's default
    note: str | None = None  # how the request was changed, for the job's status

    @property
    def elastic(self) -> bool:
        """Whether the grant depends on the node."""
        return self.exclusive or self.all_memory or self.cpu.low < self.cpu.high

    def grant(self, cpu: int, memory: int, exclusive: bool) -> Grant:
        amounts = {
            name: amount for name, amount in ((CPU, cpu), (MEMORY, memory), (PODS, 1), *self.other) if amount
        }
        amounts = pods.largest(amounts, dict(self.floor)) if self.floor else amounts
        if max(amounts.values()) > MAX_AMOUNT:  # it will fit nowhere, but it must fit in 64 bits
            amounts = {name: min(amount, MAX_AMOUNT) for name, amount in amounts.items()}
        return Grant(cpu, memory, exclusive, amounts)

    @cached_property
    def least(self) -> Grant:
        return self.grant(self.cpu.low, self.memory, self.exclusive)

    @cached_property
    def least_requests(self) -> Amounts:
        return self.first_container(self.least)

    def first_container(self, grant: Grant) -> Amounts:
        beside = dict(self.beside)
        whole = ((CPU, grant.cpu), (MEMORY, grant.memory), *self.other)
        return shared(
            {name: amount - beside.get(name, 0) for name, amount in whole if amount > beside.get(name, 0)}
        )

    def memory_span(self, cpu: int, free: int, exclusive: bool) -> Span:
        """The memory that may go with these cores, where `free` is to be had."""
        if self.all_memory or (exclusive and not self.memory_asked):
            most = free
        elif self.memory_follows_cores and self.ratio:
            most = min(free, self.ratio.default * cpu // CORE)
        else:
            return Span(self.memory, self.memory)
        if self.ratio and self.ratio.most:
            most = min(most, self.ratio.most * cpu // CORE)
        usable = min(most, dict(self.beside).get(MEMORY, 0) + LEAST_MEMORY)
        return Span(max(self.memory, usable), max(self.memory, most))


def job_demand(
    size: PodSize, reservations: dict[str, Written], defaults: dict[str, Written], exclusive: bool
) -> Demand:
    """What is absent from the reservations comes from the template, then the queue, then one core."""
    return _job_demand(size, tuple(reservations.items()), tuple(defaults.items()), exclusive)


@lru_cache(maxsize=4096)
def _job_demand(size: PodSize, reservations: Wishes, defaults: Wishes, exclusive: bool) -> Demand:
    beside = dict(size.beside)
    asked = {name: Span(amount, amount) for name, amount in size.first} | _spans(reservations)
    spans = {CPU: Span(CORE, CORE)} | _spans(defaults) | asked
    cpu, memory = spans.pop(CPU), spans.pop(MEMORY, Span(0, 0))
    exclusive = exclusive or cpu == ALL
    if exclusive:
        # With no number of cores asked for, any empty node will do, even one with less than a core left.
        cpu = Span(max(cpu.low, 1) if CPU in asked else 1, UNBOUNDED)
        memory = memory if MEMORY in asked else Span(0, 0)

    def whole_pod(resource: str, amount: int) -> int:
        return min(amount + beside.get(resource, 0), MAX_AMOUNT)

    others = (spans.keys() | beside.keys()) - {CPU, MEMORY}
    return Demand(
        cpu=Span(whole_pod(CPU, cpu.low), whole_pod(CPU, cpu.high)),
        memory=whole_pod(MEMORY, memory.low),
        other=freeze({name: whole_pod(name, spans[name].low if name in spans else 0) for name in others}),
        beside=size.beside,
        floor=size.floor,
        exclusive=exclusive,
        memory_asked=MEMORY in asked and memory.high > 0,
        all_memory=memory == ALL,
        limits_memory=MEMORY in dict(reservations) or MEMORY not in asked,
    )


@lru_cache(maxsize=1024)
def plain_demand(size: PodSize, exclusive: bool) -> Demand:
    """A plain pod's requests cannot be changed, so they are taken as they stand."""
    total = pods.largest(pods.add_up(dict(size.first), dict(size.beside)), dict(size.floor))
    cpu, memory = total.pop(CPU, 0), total.pop(MEMORY, 0)
    return Demand(Span(cpu, UNBOUNDED if exclusive else cpu), memory, freeze(total), (), (), exclusive, True)


def _spans(written: Wishes) -> dict[str, Span]:
    return {resource: parse_span(resource, value) for resource, value in written}


def strictest(ratios: Iterable[Ratio]) -> Ratio | None:
    ordered = sorted(ratios, key=lambda ratio: (ratio.most or math.inf, not ratio.rejects))
    return ordered[0]._replace(default=min(ratio.default for ratio in ordered)) if ordered else None


def with_memory_limit(demand: Demand, ratio: Ratio, size: PodSize, plain: bool) -> Demand:
    """Under a ratio every container has a limit, and a job that names no memory gets the default."""
    if plain:
        if size.memory_limit is None:
            raise Refused(Reason.REJECTED, f"JobLimit {ratio.limit} needs a memory limit on every container")
        return replace(demand, memory=max(demand.memory, size.memory_limit), ratio=ratio)
    helpers = size.unmetered * HELPER_MEMORY
    beside = pods.add_up(dict(demand.beside), {MEMORY: helpers})
    unnamed = demand.memory + helpers == beside[MEMORY]
    # An init container is no way round.
    memory = max(demand.memory + helpers, dict(size.floor).get(MEMORY, 0))
    if unnamed or demand.all_memory:
        memory = max(memory, ratio.default * demand.cpu.low // CORE, beside[MEMORY] + LEAST_MEMORY)
    return replace(
        demand,
        memory=memory,
        beside=freeze(beside),
        limits_memory=True,
        ratio=ratio,
        memory_follows_cores=unnamed,
    )


def grown(demand: Demand, factor: float) -> Demand:
    """The demand of a retry after out-of-memory kills."""
    beside = dict(demand.beside).get(MEMORY, 0)
    if factor == 1 or demand.memory <= beside:
        return demand
    own = math.ceil(min((demand.memory - beside) * factor, MAX_AMOUNT) / MIB) * MIB
    return replace(demand, memory=beside + own, limits_memory=True, memory_follows_cores=False)


def within_ratio(demand: Demand) -> Demand:
    """Add whole cores until the ratio holds. Raises Refused where the limit rejects instead."""
    ratio = demand.ratio
    if not ratio or not ratio.most or demand.memory * CORE <= ratio.most * demand.cpu.low:
        return demand
    cpu = -(-demand.memory // ratio.most) * CORE
    if cpu <= demand.cpu.high:
        return replace(demand, cpu=Span(cpu, demand.cpu.high))
    rule = (
        f"JobLimit {ratio.limit} allows {format_amount(MEMORY, ratio.most)} a core, "
        f"so {describe_amount(MEMORY, demand.memory)} takes {describe_amount(CPU, cpu)}"
    )
    if ratio.rejects:
        own = format_amount(CPU, cpu - dict(demand.beside).get(CPU, 0))
        raise Refused(Reason.REJECTED, f"{rule}: ask for cpu {own}, or for less memory")
    return replace(demand, cpu=Span(cpu, cpu), note=rule)
