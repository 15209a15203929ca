"""To the API server a template is free-form, and so is much else. No junk in one may raise."""

import copy
import re

import pytest

from berth.api.documents import load_text
from berth.api.policies import POLICY_SPECS
from tests.support.cluster import ROOT
from tests.support.world import World, container, template

JUNK = [None, True, -1, 2**70, 0.5, float("nan"), "", "x", [], [None], ["x"], [[1]], [{}], {}, {"x": []}]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

EXPRESSIONS = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
SELECTOR = {"matchLabels": {"app": "x"}, **EXPRESSIONS}
TERM = {"topologyKey": "zone", "labelSelector": SELECTOR, "matchLabelKeys": ["k"], "namespaces": ["default"]}
CLAIM = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "selector": SELECTOR}
JOB = {
    "template": template(
        {"cpu": 1},
        {"memory": "1Gi"},
        {"app": "x", "zone": "a"},
        initContainers=[
            container("side", restartPolicy="Always", ports=[{"containerPort": 1, "hostIP": "::"}])
        ],
        hostNetwork=True,
        overhead={"cpu": "1m"},
        os={"name": "linux"},
        activeDeadlineSeconds=9,
        nodeSelector={"zone": "a"},
        tolerations=[{"key": "k", "operator": "Equal", "value": "v", "effect": "NoExecute"}],
        affinity={
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [EXPRESSIONS]},
                PREFERRED: [{"weight": 1, "preference": EXPRESSIONS}],
            },
            "podAntiAffinity": {REQUIRED: [TERM], PREFERRED: [{"weight": 1, "podAffinityTerm": TERM}]},
        },
        topologySpreadConstraints=[
            TERM | {"maxSkew": 1, "minDomains": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
        volumes=[
            {
                "name": "scratch",
                "ephemeral": {
                    "volumeClaimTemplate": {"spec": CLAIM | {"resources": {"requests": {"storage": 1}}}}
                },
            }
        ],
        resourceClaims=[{"name": "device"}],
    ),
    "requirements": "MY.A",
    "rank": "MY.B",
    "attributes": {"A": True, "B": 1},
    "array": "1-2",
    "nodes": 1,
    "reservations": {"cpu": "1+", "memory": "1Gi"},
    "walltime": "1h",
    "maxParallel": 2,
    "priority": 1,
}
POLICIES = {
    "NodePolicy": {
        "nodeSelector": EXPRESSIONS,
        "attributes": {"C": 1},
        "start": "C",
        "rank": "C",
        "consumables": {"s": 1},
    },
    "Queue": {
        "routes": [{"when": "false", "to": "a"}],
        "prefer": ["C"],
        "defaults": {"reservations": {"cpu": 1}},
    },
    "JobLimit": {
        "when": "true",
        "memoryPerCore": {"max": "1Gi"},
        "max": {"cpu": 9},
        "counters": {"c": 1},
        "share": 1,
    },
}


def spoilt(value, path=""):
    """Every copy of a value with one part replaced by junk, and what was done."""
    yield from ((junk, f"{path} = {junk!r}") for junk in JUNK if path)
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        for replacement, change in spoilt(part, f"{path}/{key}"):
            whole = copy.copy(value)
            whole[key] = replacement
            yield whole, change


@pytest.fixture
def world():
    world = World()
    for name in "ab":
        world.node(name, labels={"zone": "a"})
    late = {"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}
    world.scheduler.set_object({"kind": "StorageClass", "metadata": {"name": "late"}, **late})
    return world


def fate(world, spec, change):
    try:
        world.job("job", **spec)
        status = world.status("job")
        world.finish("job")
        world.scheduler.remove_job("job")
    except Exception as error:
        error.add_note(change)
        raise
    return status["state"], status.get("reason")


def test_junk_anywhere_in_a_job(world):
    assert fate(world, JOB, "none")[0] == "Running"
    fates = [fate(world, spec, change) for spec, change in spoilt(JOB)]
    assert fates.count(("Waiting", "Invalid")) > len(fates) / 2


@pytest.mark.parametrize("kind", POLICIES)
def test_junk_anywhere_in_a_policy(world, kind):
    problems = set()
    for spec, change in spoilt(POLICIES[kind]):
        world.policy(kind, "default", **spec)
        fate(world, {"cpu": "1+"}, change)
        problems.update(world.scheduler.backlog.policy.problems.values())
    assert len(problems) > 10 and all(problem.startswith("spec.") for problem in problems)


def test_the_manuals_examples_are_valid(world):
    blocks = re.findall("```yaml\n(.*?)```", (ROOT / "docs/matching.md").read_text(), re.DOTALL)
    job, *policies = [document.body for block in blocks for document in load_text(block, "matching.md")]
    assert world.scheduler.review(job, world.now).rejection is None
    assert {type(POLICY_SPECS[each["kind"]].parse(each["spec"])) for each in policies} < {
        *POLICY_SPECS.values()
    }
