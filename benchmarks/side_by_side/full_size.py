"""A full cluster: ten running pods for each node, and twice as many waiting tasks."""

import asyncio
import math
import statistics
import time

import aiohttp

from benchmarks.side_by_side import workloads
from benchmarks.side_by_side.meter import Meter, Result
from benchmarks.side_by_side.sides import Berth, Side
from benchmarks.side_by_side.stage import Images, Stage
from benchmarks.side_by_side.watcher import Watcher, bound_pods, jobs_with
from berth.kube.client import Json
from berth.kube.resources import JOBS

RUNNING_PER_NODE = 10
WAITING_PER_NODE = 20
TASKS_PER_JOB = 100
USERS = 50
PROBES = 1000
_TASK_MEMORY = f"{workloads.NODE_GIB // RUNNING_PER_NODE}Gi"  # ten fit, and leave room only for a probe
_PROBE_GAP_SECONDS = 0.03
_SCRAPES = 5


async def crowded(stage: Stage) -> None:
    """Berth fills the cluster with its own tasks, says why the others wait, and stops cleanly."""

    def arrays(tag: str, tasks: int) -> list[Json]:
        template = workloads.template(tag, memory=_TASK_MEMORY)
        sizes = [min(TASKS_PER_JOB, tasks - first) for first in range(0, tasks, TASKS_PER_JOB)]
        return [
            workloads.berth_job(f"{tag}-{index}", template, size, user=f"user-{index % USERS}")
            for index, size in enumerate(sizes)
        ]

    nodes = stage.sizes.nodes
    stage.start_kubelet()
    await Berth().start(stage)
    async with bound_pods(stage, "running", "Running") as running:
        await stage.create_all(JOBS, arrays("running", RUNNING_PER_NODE * nodes))
        await running.until(RUNNING_PER_NODE * nodes)
    stage.plane.children["kubelet"].kill()
    await stage.settle()
    waiting = arrays("waiting", WAITING_PER_NODE * nodes)
    async with jobs_with(stage, JOBS, "Scheduled", "False") as explained:
        await stage.create_all(JOBS, waiting)
        await explained.until(len(waiting))
    await stage.settle()
    stage.plane.children["operator"].stop()


async def full(images: Images, side: Side) -> Result:
    """A full cluster: memory, restart, the wait of a new job that fits, and the cost of doing nothing.

    Both sides read the very same nodes and running pods, which are Berth's tasks. Only Berth sees the waiting
    tasks. A new job is a Job through admission for Berth, and a bare pod for kube-scheduler.

    Restart runs from the launch of the process, with one new job already there, to that job's bind. No lease
    has to run out on either side. Later jobs come one at a time, each timed from its sending to its bind.
    Memory is read after those.
    """
    async with images.stage(crowded) as stage, bound_pods(stage, "probe") as bound:
        side.start_admission(stage)
        await side.submit_one(stage, "probe-0", workloads.template("probe"))
        await stage.settle()
        launched = time.monotonic()
        starting = asyncio.create_task(side.start(stage))
        await asyncio.sleep(0.5)  # a profiler needs a process to attach to
        with side.profiled(stage):
            await starting
            figures = {"restart to first bind, s": await bound.until(1) - launched}
            await stage.settle()
            idle = await _idle(stage, side)
            figures |= await _new_jobs(stage, side, bound)
        figures["scheduler's resident memory, MiB"] = stage.resident_mib(side.processes[0])
        figures |= idle.figures
        if isinstance(side, Berth):
            figures["webhook's resident memory, MiB"] = stage.resident_mib("admission")
            figures["metrics scrape, ms"] = await _scrape(side.metrics_port)
        return Result(figures, idle.details)


async def _idle(stage: Stage, side: Side) -> Result:
    meter = await Meter.ready(stage)
    await asyncio.sleep(stage.sizes.idle_seconds)
    seconds = time.monotonic() - meter.started
    cpu, writes = await meter.spent()
    # Berth's one ConfigMap is its usage record.
    others = sum(count for kind, count in writes.items() if not kind.endswith(" configmaps"))
    figures = {
        "idle CPU, % of a core": 100 * sum(cpu.get(name, 0) for name in side.processes) / seconds,
        "idle writes, but for leases and the usage record": others,
    }
    return Result(figures, {"idleCpuSeconds": cpu, "idleWrites": writes})


async def _new_jobs(stage: Stage, side: Side, bound: Watcher) -> dict[str, float]:
    template, waits = workloads.template("probe"), []
    for index in range(1, min(PROBES, stage.sizes.nodes) + 1):
        sent = time.monotonic()
        await side.submit_one(stage, f"probe-{index}", template)
        waits.append(1000 * (await bound.until(index + 1) - sent))
        await asyncio.sleep(_PROBE_GAP_SECONDS)
    return {
        "new job to bind, median, ms": statistics.median(waits),
        "new job to bind, 99th percentile, ms": sorted(waits)[math.ceil(0.99 * len(waits)) - 1],
    }


async def _scrape(port: int) -> float:
    times = []
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for _ in range(_SCRAPES):
            sent = time.monotonic()
            async with session.get(f"http://127.0.0.1:{port}/metrics") as response:
                await response.read()
            times.append(1000 * (time.monotonic() - sent))
    return statistics.median(times)
