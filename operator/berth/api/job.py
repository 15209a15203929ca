"""The Job resource: what a user asks for."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator

from berth.api import names
from berth.api.fields import (
    UNTYPED,
    Attributes,
    Duration,
    Expression,
    FieldError,
    InvalidError,
    Manifest,
    Reservations,
    Spec,
    checked_by,
)
from berth.api.indexes import Array
from berth.api.pods import Template

MAX_NAME = 63  # the name is a label on the job's pods
MAX_NODES = 5000
MAX_RETRIES = 1000
MAX_DEPENDENCIES = 1000

# The record of what has run is kept by index and by node, so these cannot change once anything has.
FIXED_ONCE_STARTED = ("array", "nodes")

_BUILT_IN = {name.lower() for name in (*names.JOB_ATTRIBUTES, *names.NODE_ATTRIBUTES, "CurrentTime")}


class Dependency(Spec):
    job: Annotated[str, Field(min_length=1, max_length=253)]
    """The name of a Job in the same namespace."""
    state: Literal["Succeeded", "Failed", "Finished"] = "Succeeded"
    """How that job must end. Finished is any end."""


class JobSpec(Spec):
    """What to run, what it needs, and how to choose its nodes."""

    template: Manifest
    """A pod template. The grant goes to its first container."""
    requirements: Expression | None = None
    """An expression that a node must make true. The job is MY and the node is TARGET."""
    rank: Expression | None = None
    """An expression that orders the nodes; higher is better. Anything but a number counts as 0."""
    attributes: Attributes = {}
    """Booleans, numbers, strings and lists for expressions to read. Built-in names are refused."""
    reservations: Reservations = {}
    """Amounts for each pod: cpu (4, 500m, 2+, 2-8 or all), memory (8Gi or all), and any node resource,
    consumable or counter. What is absent comes from the template, then the queue, then one core."""
    exclusive: StrictBool = False
    """Run alone on the node, with all of its cores."""
    queue: Annotated[str, Field(min_length=1, max_length=253)] = names.DEFAULT_QUEUE
    """The queue to submit to."""
    walltime: Duration | None = None
    """How long an attempt may run, such as 1h30m. It then gets SIGTERM, and SIGKILL after the template's
    grace period."""
    nodes: Annotated[StrictInt, Field(ge=1, le=MAX_NODES)] = 1
    """Makes a gang: one pod on each of this many nodes, all or none."""
    array: Annotated[str | int, checked_by(lambda written: Array(str(written))), UNTYPED] | None = None
    """One task for each index, such as 1-1000:2,2000."""
    max_parallel: Annotated[StrictInt, Field(ge=1)] | None = None
    """The most tasks that run at once."""
    after: Annotated[list[Dependency], Field(max_length=MAX_DEPENDENCIES)] = []
    """Jobs that must end first."""
    retries: Annotated[StrictInt, Field(ge=0, le=MAX_RETRIES)] = 0
    """How often a task is tried again after its own failure."""
    rerunnable: StrictBool = True
    """Whether a task that loses its node or is evicted is queued again. If not, it fails."""
    memory_growth: Annotated[float, Field(ge=1, le=100, strict=True)] | None = None
    """Multiplies the memory of a retry that follows an out-of-memory kill."""
    priority: Annotated[StrictInt, Field(ge=-(2**31), lt=2**31)] = 0
    """Orders this user's own jobs; higher goes first."""
    suspend: StrictBool = False
    """Start no more tasks. Running ones go on."""
    cancel: StrictBool = False
    """Stop every task and keep the record."""
    ttl_seconds_after_finished: Annotated[StrictInt, Field(ge=0, lt=2**31)] | None = None
    """Delete the Job and its pods this long after it ends."""
    user: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    """The submitter, stamped at admission. Without one the user is namespace:<name>."""
    groups: Annotated[list[str], Field(max_length=2000)] = []
    """The submitter's groups, stamped at admission."""

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: Manifest) -> Manifest:
        if "containers" in template:
            raise FieldError("containers", "belongs under template.spec")
        Template.model_validate(template, by_name=False)
        return template

    @model_validator(mode="after")
    def _keep_built_in_names(self) -> Self:
        for name in self.attributes:
            if name.lower() in _BUILT_IN:
                raise FieldError(f"attributes.{name}", "is a built-in attribute; choose another name")
        return self


def check_name(manifest: Manifest) -> None:
    """Raises InvalidError."""
    if len(manifest["metadata"].get("name", "")) > MAX_NAME:
        raise InvalidError(f"metadata.name: is longer than {MAX_NAME} characters")


def parse_job(manifest: Manifest) -> JobSpec:
    """Raises InvalidError."""
    check_name(manifest)
    return JobSpec.parse(manifest.get("spec") or {})


def job_manifest(spec: JobSpec, **metadata: Any) -> Manifest:
    return {"apiVersion": names.API_VERSION, "kind": "Job", "metadata": metadata, "spec": spec.dump()}
