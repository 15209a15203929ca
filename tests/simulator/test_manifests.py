import json
from pathlib import Path

import pytest
import yaml

from berth.simulator import engine
from tests.support.objects import job, manifest
from tests.support.world import node, template

EXAMPLES = Path(__file__).parents[2] / "examples" / "simulation"


def timed(written, **annotations):
    written["metadata"]["annotations"] = {f"berth.dev/sim-{key}": text for key, text in annotations.items()}
    return written


def pod(name, cpu=4, **spec):
    return {"apiVersion": "v1", "kind": "Pod"} | template({"cpu": cpu}, **spec) | {"metadata": {"name": name}}


def test_the_json_has_the_documented_form(simulate):
    data = simulate.data(
        simulate.write("in.yaml", node("n1", 8), job("a", reservations={"cpu": 4, "memory": "8Gi"}))
    )
    assert data["tasks"] == [
        {"job": "a", "namespace": "default", "index": 0, "attempt": 1, "nodes": ["n1"]}
        | {"start": 0, "end": 60, "cpu": 4, "memoryBytes": 8589934592, "outcome": "Succeeded"}
    ]
    assert data["jobs"] == [
        {"name": "a", "namespace": "default", "state": "Succeeded", "reason": None, "message": ""}
        | {"user": "namespace:default", "queue": "default", "submit": 0}
    ]
    waits = {"meanWait": 0, "maxWait": 0, "meanWideWait": 0}
    assert data["summary"] == waits | {"meanBoundedSlowdown": 1, "utilization": 0.5, "makespan": 60}


def test_the_summary_adds_up(simulate):
    jobs = (
        timed(job("a"), runtime="100s"),
        timed(job("wide", reservations={"cpu": 2}), submit="20s", runtime="5s"),
    )
    summary = simulate.data(simulate.write("in.yaml", node("n1", 2), *jobs))["summary"]
    assert (summary["meanWait"], summary["maxWait"], summary["meanWideWait"]) == (40, 80, 80)
    assert summary["meanBoundedSlowdown"] == (1 + 85 / 10) / 2
    assert summary["utilization"] == pytest.approx(110 / 210, abs=1e-6)


def test_every_form_of_a_file_gives_the_same_run(simulate):
    objects = [job("z", walltime="2m"), node("n1", 1), timed(job("a"), runtime="0s"), job("m")]
    text = yaml.safe_dump_all(objects)
    forms = text, "\ufeff" + text.replace("\n", "\r\n"), json.dumps({"kind": "List", "items": objects})
    for form in forms:
        times = simulate.times(simulate.write("in", form), "--order", "fifo")
        assert times == [("z", 0, 120), ("a", 120, 120), ("m", 120, 180)]


def test_the_start_is_what_reservations_and_expressions_see(simulate, monkeypatch):
    monkeypatch.setattr(engine, "IDLE_TICKS", 2880)
    repair = manifest("NodeReservation", "r", allNodes=True, startTime="2040-01-01T00:00:00Z", duration="1h")
    later = job("b", walltime="1m", requirements="time() >= 2208996000")
    name = simulate.write("in.yaml", node("n1"), repair, job("a"), later)
    assert simulate.times(name, "--start", "2040-01-01T00:30:00Z") == [("a", 1800, 1860), ("b", 5400, 5460)]
    assert simulate.data(name)["notes"] == ["expressions read the time; the run stopped after 2 idle days"]


@pytest.mark.parametrize(
    ("other", "starts"),
    [
        (pod("web", nodeName="n1"), []),
        (timed(pod("batch", nodeName="n1"), runtime="5m"), [300]),
        (pod("bounded", nodeName="n1", activeDeadlineSeconds=90), [90]),
        (pod("done", nodeName="n1") | {"status": {"phase": "Succeeded"}}, [10]),
        (timed(pod("late", nodeName="n1"), submit="5s", runtime="1m"), [65]),
        (pod("plain", schedulerName="berth"), [0, 60]),
        (pod("unbound"), [10]),
    ],
)
def test_pods_take_room(simulate, other, starts):
    name = simulate.write("in.yaml", node("n1"), other, timed(job("a"), submit="10s"))
    assert [start for _, start, _ in simulate.times(name)] == starts


def test_nodes_and_policies_may_come_later(simulate):
    later = timed(node("large", 8), submit="5m"), timed(manifest("Queue", "q"), submit="7m")
    jobs = job("a", reservations={"cpu": 8}), job("b", queue="q")
    assert simulate.times(simulate.write("in.yaml", node("n1"), *later, *jobs)) == [
        ("a", 300, 360),
        ("b", 420, 480),
    ]


