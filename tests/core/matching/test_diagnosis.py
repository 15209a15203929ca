import pytest

from berth.api.status import Diagnosis
from tests.support.objects import job
from tests.support.world import GPU


def test_every_node_is_counted_once_and_each_clause_shows_its_values(world):
    world.node("ruled-out", 8, labels={"Mips": "1"})
    world.node("refusing", 8, labels={"Mips": "5"}, unschedulable=True)
    world.node("small", 1, labels={"Mips": "5"})
    world.node("full", 8, labels={"Mips": "5"})
    world.node("held", 8, labels={"Mips": "5"})
    world.pod("service", "full", {"cpu": 8})
    world.pod("batch", "held", {"cpu": 1}, activeDeadlineSeconds=600)
    world.job("holder", 8, requirements="Mips > 2")
    world.job("job", 2, requirements='TARGET.Mips > 2 && OpSys == "linux"')
    diagnosis = world.why("job")
    assert Diagnosis.parse(diagnosis).reason == "Resources"
    counts = dict.fromkeys(("jobRefuses", "nodeRefuses", "tooSmall", "full", "held"), 1)
    assert diagnosis["nodes"] == {"total": 5, **counts, "available": 0}
    assert [(each["matches"], each["remaining"], each["values"]) for each in diagnosis["clauses"]] == [
        (4, 4, ["the nodes' Mips runs from 1 to 5"]),
        (5, 4, ['the nodes\' OpSys is "LINUX"']),
    ]
    assert diagnosis["suggestion"] == "it would start now with a walltime of 10m"


def test_a_misspelt_attribute_is_named_with_the_nearest(world):
    world.node("n", labels={"HasScratch": "true"})
    world.job("job", requirements="TARGET.HasScrach")
    assert world.why("job")["unknownAttributes"] == [{"name": "HasScrach", "nearest": "HasScratch"}]
    assert "no node has HasScrach; did you mean HasScratch?" in world.waits("job")


def test_a_clause_that_is_an_error_says_so(world):
    world.node("n")
    world.job("job", requirements='cpus == "2"')
    (clause,) = world.why("job")["clauses"]
    assert clause["errors"] == 1 and "string" in clause["values"][-1]


def test_the_clause_at_fault_is_named_however_many_come_before_it(world):
    world.node("n")
    world.job("job", requirements=" && ".join([*(f"TotalCpus > -{n}" for n in range(30)), "TotalGPUs > 0"]))
    assert world.waits("job").startswith("Unsatisfiable: no node satisfies TotalGPUs > 0")
    assert len(world.why("job")["clauses"]) == 20


def test_clauses_that_hold_only_apart(world):
    world.node("a", 2, "64Gi")
    world.node("b", 8, "1Gi")
    world.job("clauses", requirements="TotalCpus > 4 && TotalMemory > 2048")
    world.job("amounts", 4, "2Gi")
    assert "TotalMemory > 2048 together with the clauses before it" in world.waits("clauses")
    assert "no matching node has 4 cores and 2Gi memory together" in world.waits("amounts")


def test_a_clause_that_an_empty_node_would_pass_is_a_wait_and_not_a_refusal(world):
    world.node("n")
    world.job("first", memory="10Gi")
    world.job("job", requirements="TARGET.Memory > 8000")
    assert world.waits("job").startswith(
        "Resources: needs a node with 1 core free on which TARGET.Memory > 8000 (of 1 node: 1 full)"
    )


def test_a_start_policy_that_refuses_the_grant_is_the_nodes_refusal(world):
    world.node("n", 8)
    world.node_policy("narrow", start="TARGET.RequestCpus <= 4")
    world.job("job", exclusive=True)
    assert world.waits("job").startswith("Unsatisfiable: no matching node's policy accepts")
    assert world.why("job")["nodes"]["nodeRefuses"] == 1


def test_a_job_above_its_limit_can_never_run(world):
    world.node("n", more={GPU: 8})
    world.policy("JobLimit", "gpus", per="user", max={GPU: 2})
    world.job("job", more={GPU: 4}, user="alice")
    assert world.waits("job") == (
        f"Unsatisfiable: needs 4 {GPU}, but JobLimit gpus for user alice allows 2 {GPU} in all; "
        f"it would start now with {GPU}: 2"
    )


def test_the_suggestion_leaves_held_nodes_alone(world):
    world.node("small", 4, "16Gi")
    world.node("large", 8, "64Gi")
    world.pod("batch", "large", {"cpu": 1}, restartPolicy="Never")
    world.job("holder", 8)
    world.job("job", 1, "100Gi")
    assert world.why("job")["suggestion"] == "it would start now with memory: 16Gi"


def test_an_empty_cluster(world):
    world.job("job", "1+", rank="Memory")
    assert world.waits("job") == "Unsatisfiable: the cluster has no nodes"


@pytest.mark.parametrize(
    ("spec", "rejection", "warnings"),
    [
        ({}, None, []),
        ({"walltime": "2h"}, "spec.walltime: 2h is above the 1h that Queue default allows", []),
        ({"rank": "Memroy"}, None, ["no node has the attribute Memroy; did you mean Memory?"]),
        ({"queue": "other"}, None, ["spec.queue: there is no Queue 'other'"]),
    ],
)
def test_a_review_before_the_job_exists(world, spec, rejection, warnings):
    world.policy("Queue", "default", maxWalltime="1h")
    assert world.scheduler.review(job("new", **spec), world.now) == (rejection, warnings)
