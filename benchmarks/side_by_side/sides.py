"""The contenders: how each is started, and what its jobs look like."""

import asyncio
import contextlib
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.side_by_side import workloads
from benchmarks.side_by_side.stage import Stage
from berth.api import names
from berth.kube.client import Json
from berth.kube.resources import JOBS, PODS, Resource
from berth.sandbox import admission
from berth.sandbox.control_plane import UNTHROTTLED_QPS
from berth.sandbox.processes import free_port

BERTH, PEER, EVERY_NODE = "berth", "peer", "peer-every-node"


class Side(ABC):
    name: str
    scheduler_name: str
    processes: Sequence[str]  # all whose CPU is charged to it, the scheduler first
    job_controllers: Sequence[str] = ()  # of kube-controller-manager
    jobs: Resource

    @abstractmethod
    async def start(self, stage: Stage) -> None:
        """Returns when the scheduler logs that it has read the cluster, just before its first decision."""

    @abstractmethod
    def start_admission(self, stage: Stage) -> None: ...

    @abstractmethod
    def job(self, name: str, template: Json, tasks: int = 1) -> Json: ...

    @abstractmethod
    async def submit_one(self, stage: Stage, name: str, template: Json) -> None:
        """One task, in the form that this side's scheduler reads itself."""

    def profiled(self, stage: Stage) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class Berth(Side):
    name = BERTH
    scheduler_name = names.SCHEDULER_NAME
    processes = ("operator", "admission")
    jobs = JOBS

    def __init__(self, profile: Path | None = None) -> None:
        self._profile = profile
        self.metrics_port = free_port()

    async def start(self, stage: Stage) -> None:
        stage.start_python("operator", "berth", "run", f"--metrics-port={self.metrics_port}")
        child = stage.plane.children["operator"]
        wait_until = stage.plane.supervisor.wait_until
        await asyncio.to_thread(wait_until, lambda: "deciding, with" in child.output(), "the operator", child)

    def start_admission(self, stage: Stage) -> None:
        admission.start(stage.plane)

    def job(self, name: str, template: Json, tasks: int = 1) -> Json:
        return workloads.berth_job(name, template, tasks)

    async def submit_one(self, stage: Stage, name: str, template: Json) -> None:
        await stage.create(JOBS, self.job(name, template))

    @contextlib.contextmanager
    def profiled(self, stage: Stage) -> Iterator[None]:
        if self._profile is None:
            yield
            return
        form = {".svg": "flamegraph", ".json": "speedscope"}.get(self._profile.suffix, "raw")
        target = [f"--pid={stage.plane.children['operator'].pid}", f"--output={self._profile}"]
        spy = stage.plane.spawn("py-spy", ["py-spy", "record", "--nonblocking", f"--format={form}", *target])
        try:
            yield
        finally:
            spy.stop(signal.SIGINT)


class Peer(Side):
    """kube-scheduler, with kube-controller-manager's Job controller where there are Jobs."""

    scheduler_name = "default-scheduler"
    processes = ("kube-scheduler", "kube-controller-manager")
    job_controllers = ("job",)
    jobs = Resource("batch/v1", "jobs", "Job", True)

    def __init__(self, *, every_node: bool = False) -> None:
        self.name = EVERY_NODE if every_node else PEER
        self._configuration = {"percentageOfNodesToScore": 100} if every_node else {}

    async def start(self, stage: Stage) -> None:
        await asyncio.to_thread(stage.plane.start_scheduler, self._configuration, UNTHROTTLED_QPS)

    def start_admission(self, stage: Stage) -> None:
        """The API server validates batch/v1 Jobs itself."""

    def job(self, name: str, template: Json, tasks: int = 1) -> Json:
        return workloads.batch_job(name, template, tasks)

    async def submit_one(self, stage: Stage, name: str, template: Json) -> None:
        await stage.create(PODS, workloads.pod(name, template))
