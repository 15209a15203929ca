"""What a run cost: each process's CPU as the kernel counts it, and writes as the API server counts them."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.side_by_side.stage import CONCURRENCY, HARNESS, Stage, together

RATE = "pods a second"
NOISE = "other programs' CPU, % of the machine"

_WRITES = {"POST", "PUT", "PATCH", "APPLY", "DELETE"}


@dataclass
class Result:
    """`figures` go in the table. `details` go only in the JSON."""

    figures: dict[str, float]
    details: dict[str, dict[str, float]] = field(default_factory=dict)


async def count_writes(stage: Stage) -> Counter[str]:
    """By verb and resource, refused ones included. Leases are left out: the API server renews its own."""
    page = b"".join([chunk async for chunk in stage.client.stream("/metrics")]).decode()
    lines = [line for line in page.splitlines() if line.startswith("apiserver_request_total{")]
    writes: Counter[str] = Counter()
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            labels = sample.labels
            if labels["verb"] in _WRITES and labels["resource"] != "leases":
                target = f"{labels['resource']}/{labels['subresource']}".rstrip("/")
                writes[f"{labels['verb']} {target}"] += int(sample.value)
    return writes


def _machine_seconds() -> tuple[float, float]:
    """Busy, and in all. A run is worth little if much of the first is not its own."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system, sum(times)


class Meter:
    """Reading the API server's metrics costs it CPU, so they are read outside the CPU readings."""

    def __init__(self, stage: Stage, writes: Counter[str]) -> None:
        self._stage, self._writes = stage, writes
        self.start()

    @classmethod
    async def ready(cls, stage: Stage) -> "Meter":
        """Started, on a quiet cluster, with the harness's connections already open."""
        await together(stage.client.get("/version") for _ in range(CONCURRENCY))
        await stage.settle(0.5)
        return cls(stage, await count_writes(stage))

    def start(self) -> None:
        self._cpu = self._stage.cpu_seconds()
        self._machine = _machine_seconds()
        self.started = time.monotonic()

    async def spent(self) -> tuple[dict[str, float], dict[str, float]]:
        """CPU seconds by process, and writes, since the start."""
        cpu = {name: used - self._cpu.get(name, 0) for name, used in self._stage.cpu_seconds().items()}
        return cpu, dict(await count_writes(self._stage) - self._writes)

    async def result(self, pods: int, ended: float, schedulers: Sequence[str] = ()) -> Result:
        """The clock stops at `ended`. Costs run on until all is quiet, so deferred work is charged."""
        await self._stage.settle()
        busy, total = (now - then for now, then in zip(_machine_seconds(), self._machine, strict=True))
        cpu, writes = await self.spent()
        groups = {
            "scheduling CPU, ms a pod": schedulers,
            "API server and etcd CPU, ms a pod": ["kube-apiserver", "etcd"],
            "simulated kubelet CPU, ms a pod": ["kubelet"],
            "harness CPU, ms a pod": [HARNESS],
        }
        figures = {RATE: pods / (ended - self.started)}
        for label, members in groups.items():
            if used := [cpu[name] for name in members if name in cpu]:
                figures[label] = 1000 * sum(used) / pods
        figures["API writes a pod"] = sum(writes.values()) / pods
        figures[NOISE] = round(100 * max(busy - sum(cpu.values()), 0) / total)
        clock = {"pods": pods, "seconds": ended - self.started}
        return Result(figures, {"clock": clock, "cpuSeconds": cpu, "writes": writes})
