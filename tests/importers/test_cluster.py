"""Real submissions, to an API server with no operator."""

import json
import re

import pytest

from tests.support.cluster import ROOT

EXAMPLES = ROOT / "examples/scripts"
THREE_JOBS = "executable = /bin/true\nrequest_cpus = $(n)\nqueue n in 1 2 3"


@pytest.fixture
def submit(cluster, desk):
    return lambda *words: desk.berth("--kubeconfig", cluster.kubeconfig, *words)


def test_the_server_keeps_each_example_as_built_and_takes_its_pod(cluster, desk, submit):
    desk.share()
    for sample in ("slurm.sh", "pbs.sh", "grid-engine.sh", "htcondor.sub"):
        built = desk.spec(None, EXAMPLES / sample)
        name = submit(EXAMPLES / sample).stdout.strip()
        assert re.fullmatch(r"[a-z-]+-example-\w{5}", name)
        stored = cluster.get("bjob", name)["spec"]
        assert {key: stored[key] for key in built} == built
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": built["template"]["spec"],
        }
        assert cluster.create(pod)["metadata"]["uid"]


def test_a_dependency_means_the_jobs_submitted_under_that_name(cluster, desk, submit):
    first = desk.write("first", "#$ -N Prep_1\ntrue")
    one, two = (submit(first).stdout.strip() for _ in range(2))
    result = submit(
        desk.write("second", "#$ -hold_jid Prep_1\ntrue"), "--after", one, "--after", "none", "-o", "json"
    )
    (job,) = json.loads(result.stdout)["items"]
    after = [(each["job"], each.get("state", "Succeeded")) for each in job["spec"]["after"]]
    assert sorted(after) == sorted(
        [(one, "Finished"), (two, "Finished"), (one, "Succeeded"), ("none", "Succeeded")]
    )
    assert "there is no job called 'none'" in result.stderr


def test_a_failure_part_way_says_what_was_created(cluster, desk, submit):
    assert submit("--name", "x-2", "--", "true").stdout == "x-2\n"
    result = submit("--name", "x", desk.write("job", THREE_JOBS))
    assert result.exit_code == 1
    assert "already exists; stopped at x-2, having created 1 of 3: x-1\n" in result.stderr
    assert [job["metadata"]["name"] for job in cluster.list("bjob")] == ["x-1", "x-2"]


def test_the_servers_warning_is_printed_once(cluster, desk, submit):
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "advice"}}
    rule = {"apiGroups": ["berth.dev"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["jobs"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "hm"}],
    }
    binding = {"policyName": "advice", "validationActions": ["Warn"]}
    cluster.create(header | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    cluster.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    try:
        cluster.wait_for(lambda: ": hm" in submit("--", "true").stderr, "the policy to take effect")
        result = submit(desk.write("job", THREE_JOBS))
    finally:
        cluster.delete("validatingadmissionpolicybinding", "advice")
    assert (len(result.stdout.split()), result.stderr.count(": hm\n")) == (3, 1)


def test_a_missing_permission_is_one_line(cluster, desk):
    result = desk.berth("--kubeconfig", cluster.plane.user_kubeconfig("guest"), "--", "true")
    assert (result.exit_code, result.stderr.count("\n")) == (77, 1)
    assert result.stderr.startswith("error: permission denied")
