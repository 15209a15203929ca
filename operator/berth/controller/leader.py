"""One term of leadership: rebuild everything from the API server, then decide in one loop until it ends."""

import asyncio
import contextlib
import logging
import time
from functools import partial

from berth.api.fields import Manifest
from berth.controller import memory
from berth.controller.attempts import Attempts
from berth.controller.context import Context, Options
from berth.controller.events import Events
from berth.controller.job_feed import JobFeed
from berth.controller.launcher import Launcher
from berth.controller.metrics import Metrics
from berth.controller.pod_feed import PodFeed
from berth.controller.reports import Reports
from berth.controller.state import State
from berth.controller.taints import Taints
from berth.core.scheduler import SURROUNDINGS, TICK, Scheduler
from berth.kube import resources
from berth.kube.client import Client
from berth.kube.resources import POLICIES, Resource
from berth.kube.watch import Mirror
from berth.kube.writer import Priority

PODS_PER_PASS = 128
STALL_SECONDS = 300.0  # without a turn of the loop, after which the process is unhealthy
_MAX_LAUNCHING = 2000  # so that an outage is not followed by a flood of stale placements
_GATHER_SECONDS = 0.05  # between passes in a burst, since pods cost less in batches
_FLUSH_SECONDS = 3.0
_HOUSEKEEPING_SECONDS = 1.0
_STATE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Leader:
    def __init__(self, options: Options, client: Client, metrics: Metrics) -> None:
        self._scheduler = scheduler = Scheduler(options.settings)
        self._context = context = Context(options, client, scheduler, metrics)
        self._events = Events(context)
        self._reports = Reports(context, self._events)
        self._taints = Taints(context)
        self._attempts = Attempts(context, Launcher(context, self._reports, self._taints), self._reports)
        self._jobs = JobFeed(context, self._attempts, self._reports)
        self._pods = PodFeed(context, self._attempts, self._reports)
        self._state = State(context)
        self._names: dict[str, tuple[str | None, str]] = {}  # by UID, since a deletion may tell no more
        jobs = Mirror(client, resources.JOBS, self._jobs.on_change, self._jobs.on_delete)
        nodes, *others = (
            Mirror(client, each, partial(self._on_change, each), partial(self._on_delete, each))
            for each in (resources.NODES, *POLICIES, *(resources.BY_KIND[kind] for kind in SURROUNDINGS))
        )
        handlers = self._pods.on_change, self._pods.on_delete, self._pods.on_listed
        pods = Mirror(client, resources.PODS, *handlers, after=(jobs, nodes))  # which give a pod its meaning
        self._mirrors = [jobs, nodes, pods, *others]
        self._tasks: list[asyncio.Task[None]] = []
        self._deciding = False
        self._picture: object = None  # of what diagnoses read, as of the last pass
        self._turned_at = self._changed_at = time.monotonic()

    @property
    def watching(self) -> bool:
        return all(mirror.healthy for mirror in self._mirrors)

    @property
    def stalled(self) -> bool:
        """The loop does not turn while a watch is down, so this covers both."""
        return time.monotonic() - self._turned_at > STALL_SECONDS

    async def lead(self, stopping: asyncio.Event) -> None:
        context = self._context
        try:
            async with asyncio.TaskGroup() as group:
                self._tasks.append(group.create_task(self._start(group)))
                await stopping.wait()
                await self._flush()
                for task in self._tasks:
                    task.cancel()
        finally:
            await context.close()

    async def _start(self, group: asyncio.TaskGroup) -> None:
        started = time.monotonic()
        memory.start_loading()
        await self._state.load()
        self._tasks += [group.create_task(mirror.run()) for mirror in self._mirrors]
        for mirror in self._mirrors:
            await mirror.listed.wait()
        await self._pods.settled()
        self._reports.start()
        memory.end_loading()
        scheduler = self._context.metrics.scheduler = self._scheduler
        counts = len(scheduler.cluster.facts), len(scheduler.jobs), len(scheduler.running.attempts)
        log.info(
            "deciding, with %d nodes, %d jobs and %d running tasks read in %.1f s",
            *counts,
            time.monotonic() - started,
        )
        self._deciding = True
        beside = self._events.run(), self._attempts.remains.run(), self._keep_house(), self._keep_state()
        self._tasks += map(
            group.create_task, (*beside, memory.freeze_what_lasts(), memory.give_back(scheduler))
        )
        await self._decide()

    async def _decide(self) -> None:
        context, scheduler = self._context, self._scheduler
        more = False
        while True:
            await self._until_ready()
            context.news.clear()
            started = self._turned_at = time.monotonic()
            decided_at = time.time()
            # After a lull the first pod goes out at once, without waiting for the rest of the queue's turns.
            more = self._run_pass(decided_at, PODS_PER_PASS if more or context.rush.is_on() else 1)
            cost = time.monotonic() - started
            context.metrics.cycle.observe(cost)
            gather = _GATHER_SECONDS if context.rush.is_on() and not more else 0
            await asyncio.sleep(max(cost / 2, gather))  # lets writes go out, and news gather
            if not more and not context.news.is_set():
                # As seen from the pass, since a deadline may have gone by while it ran.
                pause = min(scheduler.next_deadline(decided_at) - time.time(), TICK)
                with contextlib.suppress(TimeoutError):
                    # Not wait_for, which in Python 3.11 can swallow the cancellation that ends a term.
                    async with asyncio.timeout(pause):
                        await context.news.wait()

    async def _until_ready(self) -> None:
        """Decide nothing on stale facts, and no faster than the decisions can be written."""
        writer = self._context.writer
        while (
            writer.waiting(Priority.PLACE) > PODS_PER_PASS
            or self._attempts.remains.behind
            or self._attempts.launching > _MAX_LAUNCHING
            or not (self._deciding and self.watching)
        ):
            await asyncio.sleep(0.02)

    def _run_pass(self, now: float, most_pods: int) -> bool:
        scheduler = self._scheduler
        plan = scheduler.schedule(now, most_pods)
        for attempt in plan.starts:
            self._attempts.start(attempt)
        self._attempts.remains.expect(sum(len(attempt.occupants) for attempt in plan.starts))
        for attempt in plan.stops:
            self._attempts.stop(attempt)
        self._taints.follow()
        changed, scheduler.changed = scheduler.changed, {}
        for job in changed:
            self._jobs.follow(job)
            self._reports.changed(job)
        picture = scheduler.cluster.changes.end, scheduler.backlog.policy, len(scheduler.jobs)
        if changed or picture != self._picture:
            self._picture, self._changed_at = picture, time.monotonic()
        return plan.more

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            self._taints.follow_holds()
            await self._reports.refresh(self._changed_at)

    async def _keep_state(self) -> None:
        while True:
            await asyncio.sleep(_STATE_SECONDS)
            await self._state.save()

    async def _flush(self) -> None:
        """On a clean stop, let launches and records finish. Nothing depends on it but tidiness and usage."""
        was_deciding, self._deciding = self._deciding, False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                if was_deciding:
                    await self._state.save(at_once=True)
                while was_deciding and (self._attempts.launching or not self._reports.idle):
                    await asyncio.sleep(0.02)

    def _on_change(self, resource: Resource, manifest: Manifest) -> None:
        metadata, scheduler = manifest["metadata"], self._scheduler
        self._names[metadata["uid"]] = metadata.get("namespace"), metadata["name"]
        if resource is resources.NODES:
            before = scheduler.cluster.facts.get(metadata["name"])
            scheduler.set_node(manifest)
            self._taints.seen(manifest)
            if scheduler.cluster.facts[metadata["name"]] is before:
                return  # a heartbeat
        elif resource in POLICIES:
            scheduler.set_policy(manifest | {"kind": resource.kind})
        else:
            scheduler.set_object(manifest | {"kind": resource.kind})
        self._context.news.set()

    def _on_delete(self, resource: Resource, uid: str, _last: Manifest | None) -> None:
        namespace, name = self._names.pop(uid)
        if resource is resources.NODES:
            self._scheduler.remove_node(name)
            self._taints.forget(name)
            self._attempts.node_removed(name)
        elif resource in POLICIES:
            self._scheduler.remove_policy(resource.kind, name)
        else:
            self._scheduler.remove_object(resource.kind, namespace, name)
        self._context.news.set()
