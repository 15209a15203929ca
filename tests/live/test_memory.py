"""A leader in this process, so that weak references can show what it keeps."""

import asyncio
import contextlib
import gc
import weakref

import pytest

from berth.controller import memory
from berth.controller.context import Options
from berth.controller.leader import Leader
from berth.controller.metrics import Metrics
from berth.core.settings import Settings
from berth.kube.blocking import LoopThread
from berth.kube.client import connect
from tests.support.live import Live, endless, timed


class Term(Live):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.metrics, self._stopping, self.loop = Metrics(), asyncio.Event(), LoopThread()
        self.loop.run(self._begin())
        self.wait_for(lambda: self.metrics.scheduler, "the leader to decide")

    async def _begin(self):
        self._task = asyncio.create_task(self._lead())

    async def _lead(self):
        async with connect(kubeconfig=self.kubeconfig) as client:
            await Leader(Options(Settings(), "default", 1000, 120), client, self.metrics).lead(self._stopping)

    async def end(self):
        self._stopping.set()
        await self._task


@pytest.fixture
def term(cluster):
    thresholds, term = gc.get_threshold(), Term(cluster)
    with contextlib.closing(term.loop):
        yield term
        term.loop.run(term.end())
    memory.forget_the_term()
    gc.set_threshold(*thresholds)


def test_frozen_jobs_are_freed_once_deleted(term, monkeypatch):
    term.add_node("n1", 2)
    term.add_node("n2", 2)
    term.create(timed("ended", 0.1, array="1-3"))
    term.reaches("ended", "Succeeded")
    term.submit(endless("gang", nodes=2), 2)
    term.create(endless("holder", exclusive=True), endless("never", requirements="TARGET.TotalCpus > 9"))
    term.waits("holder", "Resources")
    term.waits("never", "Unsatisfiable")
    monkeypatch.setattr(memory, "MAX_SEARCHED", 0)
    jobs = weakref.WeakSet(term.metrics.scheduler.jobs.values())
    term.wait_for(lambda: not set(map(id, jobs)).intersection(map(id, gc.get_objects())), "them to be frozen")
    assert len(jobs) == 4
    for name in ("holder", "never", "gang", "ended"):
        term.delete("job", name)
    term.wait_for(lambda: not jobs, "them to be freed")


def test_a_lost_term_is_freed_though_a_job_has_a_day_to_live(term):
    term.add_node("n1", 2)
    term.create(timed("a", 0.1, ttlSecondsAfterFinished=86400))
    term.reaches("a", "Succeeded")
    scheduler = weakref.ref(term.metrics.scheduler)
    term.loop.run(term.end())
    memory.forget_the_term()
    assert scheduler() is None
