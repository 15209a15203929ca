"""What Berth reports. A Job's status is also its only durable record: a restart reads it back."""

from enum import StrEnum
from typing import Literal

from berth.api.fields import Model


class State(StrEnum):
    WAITING = "Waiting"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


ENDED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})


class Reason(StrEnum):
    RESOURCES = "Resources"
    UNSATISFIABLE = "Unsatisfiable"
    LIMIT = "Limit"
    DEPENDENCY = "Dependency"
    RESERVATION = "Reservation"
    AMBIGUOUS = "Ambiguous"
    INVALID = "Invalid"
    UNSUPPORTED = "Unsupported"
    REJECTED = "Rejected"
    DEPENDENCY_FAILED = "DependencyFailed"
    WALLTIME_EXCEEDED = "WalltimeExceeded"
    OUT_OF_MEMORY = "OutOfMemory"
    TASK_FAILED = "TaskFailed"


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str = ""
    """Why, in a sentence."""
    last_transition_time: str
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this describes."""


class NodeCounts(Model):
    total: int
    """All nodes. The other counts add up to this."""
    job_refuses: int
    """Nodes that the job's requirements, its queue or its template rule out."""
    node_refuses: int
    """Nodes whose start policy, taints or state rule the job out."""
    too_small: int
    """Nodes that could not take the job even when empty."""
    over_limit: int = 0
    """Nodes that the job would take whole, at a charge above one of its limits."""
    full: int
    """Nodes with no room now."""
    held: int
    """Nodes with room that is held for another job or kept by a node reservation."""
    available: int
    """Nodes that could take a pod now."""


class Clause(Model):
    text: str
    """The clause as written."""
    source: str
    """Where it comes from: the job, its template or its queue."""
    matches: int
    """Nodes that it accepts."""
    remaining: int
    """Nodes that it and every clause above it accept."""
    errors: int = 0
    """Nodes on which it is an error."""
    values: list[str] = []
    """The values that it reads."""


class Refusal(Model):
    text: str
    """A policy, taint or state by which nodes refuse the job."""
    nodes: int
    """How many do."""


class Shortfall(Model):
    resource: str
    """The resource that is short."""
    needs: str
    """What one pod needs."""
    best: str
    """The most that a matching node offers."""


class UnknownAttribute(Model):
    name: str
    """An attribute that the job reads and no node has."""
    nearest: str | None = None
    """The closest one that some node has."""


class Diagnosis(Model):
    reason: Reason
    """The kind of wait."""
    verdict: str
    """Why the job waits, in a sentence."""
    nodes: NodeCounts | None = None
    """Every node, counted once."""
    clauses: list[Clause] = []
    """The job's side of the match."""
    refusals: list[Refusal] = []
    """The nodes' side of the match."""
    shortfall: list[Shortfall] = []
    """Resources that no matching node has enough of."""
    unknown_attributes: list[UnknownAttribute] = []
    """Likely misspellings."""
    limit: str | None = None
    """The JobLimit in the way."""
    suggestion: str | None = None
    """The smallest change found that would start the job now."""


class PlacementKey(Model):
    name: str
    """A key by which nodes are compared."""
    chosen: str
    """Its value on the chosen node."""
    runner_up: str
    """Its value on the next best node."""


class Choice(Model):
    node: str
    """The best node."""
    candidates: int
    """How many nodes could have taken the pod."""
    runner_up: str | None = None
    """The next best node."""
    keys: list[PlacementKey] = []
    """The keys in the order compared, ending with the one that decided."""


class TaskCounts(Model):
    total: int
    """Tasks in the job."""
    running: int
    """Tasks that are placed and have not ended."""
    succeeded: int
    """Tasks that succeeded."""
    failed: int
    """Tasks that failed for good."""


class Retrying(Model):
    indexes: str
    """Unfinished tasks that share this history."""
    attempts: int
    """Attempts that have ended."""
    failures: int = 0
    """Those that spent a retry."""
    requeues: int = 0
    """Those lost to the infrastructure."""
    memory_kills: int = 0
    """Those killed for their memory."""
    avoid: list[str] = []
    """Nodes on which they failed."""


class Failure(Model):
    reason: Reason
    """How the task failed."""
    message: str
    """The task, and what happened to it."""
    exit_code: int | None = None
    """Its exit status."""


class JobStatus(Model):
    """Where the job stands, and why."""

    state: State | None = None
    """Waiting, Running, Suspended, Succeeded, Failed or Cancelled."""
    reason: Reason | None = None
    """Why the job waits, or why it failed."""
    message: str = ""
    """The same, in a sentence."""
    observed_generation: int | None = None
    """The generation of the spec that this describes."""
    queue: str | None = None
    """The queue after routing."""
    estimated_start: str | None = None
    """When the nodes held for this job should be free."""
    diagnosis: Diagnosis | None = None
    """Why tasks wait, in detail."""
    conditions: list[Condition] = []
    """Scheduled, Complete and Failed."""
    tasks: TaskCounts | None = None
    """Tasks by state. The rest wait."""
    nodes: list[str] = []
    """The nodes of the latest attempt; the first 100."""
    granted: dict[str, str] = {}
    """What each pod of the latest attempt was granted."""
    choice: Choice | None = None
    """Why the first task got its node."""
    start_time: str | None = None
    """When the first task was placed."""
    last_start_time: str | None = None
    """When the latest task was placed."""
    completion_time: str | None = None
    """When the job ended."""
    array: str | None = None
    """The array that the indexes below belong to."""
    finished_indexes: str = ""
    """Tasks that will not run again, whether they succeeded or failed."""
    failed_indexes: str = ""
    """Tasks that failed for good; the first 1,000 ranges."""
    retrying: list[Retrying] = []
    """The history of tasks that are to be tried again."""
    failure: Failure | None = None
    """The first task that failed for good."""
    disruption: str | None = None
    """The latest attempt that was lost through no fault of the job's."""
    dependencies: dict[str, State] = {}
    """How the jobs in `after` ended, kept in case they are deleted."""


class PolicyStatus(Model):
    """Whether Berth can use this object."""

    conditions: list[Condition] = []
    """Ready is False, with the field and the cause, for an object that is invalid."""
