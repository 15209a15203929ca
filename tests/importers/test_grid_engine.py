import pytest

from tests.importers.helpers import admits


def script(*directives, body="true"):
    return "\n".join(["#!/bin/sh", *(f"#$ {each}" for each in directives), body, ""])


@pytest.mark.parametrize(
    ("directive", "asks"),
    [
        ("-pe smp 4 -l h_vmem=2G", {"cpu": 4, "memory": "8Gi"}),
        ("-l mem_free=7.8G", {"memory": "7988Mi"}),
        ("-l vf=1g", {"memory": "954Mi"}),
        ("-l mem_free=1G,h_vmem=3G -pe shm 2", {"cpu": 2, "memory": "6Gi"}),
        ("-pe openmp 2-8", {"cpu": "2-8"}),
        ("-pe threads 2-", {"cpu": "2+"}),
        ("-pe 'smp*' 2-8 -l h_vmem=1G", {"cpu": 2, "memory": "2Gi"}),
        ("-l h_rt=0:20:0", {"walltime": "20m"}),
        ("-l h_rt=3600", {"walltime": "1h"}),
        ("-l h_rt=1::1", {"walltime": "1h1s"}),
        ("-t 10-100:5 -tc 3", {"array": "10-100:5", "maxParallel": 3}),
        ("-hold_jid a,b", {"after": [{"job": name, "state": "Finished"} for name in "ab"]}),
        ("-l exclusive=true", {"exclusive": True}),
        ("-l exclusive", {"exclusive": True}),
        ("-l ssd", {"requirements": "TARGET.ssd =?= true"}),
        ("-l gpu=2 # two", {"nvidia.com/gpu": 2}),
        ("-l arch=lx-amd64", {"requirements": 'TARGET.Arch == "X86_64"'}),
        ("-soft -l ssd -hard -l h_rt=60", {"rank": "(TARGET.ssd =?= true) =?= true", "walltime": "1m"}),
        ("-cwd -j y -V -m e -p -10 -q long.q", {"priority": -10, "queue": "long.q"}),
        ("-l h_rt=60 -clear", {}),
    ],
)
def test_spelling(desk, directive, asks):
    assert desk.asks(script(directive)) == {"cpu": 1, "rerunnable": False} | asks


def test_directives_count_anywhere(desk):
    assert desk.asks("echo a\n#$ -pe smp 2\n#$HOME/old\necho b\n#$-r y\n") == {"cpu": 2}


def test_the_site_file_decides_what_names_mean(desk):
    desk.site(
        parallelEnvironments={"mpi": 8, "fat": "oneHost"}, memoryResources={"ram": "slot", "vf": "host"}
    )
    assert desk.asks(script("-r y -pe mpi 32 -l ram=1G")) == {"nodes": 4, "cpu": 8, "memory": "8Gi"}
    assert desk.asks(script("-r y -pe fat 32 -l vf=1G")) == {"cpu": 32, "memory": "1Gi"}
    assert "a multiple of 8" in desk.refusal(script("-pe mpi 12"))


def test_hosts(desk):
    spec = desk.spec(script("-l hostname='!(a1|b*)' -q all.q@*.x"))
    assert [name for name in ("a1", "b7.x", "c.x", "cax") if admits(spec, Name=name)] == ["c.x"]


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("-pe mpi 16", "one host or many"),
        ("-pe smp", "needs a value"),
        ("-l h_rt=20:00", "neither seconds nor"),
        ("-l h_vmem=4000", "only 4000 bytes"),
        ("-l matlab=1", "the site file gives it no meaning"),
        ("-l h_cpu=1:0:0", "no translation"),
        ("-hold_jid 'prep*'", "patterns"),
        ("-hold_jid_ad a", "no translation"),
        ("-b y", "no translation"),
        ("-q all.q@@big", "host groups"),
    ],
)
def test_refusal(desk, directive, cause):
    message = desk.refusal(script("-N fine", directive))
    assert message.startswith("error: job:3: ")
    assert cause in message


def test_variables_and_files(desk):
    desk.share()
    desk.write("n.15", "before\n")
    body = "echo $SGE_TASK_ID $SGE_TASK_LAST $SGE_TASK_STEPSIZE $NSLOTS $JOB_ID; cat $PE_HOSTFILE; echo e >&2"
    desk.run(
        desk.spec(script("-N n -t 10-100:5 -pe smp 2-8 -cwd -o $JOB_NAME.$TASK_ID", body=body)), 15, cores=5
    )
    assert desk.read("n.15") == "before\n15 100 5 5 77\nh0.job 5 default@h0.job UNDEFINED\n"
    assert desk.read("n.e77.15") == "e\n"


def test_outside_an_array_and_with_another_shell(desk):
    spec = desk.spec(script("-S /bin/bash", body="[[ -d $TMPDIR ]] && echo $SGE_TASK_ID $NSLOTS"))
    assert desk.run(spec) == "undefined 1\n"
