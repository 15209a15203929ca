"""A queue of jobs in which users take turns, so that one user's flood delays nobody else's status."""

import asyncio
from collections import OrderedDict

from berth.core.jobs import Job


class Turns:
    def __init__(self) -> None:
        self._jobs: OrderedDict[str, OrderedDict[Job, None]] = OrderedDict()
        self._any = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def put(self, job: Job) -> None:
        """A job that is already in the queue keeps its place."""
        user = job.submission.user if job.submission else job.namespace
        self._jobs.setdefault(user, OrderedDict())[job] = None
        self._any.set()

    async def get(self) -> Job:
        while not self._jobs:
            self._any.clear()
            await self._any.wait()
        user, jobs = self._jobs.popitem(last=False)
        job, _ = jobs.popitem(last=False)
        if jobs:
            self._jobs[user] = jobs
        return job
