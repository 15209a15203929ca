"""The admin's four kinds of object, read into the core's terms. An invalid one fails closed."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

from berth.api import names
from berth.api.fields import InvalidError, Manifest, Spec
from berth.api.policies import (
    POLICY_SPECS,
    JobLimitSpec,
    NodePolicySpec,
    NodeReservationSpec,
    NodeSelection,
    QueueSpec,
)
from berth.api.units import MEMORY, parse_amount, parse_amounts, parse_duration, parse_time
from berth.core.ads import Author, bind
from berth.core.limits import Limit, Ratio
from berth.core.node_policy import NodePolicies, NodePolicy
from berth.core.selectors import Selector, selector_of
from berth.core.windows import Reservation


class Policy:
    """A view of all policy objects at one time, given as specs by kind and name."""

    def __init__(self, specs: dict[tuple[str, str], Manifest], previous: "Policy | None" = None) -> None:
        self.superseded = False
        self.problems: dict[tuple[str, str], str] = {}
        self.queues: dict[str, QueueSpec] = {names.DEFAULT_QUEUE: QueueSpec()}
        self.limits: list[Limit] = []
        self.counters: dict[str, Limit] = {}  # each as a cluster-wide limit on that one resource
        self.reservations: list[Reservation] = []
        self._node_policies: list[NodePolicy] = []
        for (kind, name), written in sorted(specs.items()):
            try:
                self._add(name, POLICY_SPECS[kind].parse(written))
            except InvalidError as error:
                self.problems[kind, name] = str(error)
                self._add_invalid(kind, name, written)
        # An edit to any other kind leaves the nodes, and all that is known of them, as they are.
        self._node_specs: str = repr(self._node_policies)
        same = previous is not None and previous._node_specs == self._node_specs
        self.nodes: NodePolicies = previous.nodes if previous and same else NodePolicies(self._node_policies)
        about_jobs = [bind(text, Author.ADMIN) for text in self._expressions_about_jobs() if text is not None]
        about_nodes = [
            bind(text, Author.ADMIN)
            for queue in self.queues.values()
            for text in (queue.requirements, *queue.prefer)
            if text is not None
        ]
        formulas = [*self.nodes.starts, *filter(None, [self.nodes.rank])]
        self.limits_read_grant = any(limit.reads_grant for limit in self.limits)
        self.timed = any(each.timed for each in about_jobs)
        # Jobs that agree on these attributes are alike to every policy.
        self.job_names = frozenset().union(
            *(each.job_names for each in (*about_jobs, *about_nodes)), *(each.job_names for each in formulas)
        )

    def _expressions_about_jobs(self) -> Iterable[str | None]:
        for queue in self.queues.values():
            yield from (queue.accepts, *(route.when for route in queue.routes))
        yield from (limit.when for limit in self.limits)
        yield from (reservation.allows for reservation in self.reservations)

    def _add(self, name: str, spec: Spec) -> None:
        match spec:
            case QueueSpec():
                self.queues[name] = spec
            case NodePolicySpec():
                consumables = parse_amounts(spec.consumables)
                self._node_policies.append(
                    NodePolicy(
                        name,
                        _selector(spec),
                        spec.start,
                        spec.rank,
                        spec.attributes,
                        consumables,
                        spec.dedicated,
                    )
                )
            case JobLimitSpec():
                self.limits.append(
                    Limit(name, spec.when, spec.per, parse_amounts(spec.max), _ratio(name, spec), spec.share)
                )
                for counter, count in parse_amounts(spec.counters).items():
                    if counter not in self.counters or count < self.counters[counter].most[counter]:
                        self.counters[counter] = Limit(name, most={counter: count})
            case NodeReservationSpec():
                opens = parse_time(spec.start_time) if spec.start_time else -math.inf
                duration = parse_duration(spec.duration) if spec.duration else math.inf
                self.reservations.append(
                    Reservation(
                        name, _selector(spec), spec.allows, opens, duration, spec.schedule, spec.time_zone
                    )
                )

    def _add_invalid(self, kind: str, name: str, written: Any) -> None:
        """Stop what the object was meant to govern, as far as that can be told, and nothing else."""
        written = written if isinstance(written, dict) else {}
        if kind == "Queue":
            self.queues.pop(name, None)
        elif kind == "JobLimit":
            try:
                when = JobLimitSpec.parse({"when": written.get("when")}).when
            except InvalidError:
                # A `when` that is an error applies, so the rest, if it is sound, binds every job.
                with contextlib.suppress(InvalidError):
                    self._add(name, JobLimitSpec.parse(written | {"when": None}))
                    return
                when = None
            self.limits.append(Limit(name, when, invalid=True))
        elif (selector := _intended_selector(written)) is not None:
            if kind == "NodePolicy":
                dedicated = written.get("dedicated") is True
                self._node_policies.append(NodePolicy(name, selector, dedicated=dedicated, invalid=True))
            else:
                self.reservations.append(Reservation(name, selector))


def _selector(spec: NodeSelection) -> Selector:
    return selector_of(spec.node_selector.dump()) if spec.node_selector else ()


def _intended_selector(written: Manifest) -> Selector | None:
    selector = written.get("nodeSelector")
    labels = {"matchLabels": selector.get("matchLabels")} if isinstance(selector, dict) else None
    for part in ({"allNodes": written.get("allNodes")}, {"nodeSelector": selector}, {"nodeSelector": labels}):
        with contextlib.suppress(InvalidError):
            return _selector(NodeSelection.parse(part))
    return None


def _ratio(name: str, spec: JobLimitSpec) -> Ratio | None:
    if (written := spec.memory_per_core) is None:
        return None
    most = parse_amount(MEMORY, written.max) if written.max is not None else None
    default = parse_amount(MEMORY, written.default) if written.default is not None else most
    assert default is not None
    return Ratio(name, most, default, written.on_excess == "Reject")
