"""Flags, the site file, and telling the dialects apart."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from berth.api.job import JobSpec
from berth.cli.submit import command
from berth.importers.scripts import DIALECTS
from tests.support.cluster import ROOT

EXAMPLES = ROOT / "examples/scripts"
SAMPLES = ("slurm.sh", "pbs.sh", "grid-engine.sh", "htcondor.sub")


def test_a_flag_for_each_field(desk):
    flags = """--name n -n space --image img --cpu 2+ --memory 8Gi --gpus 1 --disk 1Gi --reserve license.x=2
        --requirements A --rank B --attribute T=true --attribute N=4 --attribute V=12.10 --attribute L=[1]
        --exclusive -q long --walltime 1h30m --nodes 2 --array 1-9:2 --max-parallel 3 --after a
        --after b:failed
        --retries 2 --no-rerunnable --memory-growth 2 --priority -1 --suspend --ttl-seconds-after-finished 0
        --user ada --env A=1 -- run -n --wait"""
    (job,) = desk.jobs(None, *flags.split())
    container = {"name": "main", "image": "img", "command": ["run", "-n", "--wait"]}
    assert job["metadata"] == {"name": "n", "namespace": "space", "labels": {"berth.dev/name": "n"}}
    assert job["spec"] == {
        "template": {"spec": {"containers": [container | {"env": [{"name": "A", "value": "1"}]}]}},
        "requirements": "A",
        "rank": "B",
        "attributes": {"T": True, "N": 4, "V": "12.10", "L": [1]},
        "reservations": {
            "cpu": "2+",
            "memory": "8Gi",
            "nvidia.com/gpu": 1,
            "ephemeral-storage": "1Gi",
            "license.x": 2,
        },
        "exclusive": True,
        "queue": "long",
        "walltime": "1h30m",
        "nodes": 2,
        "array": "1-9:2",
        "maxParallel": 3,
        "after": [{"job": "a"}, {"job": "b", "state": "Failed"}],
        "retries": 2,
        "rerunnable": False,
        "memoryGrowth": 2,
        "priority": -1,
        "suspend": True,
        "ttlSecondsAfterFinished": 0,
        "user": "ada",
    }
    assert {field.alias for field in JobSpec.model_fields.values()} - set(job["spec"]) == {"cancel", "groups"}


@pytest.mark.parametrize(
    ("reserv", "asks"),
    [
        (
            "host.processors=1+,host.memory=2048,global.maya=1",
            {"cpu": "1+", "memory": "2Gi", "license.maya": 1},
        ),
        ("host.processors=4", {"cpu": 4}),
        ("host.processors=2-8, host.scratch=3", {"cpu": "2-8", "scratch": 3}),
        ("host.processors=2*", {"cpu": 2, "exclusive": True}),
        ("host.processors=all", {"cpu": 1, "exclusive": True}),
    ],
)
def test_qube(desk, reserv, asks):
    wanted = "(host.processors.used eq 0) and (host.processors.total gt 1)"
    assert desk.asks(None, "-req", wanted, "-reserv", reserv, "--", "true") == asks | {"requirements": wanted}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--memory 8GB", "--memory: '8GB' has a unit that Kubernetes does not know; write 8Gi"),
        ("--memory 512", "did you mean 512Mi?"),
        ("--cpu 0", "--cpu: a job needs more than 0 cores"),
        ("--walltime 30", "--walltime: '30' is not a duration"),
        ("-req a=1", "--requirements: column 2"),
        ("-reserv processors=1", "-reserv: 'processors=1' is not like"),
        ("-reserv host.processors=8-2", "runs backwards"),
        ("--after a:done", "--after: the state must be"),
        ("--attribute User=x", "built-in"),
        ("--env BERTH_INDEX=1", "Berth's own"),
        ("--env A=\udcff", "not UTF-8"),
        ("--name Big", "cannot name a Job"),
        ("--site absent", "absent: No such file"),
    ],
)
def test_bad_flag(desk, flags, cause):
    message = desk.refusal(None, *flags.split(), "--", "true")
    assert cause in message
    assert message.count("\n") == 1


def test_a_command_needs_two_dashes_and_an_image(desk):
    assert "put -- before it" in desk.refusal(None, "echo", "hello")
    desk.site(image=None)
    assert "no image" in desk.refusal(None, "--", "true")


def test_a_template_keeps_its_own_command_and_gains_the_volumes(desk):
    desk.share()
    desk.write("pod.yaml", "spec:\n  hostNetwork: true\n  containers: [{name: c, image: i, args: [$(X)]}]")
    pod = desk.spec(None, "--template", "pod.yaml")["template"]["spec"]
    (container,) = pod["containers"]
    assert (pod["hostNetwork"], container["image"], container["args"]) == (True, "i", ["$(X)"])
    assert container["volumeMounts"] == [{"name": pod["volumes"][0]["name"], "mountPath": str(desk.folder)}]
    assert pod["securityContext"]["runAsUser"] == os.getuid()
    desk.write("pod.yaml", "spec: [1]")
    assert "not a pod template" in desk.refusal(None, "--template", "pod.yaml")


def test_a_command_starts_in_a_shared_folder(desk):
    desk.share()
    assert desk.run(desk.spec(None, "--", "pwd")) == f"{desk.folder}\n"


def test_where_the_site_file_is_found(desk, monkeypatch):
    def image(*flags):
        return desk.spec(None, *flags, "--", "true")["template"]["spec"]["containers"][0]["image"]

    desk.write("../berth/site.yaml", "image: system")
    assert image() == "busybox"
    desk.site_file.unlink()
    assert image() == "system"
    monkeypatch.setenv("BERTH_SITE", str(desk.write("a", "image: variable")))
    assert image() == "variable"
    assert image("--site", desk.write("b", "\ufeffimage: flag\r\n")) == "flag"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("imag: x", "imag: unknown field; did you mean image?"),
        ("image: a\nimage: b", ":2: 'image' is given twice"),
        ("volumes: [{path: home, source: {nfs: {}}}]", "volumes[0].path: must be an absolute path"),
        ("features: {a: b = 1}", "features.a: column 3"),
        ("parallelEnvironments: {mpi: many}", "mpi: must be oneHost, or the number"),
        ("- a", "one YAML mapping"),
        (
            "a: &a [x,x,x,x]\n"
            + "".join(
                f"{b}: &{b} [*{a},*{a},*{a},*{a}]\n"
                for a, b in zip("abcdefghijklmn", "bcdefghijklmno", strict=True)
            ),
            "aliases expand",
        ),
    ],
)
def test_bad_site_file(desk, text, cause):
    assert cause in desk.refusal(None, "--site", desk.write("s", text), "--", "true")


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_saved_on_windows_gives_the_same_job(desk, sample):
    text = (EXAMPLES / sample).read_text()
    assert desk.jobs("\ufeff" + text.replace("\n", "\r\n")) == desk.jobs(text)
    assert "save it as UTF-8" in desk.refusal(text.encode("utf-16"))


def test_telling_dialects_apart(desk):
    both = "#!/bin/sh\n#SBATCH -c 2\n#PBS -l ncpus=3\n"
    assert "slurm and pbs; choose with --dialect" in desk.refusal(both)
    assert desk.asks(both, "--dialect", "pbs") == {"cpu": 3}
    assert desk.asks("#!/bin/sh\n#SBATCH -c 2\ncat <<E\n#PBS -l ncpus=3\nqueue\nE\n") == {"cpu": 2}
    assert desk.asks("#!/bin/sh\nexecutable=x\n") == {}
    assert "#BSUB" in desk.refusal("#!/bin/sh\n#BSUB -n 4\n")
    assert "--dialect" in desk.refusal("kind: Job\n")
    (option,) = [each for each in command.params if each.name == "dialect"]
    assert list(option.type.choices) == list(DIALECTS)


def test_a_dry_run_loads_no_client_and_reads_standard_input(desk):
    program = "import sys, berth.cli.main as m\ntry: m.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    words = [sys.executable, "-c", program, "submit", "--dry-run", "-"]
    text = (EXAMPLES / "slurm.sh").read_text()
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=True)
    assert json.dumps(yaml.safe_load(done.stdout)["items"]) == json.dumps(desk.jobs(text))
    assert "pydantic" in done.stderr.split()
    assert not {"aiohttp", "kubernetes", "numpy"} & set(done.stderr.split())


def test_the_site_file_in_the_docs_is_valid(desk):
    text = (ROOT / "docs/submitting.md").read_text().split("```yaml\n")[1].split("```")[0]
    spec = desk.spec("#SBATCH --gres=gpu:mi300:1", "--site", desk.write("site", text))
    assert spec["reservations"]["amd.com/gpu"] == 1
    assert [each["name"] for each in spec["template"]["spec"]["volumes"]] == ["shared-1", "shared-2"]
