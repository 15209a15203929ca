import pytest

from tests.importers.helpers import admits

GPU = "nvidia.com/gpu"


def script(*directives, body="true"):
    return "\n".join(["#!/bin/sh", *(f"#SBATCH {each}" for each in directives), body, ""])


@pytest.mark.parametrize(
    ("directive", "asks"),
    [
        ("--time=3:00", {"walltime": "3m"}),
        ("-t 30", {"walltime": "30m"}),
        ("--time 1-0", {"walltime": "24h"}),
        ("-t0-00:30", {"walltime": "30m"}),
        ("--time=1-02:03:04", {"walltime": "26h3m4s"}),
        ("--time=10:00:00 # it's long", {"walltime": "10h"}),
        ("--time=0", {}),
        ("--mem 8000", {"memory": "8000Mi"}),
        ("--mem=10g", {"memory": "10Gi"}),
        ("--mem=32GB#why", {"memory": "32Gi"}),
        ("--mem=0", {"memory": "all"}),
        ("--mem=1G --mem=2G", {"memory": "2Gi"}),
        ("--mem-per-cpu=2G -c 4", {"cpu": 4, "memory": "8Gi"}),
        ("--mem-per-cpu=1000 -N2 -n4 -c3", {"nodes": 2, "cpu": 6, "memory": "6000Mi"}),
        ("--nodes=2", {"nodes": 2}),
        ("--nodes=2-4", {"nodes": 2}),
        ("--ntasks=8", {"cpu": 8}),
        ("--nodes=2 --ntasks=5", {"nodes": 2, "cpu": 3}),
        ("--nodes=4 --ntasks=1", {}),
        ("--nodes=2 --ntasks-per-node=4 --cpus-per-task=2", {"nodes": 2, "cpu": 8}),
        ("--ntasks=32 --ntasks-per-node=16", {"nodes": 2, "cpu": 16}),
        ("--tasks-per-node 3 --cpus-per-t=2", {"cpu": 6}),
        ("--array=0-99:2%10", {"array": "0-99:2", "maxParallel": 10}),
        ("-a 100,200", {"array": "100,200"}),
        ("--array=[0-4]", {"array": "0-4"}),
        ("--gres=gpu", {GPU: 1}),
        ("--gres=gpu:2,scratch:4k", {GPU: 2, "scratch": 4096}),
        ("--gpus=4 -N 2", {"nodes": 2, GPU: 2}),
        ("--gpus-per-task=1 -n 2", {"cpu": 2, GPU: 2}),
        ("-G 2 --cpus-per-gpu=3 --mem-per-gpu=1G", {"cpu": 6, GPU: 2, "memory": "2Gi"}),
        ("--tmp=10G", {"ephemeral-storage": "10Gi"}),
        ("--exclusive", {"exclusive": True}),
        ("--exclusive --mem=4G", {"exclusive": True, "memory": "4Gi"}),
        ("--licenses=matlab:2,ansys@db", {"license.matlab": 2, "license.ansys": 1}),
        ("--licenses=matlab:2 -N2", {"license.matlab": 1, "nodes": 2}),
        ("--dependency=afterok:x", {"after": [{"job": "x"}]}),
        (
            "-d afternotok:a,afterany:b:c",
            {"after": [{"job": "a", "state": "Failed"}] + [{"job": n, "state": "Finished"} for n in "bc"]},
        ),
        ("--partition=gpu_long", {"queue": "gpu-long"}),
        ("--requeue --no-requeue -H --nice", {"rerunnable": False, "suspend": True, "priority": -100}),
        ("--prefer=fast", {"rank": "TARGET.fast =?= true"}),
    ],
)
def test_spelling(desk, directive, asks):
    assert desk.asks(script(directive)) == {"cpu": 1} | asks


def test_constraint(desk):
    spec = desk.spec(script('--constraint="a|b"'))
    assert [admits(spec, a=True), admits(spec, b=True), admits(spec, c=True)] == [True, True, False]
    desk.site(features={"big": "TARGET.TotalMemory > 9 || TARGET.huge"})
    spec = desk.spec(script("-C big&(x|avx-512)"))
    assert admits(spec, TotalMemory=10, Labels={"avx-512": "true"})
    assert not admits(spec, TotalMemory=10)


def test_host_lists(desk):
    spec = desk.spec(script("--exclude=c-[7,9],g[09-10]"))
    assert [name for name in ("c-7", "c-8", "c-9", "g9", "g09", "g10") if admits(spec, Name=name)] == [
        "c-8",
        "g9",
    ]
    spec = desk.spec(script("-w n[1-2]"))
    assert (spec["nodes"], admits(spec, Name="n2"), admits(spec, Name="n3")) == (2, True, False)


def test_gpu_type(desk):
    spec = desk.spec(script("--gres=gpu:a100:1"))
    assert spec["reservations"][GPU] == 1
    assert admits(spec, Labels={"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"})
    assert not admits(spec, Labels={"nvidia.com/gpu.product": "NVIDIA-RTX-A1000"})
    desk.site(resources={"gpu": "amd.com/gpu"}, gpuTypes={"mi_300": "TARGET.mi"}, queues={"Long": "slow"})
    asks = desk.asks(script("--gpus-per-node=mi_300:2 -p Long"))
    assert asks == {"cpu": 1, "amd.com/gpu": 2, "requirements": "(TARGET.mi)", "queue": "slow"}


