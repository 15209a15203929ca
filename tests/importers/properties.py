"""What must hold for any script at all. The seeded tests and fuzz/importers.py share it."""

from berth.api.job import parse_job
from berth.importers import jobs, scripts
from berth.importers.directives import Script
from berth.importers.errors import SubmitError
from berth.importers.reading import Reading, Submitter
from berth.importers.site import Site

HEADS = {"slurm": "#SBATCH ", "pbs": "#PBS ", "grid-engine": "#$ ", "htcondor": ""}
LINES = {
    "slurm": """--time=1-02:03:04;--mem=4G;--mem-per-cpu 100 -c2;-N 2-4 -n 7;--ntasks-per-node=2;-a 0-9:2%3
        --gres=gpu:a100:1,x:2k;--gpus=2;--gpus-per-task=1 --mem-per-gpu=1G;-C "a&(b|c)";-x c-[7,9-11]
        -w n[1-2]
        --exclusive;-L a:2,b@c;-d afterok:a:b,c;-p a,b;-o %x_%3a_%j -e /e;-D sub;-i in;--export=ALL,A=1,B
        --nice=3 -H;--tmp=1G;-J 'a b';--open-mode=append;--mincpus=2 --cpus-per-gpu=2;--prefer=a""",
    "pbs": """-l nodes=2:ppn=4:gpus=1:p,mem=4gb;-lselect=2:ncpus=4:mem=1gb:mpiprocs=2:ompthreads=2:x=true
        -l place=pack:excl;-l walltime=1:00:00;-l pmem=1gb,vmem=1gb,file=1gb;-l procs=4;-l nodes=a+b;-t 1-9%2
        -J 0-9;-W depend=afterok:a[],afterany:b;-q a@b;-o h:$PBS_JOBID -j oe;-v "A='1,2',B" -V;-d sub
        -S /bin/sh
        -N a -r n -p 1 -h;-l feature=a:b,host=c,lic=2""",
    "grid-engine": """-pe smp 4;-pe mpi 8;-pe s* 2-;-l h_vmem=7.8G,h_rt=1::;-l excl,ssd,gpu=1,lic=2
        -t 1-9:2 -tc 1
        -hold_jid a,b;-q a@b*;-l h=!(a|b?);-soft -l a=lx-amd64 -hard;-cwd -o ~/$JOB_ID -j y
        -wd sub -i in;-clear
        -S /bin/sh -N a -r y;-v A=1 -V""",
    "htcondor": """executable = run;arguments = "a 'b c' $(Process) $(x:d)";arguments = $Fn(x) $INT(Step,%02d)
        request_memory = 3*1024;request_disk=1 GB;request_cpus = $(n:2);request_x = 1;+A = {1, "b"};MY.B = 1.5
        requirements = a && regexp("\\d", b);x = $(x) $CHOICE(0,a,b) $ENV(B);if defined x
        if version > 9.1;else
        elif $(y);endif;queue;queue 2;queue 2 x in [1:] (a, b);queue x,n from (;a 1;);queue x matching files *
        include ifexist : a;environment = "A=$(Cluster)";getenv = B*;initialdir = d$(Process);output = o \\
        transfer_input_files = a, b/;transfer_output_remaps = "a=b";concurrency_limits = a:2
        max_materialize = 9
        rank @=e;@e;container_image = docker://a;allowed_job_duration = 5;batch_name = a;input = i""",
}
LINES = {name: [line.strip() for line in text.replace("\n", ";").split(";")] for name, text in LINES.items()}
FRAGMENTS = [
    *"\"'\\$()[]{}#%=:,;+-*?|&!@/. \t\n\r\x1b0",
    "",
    "$(",
    "999999999",
    "9" * 30,
    "\u00b2",
    "\u0663",
    "\u00e9",
    "1e999",
]

_NAMES = {"image": "i", "parallelEnvironments": {"mpi": 4}, "resources": {"lic": "license.x"}}
_SITES = [Site.parse(_NAMES), Site.parse(_NAMES | {"volumes": [{"path": "/none", "source": {"nfs": {}}}]})]
_SUBMITTER = Submitter("/none/work", "/none", "ada", {"B": "b"}, 1000, 1000)


def sample(source, dialect):
    lines = [HEADS[dialect] + line for line in source.choices(LINES[dialect], k=source.randint(1, 5))]
    first, last = ("executable = /bin/true", "queue") if dialect == "htcondor" else ("#!/bin/sh", "srun $B")
    return "\n".join([first, *lines, last])


def check_script(text):
    """Returns whether any site accepted it."""
    accepted = False
    for site in _SITES:
        reading = Reading(site, _SUBMITTER)
        try:
            built = jobs.build(scripts.parse(Script("job", text, []), reading), reading)
        except SubmitError as error:
            said = str(error).split("\n")
        else:
            accepted, said = True, list(reading.notes)
            for job in built:
                parse_job(job)
                assert "\\x00" not in repr(job).replace("\\\\", "")
        assert all(line and line.isprintable() for line in said)
    return accepted
