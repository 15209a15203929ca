"""Long runs with no faults: `make soak`. Each prints its figures, and exits 1 if they miss the mark."""

import contextlib
import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from berth.api import crds
from berth.kube.resources import JOBS
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.nodes import node_manifest
from tests.chaos import workload
from tests.chaos.rig import Replica
from tests.support.cluster import SYSTEM_NAMESPACE, Cluster, operator_faults

MAX_GROWTH = 0.05  # of memory, from the second fifth of the run to the last
MAX_SLOWDOWN = 0.25  # seconds added to the median wait
MAX_WAIT = 3.0  # seconds, at worst
MAX_FLOOD_MEBIBYTES = 2048  # at the peak
MAX_FLOOD_SECONDS = 900  # from the first submission until each Job's status says why it cannot run
_BACKLOG = 1500
_STALL_SECONDS = 300


@contextlib.contextmanager
def _operator(*controllers):
    compact = ["--etcd-compaction-interval=1m"]
    with ControlPlane(controllers=controllers, crds=crds.manifests(), apiserver_flags=compact) as plane:
        cluster = Cluster(plane)
        cluster.add_namespace(SYSTEM_NAMESPACE)
        plane.api.create_all(node_manifest(f"n{number}", 16, "64Gi") for number in range(50))
        replica = Replica(cluster, None, ())
        cluster.wait_for(lambda: replica.metrics()["berth_leader",], "the operator")
        yield cluster, replica
        if "lost the lead" in replica.child.output():
            raise click.ClickException("the operator stalled for so long that it lost the Lease")
        if faults := operator_faults(replica.child.output()):
            raise click.ClickException(f"the operator logged: {faults[0]}")


def _mebibytes(replica, field="RssAnon"):
    """RssAnon leaves out the pages of files, which the kernel may take back and so hide a leak."""
    status = Path(f"/proc/{replica.child.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def _rounds():
    """500 tasks each, with names and a requirement that never come again."""
    for number in itertools.count():

        def job(kind, number=number, **spec):
            return workload.job(
                f"{kind}-{number}",
                0 if kind == "array" else 0.1,
                ttlSecondsAfterFinished=10,
                user=f"u{number % 50}",
                **spec,
            )

        yield [
            job("array", array="1-460", requirements=f"TARGET.TotalCpus > {number} - 1000000"),
            job("retried", array="1-10", retries=1, simulate={"exit-code": "1,0", "fail-indexes": "1-3"}),
            job("gang", array="1-3", nodes=2),
            job("alone", exclusive=True),
            *(job(f"single-{each}") for each in range(26)),
        ]


@click.group(context_settings={"show_default": True})
def main():
    pass


@main.command()
@click.option("--tasks", default=200_000)
def memory(tasks):
    """The operator's resident memory over many short tasks."""
    with _operator("garbagecollector") as (cluster, replica):
        rounds, submitted, done, samples = _rounds(), 0, 0, []
        started = moved = time.monotonic()
        while done < tasks:
            while submitted < done + _BACKLOG:
                cluster.api.create_all(jobs := next(rounds))
                submitted += sum(map(workload.tasks_in, jobs))
            time.sleep(1)
            before, done = done, max(done, int(replica.metrics()["berth_attempts_ended_total", "Succeeded"]))
            moved = time.monotonic() if done > before else moved
            if time.monotonic() - moved > _STALL_SECONDS:
                raise click.ClickException(f"no progress after {done} tasks\n{replica.child.tail()}")
            samples.append((done, _mebibytes(replica)))
            if before * 20 // tasks != done * 20 // tasks:
                click.echo(f"{moved - started:6.0f} s {done:8} tasks {samples[-1][1]:6.1f} MiB")
    early, late = (
        statistics.median(size for done, size in samples if fifth <= 5 * done / tasks < fifth + 1)
        for fifth in (1, 4)
    )
    click.echo(f"median memory: {early:.1f} MiB in the second fifth, {late:.1f} MiB in the last")
    raise SystemExit(late > early * (1 + MAX_GROWTH))


def _waits(cluster, label, numbers=range(20)):
    """Seconds from creating a Job to its pod's being bound, and to the Job's saying that it has succeeded."""
    bound, ended = [], []
    for name in (f"{label}-{number}" for number in numbers):
        started = time.monotonic()
        cluster.create(workload.job(name, 0, user="bystander"))
        cluster.wait_for(
            lambda name=name: cluster.list("pod", "default", f"berth.dev/job={name}")[0]["spec"]["nodeName"]
        )
        bound.append(time.monotonic() - started)
        cluster.wait_for(lambda name=name: cluster.status("job", name)["state"] == "Succeeded")
        ended.append(time.monotonic() - started)
        time.sleep(0.5)
    click.echo(
        f"{label:9} bound in {statistics.median(bound):.2f} s (at worst {max(bound):.2f}), "
        f"ended in {statistics.median(ended):.2f} s (at worst {max(ended):.2f})"
    )
    return bound


def _hopeless(number):
    requirements = f"TARGET.TotalCpus > {100 + number}"
    return workload.job(f"j{number}", 0, "flood", user="flooder", requirements=requirements)


def _untold(cluster):
    """How many of the flood's Jobs have no status that names the clause at fault."""
    untold, query = 0, {"limit": 5000, "continue": None}
    while query["continue"] != "":
        page = cluster.api.request("GET", JOBS.path("flood"), **query)
        query["continue"] = page["metadata"].get("continue", "")
        for job in page["items"]:
            verdict = f"no node satisfies {job['spec']['requirements']}"
            untold += verdict not in job.get("status", {}).get("message", "")
    return untold


@main.command()
@click.option("--jobs", default=100_000)
def flood(jobs):
    """One user's wait, while and after another submits many Jobs that can never run, each in its own way."""
    with _operator() as (cluster, replica), ThreadPoolExecutor() as threads:
        cluster.add_namespace("flood")
        alone = statistics.median(_waits(cluster, "alone"))
        started = time.monotonic()

        def until_done(work):
            running = threads.submit(work)
            yield from itertools.takewhile(lambda _: not running.done(), itertools.count())
            running.result()

        def submit():
            for first in range(0, jobs, 1000):
                cluster.api.create_all(map(_hopeless, range(first, min(first + 1000, jobs))))

        def await_status():
            while time.monotonic() - started < MAX_FLOOD_SECONDS and (
                "status" not in cluster.get("job", f"j{jobs - 1}", "flood")
            ):
                time.sleep(1)
            time.sleep(5)  # they are reported in order, but for a few

        waits = [_waits(cluster, "flooding", until_done(submit))]
        click.echo(f"submitted in {time.monotonic() - started:.0f} s")
        waits.append(_waits(cluster, "reporting", until_done(await_status)))
        seconds, untold = time.monotonic() - started, _untold(cluster)
        cluster.create(node_manifest("new", 32))  # which makes every one of them worth another look
        waits.append(_waits(cluster, "new-node"))
        peak = _mebibytes(replica, "VmHWM")
        click.echo(f"{jobs - untold} say why after {seconds:.0f} s; the operator took {peak:.0f} MiB at most")
    slowed = any(statistics.median(each) > alone + MAX_SLOWDOWN or max(each) > MAX_WAIT for each in waits)
    raise SystemExit(slowed or untold > 0 or seconds > MAX_FLOOD_SECONDS or peak > MAX_FLOOD_MEBIBYTES)


if __name__ == "__main__":
    main()
