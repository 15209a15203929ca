"""Keeps every task that may start in the right line."""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable

from berth.api.status import Reason
from berth.core.demand import Refused
from berth.core.effort import Deferred
from berth.core.jobs import FRESH, Batch, History, Job
from berth.core.limits import Ledger
from berth.core.lines import Line, LineKey
from berth.core.lineup import Lineup
from berth.core.policy import Policy
from berth.core.rations import Rations
from berth.core.request import Request, Submission, resolve
from berth.core.shapes import Shape, shape_key
from berth.core.terms import Recent, Terms

_RECONSIDERED_PER_PASS = 200
_KEYS_KEPT = 2048
_SHAPES_KEPT = 2048  # beyond those that waiting jobs have


class Backlog:
    def __init__(self, terms: Terms) -> None:
        self.policy = Policy({})
        self.active: dict[Line, None] = {}
        self.timed: dict[Line, None] = {}  # those of the active that read the time
        self.lapses: dict[Line, None] = {}  # whose holds have lapsed
        self.lineup = Lineup()
        self.rations = Rations(Ledger(), self.lineup, 0)  # of the last pass
        self._terms = terms
        self._lines: dict[LineKey, Line] = {}
        self._shapes: Recent[Hashable, Shape] = Recent(_SHAPES_KEPT)
        self._keys: dict[Hashable, tuple[LineKey, object]] = {}
        # Lines that no node can serve stay out of the passes, each with the state of the hosts that it saw.
        self._parked: dict[str, OrderedDict[Line, int]] = {}  # by user

    def set_policy(self, policy: Policy) -> None:
        """Every job must be lined up again afterwards."""
        self.policy = policy
        self._shapes, self._keys = Recent(_SHAPES_KEPT), {}

    def age(self) -> None:
        self._keys = {}
        self._shapes.age()
        self._terms.age()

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

    def forget(self, job: Job) -> None:
        """Withdraw it for good, and leave no cycle."""
        self.withdraw(job)
        for batch in job.batches.values():
            batch.forget_former_line()
        job.batches = {}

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
        fresh = job.batches.get(FRESH)
        for batch in job.batches.values() if not job.in_lines else (changed, fresh):
            if batch is not None and batch is fresh and job.backed_up:
                self._leave(batch)
            elif batch is not None and batch.key and not batch.line and len(batch):
                self._join(batch, batch.key)
        job.in_lines = True

    def park(self, line: Line, *, judged: bool = True) -> Reason:
        """Take out a line that no node matches, or that is not yet `judged` for lack of time."""
        self._deactivate(line)
        lines = self._parked.setdefault(line.owner.user, OrderedDict())
        lines[line], line.parked = self._terms.cluster.host_changes.end if judged else -1, True
        lines.move_to_end(line, last=judged)
        return Reason.AMBIGUOUS if line.shape.ambiguity() else Reason.UNSATISFIABLE

    def reconsider(self) -> bool:
        """Bring back parked lines that some node now matches, by users in turn. True if more are left."""
        cluster, deferred = self._terms.cluster, False
        hosts = cluster.host_changes.end
        users = deque(user for user, lines in self._parked.items() if next(iter(lines.values())) != hosts)
        for _ in range(_RECONSIDERED_PER_PASS):
            if not users:
                break
            user = users.popleft()
            line = next(iter(self._parked[user]))
            cluster.effort.begin(user, line.shape.own_expressions)
            try:
                matches = line.shape.matching() is not None
            except Deferred:
                deferred = True
                continue
            self._unpark(line)
            if matches:
                self._activate(line)
            else:
                line.reason = self.park(line)
            if (lines := self._parked.get(user)) and next(iter(lines.values())) != hosts:
                users.append(user)
        cluster.effort.end()
        return deferred or bool(users)

    def next_deadline(self, now: float) -> float:
        """When a hold that makes no progress will move, or one that has lapsed may be taken again."""
        self.lapses = {line: None for line in self.lapses if line.no_hold_before > now}
        stalls = (line.hold.stalls_at for line in self.lineup.holders if line.hold)
        times = (*stalls, *(line.no_hold_before for line in self.lapses))
        return min((time for time in times if time > now), default=math.inf)

    def _join(self, batch: Batch, key: LineKey) -> None:
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = Line(key)
            self._activate(line)
        line.add(batch)
        if line.batches[0] is batch:
            self.lineup.touched[line] = None

    def _activate(self, line: Line) -> None:
        self.active[line] = self.lineup.touched[line] = None
        if line.shape.timed:
            self.timed[line] = None

    def _deactivate(self, line: Line) -> None:
        for lines in (self.active, self.timed, self.lapses, self.lineup.touched):
            lines.pop(line, None)
        if line.slot >= 0:
            self.lineup.touched[line] = None

    def _unpark(self, line: Line) -> None:
        lines, line.parked = self._parked[line.owner.user], False
        del lines[line]
        if not lines:
            del self._parked[line.owner.user]

    def _judge(self, batch: Batch) -> None:
        job, history = batch.job, batch.history
        batch.key = batch.refusal = None
        if job.submission is None or job.problem or job.state:
            return
        try:
            batch.key = self._key_of(job.submission, history)
        except Refused as refusal:
            batch.refusal = refusal.with_traceback(None)
            # A plain pod has no status in which to end, so it waits for the policy to change.
            if refusal.reason is Reason.REJECTED and not job.plain:
                if history.failures:
                    job.give_up(batch, refusal)
                else:
                    job.verdict = job.verdict or refusal
            return
        if not job.running:
            job.latest["queue"] = batch.key.owner.queue

    def _key_of(self, submission: Submission, history: History) -> LineKey:
        """Like jobs share the very parts of their submissions, and then only a name can tell them apart."""
        parts = submission.spec, submission.size, submission.rules, submission.situation
        alike = *map(id, parts), submission.namespace, submission.plain, history
        if known := self._keys.get(alike):
            return known[0]
        now = self._terms.cluster.now
        request = resolve(submission, self.policy, now, history.attempts + 1, history.memory_kills)
        key = self.line_key(request, history.avoid)
        read = self.policy.job_names.union(*(each.job_names for each in key.shape.own_expressions))
        if not ("name" in read or submission.rules.pod_terms or submission.rules.claims or self.policy.timed):
            if len(self._keys) >= _KEYS_KEPT:
                self._keys.clear()
            self._keys[alike] = key, parts  # which keeps their ids from being used again
        return key

    def _leave(self, batch: Batch) -> None:
        if (line := batch.line) is None:
            return
        if line.batches[0] is batch:
            self.lineup.touched[line] = None
        line.remove(batch)
        if not line.batches:
            del self._lines[line.key]
            self._deactivate(line)
            if line.parked:
                self._unpark(line)
