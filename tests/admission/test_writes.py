"""What users with ordinary roles can and cannot write, through a real API server."""

import json
import re

import pytest

from berth.kube.resources import JOBS, QUEUES
from tests.support.objects import TEMPLATE, edit, job, manifest
from tests.support.users import refusal

ALICE = {"user": "alice", "groups": ["alice-group", "system:authenticated"]}


def identity(stored):
    return {field: stored["spec"].get(field) for field in ALICE}


def kubectl(site, api, body, *words):
    return site.cluster.kubectl(
        *words, "--filename=-", input=json.dumps(body), kubeconfig=api.kubeconfig, check=False
    )


def test_the_submitter_is_stamped_whatever_the_job_says(site):
    assert identity(site.alice.create(job("plain"))) == ALICE
    assert identity(site.alice.create(job("posing", user="bob", groups=["system:masters"]))) == ALICE


def test_a_job_costs_one_call_and_its_status_and_metadata_none(site):
    def calls():
        metrics = site.cluster.kubectl("get", "--raw=/metrics").stdout
        return sum(
            map(int, re.findall(r"^apiserver_admission_webhook_request_total\S+ (\d+)", metrics, re.M))
        )

    before = calls()
    site.alice.create(job("counted"))
    site.cluster.patch("job", "counted", {"status": {"state": "Running"}}, subresource="status")
    for finalizers in (["example.com/keep"], None):
        site.cluster.patch("job", "counted", {"metadata": {"finalizers": finalizers}})
    site.cluster.delete("job", "counted")
    assert calls() == before + 1


@pytest.mark.parametrize("change", [{"user": "bob"}, {"user": None}, {"groups": ["vip"]}, {"groups": None}])
def test_nobody_changes_the_stamp(site, change):
    unnamed = job("") | {"metadata": {"generateName": "stamp-"}}
    name = site.alice.create(unnamed)["metadata"]["name"]
    for api in (site.alice, site.bob, site.root):
        assert identity(edit(api, name, **change)) == ALICE


def test_the_original_file_applies_again_in_every_way(site):
    body = job("again", user="bob")
    for words in (["apply"], ["apply"], ["replace"], ["apply", "--server-side", "--force-conflicts"]):
        result = kubectl(site, site.alice, body, *words)
        assert result.returncode == 0, result.stderr
        assert "spec.user is ignored" in result.stderr
    stored = site.cluster.get("job", "again")
    assert (identity(stored), stored["metadata"]["generation"]) == (ALICE, 1)


def test_only_the_submitter_or_an_admin_edits_the_spec(site):
    site.alice.create(job("mine", attributes={"Flag": True}))
    for api in (site.bob, site.nina):
        for change in ({"priority": 1}, {"cancel": True}, {"attributes": {"Flag": 1}}):
            error = refusal(edit, api, "mine", **change)
            assert error.status == 403
            assert "alice" in error.message
    assert edit(site.alice, "mine", priority=2)["spec"]["priority"] == 2
    stored = edit(site.root, "mine", priority=3)
    assert (stored["spec"]["priority"], identity(stored)) == (3, ALICE)
    labelled = site.bob.request("PATCH", JOBS.path("default", "mine"), {"metadata": {"labels": {"a": "b"}}})
    assert labelled["metadata"]["labels"] == {"a": "b"}


def test_the_edit_role_changes_neither_policy_nor_status(site):
    site.alice.create(job("record"))
    site.root.create(manifest("Queue", "kept"))
    status = {"status": {"state": "Succeeded"}}
    for request in (
        ("PATCH", JOBS.path("default", "record", "status"), status),
        ("POST", QUEUES.path(), manifest("Queue", "own", priority=100)),
        ("PATCH", QUEUES.path(None, "kept"), {"spec": {"priority": 100}}),
        ("DELETE", QUEUES.path(None, "kept")),
        ("POST", JOBS.path("kube-system"), job("elsewhere")),
    ):
        assert refusal(site.alice.request, *request).status == 403


