"""What the pods run, under each shell that an image may have as /bin/sh."""

import shutil
import signal

import pytest

from tests.support.cluster import ROOT

EXAMPLES = ROOT / "examples/scripts"
HOSTILE = "a'b\"c $(touch hit) `touch hit` $HOME $(BERTH_INDEX) $$ $$(x) $\u00e9 \\n * ; \x1b[2J\nnext $"


@pytest.fixture(params=["dash", "bash", "busybox"])
def shell(request):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed, so the launcher was not run under it")
    return {"dash": [program], "bash": [program, "--posix"], "busybox": [program, "sh"]}[request.param]


@pytest.mark.parametrize("sample", ["slurm.sh", "pbs.sh", "grid-engine.sh", "htcondor.sub"])
def test_each_example_prints_its_index_and_cores(desk, shell, sample):
    spec = desk.spec(None, "--site", EXAMPLES / "site.yaml", EXAMPLES / sample)
    assert desk.run(spec, 2, shell=shell) == "index 2 cores 2\n"


def test_a_commands_words_stay_text(desk):
    assert desk.run(desk.spec(None, "--", "printf", "%s", HOSTILE)) == HOSTILE
    assert desk.run(desk.spec(None, "--env", f"A={HOSTILE}", "--", "printenv", "A")) == HOSTILE + "\n"


def test_a_scripts_body_and_arguments_stay_text(desk, shell):
    text = f"#!/bin/sh\n#SBATCH -c 1\ncat <<'E'\n{HOSTILE}\nE\nprintf %s \"$1$A\"\n"
    spec = desk.spec(text, "--env", f"A={HOSTILE}", "--", HOSTILE)
    assert desk.run(spec, shell=shell) == f"{HOSTILE}\n{HOSTILE}{HOSTILE}"


def test_names_and_paths_stay_text(desk, shell):
    desk.share()
    name = "$(touch hit);`touch hit`'\x1b[2J$$"
    (job,) = desk.jobs(
        f'#!/bin/sh\n#SBATCH -J "{name}" -o %x --mail-user="{name}"\nprintf %s "$SLURM_JOB_NAME"'
    )
    assert job["metadata"]["name"] == "touch-hit-touch-hit-2j"
    assert "mail" in desk.notes
    assert "\x1b" not in desk.notes
    desk.run(job["spec"], shell=shell)
    assert {path.name for path in desk.folder.iterdir()} == {"job", name}
    assert desk.read(name) == name


def test_items_stay_text(desk, shell):
    items = ["plain", "$(x);`touch${IFS}hit`)'$$"]
    desk.write("list", "\n".join(items))
    spec = desk.spec("executable = /bin/echo\narguments = $(x)\nqueue x from list")
    assert [desk.run(spec, index, shell=shell).strip() for index in (0, 1)] == items


def test_hosts_and_properties_stay_text_in_expressions(desk):
    spec = desk.spec("#PBS -l 'host=a\"}||{true,feature=b\"]||true'\n")
    assert spec["requirements"] == (
        '(TARGET.Name in {"a\\"}||{true"}) && (TARGET.Labels["b\\"]||true"] =?= "true")'
    )


def test_the_exit_status_is_the_scripts(desk, shell):
    assert desk.run(desk.spec("#!/usr/bin/env bash\nexit 42"), status=42, shell=shell) == ""


def test_a_missing_output_folder_fails_the_task_before_it_runs(desk, shell):
    desk.share()
    process = desk.start(desk.spec("#!/bin/sh\n#SBATCH -o logs/out\ntouch ran"), shell=shell)
    assert "logs/out" in process.communicate()[0]
    assert process.returncode
    assert not (desk.folder / "ran").exists()


def test_sigterm_reaches_the_script_and_its_children(desk, shell):
    body = "trap 'echo saved; exit 3' TERM\nsh -c 'echo ready; exec sleep 600' 2>/dev/null"
    process = desk.start(desk.spec(f"#!/bin/sh\nexec 2>/dev/null\n{body}"), shell=shell)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGTERM)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("saved\n", 3)


def test_srun_starts_a_copy_for_each_task(desk):
    body = "srun sh -c 'echo $SLURM_PROCID \"$0\"' \"$1\" | sort; srun -n1 sh -c 'exit 5'; echo $?"
    body += "; srun --mpi=pmix x"
    log = desk.run(desk.spec(f"#!/bin/sh\n#SBATCH -n 2\n{body}", "--", "$(a) 'b'"), status=1)
    assert log == "0 $(a) 'b'\n1 $(a) 'b'\n5\nsrun: Berth's srun does not know --mpi=pmix\n"


def test_steps_side_by_side_take_turns(desk):
    step = "srun --exclusive -n 1 sh -c 'mkdir busy && sleep 0.05 && rmdir busy && echo alone' &"
    assert desk.run(desk.spec(f"#!/bin/sh\n#SBATCH -n 1\n{step}\n{step}\nwait")) == "alone\nalone\n"


def test_a_gang_runs_its_script_once_and_srun_reaches_the_rest(desk, shell):
    desk.share()
    body = 'echo once; export A="$1"; srun sh -c \'echo $SLURM_PROCID $BERTH_RANK "$A"\' | sort\n'
    body += "berth-rsh h1 'echo far >&2; exit 4'; echo $?"
    spec = desk.spec(f"#!/bin/sh\n#SBATCH -N 2 -n 4 -o out\n{body}", "--", "'$(x)")
    assert "runs once, on the first of its 2 nodes" in desk.notes
    other = desk.start(spec, rank=1, shell=shell)
    try:
        desk.run(spec, shell=shell)
        assert (other.communicate(timeout=60)[0], other.returncode) == ("", 0)
    finally:
        other.kill()
    assert desk.read("out") == "once\n0 0 '$(x)\n1 0 '$(x)\n2 1 '$(x)\n3 1 '$(x)\nfar\n4\n"
    assert {path.name for path in desk.folder.iterdir()} == {"job", "out"}


def test_without_a_shared_volume_a_gang_says_that_it_cannot_reach_the_rest(desk):
    spec = desk.spec("#!/bin/sh\n#SBATCH -N 2\nsrun true")
    assert "cannot reach the others" in desk.notes
    assert desk.run(spec, rank=1) == ""
    assert "only through a writable shared volume" in desk.run(spec, status=255)
