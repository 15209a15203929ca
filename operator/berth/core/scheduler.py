"""The core's one way in: give it facts, carry out its plan, and tell it how each attempt ended.

It counts a placement at once. The caller then confirms it by `finish`, or undoes it by `withdraw`.
"""

import math
from collections import OrderedDict
from itertools import count
from typing import NamedTuple

from berth import caches
from berth.api.fields import Manifest
from berth.api.status import Reason
from berth.api.units import parse_time
from berth.core import intake, marks, record, surroundings
from berth.core.backlog import Backlog
from berth.core.cluster import Cluster
from berth.core.cycle import Cycle
from berth.core.demand import Refused
from berth.core.dependencies import Dependencies
from berth.core.diagnosis import Examination, plain_diagnosis
from berth.core.effort import STEPS_PER_DIAGNOSIS, Deferred
from berth.core.holds import Holds
from berth.core.jobs import Attempt, Ending, Job, Outcome
from berth.core.limits import Budget
from berth.core.lines import Line
from berth.core.nodes import NodeFacts, Occupant
from berth.core.pod_rules import has_ended
from berth.core.policy import Policy
from berth.core.rebuffs import Rebuffs
from berth.core.review import Review as Review
from berth.core.review import review
from berth.core.running import Running, ad_of
from berth.core.search import Placement
from berth.core.settings import Settings
from berth.core.starts import attempt_for
from berth.core.terms import Terms
from berth.core.windows import Reservation

SURROUNDINGS = surroundings.KINDS  # the kinds that `set_object` takes
TICK = 60.0  # how often expressions that read the time are looked at again
_JOBS_PER_PASS = 2000  # judged afresh, so that a change of policy never blocks the caller for long
_STUCK_JOBS_PER_PASS = 100
_NODES_IN_STATUS = 100
_STUCK = (Reason.UNSATISFIABLE, Reason.AMBIGUOUS, Reason.INVALID, Reason.UNSUPPORTED)
_STILL_AT_WORK = "its expressions take long to evaluate on so many nodes, and Berth has not finished"


class Plan(NamedTuple):
    starts: list[Attempt]
    stops: list[Attempt]  # each has its reason in `stopping`
    more: bool  # the pass was cut short; ask again soon


