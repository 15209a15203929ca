"""What admission costs for each Job, behind a real API server: python -m tests.admission.measure"""

import os
import time
from pathlib import Path

from berth.api import crds
from berth.kube.resources import JOBS
from berth.sandbox import admission
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.nodes import default_nodes
from tests.support.objects import job

NODES = 5000
JOBS_PER_RUN = 3000


def cpu_seconds_and_mib(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(plane, webhook, label, least_memory):
    jobs = [
        job(f"{label}-{at}", requirements=f"TARGET.TotalMemory > {least_memory(at)}", rank="TARGET.Cpus")
        for at in range(JOBS_PER_RUN)
    ]
    started, (before, _) = time.monotonic(), cpu_seconds_and_mib(webhook.pid)
    replies = plane.api.request_all([("POST", JOBS.path("default"), each) for each in jobs])
    seconds, (after, mib) = time.monotonic() - started, cpu_seconds_and_mib(webhook.pid)
    assert all(reply["spec"]["user"] == "admin" for reply in replies)
    each = (after - before) / JOBS_PER_RUN * 1000
    print(f"{label}: {each:.2f} ms of CPU a Job, {JOBS_PER_RUN / seconds:.0f} Jobs/s, {mib:.0f} MiB resident")


def main():
    with ControlPlane(controllers=(), crds=crds.manifests(), kubelet=False) as plane:
        plane.api.create_all(default_nodes(NODES))
        webhook = admission.start(plane)
        measure(plane, webhook, "alike", lambda at: 0)
        measure(plane, webhook, "distinct", lambda at: at)
        measure(plane, webhook, "more-distinct", lambda at: JOBS_PER_RUN + at)


if __name__ == "__main__":
    main()
