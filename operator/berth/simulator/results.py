"""What a simulation did, and the figures that sum it up. Times are seconds from its start."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from berth.api.fields import Manifest
from berth.api.units import CORE

SLOWDOWN_BOUND = 10  # seconds; a shorter run counts as this long


@dataclass(slots=True, eq=False)
class JobResult:
    name: str
    namespace: str
    submit: float
    user: str = ""
    queue: str = ""
    state: str = ""
    reason: str | None = None
    message: str = ""

    @property
    def label(self) -> str:
        return self.name if self.namespace == "default" else f"{self.namespace}/{self.name}"


class Run(NamedTuple):
    """One attempt of one task. Amounts are for each pod."""

    job: JobResult
    task: int
    attempt: int
    nodes: tuple[str, ...]
    start: float
    end: float
    millicores: int
    memory: int
    outcome: str

    @property
    def wait(self) -> float:
        return self.start - self.job.submit

    @property
    def all_millicores(self) -> int:
        return self.millicores * len(self.nodes)


@dataclass
class Results:
    start: float  # since the epoch
    nodes: dict[str, int] = field(default_factory=dict)  # allocatable millicores
    jobs: list[JobResult] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)  # in the order in which they started
    notes: list[str] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float]:
        """From the first submission to the last end."""
        first = max(min((job.submit for job in self.jobs), default=0), 0)
        return first, max((run.end for run in self.runs), default=first)

    def first_runs(self) -> list[Run]:
        """Those whose waits count: first attempts that this simulation placed."""
        return [run for run in self.runs if run.attempt == 1 and run.start >= 0]

    def wide_runs(self) -> list[Run]:
        half = sum(self.nodes.values()) / 2
        return [run for run in self.first_runs() if run.all_millicores > half]

    def summary(self) -> dict[str, float]:
        firsts, (begin, end) = self.first_runs(), self.span
        slowdowns = (
            max((run.end - run.job.submit) / max(run.end - run.start, SLOWDOWN_BOUND), 1) for run in firsts
        )
        used = sum(run.all_millicores * (run.end - max(run.start, 0)) for run in self.runs)
        offered = sum(self.nodes.values()) * (end - begin)
        figures = {
            "meanWait": fmean([run.wait for run in firsts] or [0]),
            "maxWait": max((run.wait for run in firsts), default=0),
            "meanWideWait": fmean([run.wait for run in self.wide_runs()] or [0]),
            "meanBoundedSlowdown": fmean(slowdowns) if firsts else 1,
            "utilization": used / offered if offered else 0,
            "makespan": end - begin,
        }
        return {name: tidy(figure) for name, figure in figures.items()}

    def as_data(self) -> Manifest:
        return {
            "tasks": [_run_data(run) for run in self.runs],
            "jobs": [_job_data(job) for job in self.jobs],
            "summary": self.summary(),
            "notes": self.notes,
        }


def tidy(number: float) -> float:
    """Without the noise that a clock of many digits leaves, and an integer where it is one."""
    number = round(number, 6)
    return number if number % 1 else int(number)


def _run_data(run: Run) -> Manifest:
    return {
        "job": run.job.name,
        "namespace": run.job.namespace,
        "index": run.task,
        "attempt": run.attempt,
        "nodes": list(run.nodes),
        "start": run.start,
        "end": run.end,
        "cpu": tidy(run.millicores / CORE),
        "memoryBytes": run.memory,
        "outcome": run.outcome,
    }


def _job_data(job: JobResult) -> Manifest:
    return {
        "name": job.name,
        "namespace": job.namespace,
        "state": job.state,
        "reason": job.reason,
        "message": job.message,
        "user": job.user,
        "queue": job.queue,
        "submit": job.submit,
    }
