"""What differs between two runs of nearly the same files, job by job."""

from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from berth.api.fields import Manifest
from berth.api.units import CORE
from berth.simulator.results import JobResult, Results, Run, tidy


class Fate(NamedTuple):
    """How a job fared. The nodes and amounts are those of its first attempt."""

    state: str
    reason: str | None
    queue: str
    start: float | None = None
    end: float | None = None
    nodes: tuple[str, ...] = ()
    millicores: int = 0
    memory: int = 0
    attempts: int = 0
    layout: int = 0  # differs if any attempt does

    def as_data(self) -> Manifest:
        data = {
            name: getattr(self, name) for name in ("state", "reason", "queue", "start", "end", "attempts")
        }
        return data | {
            "nodes": list(self.nodes),
            "cpu": tidy(self.millicores / CORE),
            "memoryBytes": self.memory,
        }


class Change(NamedTuple):
    job: JobResult
    before: Fate | None
    after: Fate | None

    @property
    def weight(self) -> tuple[bool, float]:
        """Another outcome matters more than any change of time."""
        if self.before is None or self.after is None:
            return True, 0
        return self.before[:2] != self.after[:2], abs((self.before.end or 0) - (self.after.end or 0))

    def as_data(self) -> Manifest:
        fates = {"before": self.before, "after": self.after}
        return {"name": self.job.name, "namespace": self.job.namespace} | {
            when: fate.as_data() if fate else None for when, fate in fates.items()
        }


def compare(before: Results, after: Results) -> list[Change]:
    """The greatest changes come first."""
    old, new = _fates(before), _fates(after)
    jobs = {job.label: job for job in (*before.jobs, *after.jobs)}
    changes = [Change(job, old.get(label), new.get(label)) for label, job in jobs.items()]
    return sorted(
        (each for each in changes if each.before != each.after), key=attrgetter("weight"), reverse=True
    )


def _fates(results: Results) -> dict[str, Fate]:
    runs: dict[JobResult, list[Run]] = defaultdict(list)
    for run in results.runs:
        runs[run.job].append(run)
    return {job.label: _fate(job, runs.get(job, [])) for job in results.jobs}


def _fate(job: JobResult, runs: list[Run]) -> Fate:
    if not runs:
        return Fate(job.state, job.reason, job.queue)
    first, end, layout = runs[0], max(run.end for run in runs), hash(frozenset(run[1:] for run in runs))
    return Fate(
        *(job.state, job.reason, job.queue, first.start, end),
        *(first.nodes, first.millicores, first.memory, len(runs), layout),
    )
