"""Snapshots as `berth snapshot` writes them, of a cluster whose pods the operator's own code has built."""

import json

import pytest

from berth.api import names
from berth.api.units import format_time
from berth.client.snapshot import snapshot
from berth.controller.pod_builder import build_pod
from berth.core import record
from tests.support.objects import TEMPLATE, job, manifest
from tests.support.world import World, node


@pytest.fixture
def now(simulate):
    """Ten minutes in: two of `sweep`'s four hour-long tasks run, and `heavy` and `light` wait."""
    world, objects = World(), [node("n1", 2) | {"apiVersion": "v1"}]
    world.scheduler.set_node(objects[0])
    for at, (name, array) in enumerate([("sweep", "1-4"), ("heavy", "1"), ("light", "1")]):
        written = job(name, array=array, user=name, walltime="1h")
        written["metadata"] |= {
            "uid": f"{at:08}",
            "namespace": "default",
            "creationTimestamp": format_time(world.now),
        }
        added = world.scheduler.set_job(written, world.now)
        for attempt in world.run():
            pod = build_pod(attempt, 0, TEMPLATE, {})
            pod["spec"]["nodeName"] = "n1"
            pod["metadata"] |= {"uid": pod["metadata"]["name"], "namespace": "default"}
            objects.append(pod)
        objects.append(written | {"status": record.status_of(added, None, None, [], world.now)})
    usage = json.dumps({"time": world.now, "users": {"heavy": 50, "sweep": 2}})
    state = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names.STATE_NAME}}
    return simulate.write(
        "now.yaml", snapshot([*objects, state | {"data": {"usage": usage}}], world.now + 600)
    )


def test_running_work_ends_in_its_time_and_usage_orders_the_rest(simulate, now):
    data = simulate.data(now)
    assert [(task["job"], task["index"], task["start"]) for task in data["tasks"]] == [
        *(("sweep", 1, -600), ("sweep", 2, -600), ("light", 1, 3000), ("sweep", 3, 3000)),
        *(("sweep", 4, 6600), ("heavy", 1, 6600)),
    ]
    assert (data["summary"]["maxWait"], data["summary"]["utilization"], data["notes"]) == (7200, 1, [])


def test_a_change_of_policy_shows_whom_it_touches(simulate, now):
    ban = manifest("JobLimit", "ban", when='MY.User == "heavy"', max={"cpu": 0})
    (change,) = simulate.data(now, "--change", simulate.write("new.yaml", ban))["changes"]
    assert (change["name"], change["before"]["start"]) == ("heavy", 6600)
    assert (change["after"]["start"], change["after"]["reason"]) == (None, "Unsatisfiable")
    assert "JobLimit ban allows 0 cores" in simulate.run(now, "--change", "new.yaml").stdout


def test_a_later_file_edits_a_job_and_adds_a_node(simulate, now):
    later = simulate.write("later.yaml", job("sweep", array="1-4", walltime="5m"), node("n2", 4))
    data = simulate.data(now, later)
    ends = [(task["index"], task["end"]) for task in data["tasks"] if task["job"] == "sweep"]
    assert ends == [(1, 3000), (2, 3000), (3, 300), (4, 300)]
    assert (data["jobs"][0]["user"], data["notes"]) == ("sweep", ["a later file replaces Job sweep"])


def test_the_work_of_a_removed_node_runs_again_elsewhere(simulate, now):
    data = simulate.data(now, "--remove", "Node/n1", "--change", simulate.write("new.yaml", node("n2", 8)))
    assert {(*task["nodes"], task["start"]) for task in data["tasks"]} == {("n2", 0)}
    assert len(data["tasks"]) == 6
