"""Plays the API server and the kubelets to the core, and jumps from each event to the next."""

import contextlib
import heapq
import math
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

from berth.api import simulation
from berth.api.fields import Manifest
from berth.api.simulation import Behaviour
from berth.api.status import State
from berth.api.units import CPU, MEMORY, parse_time
from berth.core import record
from berth.core.jobs import Attempt, Ending, Job, Outcome
from berth.core.restore import restore
from berth.core.scheduler import TICK, Scheduler
from berth.core.settings import Settings
from berth.simulator.checks import annotations_of
from berth.simulator.results import JobResult, Results, Run, tidy
from berth.simulator.scenario import Arrival, Scenario

# With nothing running or to come, how long the run goes on for jobs that only time could help.
IDLE_DEADLINES = 1000
IDLE_TICKS = 8 * 86400 / TICK
_SUCCESS = Ending(Outcome.SUCCEEDED)

Progress = Callable[[int, int], None]  # attempts that have ended, and tasks in all


class _Script(NamedTuple):
    result: JobResult
    behaviour: Behaviour
    memory_limit: int | None  # the template's own
    traced: bool


def simulate(scenario: Scenario, settings: Settings, progress: Progress | None = None) -> Results:
    return Simulation(scenario, settings).run(progress)


class Simulation:
    def __init__(self, scenario: Scenario, settings: Settings) -> None:
        self.scheduler = Scheduler(settings)
        self.now = self._start = scenario.start
        self._results = Results(scenario.start, notes=list(scenario.notes))
        self._scripts: dict[Job, _Script] = {}
        self._runs: dict[Attempt, int] = {}  # the place of each in the results
        self._events: list[tuple[float, int, Attempt | None, Callable[[], None]]] = []
        self._sequence = count()
        self._arrivals = scenario.arrivals()
        self._arrival = next(self._arrivals, None)
        self._tasks, self._done = len(scenario.submitted) + len(scenario.traced), 0
        self._idle_deadlines = self._idle_ticks = 0
        self._restore(scenario.standing)

    def run(self, progress: Progress | None = None) -> Results:
        while self.step():
            if progress:
                progress(self._done, self._tasks)
        if self._idle_ticks > IDLE_TICKS:
            days = IDLE_TICKS * TICK / 86400
            self._results.notes.append(f"expressions read the time; the run stopped after {days:g} idle days")
        for job in list(self._scripts):
            self._report(job)
        self._results.nodes = {
            node.name: node.host.facts.allocatable.get(CPU, 0) for node in self.scheduler.cluster.nodes
        }
        return self._results

    def step(self) -> bool:
        """Do all that happens now, and move the clock on. False if nothing more can happen."""
        events = self._events
        while events and events[0][0] <= self.now:
            heapq.heappop(events)[-1]()
        while self._arrival and self._start + self._arrival.after <= self.now:
            self._arrive(self._arrival)
            self._arrival = next(self._arrivals, None)
        self._decide()
        following = self._next_time()
        if following == math.inf:
            return False
        self.now = following
        return True

    def _decide(self) -> None:
        scheduler, more = self.scheduler, True
        while more:
            starts, stops, more = scheduler.schedule(self.now)
            for attempt in starts:
                self._begin(attempt)
            for attempt in stops:
                assert attempt.stopping is not None
                self._end(attempt, attempt.stopping)
                more = True
        changed, scheduler.changed = scheduler.changed, {}
        for job in changed:
            if job.state and job in self._scripts:
                traced = self._scripts[job].traced
                self._report(job)
                if traced:
                    scheduler.remove_job(job.uid)
                elif job.ttl is not None:
                    self._at((job.ended_at or self.now) + job.ttl, partial(scheduler.remove_job, job.uid))

    def _next_time(self) -> float:
        events, scheduler = self._events, self.scheduler
        while events and events[0][2] and events[0][2] not in self._runs:
            heapq.heappop(events)  # the end of an attempt that was stopped before it
        event = min(
            events[0][0] if events else math.inf,
            self._start + self._arrival.after if self._arrival else math.inf,
        )
        reads_time = scheduler.reads_time and any(job.batches for job in self._scripts)
        if not (scheduler.backlog.active or self._runs or reads_time):
            return event
        deadline = scheduler.next_deadline(self.now)
        tick = self.now + TICK - (self.now - self._start) % TICK if reads_time else math.inf
        if event == math.inf:
            self._idle_deadlines += deadline <= tick
            self._idle_ticks += tick < deadline
            deadline = deadline if self._idle_deadlines <= IDLE_DEADLINES else math.inf
            tick = tick if self._idle_ticks <= IDLE_TICKS else math.inf
        return min(event, deadline, tick)

    def _at(self, time: float, action: Callable[[], None], attempt: Attempt | None = None) -> None:
        heapq.heappush(self._events, (max(time, self.now), next(self._sequence), attempt, action))

    def _restore(self, manifests: list[Manifest]) -> None:
        restored = restore(self.scheduler, manifests, self.now)
        self._results.notes += restored.problems
        by_uid = {each["metadata"].get("uid"): each for each in manifests}
        for job in self.scheduler.jobs.values():
            manifest = by_uid.get(job.uid)
            self._tasks += 1
            self._admit(job, manifest, _behaviour(manifest) if manifest else Behaviour())
        for attempt in sorted(restored.attempts, key=lambda each: each.started):
            self._begin(attempt)
        for key, pod in restored.others.items():
            self._expect_end(key, pod)

    def _arrive(self, arrival: Arrival) -> None:
        manifest, kind = arrival.manifest, arrival.manifest["kind"]
        if kind == "Job" or (kind == "Pod" and not manifest["spec"].get("nodeName")):
            job = self.scheduler.set_job(manifest, self.now)
            self._admit(job, manifest, arrival.behaviour, traced=arrival.traced)
            return
        self._tasks -= 1
        if kind == "Node":
            self.scheduler.set_node(manifest)
        elif kind != "Pod":
            self.scheduler.set_policy(manifest)
        elif self.scheduler.set_pod(key := f"arrival {next(self._sequence)}", manifest, self.now):
            self._expect_end(key, manifest)

    def _admit(self, job: Job, manifest: Manifest | None, behaviour: Behaviour, traced: bool = False) -> None:
        limit = None
        if behaviour.memory and job.submission and manifest:
            spec = manifest["spec"] if job.plain else manifest["spec"]["template"]["spec"]
            limit = simulation.memory_limit_of(spec)
        result = JobResult(job.name, job.namespace, tidy(job.submitted - self._start))
        self._results.jobs.append(result)
        self._scripts[job] = _Script(result, behaviour, limit, traced)
        self._tasks += job.waiting + len(job.running) - 1

    def _expect_end(self, key: str, pod: Manifest) -> None:
        """Someone else's pod stays for ever, unless it says otherwise."""
        started = (pod.get("status") or {}).get("startTime")
        stated = (_behaviour(pod).seconds, pod["spec"].get("activeDeadlineSeconds"))
        if "deletionTimestamp" in pod["metadata"]:
            self.scheduler.remove_pod(key)
        elif spans := [each for each in stated if each is not None]:
            end = (parse_time(started) if started else self.now) + min(spans)
            self._at(end, partial(self.scheduler.remove_pod, key))

    def _begin(self, attempt: Attempt) -> None:
        script, grant, runs = self._scripts[attempt.job], attempt.grant, self._results.runs
        seconds, ending = _fate(attempt, script, self.now)
        start, end = attempt.started - self._start, max(attempt.started + seconds, self.now) - self._start
        self._runs[attempt] = len(runs)
        runs.append(
            Run(
                script.result,
                attempt.index,
                attempt.number,
                tuple(attempt.nodes),
                tidy(start),
                tidy(end),
                grant.cpu,
                grant.memory,
                ending.outcome.value,
            )
        )
        self._at(attempt.started + seconds, partial(self._end, attempt, ending), attempt)
        self._idle_deadlines = self._idle_ticks = 0

    def _end(self, attempt: Attempt, ending: Ending) -> None:
        if (place := self._runs.pop(attempt, None)) is None:
            return
        if attempt.stopping:
            runs = self._results.runs
            runs[place] = runs[place]._replace(end=tidy(self.now - self._start), outcome=ending.outcome.value)
        self.scheduler.finish(attempt, ending, self.now)
        self._done += attempt.position in attempt.job.finished

    def _report(self, job: Job) -> None:
        result = self._scripts.pop(job).result
        state = record.state_of(job)
        result.reason, message = record.summary_of(job, state, self.scheduler.diagnose(job))
        result.state, result.queue = state.value, job.latest.get("queue", "")
        result.message = "" if state is State.SUCCEEDED and not job.latest.get("note") else message
        result.user = job.submission.user if job.submission else ""


