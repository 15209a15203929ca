"""The simulator's promise: a workload lands where the live operator would put it."""

from random import Random

from berth.api import names
from berth.sandbox.nodes import node_manifest
from tests.support.live import Live, timed
from tests.support.objects import manifest

_KINDS = (
    {"reservations": {"cpu": 3}},
    {"reservations": {"cpu": 2, "memory": "12Gi"}, "rank": "TARGET.Memory"},
    {"reservations": {"cpu": "2+"}, "requirements": "TARGET.TotalCpus > 4"},
    {"reservations": {"cpu": 2, "license.matlab": 1}},
    {"reservations": {"cpu": 2}, "nodes": 2},
    {"array": "1-2", "maxParallel": 1},
    {"exclusive": True},
)


def _cluster():
    return [
        node_manifest("small", 4, "16Gi"),
        node_manifest("wide", 8, "16Gi"),
        node_manifest("anns", 8, "64Gi", {"owner": "ann"}),
        manifest("NodePolicy", "ann", nodeSelector={"matchLabels": {"owner": "ann"}}, start='User == "ann"'),
        manifest("JobLimit", "licences", counters={"license.matlab": 1}),
        manifest("JobLimit", "cap", per="user", max={"cpu": 14}),
    ]


def _jobs(random, count):
    """Walltimes differ by hours and the run lasts minutes, so backfill is the same on either clock."""
    hours = random.sample(range(1, count + 1), count)
    return [
        timed(
            f"j{number:02}",
            round(random.uniform(20, 120), 3),
            {"submit": f"{10 * number}s"},
            walltime=f"{hours[number]}h",
            user=random.choice(["ann", "bob"]),
            **_KINDS[number % len(_KINDS)],
        )
        for number in range(count)
    ]


def test_the_simulator_and_the_live_operator_place_alike(cluster, simulate):
    live, jobs = Live(cluster), _jobs(Random(1), 21)
    simulated = simulate.data(simulate.write("all.yaml", *_cluster(), *jobs), "--order=fifo")
    tasks = simulated["tasks"]
    assert {job["state"] for job in simulated["jobs"]} == {"Succeeded"}
    assert [task["job"] for task in tasks] != sorted(task["job"] for task in tasks), "nothing overtook"
    arrivals = {10 * number: job for number, job in enumerate(jobs)}
    endings = {task["end"]: task["job"] for task in tasks}
    assert len(arrivals | endings) == len(jobs) + len(tasks), "the live run takes one event at a time"

    def running_live():
        pods = [pod for pod in live.list("pod") if pod["status"]["phase"] != "Succeeded"]
        return sorted(
            (pod["metadata"]["labels"][names.JOB_LABEL], pod["spec"]["nodeName"], pod["status"]["phase"])
            for pod in pods
        )

    live.create(*_cluster())
    live.start("--order=fifo")
    for now in sorted(arrivals | endings):
        if now in arrivals:
            live.create(arrivals[now])
            live.wait_for(lambda now=now: live.status("job", arrivals[now]["metadata"]["name"]))
        else:
            live.finish(endings[now])
        running = [task for task in tasks if task["start"] <= now < task["end"]]
        expected = sorted((task["job"], node, "Running") for task in running for node in task["nodes"])
        live.wait_for(lambda expected=expected: running_live() == expected, f"{expected} at {now} s")
    assert len(live.list("pod")) == sum(len(task["nodes"]) for task in tasks)