def test_the_shape_is_fixed_once_started_and_everything_once_ended(site):
    site.alice.create(job("aging", array="1-4"))
    edit(site.alice, "aging", array="1-5")
    started = {"state": "Running", "startTime": "2030-01-01T00:00:00Z"}
    site.cluster.patch("job", "aging", {"status": started}, subresource="status")
    assert "spec.array: cannot change" in refusal(edit, site.alice, "aging", array="1-6").message
    hiding = {"spec": {"nodes": 2}, "status": None}
    error = refusal(site.alice.request, "PATCH", JOBS.path("default", "aging"), hiding)
    assert "spec.nodes: cannot change" in error.message
    edit(site.alice, "aging", maxParallel=2, nodes=1)

    site.cluster.patch("job", "aging", {"status": {"state": "Failed"}}, subresource="status")
    assert "has ended" in refusal(edit, site.alice, "aging", retries=3).message
    assert "ttlSecondsAfterFinished" in refusal(edit, site.alice, "aging", ttlSecondsAfterFinished=-1).message
    assert edit(site.alice, "aging", ttlSecondsAfterFinished=5)["spec"]["ttlSecondsAfterFinished"] == 5


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (job("bad", requirements="TARGET.Cpus >"), "spec.requirements"),
        (job("bad", reservations={"memory": "8"}), "spec.reservations.memory"),
        (job("bad", template={"spec": TEMPLATE["spec"] | {"nodeName": "n1"}}), "nodeName"),
        (job("x" * 64), "metadata.name"),
        (manifest("NodePolicy", "bad", start="true"), "spec.nodeSelector"),
        (manifest("Queue", "bad", prefer=["a ="]), "spec.prefer[0]"),
        (manifest("JobLimit", "bad", max={"cpu": "lots"}), "spec.max.cpu"),
        (manifest("NodeReservation", "bad", allNodes=True, schedule="0 8 * * *"), "spec.duration"),
    ],
)
def test_a_bad_object_is_refused_with_its_field(site, body, field):
    error = refusal(site.root.create, body)
    assert (error.status, error.reason) == (400, "BadRequest")
    assert field in error.message


def test_a_bad_edit_is_refused_and_a_policy_needs_no_spec(site):
    site.alice.create(job("good"))
    assert "spec.rank" in refusal(edit, site.alice, "good", rank="1 +").message
    site.root.create({key: value for key, value in manifest("Queue", "bare").items() if key != "spec"})
    error = refusal(site.root.request, "PATCH", QUEUES.path(None, "bare"), {"spec": {"accepts": "("}})
    assert "spec.accepts" in error.message


def test_policy_rejects_at_once_and_judges_the_stamped_user(site):
    ratio = {"max": "8Gi", "onExcess": "Reject"}
    site.root.create(manifest("JobLimit", "ratio", when='MY.User == "bob"', memoryPerCore=ratio))
    greedy = job("greedy", user="alice", reservations={"cpu": 1, "memory": "500Gi"})
    site.cluster.wait_for(lambda: kubectl(site, site.bob, greedy, "create", "--dry-run=server").returncode)
    error = refusal(site.bob.create, greedy)
    assert error.status == 403
    assert "63" in error.message
    site.alice.create(greedy)

    site.bob.create(job("modest"))
    assert "63" in refusal(edit, site.bob, "modest", reservations=greedy["spec"]["reservations"]).message


def test_a_job_may_follow_its_queue_at_once_and_be_stopped_when_the_queue_shuts(site):
    site.root.create(manifest("Queue", "door", accepts="false"))
    for number in range(10):
        accepts = f'MY.Name == "guest-{number}"'
        site.root.request("PATCH", QUEUES.path(None, "door"), {"spec": {"accepts": accepts}})
        site.alice.create(job(f"guest-{number}", queue="door"))
    assert "door" in refusal(edit, site.alice, "guest-0", priority=1).message
    assert edit(site.alice, "guest-0", cancel=True)["spec"]["cancel"]


def test_an_attribute_that_no_node_has_is_a_warning(site):
    result = kubectl(site, site.alice, job("typo", requirements="TARGET.HasSpecailSoft"), "create")
    assert result.returncode == 0
    assert "Warning:" in result.stderr
    assert "HasSpecialSoft" in result.stderr
    assert (
        kubectl(site, site.alice, job("right", requirements="TARGET.HasSpecialSoft"), "create").stderr == ""
    )


def test_a_large_job_passes_and_a_deep_one_is_refused(site):
    site.alice.create(job("large", template=TEMPLATE | {"note": "x" * 1_000_000}))
    assert edit(site.alice, "large", priority=1)["spec"]["priority"] == 1
    deep = json.loads('{"a":' * 300 + "1" + "}" * 300)
    result = kubectl(site, site.alice, job("deep", template=TEMPLATE | {"note": deep}), "create")
    assert "nested too deeply" in result.stderr
