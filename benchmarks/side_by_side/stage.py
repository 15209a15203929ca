"""A fresh control plane for one run, started from a copy of etcd's data so that set-up takes seconds."""

import asyncio
import contextlib
import shutil
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.side_by_side import workloads
from berth.api import crds
from berth.errors import BerthError
from berth.kube.client import Client, Json, connect
from berth.kube.resources import NODES, Resource
from berth.sandbox.control_plane import ControlPlane

CONCURRENCY = 32
HARNESS = "harness"
QUIET_CORES = 0.1
QUIET_SECONDS = 3.0  # longer than either side puts off its paperwork once a burst is over
SETTLE_SECONDS = 60.0
_LOOK_SECONDS = 0.25


class BenchmarkError(BerthError):
    """A run went wrong, so it has no figures."""


@dataclass(frozen=True)
class Sizes:
    nodes: int
    pods: int
    idle_seconds: float


class _RestoredPlane(ControlPlane):
    def __init__(self, image: Path, controllers: Sequence[str]) -> None:
        super().__init__(controllers=controllers, kubelet=False)
        self._image = image

    def _start_etcd(self) -> None:
        shutil.copytree(self._image, self.folder / "etcd")
        super()._start_etcd()


class Stage:
    def __init__(self, plane: ControlPlane, client: Client, sizes: Sizes) -> None:
        self.plane, self.client, self.sizes = plane, client, sizes

    def start_python(self, name: str, *arguments: str) -> None:
        self.plane.spawn(name, [sys.executable, "-m", *arguments], {"KUBECONFIG": str(self.plane.kubeconfig)})

    def start_kubelet(self) -> None:
        self.start_python("kubelet", "berth.sandbox.kubelet")

    async def create(self, resource: Resource, manifest: Json) -> None:
        await self.client.post(resource.path(workloads.NAMESPACE), manifest, metadata_only=True)

    async def create_all(self, resource: Resource, manifests: Sequence[Json]) -> None:
        await together(self.create(resource, each) for each in manifests)

    def cpu_seconds(self) -> dict[str, float]:
        """What each process has used so far."""
        running = {name: child.pid for name, child in self.plane.children.items() if child.running}
        used = {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in running.items()}
        return used | {HARNESS: time.process_time()}

    def resident_mib(self, name: str) -> float:
        return psutil.Process(self.plane.children[name].pid).memory_info().rss / 2**20

    async def settle(self, quiet_seconds: float = QUIET_SECONDS) -> None:
        """Until the cluster's processes, taken together, have been near idle for that long."""
        looks = round(quiet_seconds / _LOOK_SECONDS)
        totals: list[float] = []
        for _ in range(round(SETTLE_SECONDS / _LOOK_SECONDS)):
            self.plane.check()
            used = self.cpu_seconds()
            totals.append(sum(used.values()) - used[HARNESS] - used.get("py-spy", 0))
            if len(totals) > looks and totals[-1] - totals[-1 - looks] < QUIET_CORES * quiet_seconds:
                return
            await asyncio.sleep(_LOOK_SECONDS)
        print(f"  still busy after {SETTLE_SECONDS:.0f} s; going on", file=sys.stderr)


async def together(steps: Iterable[Awaitable[object]]) -> None:
    """Enough at a time to keep the API server busy."""
    waiting = iter(steps)

    async def work() -> None:
        for step in waiting:
            await step

    await asyncio.gather(*(work() for _ in range(CONCURRENCY)))


Filler = Callable[[Stage], Awaitable[None]]


class Images:
    """Copies of etcd's data in a folder, each made when it is first needed."""

    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self._folder, self._sizes = folder, sizes

    @contextlib.asynccontextmanager
    async def stage(
        self, fill: Filler | None = None, controllers: Sequence[str] = ()
    ) -> AsyncIterator[Stage]:
        """A cluster with Berth's CRDs, the nodes, and whatever `fill` once added to those."""
        image = self._folder / f"{fill.__name__ if fill else 'nodes'}-{self._sizes.nodes}"
        if not image.exists():
            print(f"  preparing {image.name}", file=sys.stderr)
            await self._make(image, fill)
        async with self._started(_RestoredPlane(image, controllers)) as stage:
            yield stage

    async def _make(self, image: Path, fill: Filler | None) -> None:
        empty = ControlPlane(controllers=(), crds=crds.manifests(), kubelet=False)
        async with self.stage() if fill else self._started(empty) as stage:
            await (fill(stage) if fill else stage.create_all(NODES, workloads.nodes(self._sizes.nodes)))
            stage.plane.compact()
            stage.plane.children["kube-apiserver"].kill()
            stage.plane.children["etcd"].stop()
            partial = image.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(stage.plane.folder / "etcd", partial)
            partial.rename(image)

    @contextlib.asynccontextmanager
    async def _started(self, plane: ControlPlane) -> AsyncIterator[Stage]:
        with plane:
            async with connect(kubeconfig=plane.kubeconfig) as client:
                yield Stage(plane, client, self._sizes)
