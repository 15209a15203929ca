"""Every refusal names the field and the cause."""

import pytest

from berth.api import crds, names
from berth.api.fields import InvalidError
from berth.api.job import JobSpec, parse_job
from berth.api.policies import POLICY_SPECS
from tests.support.objects import TEMPLATE, job
from tests.support.world import container, template

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def refusal(parse, written):
    with pytest.raises(InvalidError) as caught:
        parse(written)
    return str(caught.value)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"template": None}, "spec.template: is required"),
        ({"template": TEMPLATE["spec"]}, "spec.template.containers: belongs under template.spec"),
        ({"requirments": "true"}, "spec.requirments: unknown field; did you mean requirements?"),
        ({"max_parallel": 2}, "spec.max_parallel: unknown field; did you mean maxParallel?"),
        ({"requirements": "Cpus = 2"}, "spec.requirements: "),
        ({"rank": ["Mips"]}, "spec.rank: must be text or a number"),
        (
            {"reservations": {"memory": 512}},
            "spec.reservations.memory: '512' is less than a MiB; did you mean 512Mi?",
        ),
        ({"reservations": {"memory": "512m"}}, "spec.reservations.memory: '512m' is less than a MiB"),
        (
            {"reservations": {"nvidia.com/gpu": 0.5}},
            "spec.reservations.nvidia.com/gpu: '0.5' must be a whole",
        ),
        ({"reservations": {"pods": 2}}, "spec.reservations.pods: cannot be reserved"),
        ({"reservations": {"a b": 2}}, "spec.reservations.a b: is not a resource name"),
        ({"attributes": {"Cpus": 9}}, "spec.attributes.Cpus: is a built-in attribute"),
        ({"attributes": {"a": 1, "A": 2}}, "spec.attributes.A: is given twice"),
        ({"attributes": {"a": {"b": 1}}}, "spec.attributes.a: must be a boolean, a number"),
        ({"attributes": {"a": "x" * 20_000}}, "spec.attributes: is larger than 16 KiB"),
        ({"exclusive": "yes"}, "spec.exclusive: must be a valid boolean"),
        ({"walltime": 30}, "spec.walltime: '30' is not a duration"),
        ({"nodes": 0}, "spec.nodes: must be greater than or equal to 1"),
        ({"array": "1-1000000000"}, "spec.array: has 1,000,000,000 tasks"),
        ({"after": [{"job": "a", "state": "Done"}]}, "spec.after[0].state: must be 'Succeeded'"),
    ],
)
def test_bad_jobs(spec, expected):
    assert refusal(parse_job, job("a", **spec)).startswith(expected)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (template(nodeName="n1"), "spec.nodeName: a template cannot pick its node"),
        (template(schedulerName="default-scheduler"), "spec.schedulerName: Berth places"),
        (template(tolerations=[{"operator": "Exists"}]), "spec.tolerations[0]: tolerates Berth's own taints"),
        (
            template(tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
            "spec.tolerations[0]: tolerates",
        ),
        *(
            (template(tolerations=[{"key": key, "value": "x"}]), "spec.tolerations[0]: ")
            for key in sorted(names.TAINTS)
        ),
        (template(labels={"berth.dev/job": "other"}), "metadata.labels.berth.dev/job: only Berth sets"),
        (template(restartPolicy="Always"), "spec.restartPolicy: must be Never or OnFailure"),
        (template(resources={"limits": {"cpu": 1}}), "spec.resources: pod-level resources would override"),
        (template(schedulingGates=[{"name": "x"}]), "spec.schedulingGates: nothing would lift them"),
        (template({"memory": "1GB"}), "spec.containers[0].resources.requests.memory: '1GB' has a unit"),
        (
            template(beside=[container("b", limits={"cpu": -1})]),
            "spec.containers[1].resources.limits.cpu: '-1'",
        ),
        (
            template(affinity={"podAffinity": {REQUIRED: [{}]}}),
            f"spec.affinity.podAffinity.{REQUIRED}[0].topologyKey",
        ),
        (
            template(topologySpreadConstraints=[{"topologyKey": "a"}]),
            "spec.topologySpreadConstraints[0].maxSkew: is",
        ),
        (
            template(volumes=[{"persistentVolumeClaim": {}}]),
            "spec.volumes[0].persistentVolumeClaim.claimName: is",
        ),
        (
            template(volumes=[{"name": "a", "ephemeral": {}}]),
            "spec.volumes[0].ephemeral.volumeClaimTemplate: is",
        ),
        ({"spec": {"containers": []}}, "spec.containers: "),
    ],
)
def test_bad_templates(written, expected):
    assert refusal(parse_job, job("a", template=written)).startswith(f"spec.template.{expected}")


