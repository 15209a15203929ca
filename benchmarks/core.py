"""What the core costs, with no API server: CPU time and memory on made-up clusters.

    python benchmarks/core.py [--json] [--nodes N] [PART...]

Times are CPU time, so they mean much the same on a busy machine. Memory is what tracemalloc sees
still allocated, in a run of its own.
"""

import argparse
import gc
import json
import random
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from berth.api.fields import Manifest
from berth.api.names import API_VERSION
from berth.core.jobs import Attempt, Ending, Outcome
from berth.core.scheduler import Scheduler

START = 1_893_456_000.0
PODS_PER_PASS = 128  # as in the operator
GPU = "nvidia.com/gpu"
USERS = 50
TEMPLATE: Manifest = {"spec": {"containers": [{"name": "main", "image": "busybox"}]}}
SIZES = ((16, 64, 0), (32, 128, 0), (64, 256, 0), (64, 512, 0), (32, 256, 4))  # cores, GiB, GPUs
REQUIREMENTS = (
    None,
    "TARGET.Mips >= {mips}",
    'TARGET.zone != "z{zone}" && TARGET.Mips >= {mips}',
    "TARGET.HasScratch && TARGET.TotalMemory >= 100000",
    'TARGET.Memory >= RequestMemory + 1024 && stringListMember(TARGET.zone, "z0,z1,z{zone}")',
)
RANKS = (
    "TARGET.Memory",
    "-TARGET.Memory",
    "TARGET.Memory - RequestMemory",
    "TARGET.Mips * 100 + TARGET.Memory",
)

Figures = dict[str, Any]


def node(number: int, pools: int = 20) -> Manifest:
    cores, memory, gpus = SIZES[number % len(SIZES)]
    name = f"node-{number:05}"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "zone": f"z{number % 7}",
        "pool": f"p{number // len(SIZES) % pools}",
        "Mips": str(1000 + 500 * (number % 9)),
    }
    capacity = {"cpu": cores, "memory": f"{memory}Gi", "pods": 110, **({GPU: gpus} if gpus else {})}
    allocatable = capacity | {"cpu": f"{cores * 1000 - 170}m", "memory": f"{memory * 1024 - 1500}Mi"}
    status = {"capacity": capacity, "allocatable": allocatable}
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def manifest(kind: str, name: str, spec: Manifest) -> Manifest:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "uid": name}, "spec": spec}


def policies(pools: int) -> Iterator[Manifest]:
    starts = (
        "TARGET.RequestCpus <= 16",
        'TARGET.User != "user-3"',
        "MY.Cpus - TARGET.RequestCpus >= MY.GPUs - TARGET.RequestGPUs",
    )
    for pool in range(pools):
        spec = {
            "nodeSelector": {"matchLabels": {"pool": f"p{pool}"}},
            "attributes": {"HasScratch": pool % 2 == 0},
            "start": starts[pool % len(starts)],
            "rank": f'(TARGET.User == "user-{pool % USERS}") * 10',
        }
        yield manifest("NodePolicy", f"pool-{pool}", spec)
    yield manifest("JobLimit", "each-user", {"per": "user", "max": {"cpu": 20_000, "tasks": 10_000}})
    yield manifest("JobLimit", "ratio", {"when": 'MY.User == "user-1"', "memoryPerCore": {"max": "2Gi"}})
    yield manifest("JobLimit", "gpus", {"when": "MY.RequestGPUs > 0", "per": "user", "max": {GPU: 500}})
    yield manifest("Queue", "default", {"prefer": ['TARGET.zone != "z6"'], "maxWalltime": "48h"})


def mixed_specs(count: int) -> list[Manifest]:
    """Distinct shapes. Every one has a rank that reads free memory; some are open ranges or exclusive."""
    draw, specs = random.Random(1), {}
    while len(specs) < count:
        cores = draw.choice((1, 1, 1, 2, 2, 4, 8))
        reservations: Manifest = {"cpu": cores, "memory": f"{cores * 512 * draw.randint(1, 8)}Mi"}
        spec: Manifest = {"template": TEMPLATE, "reservations": reservations, "rank": draw.choice(RANKS)}
        if text := draw.choice(REQUIREMENTS):
            spec["requirements"] = text.format(mips=draw.randrange(1000, 3500, 100), zone=draw.randrange(7))
        match draw.randrange(50):
            case 0:
                spec["exclusive"] = True
            case 1:
                reservations["cpu"] = f"{cores}-16"
            case 2 | 3 | 4:
                reservations[GPU] = 1
        specs[repr(spec)] = spec | {
            "user": f"user-{draw.randrange(USERS)}",
            "walltime": f"{draw.randint(1, 8)}h",
        }
    return list(specs.values())