class Scheduler:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.cluster = Cluster()
        self.running = Running(self.cluster)
        self.backlog = Backlog(Terms(self.cluster))
        self.dependencies = Dependencies()
        self.holds = Holds(self.cluster)  # of the last whole pass
        self.jobs: dict[str, Job] = {}  # by UID
        self.changed: dict[Job, None] = {}  # whose status may differ; the caller empties it
        self._policy_specs: dict[tuple[str, str], Manifest] = {}
        self._policy_is_stale = False
        self._policy_made_at = 0.0
        self._pods: dict[str, Occupant] = {}
        self._unjudged: OrderedDict[Job, None] = OrderedDict()
        self._stuck: OrderedDict[Job, None] = OrderedDict()  # to be judged again, without holding others up
        self._surroundings = surroundings.Surroundings(self.cluster.census)
        self._stops: list[Attempt] = []
        self._cleared: dict[Reservation, float] = {}  # the last window that each was cleared for
        self._diagnoses: dict[Line, Manifest] = {}
        self._sequence = count()

    # Facts

    def set_node(self, manifest: Manifest) -> None:
        self.cluster.set_node(NodeFacts.of(manifest))

    def remove_node(self, name: str) -> None:
        self.cluster.remove_node(name)

    def set_policy(self, manifest: Manifest) -> None:
        """A NodePolicy, Queue, JobLimit or NodeReservation."""
        key, spec = (manifest["kind"], manifest["metadata"]["name"]), manifest.get("spec") or {}
        if repr(self._policy_specs.get(key)) != repr(spec):  # repr tells true from 1
            self._policy_specs[key], self._policy_is_stale = spec, True

    def remove_policy(self, kind: str, name: str) -> None:
        self._policy_is_stale |= self._policy_specs.pop((kind, name), None) is not None

    def set_object(self, manifest: Manifest) -> None:
        """One of the other objects that Kubernetes' rules read: see `SURROUNDINGS`."""
        metadata = manifest["metadata"]
        self._rejudge_all(
            self._surroundings.set_object(
                manifest["kind"], metadata.get("namespace"), metadata["name"], manifest
            )
        )

    def remove_object(self, kind: str, namespace: str | None, name: str) -> None:
        self._rejudge_all(self._surroundings.set_object(kind, namespace, name, None))

    def set_pod(self, uid: str, pod: Manifest, now: float) -> Occupant | None:
        """A pod that is in none of the attempts. It takes room while it is bound and has not ended."""
        if not pod["spec"].get("nodeName") or has_ended(pod):
            self.remove_pod(uid)
            return None
        occupant, known = marks.marked_occupant(pod, marks.mark_of(pod), now), self._pods.get(uid)
        if known and (known.amounts, known.daemon, known.pod) == (
            occupant.amounts,
            occupant.daemon,
            occupant.pod,
        ):
            if occupant.ends_for_certain and occupant.ends < known.ends:
                self.cluster.set_end(known, occupant.ends, for_certain=True)
            return known
        self.remove_pod(uid)
        self._pods[uid] = occupant
        self.cluster.add(occupant)
        return occupant

    def remove_pod(self, uid: str) -> None:
        if occupant := self._pods.pop(uid, None):
            self.cluster.remove(occupant)

    def set_job(self, manifest: Manifest, now: float) -> Job:
        """A Job, or a Pod that names Berth as its scheduler. Status is read only when a Job is first seen."""
        metadata = manifest["metadata"]
        name, namespace = metadata["name"], metadata.get("namespace") or "default"
        uid = metadata.get("uid") or f"{manifest['kind']}/{namespace}/{name}"
        if (job := self.jobs.get(uid)) is None:
            created = metadata.get("creationTimestamp")
            job = self.jobs[uid] = Job(
                uid, name, namespace, parse_time(created) if created else now, next(self._sequence)
            )
            job.plain = manifest.get("kind") == "Pod"
            record.restore(job, {} if job.plain else manifest.get("status") or {})
            if not job.plain:
                self.dependencies.add(job)
                self._unjudged.update(dict.fromkeys(self.dependencies.waiters(job)))
        self.backlog.withdraw(job)
        intake.read_spec(job, manifest)
        self._unjudged[job] = None
        if job.cancelled:
            self._stop_all(job)
        return job

    def remove_job(self, uid: str) -> None:
        """Its attempts are stopped, and count until each is finished."""
        if job := self.jobs.pop(uid, None):
            job.deleted = True
            self.backlog.forget(job)
            self.changed.update(dict.fromkeys(self.dependencies.waiters(job)))
            self.dependencies.remove(job)
            self._unjudged.pop(job, None)
            self._stuck.pop(job, None)
            self._surroundings.forget(job)
            self._stop_all(job)

    # Decisions

    def schedule(self, now: float, most_pods: float = math.inf) -> Plan:
        effort = self.cluster.effort
        effort.renew()
        rebuffs = self.cluster.rebuffs = Rebuffs()
        ready = self._catch_up(now)
        more, starts = not ready, []
        if ready:
            self._clear_reserved_nodes(now)
            self.cluster.extend_overdue()
            more = self.backlog.reconsider()
            cycle = Cycle(self.cluster, self.backlog, self.running, self.settings, self._start, self.stop)
            if cycle.run(most_pods):
                self.holds = cycle.holds
            else:
                more = True
            starts = cycle.started
            effort.end()
            used = {occupant.node for attempt in starts for occupant in attempt.occupants}
            more = more or effort.deferred or rebuffs.undone_by(self.cluster.rows_of(used))
            self._rejudge_all(self._surroundings.misfiled(rebuffs.repelled))
        self._diagnoses.clear()
        stops, self._stops = [each for each in self._stops if each in self.running.attempts], []
        return Plan(starts, stops, more or bool(self._unjudged or self._stuck))

    def next_deadline(self, now: float) -> float:
        """When time alone will next change a decision: a node reservation's edge, or the end of a lapse."""
        windows = (each.window(now) for each in self.backlog.policy.reservations)
        times = [
            self._surroundings.next_opening(),
            *(time for window in windows for time in window),
            self.backlog.next_deadline(now),
        ]
        return min((time for time in times if time > now), default=math.inf)

    @property
    def reads_time(self) -> bool:
        """Whether a waiting job may start for no reason but the time, so that a pass is due every TICK."""
        return self.backlog.policy.timed or bool(self.backlog.timed)

    def review(self, manifest: Manifest, now: float) -> Review:
        """What is known to be wrong with a Job before it exists."""
        self._refresh(now)
        return review(manifest, self.backlog, now)

    def forget_the_unused(self) -> None:
        """Of what was worked out for jobs that have gone. It changes no decision."""
        caches.clear()
        self.backlog.age()
        self.running.outlook.age()

    # Attempts

    def adopt(self, attempt: Attempt) -> None:
        """Count an attempt that began before this scheduler did."""
        self._count(attempt)
        if attempt.job.cancelled:
            self.stop(attempt, Ending(Outcome.CANCELLED))

    def stop(self, attempt: Attempt, ending: Ending) -> None:
        """Have the next plan stop it. It counts until it is finished."""
        if attempt.stopping is None:
            attempt.stopping = ending
            self._stops.append(attempt)
            for occupant in attempt.occupants:
                self.cluster.set_end(occupant, self.cluster.now, for_certain=True)

    def finish(self, attempt: Attempt, ending: Ending, now: float) -> None:
        """None of its pods runs any more."""
        job = attempt.job
        self.running.remove(attempt, now)
        self.backlog.follow(job, job.end(attempt, ending))
        self._conclude(job, now)

    def withdraw(self, attempt: Attempt, now: float) -> None:
        """None of its pods was bound, or ever will be. The task waits again as if it had not been placed."""
        job = attempt.job
        self.running.remove(attempt, now)
        del job.running[attempt.position]
        if not (job.running or job.histories or len(job.finished)):
            job.first_start, job.latest = None, {"queue": attempt.owner.queue}
        self.backlog.follow(job, job.requeue(attempt.position))
        self._conclude(job, now)

    def rule_out(self, job: Job, node: str, message: str, until: float) -> None:
        """Keep a job off a node on which it could not be bound."""
        if not (job.deleted or job.state):
            self._surroundings.close(job, node, message, until)
            self.rejudge(job)

    def rejudge(self, job: Job) -> None:
        """The caller has changed the job's `obstacle` or its `submission`."""
        self.backlog.withdraw(job)
        if not job.deleted:
            self._unjudged[job] = None

    def _rejudge_all(self, jobs: list[Job]) -> None:
        for job in jobs:
            self.rejudge(job)

    # Reports

    def diagnose(self, job: Job) -> Manifest | None:
        """A status.Diagnosis, if the job has tasks that wait. Call it after `schedule`, before new facts."""
        if job.state or job.cancelled or job.suspended or not job.waiting:
            return None
        if refusal := self._refusal(job):
            return plain_diagnosis(refusal.reason, refusal.message)
        if job.unmet:
            return plain_diagnosis(Reason.DEPENDENCY, self.dependencies.explain(job))
        line = next((batch.line for batch in job.batches.values() if batch.line and batch.line.reason), None)
        if line is None:
            return None
        if line not in self._diagnoses:
            self.backlog.rations.revise(line)
            self._diagnoses[line] = self._examine(line)
        diagnosis, note = self._diagnoses[line], line.shape.demand.note
        # A running job's status has the note already.
        return (
            diagnosis | {"verdict": f"{diagnosis['verdict']}; {note}"}
            if note and not job.running
            else diagnosis
        )

    def _examine(self, line: Line) -> Manifest:
        effort = self.cluster.effort
        effort.renew(STEPS_PER_DIAGNOSIS)
        effort.begin(line.owner.user, line.shape.own_expressions)
        if line.shape.policy.superseded:
            return plain_diagnosis(line.reason or Reason.RESOURCES, "is being judged under the new policy")
        try:
            return Examination(line, Budget(self.running.ledger), self.holds).diagnosis()
        except Deferred:
            return plain_diagnosis(line.reason or Reason.RESOURCES, _STILL_AT_WORK)
        finally:
            effort.end()
            line.shape.release()

    def reason(self, job: Job) -> Reason | None:
        """The reason of the job's diagnosis, at no cost."""
        if refusal := self._refusal(job):
            return refusal.reason
        lines = (self.backlog.rations.revise(batch.line) for batch in job.batches.values() if batch.line)
        return Reason.DEPENDENCY if job.unmet else next(lines, None)

    def estimated_start(self, job: Job) -> float | None:
        firsts = (
            batch.line for batch in job.batches.values() if batch.line and batch.line.batches[0] is batch
        )
        return min((line.hold.start for line in firsts if line.hold), default=None)

    def _refusal(self, job: Job) -> Refused | None:
        refusals = (batch.refusal for batch in job.batches.values() if batch.refusal)
        return job.verdict or job.problem or job.obstacle or next(refusals, None)

    def _refresh(self, now: float) -> None:
        ticked = self.backlog.policy.timed and now - self._policy_made_at >= TICK
        if self._policy_is_stale or ticked:
            policy = Policy(self._policy_specs, self.backlog.policy)
            self.backlog.policy.superseded = True
            self._policy_is_stale, self._policy_made_at, self._cleared = False, now, {}
            self.cluster.now = now
            self.cluster.set_policies(policy.nodes)
            self.backlog.set_policy(policy)
            self.running.set_policy(policy)
            for job in self.jobs.values():
                if job.batches and not job.state:
                    (self._stuck if self.reason(job) in _STUCK else self._unjudged)[job] = None
        self.cluster.refresh(now)

    def _catch_up(self, now: float) -> bool:
        """Judge the jobs that have changed. False if some are left, whose place in the order is not known."""
        self._refresh(now)
        self._rejudge_all(self._surroundings.reopen(now))
        for _ in range(min(len(self._stuck), _STUCK_JOBS_PER_PASS)):
            self._judge(self._stuck.popitem(last=False)[0], now)
        for _ in range(_JOBS_PER_PASS):
            if not self._unjudged:
                return True
            self._judge(self._unjudged.popitem(last=False)[0], now)
        return not self._unjudged

    def _judge(self, job: Job, now: float) -> None:
        if not job.state:
            self._surroundings.situate(job)
            self.dependencies.review(job, now)
            self.backlog.line_up(job)
        self._conclude(job, now)

    def _conclude(self, job: Job, now: float) -> None:
        self.changed[job] = None
        if job.deleted:
            self.backlog.forget(job)
        if not job.state and (state := job.final_state()):
            job.state, job.ended_at = state, now
            self._surroundings.forget(job)
            self.backlog.withdraw(job)
            if not job.plain and not job.deleted:
                self._unjudged.update(dict.fromkeys(self.dependencies.tell_waiters(job)))

    def _start(self, line: Line, placement: Placement) -> Attempt:
        attempt = attempt_for(line, placement)
        job = attempt.job
        line.last_start, line.stalls = attempt.started, 0
        attempt.charge = {} if line.shape.elastic else line.least_charge
        job.latest["note"] = line.shape.demand.note
        if placement.choice:
            job.latest["choice"] = placement.choice
        self._count(attempt)
        return attempt

    def _count(self, attempt: Attempt) -> None:
        job = attempt.job
        self.running.add(attempt)
        self.backlog.follow(job, job.start(attempt))
        job.first_start = attempt.started if job.first_start is None else job.first_start
        job.last_start = max(attempt.started, job.last_start or 0)
        job.latest.update(
            queue=attempt.owner.queue, nodes=attempt.nodes[:_NODES_IN_STATUS], grant=attempt.grant
        )
        self.changed[job] = None

    def _stop_all(self, job: Job) -> None:
        for attempt in job.running.values():
            self.stop(attempt, Ending(Outcome.CANCELLED))

    def _clear_reserved_nodes(self, now: float) -> None:
        """When a window opens, requeue the attempts that were let start before it with no walltime."""
        for reservation in self.backlog.policy.reservations:
            opens = reservation.window(now).opens
            if reservation.standing or opens > now or self._cleared.get(reservation) == opens:
                continue
            self._cleared[reservation] = opens
            for row in reservation.nodes(self.cluster).nonzero()[0].tolist():
                for occupant in self.cluster.timeline(self.cluster.nodes[row].name):
                    attempt = occupant.attempt
                    if attempt and attempt.walltime is None and not reservation.admits(ad_of(attempt), now):
                        detail = f"was evicted for NodeReservation {reservation.name}"
                        self.stop(attempt, Ending(Outcome.EVICTED, detail))
