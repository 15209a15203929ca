"""The cluster-wide resources with which an admin sets policy."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator

from berth.api import units
from berth.api.fields import (
    Attributes,
    Duration,
    Expression,
    FieldError,
    Memory,
    Quantities,
    Reservations,
    Spec,
    Time,
)

TASKS = "tasks"  # a name in a JobLimit's `max` that counts running tasks
_NOT_DECLARABLE = (units.CPU, units.MEMORY, units.DISK, units.PODS, TASKS)


def _refuse_built_in_resources(amounts: dict[str, units.Written]) -> dict[str, units.Written]:
    for resource in _NOT_DECLARABLE:
        if resource in amounts:
            raise FieldError(resource, "is a built-in resource; choose another name")
    return amounts


class LabelRequirement(Spec):
    key: str
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How to compare it."""
    values: list[str] = []
    """The values for In and NotIn."""

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise FieldError(
                "values", f"{self.operator} {'takes none' if self.values else 'needs at least one'}"
            )
        return self


class LabelSelector(Spec):
    match_labels: dict[str, str] = {}
    """Labels that a node must have."""
    match_expressions: list[LabelRequirement] = []
    """Further conditions on its labels."""


class NodeSelection(Spec):
    node_selector: LabelSelector | None = None
    """The nodes that this applies to. It may not be empty."""
    all_nodes: StrictBool = False
    """Apply to every node, in place of a selector."""

    @model_validator(mode="after")
    def _select_on_purpose(self) -> Self:
        selects = self.node_selector is not None and bool(self.node_selector.dump())
        if selects and self.all_nodes:
            raise FieldError("allNodes", "cannot be combined with nodeSelector")
        if not selects and not self.all_nodes:
            raise FieldError("nodeSelector", "is empty; select some nodes, or say allNodes: true")
        return self


class NodePolicySpec(NodeSelection):
    """The node's side of a match. Where several policies select a node, starts are ANDed and ranks summed."""

    attributes: Attributes = {}
    """Values for expressions to read. They win over labels, and lose to built-in names."""
    start: Expression | None = None
    """Only jobs that make this true start here. The node is MY and the job is TARGET."""
    rank: Expression | None = None
    """How much the node wants a job; higher is better."""
    consumables: Quantities = {}
    """Resources that each node has, for jobs to reserve."""
    dedicated: StrictBool = False
    """Taint the nodes, to keep other schedulers' pods off too."""

    _check_consumables = field_validator("consumables")(_refuse_built_in_resources)


class Route(Spec):
    when: Expression | None = None
    """The jobs that take this route. Absent means all."""
    to: Annotated[str, Field(min_length=1)]
    """The queue that they go to."""


class QueueDefaults(Spec):
    walltime: Duration | None = None
    """For jobs that give none."""
    reservations: Reservations = {}
    """For resources that neither the job nor its template names."""


class QueueSpec(Spec):
    """A class of jobs, with its nodes and defaults. In its expressions the job is MY."""

    accepts: Expression | None = None
    """Jobs that do not make this true are rejected."""
    routes: Annotated[list[Route], Field(max_length=100)] = []
    """Send jobs on to other queues. The first match wins; a job that matches none stays here."""
    requirements: Expression | None = None
    """An expression that a node must make true for every job in the queue."""
    prefer: Annotated[list[Expression], Field(max_length=32)] = []
    """Strict tiers of nodes, best first. Other nodes come last."""
    defaults: QueueDefaults = Field(default_factory=QueueDefaults)
    """What a job gets when it does not say."""
    max_walltime: Duration | None = None
    """Longer jobs are rejected. It is also the walltime of a job that has no other."""
    priority: Annotated[StrictInt, Field(ge=-(2**31), lt=2**31)] = 0
    """A higher queue is served first."""
    preemptible: StrictBool = False
    """Whether a higher queue may evict this one's jobs."""

    @model_validator(mode="after")
    def _keep_default_within_maximum(self) -> Self:
        default, most = self.defaults.walltime, self.max_walltime
        if default and most and units.parse_duration(default) > units.parse_duration(most):
            raise FieldError("defaults.walltime", f"is above maxWalltime, {most}")
        return self


class MemoryPerCore(Spec):
    max: Memory | None = None
    """The most memory that a pod may have for each of its cores."""
    default: Memory | None = None
    """The memory for each core of a job that asks for none. Absent means the same as max."""
    on_excess: Literal["AddCores", "Reject"] = "AddCores"
    """Give a job above the ratio whole cores until it holds, or reject the job."""

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        written = {"max": self.max, "default": self.default}
        given = {
            key: units.parse_amount(units.MEMORY, value)
            for key, value in written.items()
            if value is not None
        }
        if not given or not all(given.values()):
            raise ValueError("needs a max or a default, above 0")
        if len(given) == 2 and given["default"] > given["max"]:
            raise FieldError("default", f"is above max, {self.max}")
        return self


class JobLimitSpec(Spec):
    """Caps, ratios and shares. Every JobLimit whose `when` holds applies."""

    when: Expression | None = None
    """The jobs that this applies to, with the job as MY. Undefined does not apply; an error does."""
    memory_per_core: MemoryPerCore | None = None
    """Ties memory to cores, and makes it a limit that the kernel enforces."""
    per: Literal["user", "namespace", "queue", "cluster"] = "cluster"
    """Whose jobs are added up for `max`."""
    max: Quantities = {}
    """The most that running jobs may hold: any resource, or tasks."""
    counters: Quantities = {}
    """Cluster-wide resources that live on no node, such as licences. `when` and `per` do not narrow them."""
    share: Annotated[float, Field(gt=0, le=1e9, strict=True)] | None = None
    """The fair-share weight of the users that it matches. The default is 1; of several, the least counts."""

    _check_counters = field_validator("counters")(_refuse_built_in_resources)


class NodeReservationSpec(NodeSelection):
    """Keeps nodes for certain jobs: always, once, or on a schedule."""

    start_time: Time | None = None
    """When it opens, such as 2030-01-01T08:00:00Z."""
    schedule: Annotated[str, Field(max_length=200)] | None = None
    """When it opens, as a cron line. With neither this nor startTime it always stands."""
    time_zone: Annotated[str, Field(max_length=100)] = "UTC"
    """The IANA time zone of the schedule."""
    duration: Duration | None = None
    """How long it stays open. Absent with startTime means until it is deleted."""
    allows: Expression | None = None
    """The jobs that may use the nodes, with the job as MY. Absent allows nothing."""

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.schedule and self.start_time:
            raise FieldError("schedule", "cannot be combined with startTime")
        if self.schedule and not self.duration:
            raise FieldError("duration", "is required with schedule")
        if self.duration and not (self.schedule or self.start_time):
            raise FieldError("duration", "needs a startTime or a schedule")
        try:
            ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise FieldError("timeZone", "is not a time zone such as Europe/Paris") from None
        try:
            if self.schedule:
                CronSim(self.schedule, datetime.fromtimestamp(0, UTC))
        except CronSimError as error:
            raise FieldError("schedule", f"is not a cron line such as '0 8 * * 1-5': {error}") from None
        return self


POLICY_SPECS: dict[str, type[Spec]] = {
    "NodePolicy": NodePolicySpec,
    "Queue": QueueSpec,
    "JobLimit": JobLimitSpec,
    "NodeReservation": NodeReservationSpec,
}