class Run:
    def __init__(self, nodes: int, pools: int = 0) -> None:
        self.scheduler, self.now = Scheduler(), START
        self.running: deque[Attempt] = deque()
        self.decisions = 0
        for number in range(nodes):
            self.scheduler.set_node(node(number, pools or 1))
        for policy in policies(pools) if pools else ():
            self.scheduler.set_policy(policy)
        self.settle()

    def submit(self, specs: list[Manifest], prefix: str = "job", **more: Any) -> None:
        for number, spec in enumerate(specs):
            self.scheduler.set_job(manifest("Job", f"{prefix}-{number}", spec | more), self.now)

    def settle(self) -> None:
        more = True
        while more:
            starts, _, more = self.scheduler.schedule(self.now, PODS_PER_PASS)
            self.scheduler.changed.clear()
            self.running += starts
            self.decisions += len(starts)
            self.now += 0.1

    def end(self, count: int) -> None:
        for _ in range(min(count, len(self.running))):
            self.scheduler.finish(self.running.popleft(), Ending(Outcome.SUCCEEDED), self.now)

    def churn(self, rounds: int, ending: int) -> None:
        for _ in range(rounds):
            self.end(ending)
            self.settle()

    def diagnose(self) -> int:
        return sum(self.scheduler.diagnose(job) is not None for job in self.scheduler.jobs.values())


@contextmanager
def cost_of_decisions(run: Run, figures: Figures, name: str) -> Iterator[None]:
    gc.collect()
    gc.freeze()  # as the operator does once it has loaded the cluster
    started, before = time.process_time(), run.decisions
    yield
    seconds, decisions = time.process_time() - started, run.decisions - before
    figures[name] = {"decisions": decisions, "microsecondsEach": round(seconds / decisions * 1e6)}
    gc.unfreeze()


def one_shape(nodes: int) -> Figures:
    """One-core pods with two preferred node affinities."""
    preferences = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]},
        }
        for weight, key, value in ((50, "zone", "z1"), (20, "Mips", "2000"))
    ]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}}
    spec = {"template": {"spec": TEMPLATE["spec"] | {"affinity": affinity}}}
    figures: Figures = {}
    for name, specs in (
        ("an array", [spec | {"array": f"1-{2 * nodes}"}]),
        ("separate jobs", [spec] * nodes),
    ):
        run = Run(nodes)
        with cost_of_decisions(run, figures, name):
            run.submit(specs)
            run.settle()
    return figures


