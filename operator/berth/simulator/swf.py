"""The Standard Workload Format of the Parallel Workloads Archive: a job on each line, in 18 fields."""

import io
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from berth.api import names
from berth.api.documents import DocumentError
from berth.api.fields import Manifest
from berth.api.job import MAX_NODES
from berth.api.simulation import Behaviour
from berth.api.units import MAX_DURATION, shorten

FIELDS = (
    *("job number", "submit time", "wait time", "run time", "allocated processors", "CPU time"),
    *("used memory", "requested processors", "requested time", "requested memory", "status", "user"),
    *("group", "executable", "queue", "partition", "preceding job", "think time"),
)
MAX_PROCESSORS = 10**9
_NUMBER, _SUBMIT, _RUN, _ALLOCATED, _REQUESTED, _LIMIT, _STATUS, _USER, _GROUP = 0, 1, 3, 4, 7, 8, 10, 11, 12
_QUEUE, _PARTITION = 14, 15
_LATEST_SUBMIT = 10 * MAX_DURATION
_BOUNDS = {
    _SUBMIT: _LATEST_SUBMIT,
    **dict.fromkeys((_RUN, _LIMIT), MAX_DURATION),
    **dict.fromkeys((_ALLOCATED, _REQUESTED), MAX_PROCESSORS),
}
_PART_OF_A_RUN = (2, 3, 4)
_SIZE_HEADER = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*(\S*)", re.IGNORECASE)
_TEMPLATE = {"spec": {"containers": [{"name": "main"}]}}


class TraceJob(NamedTuple):
    name: str
    submit: float
    run: float
    processors: int
    limit: int | None
    user: int
    group: int
    queue: int
    partition: int

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.run)

    def manifest(self, nodes: int) -> Manifest:
        spec: Manifest = {
            "template": _TEMPLATE,
            "user": f"user-{self.user}" if self.user >= 0 else "unknown",
            "reservations": {"cpu": math.ceil(self.processors / nodes)},
        }
        if self.limit:
            spec["walltime"] = f"{self.limit}s"
        if nodes > 1:
            spec["nodes"] = nodes
        if self.group >= 0:
            spec["groups"] = [f"group-{self.group}"]
        if max(self.queue, self.partition) >= 0:
            spec["attributes"] = {"TraceQueue": self.queue, "TracePartition": self.partition}
        return {"apiVersion": names.API_VERSION, "kind": "Job", "metadata": {"name": self.name}, "spec": spec}


class Trace(NamedTuple):
    source: str
    processors: int | None
    jobs: list[TraceJob]
    oddities: Counter[str]  # what was done with some jobs, and with how many


def read_trace(text: str, source: str) -> Trace:
    """Raises DocumentError."""
    jobs: list[TraceJob] = []
    sizes: dict[str, int] = {}
    oddities: Counter[str] = Counter()
    seen: Counter[int] = Counter()
    for number, line in enumerate(io.StringIO(text), 1):
        try:
            if words := line.partition(";")[0].split():
                if job := _job(_numbers(words), seen, oddities):
                    jobs.append(job)
            elif header := _SIZE_HEADER.match(line.strip()):
                sizes.setdefault(header[1].lower(), _size(header[1], header[2]))
        except ValueError as error:
            raise DocumentError(f"{source}:{number}: {error}") from None
    if not seen:
        raise DocumentError(f"{source}: holds no jobs")
    return Trace(source, sizes.get("maxprocs") or sizes.get("maxnodes") or None, jobs, oddities)


def _size(header: str, written: str) -> int:
    """0 if it is unknown."""
    if written == "-1":
        return 0
    if not re.fullmatch("[0-9]{1,9}", written):
        raise ValueError(f"{header}: {shorten(written)} is not a number of processors")
    return int(written)


def _numbers(words: list[str]) -> list[float]:
    if len(words) != len(FIELDS):
        raise ValueError(f"a job needs {len(FIELDS)} fields with spaces between; this line has {len(words)}")
    numbers: list[float] = []
    for at, word in enumerate(words):
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{_field(at)}: {shorten(word)} is not a number")
        numbers.append(number)
    for at, most in _BOUNDS.items():
        if not (0 <= numbers[at] <= most or numbers[at] == -1):
            raise ValueError(
                f"{_field(at)}: {shorten(words[at])} is not from 0 to {most:,}, or -1 for unknown"
            )
    for at in (_NUMBER, _ALLOCATED, _REQUESTED, _USER, _GROUP, _QUEUE, _PARTITION):
        if numbers[at] % 1 or abs(numbers[at]) >= 2**53:
            raise ValueError(f"{_field(at)}: {shorten(words[at])} is not a whole number of up to 15 digits")
    return numbers


def _field(at: int) -> str:
    return f"field {at + 1} ({FIELDS[at]})"


def _job(fields: list[float], seen: Counter[int], oddities: Counter[str]) -> TraceJob | None:
    number, run, limit = int(fields[_NUMBER]), fields[_RUN], math.ceil(fields[_LIMIT])
    processors = int(fields[_REQUESTED] if fields[_REQUESTED] > 0 else fields[_ALLOCATED])
    seen[number] += 1
    for left_out, why in (
        (
            seen[number] > 1 and fields[_STATUS] in _PART_OF_A_RUN,
            "part of a run that an earlier line sums up",
        ),
        (fields[_SUBMIT] < 0, "no submit time"),
        (run < 0, "no run time"),
        (processors <= 0, "no processor count"),
    ):
        if left_out:
            oddities[f"with {why}: left out"] += 1
            return None
    for odd, what in (
        (fields[_REQUESTED] <= 0, "with no requested processors: given those allocated"),
        (limit <= 0, "with no requested time: run with no walltime"),
        (run == 0, "with a run time of 0: ended at the start"),
        (0 < limit < run, "that ran past the requested time: killed at that time"),
        (seen[number] > 1, "with a number that was used before: given a suffix"),
    ):
        if odd:
            oddities[what] += 1
    name = f"job-{number}" + (f".{seen[number]}" if seen[number] > 1 else "")
    owners = (int(fields[at]) for at in (_USER, _GROUP, _QUEUE, _PARTITION))
    return TraceJob(name, fields[_SUBMIT], run, processors, limit if limit > 0 else None, *owners)


def gang_sizes(cores: list[int]) -> Callable[[int], int]:
    """For a job's processors, the fewest of these nodes that can take equal parts of it; 1 if none can."""
    largest_first = sorted(cores, reverse=True)[:MAX_NODES]

    @cache
    def size(processors: int) -> int:
        return next((count for count, each in enumerate(largest_first, 1) if count * each >= processors), 1)

    return size
