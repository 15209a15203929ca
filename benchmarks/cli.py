"""Times the commands: start-up, the importers, and a small and a large cluster beside kubectl.

    python benchmarks/cli.py [--nodes 5000] [--jobs 10000] [--only local|cluster]

The real operator places the jobs and writes their statuses, and is then stopped. Each figure is the best of
`--repeats` runs of a new process. CPU is the command's own, without the API server's.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from berth.api import crds, names
from berth.kube.resources import JOBS
from berth.sandbox import programs
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.nodes import node_manifest

BERTH = [sys.executable, "-m", "berth"]
DRY_RUN = ["submit", "--image", "busybox", "--dry-run", "-o", "json"]
SCRIPTS = Path(__file__).parents[1] / "examples/scripts"
SETTLE_SECONDS = 1200


def timed(command, repeats, **keywords):
    """Wall seconds and CPU seconds."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, **keywords)
            _, status, used = os.wait4(process.pid, 0)
            runs.append((time.perf_counter() - started, used.ru_utime + used.ru_stime))
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                sys.exit(f"{command} failed: {errors.read().decode()}")
    return tuple(map(min, zip(*runs, strict=True)))


def report(label, figures, baseline=None):
    wall, cpu = figures
    ratio = f"{wall / baseline[0]:6.2f}x kubectl's wall, {cpu / baseline[1]:.2f}x its CPU" if baseline else ""
    print(f"{label:48}{wall:7.2f} s wall{cpu:7.2f} s CPU {ratio}", flush=True)


def large_scripts():
    body = "echo a line of an ordinary, if long, script\n" * 2000
    items = "".join(f"sample-{number}.dat\n" for number in range(20_000))
    condor = "executable = /bin/echo\nrequest_memory = 2GB\nrequirements = TARGET.TotalCpus > 1\n"
    return {
        "Slurm, 2,000 lines": f"#!/bin/sh\n#SBATCH --array=1-1000000\n{body}",
        "PBS, 2,000 lines": f"#!/bin/sh\n#PBS -t 1-1000000\n{body}",
        "Grid Engine, 2,000 lines": f"#!/bin/sh\n#$ -t 1-1000000\n{body}",
        "HTCondor, queue 1000000": f"{condor}arguments = $(Process)\nqueue 1000000\n",
        "HTCondor, 20,000 items": f"{condor}arguments = $(file)\nqueue file from (\n{items})\n",
    }


def measure_local(repeats):
    for words in (["--help"], ["eval", "1 + 1"], ["completion", "bash"]):
        report(" ".join(words), timed([*BERTH, *words], repeats))
    report("submit --dry-run -- true", timed([*BERTH, *DRY_RUN, "--", "true"], repeats))
    for name in ("slurm.sh", "pbs.sh", "grid-engine.sh", "htcondor.sub"):
        report(f"submit --dry-run {name}", timed([*BERTH, *DRY_RUN, SCRIPTS / name], repeats))
    with tempfile.TemporaryDirectory() as folder:
        for label, text in large_scripts().items():
            Path(folder, "script").write_text(text)
            report(f"submit --dry-run: {label}", timed([*BERTH, *DRY_RUN, "script"], repeats, cwd=folder))


def job(number):
    """Each takes most of a node, so there is a pod for each node and the other jobs wait."""
    spec = {
        "template": {"spec": {"containers": [{"name": "main", "image": "busybox", "command": ["work"]}]}},
        "requirements": "TARGET.TotalCpus >= 8",
        "rank": "TARGET.generation",
        "reservations": {"cpu": 12, "memory": f"{1 + number % 8}Gi"},
        "walltime": "12h",
        "user": f"user-{number % 50}",
    }
    return {"apiVersion": names.API_VERSION, "kind": "Job", "metadata": {"name": f"j{number}"}, "spec": spec}


@contextlib.contextmanager
def busy_cluster(nodes, jobs):
    with ControlPlane(controllers=(), crds=crds.manifests(), kubelet=False) as plane:
        plane.api.create_all(
            node_manifest(f"n{number}", 16, "64Gi", {"generation": str(number % 5)})
            for number in range(nodes)
        )
        plane.api.create_all(map(job, range(jobs)))
        operator = plane.spawn(
            "operator", [*BERTH, "run", "--metrics-port=0"], {"KUBECONFIG": str(plane.kubeconfig)}
        )
        deadline = time.monotonic() + SETTLE_SECONDS
        while not has_settled(plane, nodes, jobs):
            if not operator.running or time.monotonic() > deadline:
                sys.exit(f"the operator did not place the jobs:\n{operator.tail()}")
            time.sleep(2)
        operator.stop()
        yield plane


def has_settled(plane, nodes, jobs):
    sample = plane.api.request_all(
        [("GET", JOBS.path("default", f"j{at}"), None) for at in range(0, jobs, 97)]
    )
    if not all(isinstance(each, dict) and "status" in each for each in sample):
        return False  # a whole list would slow the operator down
    statuses = [each.get("status", {}) for each in plane.api.request("GET", JOBS.path())["items"]]
    placed = sum(status.get("state") == "Running" for status in statuses)
    return placed == min(nodes, jobs) and all(status.get("state") for status in statuses)


def measure_cluster(kubeconfig, repeats):
    def berth(*words):
        return timed([*BERTH, words[0], f"--kubeconfig={kubeconfig}", *words[1:]], repeats)

    def kubectl(*words):
        options = [f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}/kubectl"]
        report(
            f"kubectl {' '.join(words)}",
            figures := timed([programs.path("kubectl"), *options, *words], repeats),
        )
        return figures

    jobs = kubectl("get", "bjob")
    report("jobs", berth("jobs"), jobs)
    report("why JOB", berth("why", "j1"), jobs)
    report("jobs -o json", berth("jobs", "-o", "json"), kubectl("get", "bjob", "-o", "json"))
    nodes = kubectl("get", "nodes,pods", "-A")
    report("nodes", berth("nodes"), nodes)
    report("nodes --where", berth("nodes", "--where", "Cpus >= 4 && generation > 2"), nodes)
    everything = kubectl("get", "nodes,pods,bjob", "-A")
    report("why -f", berth("why", "-f", SCRIPTS / "slurm.sh"), everything)
    report("snapshot", berth("snapshot"), everything)
    kubectl("get", "nodes")
    for words in (["nodes", "n1"], ["usage"], ["suspend", "j1"], ["resume", "j1"], ["cancel", "j0"]):
        report(" ".join(words), berth(*words))
    report("submit -- true", berth("submit", "--image", "busybox", "--", "true"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["local", "cluster"])
    given = parser.parse_args()
    if given.only != "cluster":
        measure_local(given.repeats)
    for nodes, jobs in [(10, 20), (given.nodes, given.jobs)] if given.only != "local" else ():
        print(f"\n{nodes:,} nodes and {jobs:,} jobs")
        with busy_cluster(nodes, jobs) as plane:
            measure_cluster(plane.kubeconfig, given.repeats)


if __name__ == "__main__":
    main()
