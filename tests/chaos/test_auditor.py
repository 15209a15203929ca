"""Each check is shown a history that breaks its rule, and the nearest one that does not."""

import ast
import copy
import json
from pathlib import Path

import pytest

from berth.api.units import format_time
from berth.sandbox.nodes import node_manifest
from tests.chaos.audit import auditor, placements, records
from tests.chaos.audit.facts import FINALIZER, STALE_SECONDS, Write
from tests.support.cluster import pod_manifest

TAINTED = [{"key": placements.EXCLUSIVE_TAINT, "effect": "NoSchedule"}]


class Story:
    """Writes a history by hand. It starts with the nodes `n1` and `n2`, of two cores each."""

    def __init__(self):
        self.writes, self.now, self._objects = [], 1000.0, {}
        self.node("n1")
        self.node("n2")

    def put(self, kind, name, value):
        key = f"default/{name}" if kind in ("Job", "Pod") else name
        self._objects[kind, name] = value
        self.writes.append(Write(len(self.writes) + 1, self.now, kind, key, copy.deepcopy(value)))

    def edit(self, kind, name, **parts):
        value = self._objects[kind, name]
        self.put(kind, name, value | {part: value.get(part, {}) | fields for part, fields in parts.items()})

    def node(self, name, cpu=2, **keywords):
        self.put("Node", name, node_manifest(name, cpu, **keywords))

    def job(self, name, uid=None, **spec):
        template = {"spec": {"containers": [{"name": "main"}]}}
        self.put("Job", name, {"metadata": {"uid": uid or name}, "spec": {"template": template, **spec}})

    def place(self, job, node, index=0, attempt=1, rank=0, cpu=1, decided=None):
        name = f"{job}-{index}-{attempt}-{rank}"
        marks = {"berth.dev/attempt": str(attempt), "berth.dev/member": str(rank)}
        marks["berth.dev/placement"] = json.dumps({"started": decided or self.now})
        pod = pod_manifest(
            name, node, {"cpu": cpu}, annotations=marks, labels={"berth.dev/index": str(index)}
        )
        owner = {
            "apiVersion": "berth.dev/v1alpha1",
            "kind": "Job",
            "uid": self._objects["Job", job]["metadata"]["uid"],
        }
        pod["metadata"] |= {"namespace": "default", "ownerReferences": [owner], "finalizers": [FINALIZER]}
        self.put("Pod", name, pod)
        return name

    def rival(self, node, cpu=0):
        pod = pod_manifest("rival", node, {"cpu": cpu})
        pod["metadata"]["namespace"] = "default"
        self.put("Pod", "rival", pod)

    def phase(self, pod, phase, **status):
        self.edit("Pod", pod, status={"phase": phase, **status})

    def delete(self, pod, grace=30):
        self.edit("Pod", pod, metadata={"deletionTimestamp": "now", "deletionGracePeriodSeconds": grace})

    def release(self, pod):
        self.edit("Pod", pod, metadata={"finalizers": []})

    def status(self, job, **status):
        self.edit("Job", job, status=status)

    def conclude(self, job, state="Succeeded", **status):
        failed = int(state == "Failed")
        tasks = {"total": 1, "running": 0, "succeeded": 1 - failed, "failed": failed}
        ranges = {"finishedIndexes": "0", "failedIndexes": "0" * failed}
        self.status(job, **{"state": state, "tasks": tasks, **ranges, **status})

    def run_through(self, job, node):
        self.job(job)
        self.phase(pod := self.place(job, node), "Succeeded")
        self.conclude(job)
        self.release(pod)
        return pod

    def work_on(self):
        """Berth places other work until every repair is overdue."""
        self.node("spare")
        for second in range(auditor.PATIENCE + 2):
            self.now += 1
            self.run_through(f"other{second}", "spare")

    def broken(self):
        """The checks that fail before the end of the history, which need not be at rest."""
        self.put("ConfigMap", "end", None)
        return {
            each.check for each in auditor.audit(self.writes).violations if each.revision < len(self.writes)
        }

    def broken_at_rest(self):
        return {each.check for each in auditor.audit(self.writes).violations}


def overcommit(story, wrong):
    story.job("a", array="0-1")
    story.place("a", "n1", cpu="1500m")
    story.place("a", "n1", index=1, cpu="501m" if wrong else "500m")


def overcommit__on_a_node_that_shrank(story, wrong):
    story.node("n1", cpu=1)
    story.now += STALE_SECONDS + 1 if wrong else 1
    story.job("a")
    story.place("a", "n1", cpu=2)


def overcommit__by_counting_a_terminating_pod_as_gone(story, wrong):
    story.job("a", array="0-1")
    story.delete(first := story.place("a", "n1", cpu=2))
    story.phase(first, "Running" if wrong else "Failed")
    story.place("a", "n1", index=1)


def exclusive__joined(story, wrong):
    story.node("n1", taints=TAINTED)
    story.job("a", exclusive=True)
    story.job("b")
    story.place("a", "n1")
    story.place("b", "n1" if wrong else "n2")


