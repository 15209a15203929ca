"""Whatever keeps a command from the cluster gives one line, and an exit code of its own."""

import json

import pytest

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import free_port
from tests.cli.helpers import Shell, berth
from tests.support.cluster import ROOT, chart_access
from tests.support.objects import job

COMMANDS = [
    ["submit", "--image", "busybox", "--wait", "--", "true"],
    ["jobs"],
    ["jobs", "--watch"],
    ["why", "a"],
    ["why", "-f", ROOT / "examples/scripts/slurm.sh"],
    ["nodes"],
    ["usage"],
    ["logs", "-f", "a"],
    ["wait", "a"],
    ["suspend", "a"],
    ["resume", "a"],
    ["cancel", "a", "b"],
    ["snapshot"],
]


def altered(kubeconfig, folder, kind, **fields):
    config = json.loads(kubeconfig.read_text())
    config[f"{kind}s"][0][kind] |= fields
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def assert_each_fails(kubeconfig, code, start):
    for words in COMMANDS:
        result = berth(kubeconfig, *words)
        notes = ("warning: ", "ignored: ")  # about the script
        lines = [
            line for line in result.stderr.splitlines() if not ("-f" in words and line.startswith(notes))
        ]
        expected = 2 if code == 77 and "b" in words else 1  # a refusal for one job does not stop the next
        assert (result.exit_code, result.stdout, len(lines)) == (code, "", expected), (words, result.stderr)
        assert lines[0].startswith(f"error: {start}"), words


def test_no_kubeconfig(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert_each_fails(tmp_path / "absent", 78, "no kubeconfig")


def test_no_cluster(control_plane, tmp_path):
    gone = altered(control_plane.kubeconfig, tmp_path, "cluster", server=f"https://127.0.0.1:{free_port()}")
    assert_each_fails(gone, 69, "cannot reach the cluster")


def test_an_expired_login(control_plane, tmp_path):
    assert_each_fails(
        altered(control_plane.kubeconfig, tmp_path, "user", token="old"), 67, "you are not logged"
    )


def test_a_missing_permission(control_plane):
    assert_each_fails(control_plane.user_kubeconfig("guest"), 77, "permission denied")


def test_missing_crds():
    with ControlPlane(controllers=(), kubelet=False) as plane:
        assert_each_fails(plane.kubeconfig, 72, "this cluster lacks Berth's CRDs")


def test_a_wait_outlasts_a_restart_but_not_the_loss_of_its_role(cluster):
    cluster.create(*(each for each in chart_access() if each["metadata"]["name"] == "berth-edit"), job("a"))
    cluster.patch("bjob", "a", {"status": {"state": "Waiting"}}, subresource="status")
    ada, grace = map(Shell(cluster, "default", cluster.kubeconfig).as_member, ("ada", "grace"))
    with ada.background("wait", "a") as stays, grace.background("wait", "a") as leaves:
        assert stays.stderr.readline() == leaves.stderr.readline() == "a: Waiting\n"
        cluster.delete("rolebinding", "grace-berth-edit")
        cluster.plane.restart("kube-apiserver")
        assert leaves.wait() == 77
        cluster.patch("bjob", "a", {"status": {"state": "Succeeded"}}, subresource="status")
        assert stays.wait() == 0


def test_submit_sends_a_manifest_to_kubectl(tmp_path):
    (tmp_path / "job.yaml").write_text("apiVersion: berth.dev/v1alpha1\nkind: Job\n")
    assert "kubectl apply" in berth(tmp_path / "absent", "submit", tmp_path / "job.yaml").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ("kind: Job\nspec: [", "job.yaml:"),
        ("apiVersion: batch/v1\nkind: Job\nmetadata: {name: a}", "has 0 Jobs"),
        ("apiVersion: berth.dev/v1alpha1\nkind: Job\nmetadata: 3", "metadata needs a name"),
    ],
)
def test_a_bad_file_is_refused_before_the_cluster_is_asked(tmp_path, text, cause):
    (tmp_path / "job.yaml").write_text(text)
    result = berth(tmp_path / "absent", "why", "-f", tmp_path / "job.yaml")
    assert (result.exit_code, cause in result.stderr) == (1, True)
