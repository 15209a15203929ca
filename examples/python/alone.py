"""Run one job alone on a worker, whatever that worker's size, and exit as the job does."""

import sys

from berth.client import Berth, build

spec = build(
    "busybox",
    ["sh", "-c", 'echo "all $BERTH_CPUS cores are mine"; sleep 1'],
    exclusive=True,
    requirements="TARGET.TotalCpus > 1",
    walltime="10m",
)

with Berth() as berth:
    job = berth.wait(berth.submit(spec))

print(f"{job.name}: {job.status.state} on {job.status.nodes} with {job.status.granted}")
sys.exit(job.exit_code)