def exclusive__on_a_node_in_use(story, wrong):
    story.node("n1", taints=TAINTED)
    story.rival("n1" if wrong else "n2")
    story.job("a", exclusive=True)
    story.place("a", "n1")


def exclusive__with_no_taint(story, wrong):
    story.node("n1", taints=[] if wrong else TAINTED)
    story.job("a", exclusive=True)
    story.place("a", "n1")


def exclusive__untainted_too_soon(story, wrong):
    story.node("n1", taints=TAINTED)
    story.job("a", exclusive=True)
    story.phase(story.place("a", "n1"), "Running" if wrong else "Succeeded")
    story.node("n1")


def limit__of_a_user(story, wrong):
    story.put(
        "JobLimit", "cap", {"spec": {"when": 'MY.Queue == "default"', "per": "user", "max": {"cpu": 1}}}
    )
    story.now += STALE_SECONDS + 1
    for name, user in (("a", "ann"), ("b", "ann" if wrong else "bo")):
        story.job(name, user=user)
        story.place(name, "n1")


def limit__of_a_counter(story, wrong):
    story.put("JobLimit", "licences", {"spec": {"counters": {"solver": 3 if wrong else 4}}})
    story.now += STALE_SECONDS + 1
    story.job("a", nodes=2, reservations={"solver": 2})
    story.place("a", "n1")
    story.place("a", "n2", rank=1)


def limit__of_max_parallel(story, wrong):
    story.job("a", array="0-1", maxParallel=1 if wrong else 2)
    story.place("a", "n1")
    story.place("a", "n1", index=1)


def wrong_node(story, wrong):
    story.node("n1", labels={"pool": "b" if wrong else "a"})
    story.job("a", requirements='TARGET.pool == "a"')
    story.place("a", "n1")


def two_attempts(story, wrong):
    story.job("a")
    story.delete(first := story.place("a", "n1"))
    story.phase(first, "Running" if wrong else "Failed")
    story.place("a", "n2", attempt=2)


def two_attempts__after_a_forced_deletion(story, wrong):
    story.job("a")
    story.delete(story.place("a", "n1"), grace=0)
    story.now += 1 if wrong else 30
    story.place("a", "n2", attempt=2)


def run_again__though_its_pod_is_gone(story, wrong):
    story.job("a", array="0-1")
    story.phase(first := story.place("a", "n1"), "Succeeded")
    story.status("a", finishedIndexes="0")
    story.put("Pod", first, None)
    story.place("a", "n1", index=0 if wrong else 1, attempt=2)


def run_again__beyond_its_retries(story, wrong):
    story.job("a", retries=0 if wrong else 1)
    story.phase(first := story.place("a", "n1"), "Failed")
    story.status("a", retrying=[{"indexes": "0", "attempts": 1, "failures": 1}])
    story.release(first)
    story.place("a", "n1", attempt=2)


def run_again__though_not_rerunnable(story, wrong):
    story.job("a", rerunnable=not wrong)
    story.phase(first := story.place("a", "n1"), "Running")
    story.phase(first, "Failed", reason="Evicted")
    story.place("a", "n1", attempt=2)


def dependency(story, wrong):
    story.run_through("a", "n1")
    story.job("b", after=[{"job": "a", "state": "Failed" if wrong else "Succeeded"}])
    story.place("b", "n1")


def race__for_room(story, wrong):
    story.job("a")
    story.rival("n1", cpu=2)
    pod = story.place("a", "n1")
    story.phase(pod, "Pending" if wrong else "Failed", reason="OutOfcpu")
    story.work_on()


def race__with_an_intruder(story, wrong):
    story.node("n1", taints=TAINTED)
    story.job("a", exclusive=True)
    story.phase(story.place("a", "n1"), "Running")
    story.rival("n1")
    story.status("a", disruption="" if wrong else "LostRace: crowded")
    story.work_on()


def gang__bound_in_part(story, wrong):
    story.job("a", nodes=2)
    first = story.place("a", "n1")
    if not wrong:
        story.delete(first)
    story.work_on()


def gang__with_a_dead_member(story, wrong):
    story.job("a", nodes=2)
    story.place("a", "n1")
    story.phase(story.place("a", "n2", rank=1), "Failed" if wrong else "Succeeded")
    story.work_on()


def late_write(story, wrong):
    story.put(
        "Lease", "berth", {"metadata": {"name": "berth"}, "spec": {"acquireTime": format_time(story.now)}}
    )
    story.job("a", array="0-1")
    story.phase(story.place("a", "n1", cpu=2), "Running")
    story.phase(late := story.place("a", "n1", index=1, decided=story.now - 5), "Running")
    if not wrong:
        story.delete(late)
    story.work_on()


def outcome_lost(story, wrong):
    story.job("a")
    story.phase(pod := story.place("a", "n1"), "Succeeded")
    if not wrong:
        story.conclude("a")
    story.put("Pod", pod, None)


def record_undone(story, wrong):
    story.run_through("a", "n1")
    story.status("a", finishedIndexes="" if wrong else "0", message="later")