def test_a_template_may_tolerate_other_taints():
    tolerations = [{"key": "gpu", "operator": "Exists"}, {"operator": "Exists", "effect": "NoExecute"}]
    assert parse_job(job("a", template=template(tolerations=tolerations))).template["spec"]["tolerations"]


def test_a_name_that_cannot_be_a_label():
    assert refusal(parse_job, job("a" * 64)).startswith("metadata.name: is longer than 63")


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("NodePolicy", {"nodeSelector": {"matchLabels": {}}}, "spec.nodeSelector: is empty"),
        ("NodePolicy", {"nodeSelector": {"type": "a"}}, "spec.nodeSelector.type: unknown field"),
        ("NodePolicy", {"allNodes": True, "consumables": {"cpu": 1}}, "spec.consumables.cpu: is a built-in"),
        ("Queue", {"routes": [{"when": "true"}]}, "spec.routes[0].to: is required"),
        ("Queue", {"maxWalltime": "1h", "defaults": {"walltime": "2h"}}, "spec.defaults.walltime: is above"),
        ("JobLimit", {"memoryPerCore": {}}, "spec.memoryPerCore: needs a max or a default"),
        (
            "JobLimit",
            {"memoryPerCore": {"max": "1Gi", "default": "2Gi"}},
            "spec.memoryPerCore.default: is above",
        ),
        (
            "NodeReservation",
            {"allNodes": True, "schedule": "* * *", "duration": "1h"},
            "spec.schedule: is not a",
        ),
        ("NodeReservation", {"allNodes": True, "timeZone": "Mars/Base"}, "spec.timeZone: is not a time zone"),
        ("NodeReservation", {"allNodes": True, "startTime": "tomorrow"}, "spec.startTime: 'tomorrow' is not"),
    ],
)
def test_bad_policies(kind, spec, expected):
    assert refusal(POLICY_SPECS[kind].parse, spec).startswith(expected)


FULL_JOB = {
    "template": template({"cpu": 1}, labels={"app": "a"}, hostNetwork=True),
    "requirements": "TARGET.TotalCpus > 1",
    "rank": "Mips",
    "attributes": {"A": True, "B": [1, "x"], "C": 0.5},
    "reservations": {"cpu": 0.5, "memory": "all", "nvidia.com/gpu": 1},
    "exclusive": True,
    "queue": "long",
    "walltime": "1h30m",
    "nodes": 2,
    "array": "1-1000:2,2000",
    "maxParallel": 40,
    "retries": 2,
    "priority": -1,
    "after": [{"job": "prep", "state": "Failed"}],
    "rerunnable": False,
    "memoryGrowth": 1.5,
    "suspend": True,
    "cancel": True,
    "ttlSecondsAfterFinished": 60,
    "user": "alice",
    "groups": ["hpc"],
}


def test_a_spec_dumps_back_to_what_was_written():
    assert len(FULL_JOB) == len(JobSpec.model_fields)
    assert JobSpec.parse(FULL_JOB).dump() == FULL_JOB


def undescribed(schema, path):
    for name, part in schema.get("properties", {}).items():
        yield from [] if part.get("description") else [f"{path}.{name}"]
        yield from undescribed(part.get("items", part), f"{path}.{name}")


def test_kubectl_explain_describes_every_field():
    schemas = {
        each["spec"]["names"]["kind"]: each["spec"]["versions"][0]["schema"] for each in crds.manifests()
    }
    assert set(schemas) == {"Job", *POLICY_SPECS}
    assert [
        path for kind, each in schemas.items() for path in undescribed(each["openAPIV3Schema"], kind)
    ] == []


def test_the_api_server_prunes_nothing_of_a_job(cluster):
    assert cluster.create(job("full", **FULL_JOB))["spec"] == FULL_JOB
