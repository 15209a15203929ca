"""Scenarios that time a burst of work.

Start-up and the first reading of the cluster are outside the clock on both sides. No kubelet runs unless a
scenario needs pods to end. Scheduling CPU is that of the operator and its webhook, or of kube-scheduler and
kube-controller-manager.

Events count as writes. The peer makes one or more for each pod. Berth sends 25 a second and drops a backlog
beyond 1,000; that trickle passes for quiet, so what is still queued when a run ends goes uncounted.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from benchmarks.side_by_side import workloads
from benchmarks.side_by_side.meter import Meter, Result
from benchmarks.side_by_side.sides import EVERY_NODE, Side
from benchmarks.side_by_side.stage import Images, Stage
from benchmarks.side_by_side.watcher import bound_pods, jobs_with
from berth.kube.client import Json
from berth.kube.resources import PODS, QUEUES

MEASURED = "measured"
GANG = 500
_EVERY_NODE_SHARE = 6  # scoring every node is slow, so that side gets a sixth of the pods
_EXCLUSIVE_SHARE = 10  # of the nodes


async def plain(images: Images, side: Side) -> Result:
    """Plain pods, from waiting to bound.

    All the pods exist before the scheduler starts, so their creation cannot hold it back. The clock runs from
    its log line that says it has read the cluster (or its first bind, if seen sooner) to the last bind.
    """
    async with images.stage() as stage, bound_pods(stage, MEASURED) as bound:
        count = stage.sizes.pods
        if side.name == EVERY_NODE:
            count = max(count // _EVERY_NODE_SHARE, 1)
        template = workloads.template(MEASURED)
        pods = [workloads.pod(f"pod-{i}", template, schedulerName=side.scheduler_name) for i in range(count)]
        await stage.create_all(PODS, pods)
        meter = await Meter.ready(stage)
        launched = time.monotonic()
        await side.start(stage)
        meter.start()
        meter.started = min([meter.started, *bound.times[:1]])
        with side.profiled(stage):
            result = await meter.result(count, await bound.until(count), side.processes)
        bound.require_exactly(count)
        result.figures["start-up, outside the clock, s"] = meter.started - launched
        return result


async def array(images: Images, side: Side) -> Result:
    """One array Job against one Indexed batch/v1 Job, from waiting to bound.

    The clock runs from the sending of that one request to the last bind.
    """
    async with _serving(images, side) as stage:
        count = stage.sizes.pods
        return await _until_bound(
            stage, side, [side.job("array", workloads.template(MEASURED), count)], count
        )


async def jobs(images: Images, side: Side) -> Result:
    """Separate Jobs of one task each, from submission through admission to bound.

    The clock runs from the sending of the first Job to the last bind. Submissions count among the writes.
    """
    async with _serving(images, side) as stage:
        count, template = stage.sizes.pods, workloads.template(MEASURED)
        return await _until_bound(stage, side, [side.job(f"job-{i}", template) for i in range(count)], count)


async def short(images: Images, side: Side) -> Result:
    """An array of tasks that end as soon as they start, from submission to recorded completion.

    The clock runs from the sending of the Job until it has the condition Complete. The simulated kubelet's
    two status writes for each pod count on both sides.
    """
    async with (
        _serving(images, side, kubelet=True) as stage,
        bound_pods(stage, MEASURED) as bound,
        jobs_with(stage, side.jobs, "Complete", fieldSelector="metadata.name=short") as complete,
    ):
        count = stage.sizes.pods
        job = side.job("short", workloads.template(MEASURED, runtime="0.001s"), count)
        meter = await Meter.ready(stage)
        with side.profiled(stage):
            await stage.create(side.jobs, job)
            result = await meter.result(count, await complete.until(1), side.processes)
        bound.require_exactly(count)
        return result


async def gangs(images: Images, side: Side) -> Result:
    """Gangs of 500 pods, from the sending of the first Job to the last bind."""
    async with _serving(images, side) as stage:
        size = min(GANG, stage.sizes.nodes, stage.sizes.pods)
        count, template = stage.sizes.pods // size, workloads.template(MEASURED)
        work = [workloads.berth_job(f"gang-{i}", template, nodes=size) for i in range(count)]
        return await _until_bound(stage, side, work, count * size)


async def exclusive(images: Images, side: Side) -> Result:
    """Separate exclusive Jobs for a tenth of the nodes, from the sending of the first to the last bind."""
    async with _serving(images, side) as stage:
        count, template = stage.sizes.nodes // _EXCLUSIVE_SHARE, workloads.template(MEASURED)
        work = [workloads.berth_job(f"alone-{i}", template, exclusive=True) for i in range(count)]
        return await _until_bound(stage, side, work, count)


async def preemption(images: Images, side: Side) -> Result:
    """An urgent array that evicts one task from each of a tenth of the nodes.

    The clock runs from the sending of the urgent Job to its last bind. Evicted pods end at once.
    """
    async with _serving(images, side, kubelet=True) as stage:
        count = stage.sizes.nodes // workloads.ZONES
        await stage.create(QUEUES, workloads.berth_object("Queue", "spare", preemptible=True))
        await stage.create(QUEUES, workloads.berth_object("Queue", "urgent", priority=10))

        def zone_filler(queue: str, tag: str) -> Json:
            template = workloads.template(tag, cores=workloads.NODE_CORES)
            return workloads.berth_job(
                queue, template, count, queue=queue, requirements='TARGET.zone == "zone-1"'
            )

        async with bound_pods(stage, "victim", "Running") as victims:
            await stage.settle(0.5)  # so that admission has heard of the queues
            await stage.create(side.jobs, zone_filler("spare", "victim"))
            await victims.until(count)
        await stage.settle()
        return await _until_bound(stage, side, [zone_filler("urgent", MEASURED)], count)


@contextlib.asynccontextmanager
async def _serving(images: Images, side: Side, *, kubelet: bool = False) -> AsyncIterator[Stage]:
    """The side has placed one Job with another template, which shows that all its parts are up."""
    async with images.stage(controllers=side.job_controllers) as stage:
        if kubelet:
            stage.start_kubelet()
        await asyncio.gather(asyncio.to_thread(side.start_admission, stage), side.start(stage))
        async with bound_pods(stage, "warm-up", "Running" if kubelet else None) as warm:
            await stage.create(side.jobs, side.job("warm-up", workloads.template("warm-up")))
            await warm.until(1)
        yield stage


async def _until_bound(stage: Stage, side: Side, work: Sequence[Json], pods: int) -> Result:
    async with bound_pods(stage, MEASURED) as bound:
        meter = await Meter.ready(stage)
        with side.profiled(stage):
            await stage.create_all(side.jobs, work)
            submitted = time.monotonic()
            result = await meter.result(pods, await bound.until(pods), side.processes)
        bound.require_exactly(pods)
    result.details["clock"]["submitSeconds"] = submitted - meter.started
    return result