def mixed(nodes: int) -> Figures:
    """1,000 shapes fill the cluster from cold. Then, with tasks still waiting, 128 end in each pass."""
    run, specs = Run(nodes, pools=20), mixed_specs(1000)
    figures: Figures = {}
    with cost_of_decisions(run, figures, "whole run"):
        with cost_of_decisions(run, figures, "filling"):
            run.submit(specs, array=f"1-{max(nodes // 40, 1)}")
            run.settle()
        with cost_of_decisions(run, figures, "full"):
            run.churn(nodes // 50, PODS_PER_PASS)
    run = Run(nodes, pools=20)
    with cost_of_decisions(run, figures, "separate jobs"):  # each is also read, routed and explained
        run.submit(specs * max(nodes // 250, 1))
        run.settle()
    return figures


def own_ranks(nodes: int) -> Figures:
    """The worst case for shared results: each of 1,000 shapes has a rank of its own over free memory."""
    run = Run(nodes, pools=20)
    specs = [
        spec | {"rank": f"TARGET.Memory + {at} * TARGET.Mips"} for at, spec in enumerate(mixed_specs(1000))
    ]
    figures: Figures = {}
    with cost_of_decisions(run, figures, "filling"):
        run.submit(specs, array=f"1-{max(nodes // 500, 1)}")
        run.settle()
    return figures


def gangs(nodes: int) -> Figures:
    """Gangs of a tenth of the nodes. A decision places a whole gang."""
    figures: Figures = {}
    forms: dict[str, Manifest] = {"shared": {"reservations": {"cpu": 8}}, "exclusive": {"exclusive": True}}
    for name, form in forms.items():
        run = Run(nodes, pools=20)
        spec = {"template": TEMPLATE, "nodes": nodes // 10, "rank": "TARGET.Memory", "walltime": "1h", **form}
        with cost_of_decisions(run, figures, name):
            run.submit([spec], array="1-200")
            run.settle()
            run.churn(10, 1)
    return figures


def neighbours(nodes: int) -> Figures:
    """Milliseconds of CPU until another user's new job starts, beside one who is careless."""

    def delay(run: Run, change: Callable[[], object] = lambda: None) -> int:
        gc.collect()
        gc.freeze()
        change()
        job = run.scheduler.set_job(manifest("Job", f"other-{run.now}", {"template": TEMPLATE}), run.now)
        started = time.process_time()
        while not job.running:
            run.scheduler.schedule(run.now, PODS_PER_PASS)
            run.now += 0.1
        gc.unfreeze()
        return round((time.process_time() - started) * 1000)

    spec, run = {"template": TEMPLATE, "user": "careless"}, Run(nodes, pools=20)
    figures: Figures = {"alone": min(delay(run), delay(run))}
    run.submit([spec | {"requirements": "+".join(["size(Machine)"] * 580)}] * 100, "costly")
    figures["the longest expression"] = max(delay(run) for _ in range(5))
    run = Run(nodes, pools=20)
    texts = (f'TARGET.pool == "p1" && TARGET.Mips > {at / nodes}' for at in range(2 * nodes))
    run.submit([spec | {"requirements": text} for text in texts], "pool", reservations={"cpu": 15})
    run.settle()
    figures["each its own, for a full pool"] = min(delay(run, partial(run.end, 1)) for _ in range(3))
    run = Run(nodes, pools=20)
    for batch in range(20 * nodes // 500):
        texts = (f"TARGET.Mips > {10_000 + 500 * batch + at}" for at in range(500))
        run.submit([spec | {"requirements": text} for text in texts], f"never-{batch}")
        run.settle()
    queue = manifest("Queue", "new", {})
    figures[f"{20 * nodes:,} that never run"] = min(delay(run), delay(run))
    figures["and a new node"] = delay(run, lambda: run.scheduler.set_node(node(nodes)))
    figures["and a change of policy"] = delay(run, lambda: run.scheduler.set_policy(queue))
    return figures


def traced(build: Callable[[], object]) -> int:
    """The bytes that it leaves allocated."""
    gc.collect()
    tracemalloc.start()
    kept = build()
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size


def memory(nodes: int) -> Figures:
    """Bytes for each object, with ten pods to a node. Manifests come from JSON, and share nothing."""
    pods, run = 10 * nodes, Run(nodes, pools=20)

    def others() -> None:
        for number in range(pods):
            container = {"name": "main", "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}
            metadata = {"namespace": "web", "labels": {"app": f"app-{number % 500}"}}
            pod = {
                "metadata": metadata,
                "spec": {"nodeName": f"node-{number % nodes:05}", "containers": [container]},
            }
            run.scheduler.set_pod(f"{number:036}", json.loads(json.dumps(pod)), run.now)

    def own(prefix: str, jobs: int, **spec: Any) -> None:
        text = json.dumps({"template": TEMPLATE, "reservations": {"cpu": "100m"}, **spec})
        run.submit([json.loads(text) | {"user": f"user-{at % USERS}"} for at in range(jobs)], prefix)
        run.settle()
        run.running.clear()

    return {
        "node": traced(lambda: Run(nodes, pools=20)) // nodes,
        "another scheduler's pod": traced(others) // pods,
        "running task of an array": traced(lambda: own("array", USERS, array=f"1-{pods // USERS}")) // pods,
        "running Job": traced(lambda: own("single", nodes)) // nodes,
        "waiting Job": traced(lambda: own("never", nodes, requirements="TARGET.Mips > 9000")) // nodes,
    }


def busy_cluster(nodes: int, jobs: int, shapes: int, pools: int) -> Run:
    """Fill it, leave the jobs waiting with holds, end some tasks, and diagnose every job."""
    run, specs = Run(nodes, pools), mixed_specs(shapes)
    for number in range(nodes):
        cores = SIZES[number % len(SIZES)][0]
        container = {"name": "main", "resources": {"requests": {"cpu": cores - 2}}}
        spec = {
            "nodeName": f"node-{number:05}",
            "containers": [container],
            "activeDeadlineSeconds": 600 + number,
        }
        run.scheduler.set_pod(str(number), {"metadata": {}, "spec": spec}, run.now)
    run.submit([specs[at % shapes] for at in range(jobs)], array="1-1000")
    run.settle()
    run.churn(10, 10)
    assert run.diagnose() and run.scheduler.holds.all
    return run


def scaling(nodes: int) -> Figures:
    """How many times the time and the memory that ten times as much of one thing takes."""
    base = {"nodes": nodes // 10, "jobs": nodes // 5, "shapes": nodes // 50, "pools": nodes // 500 or 1}

    def measure(sizes: dict[str, int]) -> tuple[float, int]:
        started = time.process_time()
        busy_cluster(**sizes)
        return time.process_time() - started, traced(partial(busy_cluster, **sizes))

    measure(base)  # so that nothing is imported or parsed for the first time in what follows
    seconds, size = measure(base)
    figures: Figures = {"base": base | {"seconds": round(seconds, 2), "bytes": size}}
    for key, name in (
        ("nodes", "nodes"),
        ("jobs", "waiting jobs"),
        ("shapes", "shapes"),
        ("pools", "policies"),
    ):
        more_seconds, more_size = measure(base | {key: 10 * base[key]})
        figures[name] = {"time": round(more_seconds / seconds, 1), "memory": round(more_size / size, 1)}
    return figures


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (one_shape, mixed, own_ranks, gangs, neighbours, memory, scaling)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    results = {}
    for name in options.parts or PARTS:
        results[name] = figures = PARTS[name](options.nodes)
        if not options.json:
            print(f"{name}: {PARTS[name].__doc__}")
            for what, value in figures.items():
                shown = ", ".join(f"{k} {v}" for k, v in value.items()) if isinstance(value, dict) else value
                print(f"  {what:26} {shown}", flush=True)
    if options.json:
        print(json.dumps({"nodes": options.nodes, **results}, indent=2))


if __name__ == "__main__":
    main()
