import pytest

from tests.importers.helpers import admits

GPU = "nvidia.com/gpu"


def script(*directives, body="true"):
    """With no #! line, as PBS allows."""
    return "\n".join([*(f"#PBS {each}" for each in directives), body, ""])


@pytest.mark.parametrize(
    ("directive", "asks"),
    [
        (
            "-l nodes=2:ppn=4:prop,mem=32gb",
            {"nodes": 2, "cpu": 4, "memory": "16Gi", "requirements": "TARGET.prop =?= true"},
        ),
        ("-l select=2:ncpus=4:mem=32gb", {"nodes": 2, "cpu": 4, "memory": "32Gi"}),
        ("-l select=2:ncpus=4:mem=1GB -l place=pack", {"cpu": 8, "memory": "2Gi"}),
        ("-l select=ncpus=2:ngpus=1+2:ngpus=1:ncpus=2", {"nodes": 3, "cpu": 2, GPU: 1}),
        ("-l select=1:ncpus=2:walltime=60", {"cpu": 2, "walltime": "1m"}),
        ("-lnodes=1:ppn=2", {"cpu": 2}),
        (
            "-l nodes=2:ppn=2:mem=4gb,walltime=1:00:00",
            {"nodes": 2, "cpu": 2, "memory": "2Gi", "walltime": "1h"},
        ),
        ("-l walltime=1:00:00:nodes=1,ppn=3", {"cpu": 3, "walltime": "1h"}),
        ("-l nodes=1:ppn=2, mem=1gb # why not", {"cpu": 2, "memory": "1Gi"}),
        ("-l nodes=1:ppn=2:gpus=2", {"cpu": 2, GPU: 2}),
        ("-l nodes=2:ppn=4,pmem=500mb", {"nodes": 2, "cpu": 4, "memory": "2000Mi"}),
        ("-l ncpus=4,ngpus=1,vmem=2g", {"cpu": 4, GPU: 1, "memory": "2Gi"}),
        ("-l procs=6,mem=1mw,file=1gb", {"cpu": 6, "memory": "8Mi", "ephemeral-storage": "1Gi"}),
        ("-l walltime=28:00:00:00", {"walltime": "672h"}),
        ("-l walltime=30:00", {"walltime": "30m"}),
        ("-l walltime=90", {"walltime": "1m30s"}),
        ("-l place=excl", {"exclusive": True}),
        ("-l place=scatter:exclhost", {"exclusive": True}),
        ("-l naccesspolicy=singlejob", {"exclusive": True}),
        ("-t 1-24%6", {"array": "1-24", "maxParallel": 6}),
        ("-J 0-9", {"array": "0-9"}),
        ("-J 0-9:3 -W max_run_subjobs=2", {"array": "0-9:3", "maxParallel": 2}),
        (
            "-W depend=afterokarray:a[]:b,afterany:c",
            {"after": [{"job": "a"}, {"job": "b"}, {"job": "c", "state": "Finished"}]},
        ),
        (
            "-q long@server -r n -p 5 -h",
            {"queue": "long", "rerunnable": False, "priority": 5, "suspend": True},
        ),
        ("-m abe -M a@example.org", {}),
    ],
)
def test_spelling(desk, directive, asks):
    assert desk.asks(script(directive)) == {"cpu": 1} | asks


def test_named_hosts(desk):
    spec = desk.spec(script("-l nodes=n1:ppn=2+n2:ppn=2"))
    assert (spec["nodes"], admits(spec, Name="n1"), admits(spec, Name="n3")) == (2, True, False)


def test_a_sites_own_resources(desk):
    text = script("-l select=1:model=sky:scratch=2gb:fast=true,abaqus=5")
    assert "is not among the site file's" in desk.refusal(text)
    desk.site(
        resources={"scratch": "scratch", "abaqus": "license.abaqus"}, features={"model=sky": "TARGET.sky"}
    )
    spec = desk.spec(text)
    assert spec["reservations"] == {"cpu": 1, "scratch": 2**31, "license.abaqus": 5}
    assert (admits(spec, sky=True, fast=True), admits(spec, sky=True)) == (True, False)


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("-l cput=1:00:00", "no translation"),
        ("-l mem=4000", "only 4000 bytes"),
        ("-l nodes=1:ppn=2+1:ppn=4", "the same request"),
        ("-l select=1:ncpus=2+1:ncpus=4", "the same request"),
        ("-l select=1,nodes=1", "along with select"),
        ("-l select=1:mem=1gb,mem=2gb", "a second time"),
        ("-l place=group=rack", "no translation"),
        ("-l nodes=1:ppn=0", "at least 1"),
        ("-W depend=before:x", "no translation"),
        ("-W stagein=a@h:b", "no translation"),
        ("-I", "no translation"),
        ("-o $NOPE/out", "$NOPE is not filled in"),
    ],
)
def test_refusal(desk, directive, cause):
    message = desk.refusal(script("-N fine", directive))
    assert message.startswith("error: job:2: ")
    assert cause in message


def test_directives_may_be_indented_and_end_at_the_first_command(desk):
    assert desk.asks("  #PBS -l ncpus=2\ntrue\n#PBS -l ncpus=3\n") == {"cpu": 2}
    assert "ignored: job:3:" in desk.notes


def test_torques_variables_and_files(desk):
    desk.share()
    body = "echo $PBS_ARRAYID $PBS_JOBID $PBS_NP $A $B; cat $PBS_NODEFILE; echo bad >&2"
    desk.run(
        desk.spec(script("-N n -t 1-2 -l nodes=1:ppn=2", "-o host:out -v \"A=1,B='x,y'\"", body=body)), 2
    )
    assert desk.read("out-2") == "2 77[2].berth 2 1 x,y\nh0.job\nh0.job\n"
    assert desk.read("n.e77-2") == "bad\n"


def test_pbs_professionals_variables_and_files(desk, monkeypatch):
    desk.share()
    monkeypatch.chdir(desk.write("work/logs/keep", "").parents[1])
    body = "echo $PBS_ARRAY_INDEX $NCPUS $OMP_NUM_THREADS; pwd; cat $PBS_NODEFILE; echo $PBS_O_WORKDIR >&2"
    desk.write("work/job", script("-N n -J 0-9 -l select=1:ncpus=4 -j oe -o logs", body=body))
    desk.run(desk.spec(None, "job"), 3)
    assert desk.read("work/logs/n.o77.3") == f"3 4 4\n{desk.folder}\nh0.job\n{desk.folder}/work\n"


def test_kept_streams_go_to_the_home_folder_unless_written_directly(desk):
    desk.share()
    desk.write("work/keep", "")
    for keep, output in (("o", "n.o77"), ("oed", "work/out")):
        desk.run(desk.spec(script(f"-N n -d work -o out -k {keep}", body="echo $PBS_O_INITDIR")))
        assert desk.read(output) == f"{desk.folder}/work\n"


def test_excl_and_shared_after_nodes_are_not_properties(desk):
    assert desk.asks(script("-l nodes=1:ppn=2:excl")) == {"cpu": 2, "exclusive": True}
    assert desk.asks(script("-l nodes=1:ppn=2:shared")) == {"cpu": 2}


def test_no_interpreter_means_bash(desk):
    assert desk.run(desk.spec(script("-N n", body="a=(x y); echo ${a[1]}"))) == "y\n"