def _behaviour(manifest: Manifest) -> Behaviour:
    """Only a live object can have a bad annotation here, and its cluster ignores it too."""
    with contextlib.suppress(ValueError):
        return Behaviour.of(annotations_of(manifest))
    return Behaviour()


def _fate(attempt: Attempt, script: _Script, now: float) -> tuple[float, Ending]:
    """How long an attempt runs if nothing stops it, and how it ends."""
    behaviour, walltime, nodes = script.behaviour, attempt.walltime, attempt.nodes
    seconds = behaviour.seconds
    if seconds is None:
        seconds = walltime or now - attempt.started + simulation.DEFAULT_RUNTIME_SECONDS
    limit = attempt.requests.get(MEMORY) if attempt.limits_memory else script.memory_limit
    if behaviour.outgrows(limit):
        return min(seconds, simulation.OUT_OF_MEMORY_SECONDS), Ending(
            Outcome.OUT_OF_MEMORY, "", nodes[0], 137
        )
    if walltime and seconds > walltime:
        return walltime, Ending(Outcome.WALLTIME, "", nodes[0])
    for rank, node in enumerate(nodes):
        if code := behaviour.exit_code(attempt.index, rank, attempt.number):
            return seconds, Ending(Outcome.FAILED, f"exited with status {code}", node, code)
    return seconds, _SUCCESS