def test_what_is_not_a_directive(desk):
    text = "#!/bin/sh\n##SBATCH -c 2\n# SBATCH -c 3\n  #SBATCH -c 4\n\n#SBATCH -t 5\ntrue\n#SBATCH -c 5\n"
    assert desk.asks(text) == {"cpu": 1, "walltime": "5m"}
    assert "ignored: job:4: #SBATCH -c 4: it is indented" in desk.notes
    assert "ignored: job:8: #SBATCH -c 5: it follows the first command" in desk.notes


def test_mail_is_listed_as_ignored(desk):
    assert desk.asks(script("--mail-type=END", "-A lab")) == {"cpu": 1}
    assert "ignored: job:2: --mail-type=END: Berth sends no mail" in desk.notes
    assert "ignored: job:3: -A lab" in desk.notes


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("--begin=now+1hour", "no translation"),
        ("--signal B:USR1@60", "no translation"),
        ("--memm=4G", "did you mean --mem?"),
        ("--mem=4X", "not a size"),
        ("--mem=1G --mem-per-cpu=1G", "along with --mem"),
        ("--time=1h", "not a time"),
        ("--time", "needs a value"),
        ("--array=1-1000000000", "the most is 1,000,000"),
        ("--dependency=singleton", "no translation"),
        ("--dependency=afterok:$JOB", "not a job's name"),
        ("--dependency=afterok:a?afterok:b", "all of its dependencies"),
        ("--exclusive=user", "no translation"),
        ("-C a|b&c", "add parentheses"),
        ("-C a*2", "no translation"),
        ("-x n[1-999999999]", "more than 1000 hosts"),
        ("-N 1 -n 8 --ntasks-per-node=2", "does not fit"),
        ("-n 999999999 --ntasks-per-node=1", "does not fit on 5000 nodes"),
        ("--gres=gpu:a:1,gpu:b:1", "several types"),
        ("-J two words", "needs quotes"),
        ("-J 'open", "never closed"),
        ("\u2013ntasks=2", "typographic dash"),
        ("--chdir=sub", "no shared volume"),
        ("--input=data", "no shared volume"),
        ("hetjob", "several components"),
    ],
)
def test_refusal(desk, directive, cause):
    message = desk.refusal(script("-J fine", directive))
    assert message.startswith("error: job:3: ")
    assert cause in message


def test_every_problem_is_named_and_each_can_be_waived(desk):
    text = script("--begin=noon", "--signal=USR1")
    assert [line.split(": ")[-3] for line in desk.refusal(text).splitlines()] == ["job:2", "job:3"]
    desk.site(ignore=["--signal"])
    assert desk.asks(text, "--ignore=begin") == {"cpu": 1}
    assert desk.notes.count("ignored: ") == 2


def test_variables(desk):
    names = (
        "ARRAY_TASK_ID ARRAY_JOB_ID JOB_ID ARRAY_TASK_COUNT ARRAY_TASK_MAX CPUS_PER_TASK NTASKS MEM_PER_NODE"
    )
    body = (
        "echo " + " ".join(f"$SLURM_{name}" for name in names.split()) + ' "$SLURM_JOB_NAME" $SLURMD_NODENAME'
    )
    spec = desk.spec(script("-a 2-9:2 -n 2 -c 3 --mem=64", "-J 'My Job'", body=body))
    assert desk.run(spec, index=4) == "4 77 774 4 8 3 2 64 My Job h0.job\n"


def test_a_first_attempt_has_no_restart_count(desk):
    assert desk.run(desk.spec(script("-c 1", body="echo ${SLURM_RESTART_COUNT-unset}"))) == "unset\n"


def test_flags_win_and_the_variables_follow(desk):
    text = script("-c 2 -t 5 -C a", body="echo $SLURM_CPUS_PER_TASK $SLURM_ARRAY_TASK_ID")
    spec = desk.spec(text, "--cpu", 6, "--walltime", "1h", "--array", "5-6", "-req", "b")
    assert (spec["walltime"], spec["requirements"]) == ("1h", "(TARGET.a =?= true) && (b)")
    assert desk.run(spec, index=5) == "6 5\n"


def test_output_files(desk):
    desk.share()
    desk.write("sub/in", "fed\n")
    desk.write("sub/a b_77_003.out", "old\n")
    body = "cat; pwd; echo $SLURM_SUBMIT_DIR; echo oops >&2"
    spec = desk.spec(script("-J 'a b' -a 3 -D sub -i in -o %x_%A_%3a.out -e 100%%.%u", body=body))
    assert "stdout is in" in desk.run(spec, index=3)
    assert desk.read("sub/a b_77_003.out") == f"fed\n{desk.folder}/sub\n{desk.folder}\n"
    assert desk.read("sub/100%.ada") == "oops\n"
    desk.run(desk.spec(script("-c 1", body="echo one; echo two >&2")))
    assert desk.read("slurm-77.out") == "one\ntwo\n"


def test_output_goes_to_the_log_without_a_shared_volume(desk):
    assert desk.run(desk.spec(script("-o out", body="echo hello"))) == "hello\n"
    assert "warning: job:2: -o out: is on no writable shared volume" in desk.notes


def test_the_environment_is_copied_only_as_far_as_asked(desk, monkeypatch):
    for name in ("NAMED", "TOKEN", "SITE_X"):
        monkeypatch.setenv(name, name.lower())
    desk.site(copyEnvironment=["SITE_*"])
    body = "echo $NAMED,$A; printenv SITE_X TOKEN; true"
    assert desk.run(desk.spec(script("-c 1", body=body))) == ",\nsite_x\n"
    assert "sbatch would pass on NAMED" in desk.notes
    assert desk.run(desk.spec(script("--export=ALL,A=1", body=body))) == "named,1\nsite_x\n"
    assert desk.run(desk.spec(script("--export=NONE", body=body))) == ",\n"