def test_annotations_on_the_template_count_too(simulate):
    inner = template(limits={"memory": "1Gi"}) | {
        "metadata": {"annotations": {"berth.dev/sim-memory": "2Gi"}}
    }
    data = simulate.data(simulate.write("in.yaml", node("n1"), job("a", template=inner)))
    assert (data["tasks"][0]["outcome"], data["jobs"][0]["reason"]) == ("OutOfMemory", "OutOfMemory")


def test_other_kinds_are_passed_over_with_a_note(simulate):
    theirs = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "theirs"}}
    result = simulate.run(simulate.write("in.yaml", node("n1"), theirs, job("a")))
    assert result.stderr == "note: ignored 1 of batch/v1 Job, which placement does not read\n"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (job("a", walltme="1h"), "Job a: spec.walltme: unknown field; did you mean walltime?"),
        (job("a", requirements="Memory >"), "Job a: spec.requirements: "),
        (job("a", reservations={"memory": "4GB"}), "Job a: spec.reservations.memory: '4GB' has a unit"),
        (timed(job("a"), runtime=90), "Job a: annotation berth.dev/sim-runtime: '90' is not a duration"),
        (timed(job("a"), submit="-5m"), "Job a: annotation berth.dev/sim-submit: '-5m' is not a duration"),
        (timed(job("a"), runtme="5m"), "Job a: annotation berth.dev/sim-runtme: is unknown"),
        (
            job("a") | {"metadata": {"name": "a", "annotation": {}}},
            "Job a: metadata.annotation: unknown field",
        ),
        (job("a") | {"metadata": {}}, "Job: metadata.name: is required"),
        (job("a") | {"apiVersion": "berth.dev/v1"}, "apiVersion: Berth's Job is in berth.dev/v1alpha1"),
        (manifest("Que", "q"), "kind: 'Que' is unknown; did you mean Queue?"),
        (manifest("NodePolicy", "p"), "NodePolicy p: spec.nodeSelector: is empty"),
        (node("n2", "many"), "Node n2: status.capacity.cpu: 'many' is not a quantity"),
        (node("n2") | {"status": {}}, "Node n2: status.capacity.cpu: is required"),
        (node("n2", labels={"fast": True}), "Node n2: metadata.labels.fast: must be a valid string"),
        (node("n1"), "Node n1 is also at line 1"),
        (pod("p", nodeName="n9"), "Pod p: spec.nodeName: there is no Node n9"),
        (
            pod("p", "lots", nodeName="n1"),
            "Pod p: spec.containers[0].resources.requests.cpu: 'lots' is not a",
        ),
        (["kind"], "is not a manifest"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_field(simulate, mistake, message):
    name = simulate.write("in.yaml", f"{json.dumps(node('n1'))}\n---\n{json.dumps(mistake)}\n")
    assert simulate.error(name).startswith(f"in.yaml:3: {message}")


def test_a_file_that_cannot_be_read_is_named(simulate):
    assert simulate.error("gone.yaml") == "gone.yaml: No such file or directory"
    assert simulate.error(simulate.write("empty.yaml", "# nothing\n")) == "empty.yaml: is empty"
    assert simulate.error(simulate.write("bad.yaml", "kind: Job\nspec: [\n")).startswith("bad.yaml:3: ")


def test_users_text_cannot_act_on_the_terminal(simulate):
    output = simulate.run(simulate.write("in.yaml", node("n1"), job("a\x1b[2J", queue="\x07"))).output
    assert "a\\x1b[2J" in output
    assert not {"\x1b", "\x07"} & set(output)


def test_the_example_shows_what_a_quota_would_change(simulate):
    files = EXAMPLES / "cluster.yaml", EXAMPLES / "jobs.yaml"
    assert "too-large  Waiting  Unsatisfiable  needs 100Gi memory" in simulate.run(*files).stdout
    changed = simulate.run(*files, "--change", EXAMPLES / "quota.yaml").stdout
    assert "whole-node  start 50m -> 5m" in changed
    undone = simulate.run(*files, EXAMPLES / "quota.yaml", "--remove", "joblimit/sixteen-cores-each").stdout
    assert "whole-node  start 5m -> 50m" in undone
    assert "did you mean Node/n1?" in simulate.error(*files, "--remove", "nodes/n1")
