"""The Python API's one object: blocking calls with typed results, over the functions that the CLI uses."""

import asyncio
import contextlib
import functools
import logging
import os
from dataclasses import dataclass
from typing import Self

from berth.api.job import JobSpec, job_manifest
from berth.api.status import JobStatus
from berth.client import jobs, logs
from berth.client.changes import stop
from berth.client.cluster import list_all
from berth.client.why import Forecast, forecast
from berth.core.settings import Settings
from berth.importers.create import create
from berth.kube.blocking import LoopThread
from berth.kube.client import Json, connect
from berth.kube.resources import JOBS

log = logging.getLogger("berth.client")


@dataclass(frozen=True)
class Job:
    """A Job as it stood when it was read."""

    manifest: Json

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @functools.cached_property
    def spec(self) -> JobSpec:
        return JobSpec.parse(self.manifest["spec"])

    @functools.cached_property
    def status(self) -> JobStatus:
        # A newer operator may write fields that this version lacks.
        return JobStatus.model_validate(self.manifest.get("status") or {}, extra="ignore")

    @property
    def exit_code(self) -> int | None:
        """As `berth wait` would exit; None until the job has ended."""
        return jobs.exit_status(self.manifest) if jobs.has_ended(self.manifest) else None

    def __repr__(self) -> str:
        return f"<Job {self.namespace}/{self.name}: {jobs.state_of(self.manifest)}>"


class Berth:
    """A connection to one cluster. It has its own thread, so it also works where an event loop is running.

    Every failure is a BerthError, except that `wait` raises TimeoutError.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
    ) -> None:
        self._loop = LoopThread()
        self._stack = contextlib.AsyncExitStack()
        try:
            connection = connect(context, kubeconfig, on_warning=functools.partial(log.warning, "%s"))
            self._client = self._loop.run(self._stack.enter_async_context(connection))
        except BaseException:
            self.close()
            raise
        self.namespace = namespace or self._client.namespace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.closed:
            self._loop.run(self._shut_down())
            self._loop.close()

    def submit(self, spec: JobSpec, name: str | None = None) -> Job:
        """Without a name, the Job gets a random one."""
        manifests = [job_manifest(spec, name=name or "job")]
        created = create(self._client, self.namespace, manifests, exact_names=bool(name), tell=log.warning)
        return Job(self._loop.run(created)[0])

    def get(self, job: Job | str) -> Job:
        return Job(self._loop.run(jobs.get(self._client, *self._address(job))))

    def jobs(self, labels: str | None = None) -> list[Job]:
        """Those of the namespace. `labels` is a selector, as kubectl's -l takes."""
        return [*map(Job, self._loop.run(list_all(self._client, JOBS, self.namespace, labelSelector=labels)))]

    def wait(self, job: Job | str, timeout: float | None = None) -> Job:
        """The job once it has ended, however that was. After a timeout, in seconds, it goes on."""
        namespace, name = self._address(job)
        return Job(self._loop.run(asyncio.wait_for(jobs.wait(self._client, namespace, [name]), timeout))[0])

    def why(self, job: Job | str) -> JobStatus:
        """The status now: `diagnosis` says why tasks wait, and `choice` why the job got its node."""
        return self.get(job).status

    def forecast(self, spec: JobSpec, name: str = "job") -> Forecast:
        """What would happen if the job were submitted now, as `berth why -f` tells it."""
        manifests = [job_manifest(spec, name=name)]
        return self._loop.run(forecast(self._client, self.namespace, manifests, Settings()))[0]

    def logs(self, job: Job | str, index: int | None = None) -> str:
        """What the job's pods have printed so far, in the order of task, attempt and rank."""
        parts: list[bytes] = []

        async def read() -> None:
            namespace, name = self._address(job)
            owners, selection = [await jobs.get(self._client, namespace, name)], logs.Selection(index)
            await logs.Logs(self._client, namespace, owners, selection, lambda *e: parts.append(e[-1])).read()

        self._loop.run(read())
        return b"".join(parts).decode(errors="replace")

    def suspend(self, job: Job | str) -> Job:
        return self._steer(job, suspend=True)

    def resume(self, job: Job | str) -> Job:
        return self._steer(job, suspend=False)

    def cancel(self, job: Job | str) -> Job:
        return self._steer(job, cancel=True)

    def _steer(self, job: Job | str, **spec: bool) -> Job:
        namespace, name = self._address(job)
        return Job(self._loop.run(jobs.steer(self._client, namespace, name, **spec)))

    def _address(self, job: Job | str) -> tuple[str, str]:
        return (self.namespace, job) if isinstance(job, str) else (job.namespace, job.name)

    async def _shut_down(self) -> None:
        await stop(*(task for task in asyncio.all_tasks() if task is not asyncio.current_task()))
        await self._stack.aclose()
