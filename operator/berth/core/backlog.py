"""Keeps every task that may start in the right line."""

from collections import OrderedDict
from collections.abc import Hashable

from berth.api.status import Reason
from berth.core.demand import Refused
from berth.core.jobs import Batch, Job
from berth.core.lines import Line, LineKey
from berth.core.policy import Policy
from berth.core.request import Request, resolve
from berth.core.shapes import Shape, shape_key
from berth.core.terms import Recent, Terms

_RECONSIDERED_PER_PASS = 200


class Backlog:
    def __init__(self, terms: Terms) -> None:
        self.policy = Policy({})
        self.active: dict[Line, None] = {}
        self._terms = terms
        self._lines: dict[LineKey, Line] = {}
        self._shapes: Recent[Hashable, Shape] = Recent(20_000)
        # Lines that no node can serve stay out of the passes, each with the state of the hosts that it saw.
        self._parked: OrderedDict[Line, int] = OrderedDict()

    def set_policy(self, policy: Policy) -> None:
        """Every job must be lined up again afterwards."""
        self.policy = policy
        self._shapes = Recent(20_000)

    def line_key(self, request: Request, avoid: tuple[str, ...] = ()) -> LineKey:
        shape = self._shapes.get(
            shape_key(request, self.policy), lambda: Shape(request, self.policy, self._terms)
        )
        spec = request.submission.spec
        return LineKey(shape, request.owner, request.walltime, spec.nodes, spec.priority, avoid)

    def line_up(self, job: Job) -> None:
        """Judge all of a job's waiting tasks afresh."""
        self.withdraw(job)
        job.peers = None
        for batch in list(job.batches.values()):
            self._judge(batch)
        self.follow(job)

    def withdraw(self, job: Job) -> None:
        for batch in job.batches.values():
            self._leave(batch)
        job.in_lines = False

    def follow(self, job: Job, changed: Batch | None = None) -> None:
        """Keep up with a task that has left or joined the `changed` batch."""
        if changed is not None and not len(changed):
            self._leave(changed)
        elif changed is not None and changed.key is None and changed.refusal is None:
            self._judge(changed)
        if not job.may_start_more:
            if job.in_lines:
                self.withdraw(job)
            return
        for batch in job.batches.values() if not job.in_lines else [changed]:
            if batch is not None and batch.key and not batch.line and len(batch):
                if batch.key not in self._lines:
                    self._lines[batch.key] = line = Line(batch.key)
                    self.active[line] = None
                self._lines[batch.key].add(batch)
        job.in_lines = True

    def park(self, line: Line) -> None:
        del self.active[line]
        self._parked[line] = self._terms.cluster.host_changes.end

    def reconsider(self) -> bool:
        """Bring back parked lines that a change of nodes has helped. True if more are left to look at."""
        hosts = self._terms.cluster.host_changes.end
        for _ in range(_RECONSIDERED_PER_PASS):
            line = next(iter(self._parked), None)
            if line is None or self._parked[line] == hosts:
                return False
            del self._parked[line]
            if line.shape.matching() is None:
                self._parked[line] = hosts
            else:
                self.active[line] = None
        return True

    def _judge(self, batch: Batch) -> None:
        job, history = batch.job, batch.history
        batch.key = batch.refusal = None
        if job.submission is None or job.problem or job.state:
            return
        try:
            request = resolve(
                job.submission,
                self.policy,
                self._terms.cluster.now,
                history.attempts + 1,
                history.memory_kills,
            )
        except Refused as refusal:
            batch.refusal = refusal.with_traceback(None)
            # A plain pod has no status in which to end, so it waits for the policy to change.
            if refusal.reason is Reason.REJECTED and not job.plain:
                if history.failures:
                    job.give_up(batch, refusal)
                else:
                    job.verdict = job.verdict or refusal
            return
        batch.key = self.line_key(request, history.avoid)
        if not job.running:
            job.latest["queue"] = request.owner.queue

    def _leave(self, batch: Batch) -> None:
        if (line := batch.line) is None:
            return
        line.remove(batch)
        if not line.batches:
            del self._lines[line.key]
            self.active.pop(line, None)
            self._parked.pop(line, None)
