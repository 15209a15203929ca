"""A job's tasks and their attempts: what has run, what runs, what waits, and what an ending means."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from berth.api.fields import Manifest
from berth.api.indexes import Array, Positions
from berth.api.status import Reason, State
from berth.api.units import Amounts
from berth.core.ageing import Peers
from berth.core.demand import Grant, Refused
from berth.core.limits import Account, Owner
from berth.core.nodes import Occupant
from berth.core.request import Submission

if TYPE_CHECKING:
    from berth.core.lines import Line, LineKey

MAX_REQUEUES = 20  # lost nodes and evictions that one task survives
MAX_PREEMPTIONS = 1000
# These two bound the ranges in a job's status.
MAX_RUNNING = 20_000
MAX_RETRYING = 10_000  # with so many tasks to be tried again, no new one starts
_MAX_AVOIDED = 5
_ONE_TASK = Array(0)


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "TaskFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    WALLTIME = "WalltimeExceeded"
    PREEMPTED = "Preempted"
    EVICTED = "Evicted"  # with its node's loss, a node reservation, or a deletion by someone else
    NOT_STARTED = "NotStarted"  # bound, but none of the user's program ran
    CANCELLED = "Cancelled"


OWN_FAILURES = frozenset({Outcome.FAILED, Outcome.OUT_OF_MEMORY, Outcome.WALLTIME})


class Ending(NamedTuple):
    outcome: Outcome
    detail: str = ""
    node: str | None = None  # where it went wrong
    exit_code: int | None = None


class History(NamedTuple):
    """The ended attempts of a task that has not finished."""

    attempts: int = 0
    failures: int = 0
    requeues: int = 0
    memory_kills: int = 0
    avoid: tuple[str, ...] = ()


FRESH = History()


@dataclass(eq=False, slots=True)
class Attempt:
    job: "Job"
    position: int
    number: int  # from 1
    owner: Owner
    grant: Grant
    counters: Amounts
    started: float
    walltime: float | None
    occupants: list[Occupant] = field(default_factory=list)  # by rank
    accounts: list[Account] | None = None  # worked out, like the next four, when it is counted
    charge: Amounts = field(default_factory=dict)
    priority: int = 0
    preemptible: bool = False
    peers: Peers | None = None
    seniors: Peers | None = None
    stopping: Ending | None = None
    requests: Amounts = field(default_factory=dict)  # of the first container
    limits_memory: bool = False
    under_ratio: bool = False
    delegated: bool = False  # only kube-scheduler can bind it, for its claims
    provision: Sequence[str] = ()  # claims whose volumes are still to be made

    @property
    def index(self) -> int:
        return self.job.array.index_at(self.position)

    @property
    def nodes(self) -> list[str]:
        return [occupant.node for occupant in self.occupants]


class Batch:
    """A job's waiting tasks that share a history."""

    __slots__ = ("arrival", "headed", "history", "job", "key", "line", "positions", "refusal")

    def __init__(self, job: "Job", history: History) -> None:
        self.job, self.history = job, history
        self.arrival = (job.submitted, job.sequence, -history.attempts, history)  # retries first
        self.positions: list[int] = []  # in order
        self.key: LineKey | None = None  # of its line, kept while the job may start no more
        self.line: Line | None = None
        self.headed: Line | None = None  # the line that it was first in, until it is lined up again
        self.refusal: Refused | None = None

    def __len__(self) -> int:
        return len(self.positions) + (0 if self.history.attempts else self.job.untouched)

    def forget_former_line(self) -> None:
        if self.headed and not self.headed.batches:
            self.headed.hold = None  # leave no cycle
        self.headed = None