def retry_spent(story, wrong):
    story.job("a", retries=1)
    story.phase(story.place("a", "n1"), "Failed", reason="Evicted" if wrong else None)
    story.status("a", retrying=[{"indexes": "0", "attempts": 1, "failures": 1}])


def retry_spent__by_failing_for_good(story, wrong):
    story.job("a", rerunnable=wrong)
    story.phase(story.place("a", "n1"), "Failed", reason="Evicted")
    story.conclude("a", "Failed")


def unreported(story, wrong):
    story.job("a")
    story.phase(story.place("a", "n1"), "Failed", reason="Evicted")
    story.status("a", retrying=[{"indexes": "0", "attempts": 1}], disruption="" if wrong else "Evicted")


def end_state__success_of_half_a_gang(story, wrong):
    story.job("a", nodes=2 if wrong else 1)
    story.phase(story.place("a", "n1"), "Succeeded")
    story.conclude("a")


def end_state__with_tasks_to_go(story, wrong):
    story.job("a", cancel=not wrong)
    story.status("a", state="Cancelled", tasks={"total": 1, "running": 0, "succeeded": 0, "failed": 0})


def end_state__miscounted(story, wrong):
    story.job("a")
    story.phase(story.place("a", "n1"), "Succeeded")
    story.conclude("a", tasks={"total": 1, "running": int(wrong), "succeeded": 1, "failed": 0})


def hot_loop(story, wrong):
    story.job("a")
    for _ in range(auditor.HOT_PODS + 1):
        story.put("Pod", story.place("a", None), None)
        story.now += 0.1 if wrong else 1


def hot_loop__of_one_member(story, wrong):
    story.job("a", nodes=2)
    for turn in range(auditor.HOT_PODS + 1):
        story.put("Pod", story.place("a", None, rank=0 if wrong else turn % 2), None)


def hot_loop__of_one_job_and_not_its_namesake(story, wrong):
    story.job("a")
    for turn in range(auditor.HOT_PODS + 1):
        if turn == auditor.HOT_PODS and not wrong:
            story.put("Job", "a", None)
            story.job("a", uid="again")
        story.put("Pod", story.place("a", None), None)


SCENES = [
    *(overcommit, overcommit__on_a_node_that_shrank, overcommit__by_counting_a_terminating_pod_as_gone),
    *(
        exclusive__joined,
        exclusive__on_a_node_in_use,
        exclusive__with_no_taint,
        exclusive__untainted_too_soon,
    ),
    *(limit__of_a_user, limit__of_a_counter, limit__of_max_parallel, wrong_node, dependency),
    *(two_attempts, two_attempts__after_a_forced_deletion),
    *(run_again__though_its_pod_is_gone, run_again__beyond_its_retries, run_again__though_not_rerunnable),
    *(race__for_room, race__with_an_intruder, gang__bound_in_part, gang__with_a_dead_member, late_write),
    *(outcome_lost, record_undone, retry_spent, retry_spent__by_failing_for_good, unreported),
    *(hot_loop, hot_loop__of_one_member, hot_loop__of_one_job_and_not_its_namesake),
    *(end_state__success_of_half_a_gang, end_state__with_tasks_to_go, end_state__miscounted),
]


def check_of(scene):
    return scene.__name__.partition("__")[0]


@pytest.mark.parametrize("scene", SCENES)
def test_a_check_fails_on_the_history_that_breaks_it_and_only_then(scene):
    wrong, right = Story(), Story()
    scene(wrong, True)
    scene(right, False)
    assert (wrong.broken(), right.broken()) == ({check_of(scene)}, set())


def test_every_rule_has_such_a_history():
    assert {rule.__name__ for rule in (*placements.RULES, *records.RULES)} <= set(map(check_of, SCENES))


HOLD = {"metadata": {"name": "berth"}, "data": {"holds": '[{"job": "a", "nodes": ["n1"]}]'}}
AT_REST = {
    "nothing": (lambda story, pod: None, set()),
    "taint": (lambda story, pod: story.node("n1", taints=TAINTED), {"left_over"}),
    "hold": (lambda story, pod: story.put("ConfigMap", "berth", HOLD), {"left_over"}),
    "finalizer": (
        lambda story, pod: story.edit("Pod", pod, metadata={"finalizers": [FINALIZER]}),
        {"left_over"},
    ),
    "unbound pod": (lambda story, pod: story.release(story.place("a", None, attempt=2)), {"left_over"}),
    "pod of a deleted job": (lambda story, pod: story.put("Job", "a", None), {"left_over"}),
    "job that never ends": (lambda story, pod: story.job("b"), {"end_state"}),
}


@pytest.mark.parametrize("left", AT_REST)
def test_what_is_left_at_rest(left):
    story, (leave, broken) = Story(), AT_REST[left]
    leave(story, story.run_through("a", "n1"))
    assert story.broken_at_rest() == broken


def test_the_auditor_imports_nothing_of_berths():
    trees = [ast.parse(path.read_text()) for path in Path(auditor.__file__).parent.glob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    ours = {name for name in modules if name.startswith(("berth", "tests"))}
    assert ours and all(name.startswith("tests.chaos.audit") for name in ours)
