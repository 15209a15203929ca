"""The daily commands and the Python API, against the real API server, operator and webhook."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from berth.client import Berth, BerthError, build
from tests.cli.helpers import FOREVER
from tests.support import users
from tests.support.cluster import ROOT, pod_manifest
from tests.support.objects import job, manifest

HOSTILE = "a'b\"c $(id) `id`\n\x1b[2J\x1b]0;title\x07\u202e"


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def write(name, *manifests):
    Path(name).write_text(yaml.safe_dump_all(manifests))
    return name


def behaving(*, runtime="0s", **annotations):
    """The flags for a template that tells the simulated kubelet how the pods end."""
    written = {f"berth.dev/sim-{key.replace('_', '-')}": text for key, text in annotations.items()}
    template = {"metadata": {"annotations": written | {"berth.dev/sim-runtime": runtime}}}
    return "--template", write("template.yaml", template), "--", "work"


@pytest.fixture
def busy(shell):
    """`large` is nearly full and held for `wide`, `medium` is taken whole, and `small` is empty."""
    shell.submit("first", "Running", "--cpu", 14, "--walltime", "50m", *FOREVER)
    shell.submit("alone", "Running", "--exclusive", "--rank", "TARGET.TotalCpus", *FOREVER)
    shell.submit("wide", "Resources", "--cpu", 16, *FOREVER)
    return shell


def test_jobs_lists_filters_and_is_plain_when_piped(busy):
    rows = busy.table("jobs")
    shown = {name: [row[each] for each in ("USER", "STATE", "REASON", "CORES")] for name, row in rows.items()}
    assert shown == {
        "first": ["root", "Running", "-", "14"],
        "alone": ["root", "Running", "-", "8"],
        "wide": ["root", "Waiting", "Resources", "16"],
    }
    assert (rows["first"]["WHERE"], rows["wide"]["TIME"]) == ("large", "-")
    assert re.fullmatch("starts in (49|50)m", rows["wide"]["WHERE"])
    assert busy.out("jobs", "-s", "waiting", "-o", "name") == "wide\n"
    assert list(busy.table("jobs", "job.berth.dev/alone")) == ["alone"]
    assert list(busy.table("jobs", "-A")) == [busy.namespace]
    assert len(busy.data("jobs", "-u", "root", "-q", "default")["items"]) == 3
    assert (busy.out("jobs", "-u", "nobody"), busy.run("jobs", "absent").exit_code) == ("", 1)
    screen = busy.at_terminal("jobs")
    assert "\x1b[32mRunning" in screen and "3 jobs: 1 waiting, 2 running" in screen


def test_nodes_shows_use_owners_holds_and_ads(busy):
    busy.cluster.wait_for(lambda: "held" in busy.out("nodes"), "the hold to be shown")
    rows = busy.table("nodes")
    assert [rows[name]["CORES"] for name in ("small", "medium", "large")] == ["0/4", "8/8", "14/16"]
    assert rows["medium"]["NOTES"] == f"exclusive to {busy.namespace}/alone"
    assert rows["large"]["NOTES"].startswith(f"held for {busy.namespace}/wide, due ")
    assert "█████████░ 14/16" in busy.at_terminal("nodes")
    assert list(busy.table("nodes", "--where", 'Cpus >= 2 && size != "small"')) == ["large"]
    assert [each["name"] for each in busy.data("nodes", "-l", "size=small")] == ["small"]
    assert "did you mean TotalCpus?" in busy.run("nodes", "--where", "TotalCpu > 1").stderr
    Path("ad").write_text(busy.out("nodes", "large"))
    question = 'strcat(TARGET.size, TARGET.Cpus, TARGET.Labels["size"], host.processors.used)'
    assert busy.out("eval", "--target", "ad", question) == '"large2large14"\n'
    busy.cluster.wait_for(lambda: busy.data("usage")["users"]["root"] > 0, "usage to be recorded")
    assert busy.out("usage").split()[:3] == ["USER", "CORES", "SHARE"]


def test_why_explains_a_wait_and_a_placement(busy):
    lines = squeezed(busy.out("why", "wide"))
    assert lines[0].startswith("wide: Waiting (Resources): needs 16 cores")
    assert {"Of 3 nodes:", "1 full", "2 too small, even when empty", "cpu 16 cores 2 cores"} <= set(lines)
    assert any(line.startswith("Estimated start: ") for line in lines)
    assert lines[-1] == "Smallest change: it would start now with cpu: 4"
    assert squeezed(busy.out("why", "alone"))[-2:] == ["KEY medium small", "job's rank 8 4 <- decided"]
    assert busy.data("why", "wide")["diagnosis"]["nodes"]["full"] == 1


def test_why_gives_clauses_refusals_and_limits(shell):
    picky = manifest("NodePolicy", "picky", nodeSelector={"matchLabels": {"size": "large"}}, start="false")
    shell.cluster.create(picky, manifest("JobLimit", "one", when="MY.RequestCpus == 1", max={"cpu": 1}))
    shell.submit(
        "never", "Unsatisfiable", "--cpu", 2, "-req", "TotalCpus > 4 && TotalMemory > 40000", *FOREVER
    )
    lines = squeezed(shell.out("why", "never"))
    assert {"2 2 job TotalCpus > 4", "1 1 job TotalMemory > 40000", "1 refusing the job"} <= set(lines)
    assert "picky" in lines[lines.index("NODES REFUSE IT BECAUSE") + 1]
    shell.submit("within", "Running", *FOREVER)
    shell.submit("beyond", "Limit", *FOREVER)
    assert "Limit in the way: JobLimit one" in squeezed(shell.out("why", "beyond"))


def test_why_gives_a_plain_pods_verdict(shell):
    for name, cores in (("fits", "12"), ("vast", "99")):
        shell.cluster.api.create(
            pod_manifest(name, requests={"cpu": cores}, schedulerName="berth"), shell.namespace
        )
    shell.cluster.wait_for(lambda: shell.out("why", "pod/fits") == "pod/fits: Running on large\n")
    shell.cluster.wait_for(lambda: "needs 99 cores" in shell.out("why", "pod/vast"))


def test_why_before_submitting_changes_nothing_and_is_right(busy):
    fits, waits = job("fits", reservations={"cpu": 3}), job("waits", reservations={"cpu": 8})
    text = busy.out("why", "-f", write("jobs.yaml", fits, waits))
    assert "fits would start now" in text and "It would get small" in text
    assert "waits would wait (Resources)" in text
    Path("run.sh").write_text("#!/bin/sh\n#SBATCH --mem=100G\ntrue\n")
    assert "would wait (Unsatisfiable): needs 100Gi" in busy.out("why", "-f", "run.sh")
    refused = busy.run("why", "-f", write("bad.yaml", job("bad", requirements="Cpus = 2")))
    assert (refused.exit_code, "would be refused" in refused.stdout) == (1, True)
    assert len(busy.data("jobs")["items"]) == 3
    busy.cluster.apply(fits, waits, namespace=busy.namespace)
    busy.until("fits", "Running")
    busy.until("waits", "Resources")
    assert busy.status("fits")["nodes"] == ["small"]


def test_why_works_for_a_user_who_sees_only_a_namespace(shell):
    shell.cluster.create(job("secret", reservations={"cpu": 16}))
    shell.cluster.wait_for(lambda: shell.cluster.status("bjob", "secret")["state"] == "Running")
    ada = shell.as_member("ada")
    ada.submit("mine", "Resources", "--cpu", 16, *FOREVER)
    assert ada.run("nodes").exit_code == ada.run("jobs", "-A").exit_code == 77
    assert "1 full" in squeezed(ada.out("why", "mine"))
    assert "secret" not in ada.out("why", "mine", "-o", "json")
    before = ada.run("why", "-f", write("job.yaml", job("next", requirements="TARGET.TotalCpu > 1")))
    assert (before.exit_code, before.stdout) == (0, "next would be accepted\n")
    assert "did you mean TotalCpus?" in before.stderr and "cannot be seen from here" in before.stderr


def test_the_viewer_role_is_enough_to_see_the_cluster(shell):
    vera = shell.as_member("vera")
    users.bind(shell.cluster, "vera", "berth-viewer")
    shell.cluster.wait_for(lambda: users.may(shell.cluster, "vera", "list", "nodes"), "the role")
    assert len(vera.table("nodes")) == 3
    assert "would start now on small" in vera.out("why", "-f", write("job.yaml", job("a")))
    assert "going on without usage" in vera.run("snapshot").stderr
    assert vera.run("usage").exit_code == 77


def test_steering_is_seen_by_a_watch(shell):
    shell.submit("a", "Suspended", "--suspend", *FOREVER)
    with shell.background("jobs", "--watch") as watch:

        def read_until(state):
            assert any(line.split()[3] == state for line in watch.stdout)

        read_until("Suspended")
        assert shell.out("resume", "a") == "a resumed\n"
        read_until("Running")
        assert shell.out("suspend", "a") == "a suspended\n"
        result = shell.run("cancel", "absent", "a")
        assert (result.exit_code, result.stdout) == (1, "a cancelled\n")
        read_until("Cancelled")
        assert shell.out("cancel", "a") == "a has already ended: Cancelled\n"
        assert shell.run("wait", "a").exit_code == 1
        shell.cluster.delete("bjob", "a", shell.namespace)
        read_until("Deleted")


def test_cancel_by_label_needs_a_label_and_spares_the_rest(shell):
    shell.out("submit", "--suspend", "--name", "a", *FOREVER)
    shell.out("submit", "--suspend", "--name", "b", *FOREVER)
    assert shell.run("cancel", "-l", "").exit_code == 2
    assert shell.out("cancel", "-l", "berth.dev/name=b") == "b cancelled\n"
    denied = shell.as_member("grace").run("cancel", "a")
    assert (denied.exit_code, denied.stderr.count("\n")) == (77, 1)


def test_submit_wait_streams_each_line_once_and_exits_as_the_job_did(shell):
    result = shell.run("submit", "--name", "bad", "--wait", *behaving(runtime="1s", exit_code="42"))
    assert (result.exit_code, result.stdout) == (42, "one\ntwo\n")
    assert "bad: Failed (TaskFailed)" in result.stderr
    result = shell.run("submit", "--wait", "--retries", 1, *behaving(exit_code="3,0"))
    assert (result.exit_code, result.stdout) == (0, "one\ntwo\n" * 2)


def test_wait_draws_a_bar_and_logs_keeps_tasks_apart(shell):
    shell.out("submit", "--name", "sweep", "--array", "1-3", *behaving(fail_indexes="2"))
    assert f"{'█' * 24} 3/3 done, 0 running, 1 failed" in shell.at_terminal("wait", "sweep")
    piped = shell.run("wait", "sweep")
    assert (piped.exit_code, piped.stderr.count("\n"), "█" in piped.stderr) == (1, 1, False)
    assert "Failed indexes: 2" in squeezed(shell.out("why", "sweep"))
    assert shell.out("logs", "sweep", "--tail", 1) == "[task 1] two\n[task 2] two\n[task 3] two\n"
    assert shell.out("logs", "sweep", "-i", 2) == shell.out("logs", "-f", "sweep", "-i", 2) == "one\ntwo\n"
    assert "none that these options select" in shell.run("logs", "sweep", "-i", 9).stderr


def test_a_gangs_lines_carry_their_rank(shell):
    lines = shell.out("submit", "--wait", "--nodes", 2, *behaving()).splitlines()
    assert sorted(lines) == ["[rank 0] one", "[rank 0] two", "[rank 1] one", "[rank 1] two"]


def test_giving_up_a_wait_leaves_the_job(shell):
    shell.submit("long", "Running", *FOREVER)
    assert shell.run("wait", "long", "--timeout", "1s").exit_code == 124
    with shell.background("wait", "long") as waiting:
        assert "Running" in waiting.stderr.readline()
        waiting.send_signal(signal.SIGINT)
        assert (waiting.wait(), "berth cancel" in waiting.stderr.read()) == (130, True)
    assert shell.status("long")["state"] == "Running"


def test_users_text_stays_text(shell):
    clause = "TARGET.Name == MY.Note"
    flags = ("--attribute", f"Note={HOSTILE}", "--env", f"NOTE={HOSTILE}", "--", "echo", HOSTILE)
    shell.submit("odd", "Unsatisfiable", "-req", clause + ' && Name != "\x1b[31m\x07"', *flags)
    assert shell.data("jobs")["items"][0]["spec"]["attributes"] == {"Note": HOSTILE}
    shell.as_member(HOSTILE).submit("stranger", "Running", *FOREVER)
    assert len(shell.out("jobs").splitlines()) == 3
    for words in (["why", "odd"], ["jobs"], ["why", HOSTILE], ["nodes", HOSTILE], ["cancel", HOSTILE]):
        # click drops colour codes from a pipe, so only a terminal shows what would get through.
        screen = re.sub(r"\x1b\[(32|33|0)m", "", shell.at_terminal(*words))
        assert "$(id)" in screen
        assert screen.replace("\r\n", "").isprintable(), screen


def test_a_snapshot_shows_what_a_new_policy_would_change(busy):
    busy.submit("next", "Resources", "--cpu", 6, "--env", "TOKEN=hunter2", *FOREVER)
    Path("now.yaml").write_text(busy.out("snapshot"))
    assert "hunter2" not in Path("now.yaml").read_text()
    cap = write("cap.yaml", manifest("JobLimit", "cap", per="user", max={"cpu": 15}))

    def outcomes(*files):
        return {
            each["name"]: each["reason"] or each["state"] for each in busy.data("simulate", *files)["jobs"]
        }

    as_it_is = dict.fromkeys(("first", "alone", "wide", "next"), "Succeeded")
    assert outcomes("now.yaml") == as_it_is
    assert outcomes("now.yaml", cap) == as_it_is | {"wide": "Unsatisfiable"}
    changes = [
        line for line in busy.out("simulate", "now.yaml", "--change", cap).splitlines() if "wide" in line
    ]
    assert "Unsatisfiable" in changes[0]


def test_the_shell_completes_commands_and_jobs(shell):
    shell.out("submit", "--suspend", "--name", "render", *FOREVER)
    script = f"""
        PATH={Path(sys.executable).parent}:$PATH
        source <(berth completion bash)
        complete_line() {{ COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=(); _berth_completion berth; }}
        complete_line berth wa; echo "${{COMPREPLY[@]}}"
        complete_line berth why re; echo "${{COMPREPLY[@]}}"
    """
    completed = subprocess.run(["bash", "-c", script], env=shell.environment, capture_output=True, text=True)
    assert completed.stdout == "wait\nrender\n", completed.stderr


def test_the_python_example_runs_alone_on_its_worker(shell):
    shell.submit("neighbour", "Running", "-req", 'TARGET.size == "small"', *FOREVER)
    example = [sys.executable, ROOT / "examples/python/alone.py"]
    printed = subprocess.run(
        example, env=shell.environment, capture_output=True, text=True, check=True
    ).stdout
    assert "Succeeded on ['medium'] with {'cpu': '8', 'memory': '32Gi'}" in printed


def test_the_python_api(shell):
    with Berth(kubeconfig=shell.kubeconfig) as client:
        spec = build("busybox", ["sleep", "0"], cpu=12, suspend=True, attributes={"Note": HOSTILE})
        assert client.forecast(build("busybox", cpu=64)).status.reason == "Unsatisfiable"
        submitted = client.submit(spec, "typed")
        assert (submitted.spec.user, submitted.exit_code) == ("root", None)
        with pytest.raises(TimeoutError):
            client.wait(submitted, timeout=0.2)
        client.resume(submitted)
        ended = client.wait("typed")
        assert (ended.status.state, ended.exit_code, client.logs(ended)) == ("Succeeded", 0, "one\ntwo\n")
        assert client.why(ended).choice.node == "large"
        assert [each.name for each in client.jobs()] == ["typed"]
        with pytest.raises(BerthError, match="there is no job 'absent'"):
            client.cancel("absent")
    with pytest.raises(BerthError, match="requirements"):
        build("busybox", requirements="Cpus = 2")
