"""What creating a Job costs, in admission and in the API server: python -m benchmarks.admission

The figures are CPU time, so they depend little on what else the machine is doing.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

from berth.api import crds, names
from berth.api.fields import Manifest
from berth.sandbox import admission
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.nodes import default_nodes

WARM_UP_JOBS = 200
_SMALL = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]}}
_BIG_CONTAINER = {
    "name": "main",
    "image": "busybox",
    "command": ["sh", "-c", "echo one line of a long batch script\n" * 400],
    "env": [{"name": f"SETTING_{at}", "value": str(at)} for at in range(100)],
    "volumeMounts": [{"name": f"v{at}", "mountPath": f"/data/{at}"} for at in range(10)],
}
_VOLUMES = [{"name": f"v{at}", "hostPath": {"path": f"/data/{at}"}} for at in range(10)]
_LARGE = {"spec": {"restartPolicy": "Never", "containers": [_BIG_CONTAINER], "volumes": _VOLUMES}}


def batch_job(template: Manifest) -> Manifest:
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template}}


def berth_job(template: Manifest, least_memory: int = 0) -> Manifest:
    choice = {"requirements": f"TARGET.TotalMemory > {least_memory}", "rank": "TARGET.Cpus"}
    return {"apiVersion": names.API_VERSION, "kind": "Job", "spec": {"template": template, **choice}}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def measure(plane: ControlPlane, label: str, count: int, make: Callable[[int], Manifest]) -> None:
    jobs = [make(at) | {"metadata": {"generateName": "job-"}} for at in range(WARM_UP_JOBS + count)]
    plane.api.create_all(jobs[:WARM_UP_JOBS])
    pids = [
        plane.children[name].pid if name in plane.children else None
        for name in ("admission", "kube-apiserver", "etcd")
    ]
    started, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in pids if pid}
    plane.api.create_all(jobs[WARM_UP_JOBS:])
    rate = count / (time.monotonic() - started)
    costs = [f"{(cpu_seconds(pid) - before[pid]) / count * 1000:.2f}" if pid else "" for pid in pids]
    memory = resident_mib(pids[0]) if pids[0] else ""
    print(f"| {label} | {' | '.join(costs)} | {rate:.0f} | {memory} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--jobs", type=int, default=3000, help="in each row; a fifth as many large ones")
    options = parser.parse_args()
    many, few = options.jobs, options.jobs // 5
    with ControlPlane(controllers=(), crds=crds.manifests(), kubelet=False) as plane:
        plane.api.create_all(default_nodes(options.nodes))
        print("| Jobs | Admission, ms | API server, ms | etcd, ms | Jobs/s | Admission, MiB |")
        print("|---|---|---|---|---|---|")
        measure(plane, "batch/v1", many, lambda _: batch_job(_SMALL))
        measure(plane, "Berth, with no webhook", many, lambda _: berth_job(_SMALL))
        admission.start(plane)
        measure(plane, "Berth, all alike", many, lambda _: berth_job(_SMALL))
        measure(plane, "Berth, each with its own requirements", many, lambda at: berth_job(_SMALL, at))
        measure(plane, "batch/v1, 20 KB", few, lambda _: batch_job(_LARGE))
        measure(plane, "Berth, 20 KB", few, lambda _: berth_job(_LARGE))


if __name__ == "__main__":
    main()