class Job:
    __slots__ = (
        *("__weakref__", "uid", "name", "namespace", "submitted", "sequence", "plain", "generation"),
        *("submission", "problem", "obstacle", "suspended", "cancelled", "deleted", "ttl", "dependencies"),
        *("ready_at", "array", "written_array", "finished", "failed", "succeeded", "histories", "running"),
        *("batches", "peers", "untouched", "in_lines", "_next_untouched", "state", "verdict", "failure"),
        *("disruption", "latest", "first_start", "last_start", "ended_at"),
    )

    def __init__(self, uid: str, name: str, namespace: str, submitted: float, sequence: int) -> None:
        self.uid, self.name, self.namespace = uid, name, namespace
        self.submitted, self.sequence = submitted, sequence
        self.plain = False  # a pod that someone else made
        self.generation: int | None = None
        self.submission: Submission | None = None  # the last valid one
        self.problem: Refused | None = None  # with the spec, or with the record
        self.obstacle: Refused | None = None  # outside Berth; it keeps the job back for a while
        self.suspended = self.cancelled = self.deleted = False
        self.ttl: int | None = None
        self.dependencies: dict[str, State] = {}  # how those that have ended did
        self.ready_at = submitted  # when its dependencies were met

        self.array = _ONE_TASK
        self.written_array: str | None = None
        self.finished, self.failed = Positions(), Positions()
        self.succeeded = 0
        self.histories: dict[int, History] = {}
        self.running: dict[int, Attempt] = {}
        self.batches: dict[History, Batch] = {}
        self.peers: Peers | None = None  # worked out when first needed
        self.untouched = 0  # tasks that were never placed
        self.in_lines = False
        self._next_untouched = 0

        self.state: State | None = None  # once it has ended
        self.verdict: Refused | None = None  # why it fails as a whole
        self.failure: Manifest | None = None
        self.disruption: str | None = None
        self.latest: Manifest = {}  # status fields that describe its placement
        self.first_start: float | None = None
        self.last_start: float | None = None
        self.ended_at: float | None = None

    @property
    def waiting(self) -> int:
        return len(self.array) - len(self.finished) - len(self.running)

    @property
    def unmet(self) -> list[str]:
        after = self.submission.spec.after if self.submission else ()
        return [each.job for each in after if each.job not in self.dependencies]

    @property
    def may_start_more(self) -> int:
        """How many more tasks may start, as far as the job itself goes."""
        stopped = (
            self.state or self.verdict or self.problem or self.obstacle or self.suspended or self.cancelled
        )
        if stopped or self.deleted or not self.submission or (self.submission.spec.after and self.unmet):
            return 0
        return max(min(self.submission.spec.max_parallel or MAX_RUNNING, MAX_RUNNING) - len(self.running), 0)

    @property
    def backed_up(self) -> bool:
        return len(self.histories) >= MAX_RETRYING

    def set_tasks(self, written: str | None) -> None:
        self.written_array, self.array = written, _ONE_TASK if written is None else Array(written)
        self.batches, self._next_untouched = {}, 0

    def queue_unfinished(self) -> None:
        """Make the batches, around whatever the record says has run."""
        self.untouched = self.waiting - len(self.histories)
        if self.untouched:
            self.batches[FRESH] = Batch(self, FRESH)
        for position in self.histories:
            self.requeue(position)

    def requeue(self, position: int) -> Batch:
        history = self.histories.get(position, FRESH)
        if history not in self.batches:
            self.batches[history] = Batch(self, history)
        insort(self.batches[history].positions, position)
        return self.batches[history]

    def next_position(self, batch: Batch) -> int:
        if batch.positions:
            return batch.positions[0]
        position = self.finished.first_absent(self._next_untouched)
        while position in self.running or position in self.histories:
            position = self.finished.first_absent(position + 1)
        self._next_untouched = position
        return position

    def start(self, attempt: Attempt) -> Batch:
        """Returns the batch that the task left."""
        batch = self.batches[self.histories.get(attempt.position, FRESH)]
        at = bisect_left(batch.positions, attempt.position)
        if batch.positions[at : at + 1] == [attempt.position]:
            del batch.positions[at]
        else:
            self.untouched -= 1
        if not len(batch):
            del self.batches[batch.history]
        self.running[attempt.position] = attempt
        return batch

    def end(self, attempt: Attempt, ending: Ending) -> Batch | None:
        """Returns the batch in which the task waits again, if it does."""
        position, outcome = attempt.position, ending.outcome
        del self.running[position]
        history = self.histories.pop(position, FRESH)._replace(attempts=attempt.number)
        if outcome is Outcome.SUCCEEDED:
            self.finished.add(position, position + 1)
            self.succeeded += 1
            return None
        task = f"task {attempt.index}" if self.written_array else "the task"
        account = f"{task} {ending.detail or _ACCOUNTS[outcome]}" + (
            f" on {ending.node}" if ending.node else ""
        )
        if outcome in OWN_FAILURES:
            history, again = self._after_failure(history, ending)
        else:
            history, again = self._after_disruption(history, outcome)
            self.disruption = None if outcome is Outcome.CANCELLED else f"{outcome}: {account}"
        if again:
            self.histories[position] = history
            return self.requeue(position)
        self._fail(position)
        if self.failure is None:
            reason = Reason(outcome) if outcome in OWN_FAILURES else Reason.TASK_FAILED
            tries = f", after {history.attempts} attempts" if history.attempts > 1 else ""
            self.failure = {"reason": reason.value, "message": account + tries}
            if ending.exit_code is not None:
                self.failure["exitCode"] = ending.exit_code
        return None

    def give_up(self, batch: Batch, refusal: Refused) -> None:
        """Fail tasks whose retry is rejected. The job's other tasks go on."""
        task = f"task {self.array.index_at(batch.positions[0])}" if self.written_array else "the task"
        message = f"the retry of {task} was rejected: {refusal.message}"
        self.failure = self.failure or {"reason": refusal.reason.value, "message": message}
        for position in batch.positions:
            del self.histories[position]
            self._fail(position)
        batch.positions = []
        del self.batches[batch.history]

    def _fail(self, position: int) -> None:
        self.finished.add(position, position + 1)
        self.failed.add(position, position + 1)

    def _after_failure(self, history: History, ending: Ending) -> tuple[History, bool]:
        avoid = (*(node for node in history.avoid if node != ending.node), *filter(None, [ending.node]))
        history = history._replace(
            failures=history.failures + 1,
            memory_kills=history.memory_kills + (ending.outcome is Outcome.OUT_OF_MEMORY),
            avoid=avoid[-_MAX_AVOIDED:],
        )
        return history, history.failures <= (self.submission.spec.retries if self.submission else 0)

    def _after_disruption(self, history: History, outcome: Outcome) -> tuple[History, bool]:
        if outcome in (Outcome.NOT_STARTED, Outcome.CANCELLED):
            return history, True
        history = history._replace(requeues=history.requeues + (outcome is Outcome.EVICTED))
        rerunnable = bool(self.submission and self.submission.spec.rerunnable)
        others = history.attempts - history.failures - history.requeues
        return history, rerunnable and history.requeues <= MAX_REQUEUES and others <= MAX_PREEMPTIONS

    def final_state(self) -> State | None:
        """How the job ends, if nothing of it runs or will run."""
        if self.running:
            return None
        if not self.waiting:
            return State.SUCCEEDED if self.succeeded == len(self.array) else State.FAILED
        if self.cancelled:
            return State.CANCELLED
        return State.FAILED if self.verdict else None


_ACCOUNTS = {
    Outcome.FAILED: "failed",
    Outcome.OUT_OF_MEMORY: "was killed for using more than its memory",
    Outcome.WALLTIME: "was killed at the end of its walltime",
    Outcome.PREEMPTED: "was preempted by a higher queue",
    Outcome.EVICTED: "was evicted",
    Outcome.NOT_STARTED: "could not start",
    Outcome.CANCELLED: "was cancelled",
}
