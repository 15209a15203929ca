import pytest

from berth.api.indexes import Array
from tests.importers.helpers import admits

PRINT = "executable = /usr/bin/printf\n"


def submit_file(*lines, queue="queue"):
    return "\n".join(["executable = /bin/echo", *lines, queue, ""])


def outputs(desk, text, *words):
    """What each task of each Job prints."""
    specs = [job["spec"] for job in desk.jobs(text, *words)]
    return [desk.run(spec, index).strip() for spec in specs for index in Array(spec.get("array", 0))]


@pytest.mark.parametrize(
    ("lines", "asks"),
    [
        ("request_memory = 4GB", {"memory": "4Gi"}),
        ("RequestMemory=500 MB", {"memory": "500Mi"}),
        ("REQUEST_MEMORY = 3*1024", {"memory": "3Gi"}),
        ("request_memory = 2048 # MiB", {"memory": "2Gi"}),
        ("request_memory = 1.5g", {"memory": "1536Mi"}),
        ("request_cpus\u00a0=\u00a02", {"cpu": 2}),
        ("request_disk = 2048", {"ephemeral-storage": "2Mi"}),
        ("request_cpus = 2\nrequest_memory = RequestCpus * 100", {"cpu": 2, "memory": "200Mi"}),
        ("request_cpus = 2\nrequest_cpus = 3", {"cpu": 3}),
        ("request_cpus = 2\nrequest_cpus =", {}),
        ("request_GPUs = 1\nrequest_scratch = 3", {"nvidia.com/gpu": 1, "scratch": 3}),
        (
            '+IsDES = True\nMY.Site = "a # b" # c\n+L = {1, 2.5}',
            {"attributes": {"IsDES": True, "Site": "a # b", "L": [1, 2.5]}},
        ),
        ("request_cpus = $(n:4)", {"cpu": 4}),
        ("request_cpus = $(N:4)\nn = 2", {"cpu": 2}),
        ("n = 2\nn = $(n) * 3\nrequest_cpus = $(n)", {"cpu": 6}),
        ("if defined big\nrequest_cpus = 8\nelse\nrequest_cpus = 2\nendif", {"cpu": 2}),
        (
            "big = yes\nif ! $(big)\nrequest_cpus = 2\nelif version >= 9.0\nrequest_cpus = 8\nendif",
            {"cpu": 8},
        ),
        ("if false\nif true\nrequest_cpus = 2\nelse\nrequest_cpus = 3\nendif\nendif", {}),
        ("requirements = A && \\\n# why\n   B", {"requirements": "A && B"}),
        ("requirements = A\nrequirements = $(requirements) && B # c", {"requirements": "A && B"}),
        ("rank @=end\nMips\n+ 1\n@end", {"rank": "Mips\n+ 1"}),
        ("concurrency_limits = MATLAB:2, db", {"license.matlab": 2, "license.db": 1}),
        ("max_materialize = 5", {"maxParallel": 5}),
        ("max_retries = 2\npriority = -3\nhold = True", {"retries": 2, "priority": -3, "suspend": True}),
        ("allowed_execute_duration = 60*60", {"walltime": "1h"}),
        ("universe = Vanilla\nlog = x\nnotification = never", {}),
    ],
)
def test_spelling(desk, lines, asks):
    assert desk.asks(submit_file(lines)) == {"cpu": 1} | asks


@pytest.mark.parametrize(
    "line", ["container_image = docker://a/b:1", "universe = docker\ndocker_image = a/b:1"]
)
def test_image(desk, line):
    assert desk.spec(submit_file(line))["template"]["spec"]["containers"][0]["image"] == "a/b:1"


def test_items_that_share_a_request_keep_their_own_arguments_and_files(desk):
    desk.share()
    head = "executable = /bin/echo\narguments = $(word)\noutput = $(file)\nrequest_cpus = $(n)\n"
    first, second = desk.jobs(head + "queue n,word,file from (\n1 a a.out\n1 b\n2 c c.out\n2 d d.out\n)")
    assert [job["spec"]["reservations"]["cpu"] for job in (first, second)] == [1, 2]
    logs = [desk.run(job["spec"], index) for job, index in ((first, 0), (first, 1), (second, 2), (second, 3))]
    assert "b" in logs[1].splitlines()
    assert [desk.read(f"{word}.out") for word in "acd"] == ["a\n", "c\n", "d\n"]


def test_a_backslash_in_an_expression_is_itself(desk):
    spec = desk.spec(submit_file(r'requirements = regexp("^n\d$", Name)'))
    assert (admits(spec, Name="n1"), admits(spec, Name="nd")) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "queue", "printed"),
    [
        ("$(Cluster).$(Process)", "queue", ["77.0"]),
        ("$(ClusterId).$(ProcId)", "Queue 3 # three", ["77.0", "77.1", "77.2"]),
        ("$(Item)", "queue in a, b c", ["a", "b", "c"]),
        ("$(x)$(Process)", "queue 2 x in (a,\n# no\n b\n)", ["a0", "a1", "b2", "b3"]),
        ("$(x)$(Step)$(ItemIndex)", "queue 2 x in [1:] (a b c)", ["b01", "b11", "c02", "c12"]),
        ("$(b) $(a)", "queue a,b from (\n 1, x y\n 2 z\n)", ["x y 1", "z 2"]),
        ("$(b) $(a)", "queue a, b from list", ["x 1", "y 2"]),
        ("", "queue arguments from list", ["1,x", "2 y"]),
        ("$Fn(f) $Fx(f) $Fp(f)", "queue f matching files in/*.dat", ["a .dat in/", "b .dat in/"]),
        ("$(Item)", "queue matching dirs in/*", ["in/c.dat"]),
        ("$INT(n,%02d) $CHOICE(Process,p,q)\nn = $(Process) + 1", "queue 2", ["01 p", "02 q"]),
        ("a$(Process)", "queue 2\narguments = b$(Process)\nqueue", ["a0", "a1", "b2"]),
        ("$(DOLLAR)(x) $ENV(LOGNAME)", "queue", ["$(x) ada"]),
    ],
)
def test_queue(desk, arguments, queue, printed):
    desk.write("list", "\ufeff1,x\r\n\r\n2 y\r\n")
    for name in ("in/b.dat", "in/a.dat", "in/c.dat/x"):
        desk.write(name, "")
    text = submit_file(f"arguments = {arguments}", queue=queue)
    assert len(desk.jobs(text)) == 1
    assert outputs(desk, text) == printed


def test_jobs_that_ask_for_different_things_are_different_jobs(desk):
    text = submit_file("arguments = $(Cluster) $(Process)", "request_cpus = $(n)", queue="queue n in 1 1 4")
    jobs = desk.jobs(text)
    found = [
        (job["metadata"]["name"], job["spec"]["array"], job["spec"]["reservations"]["cpu"]) for job in jobs
    ]
    assert found == [("job-1", "0-1", 1), ("job-2", "2-2", 4)]
    assert "each has its own $(Cluster)" in desk.notes
    assert [job["spec"]["maxParallel"] for job in desk.jobs("max_materialize = 2\n" + text)] == [1, 1]
    assert "cannot share a max_materialize" in desk.refusal("max_materialize = 1\n" + text)


def test_a_million_tasks_are_one_small_job(desk):
    spec = desk.spec(submit_file("arguments = $(Process)", queue="queue 1000000"))
    assert (spec["array"], desk.run(spec, 999_999)) == ("0-999999", "999999\n")


def test_a_long_list_is_cut_into_jobs_with_every_item_once(desk):
    desk.write("list", "".join(f"{number:0100}\n" for number in range(1000)))
    specs = [job["spec"] for job in desk.jobs(submit_file(queue="queue arguments from list"))]
    assert len(specs) == 2
    assert [index for spec in specs for index in Array(spec["array"])] == list(range(1000))
    assert int(desk.run(specs[1], 999)) == 999


def test_arguments(desk):
    assert outputs(desk, PRINT + "arguments = <%s> one \\\"two\\\" 'three'\nqueue") == [
        "<one><\"two\"><'three'>"
    ]
    text = PRINT + "arguments = \"<%s> \"\"two\"\" 'it''s  x' ''\" # c\nqueue"
    assert outputs(desk, text) == ['<"two"><it\'s  x><>']


def test_environment(desk, monkeypatch):
    monkeypatch.setenv("MINE", "here")
    text = (
        "executable = /usr/bin/printenv\narguments = A B MINE\ngetenv = MI*\nenvironment = {}\nqueue x in 1 2"
    )
    assert outputs(desk, text.format("\"A=$(x) B='y z'\"")) == ["1\ny z\nhere", "2\ny z\nhere"]
    assert outputs(desk, text.format("A=$(x);B=y z")) == ["1\ny z\nhere", "2\ny z\nhere"]


def test_includes_and_macros_from_the_command_line(desk):
    desk.write("common", "request_cpus = $(n)\n")
    assert desk.asks(submit_file("include : common", "include ifexist : none"), "n=5") == {"cpu": 5}


def test_a_script_travels_with_the_job(desk):
    desk.write("run.sh", '#!/bin/sh\r\necho "$1" $OMP_NUM_THREADS\r\n')
    spec = desk.spec("executable = run.sh\narguments = $(Process)\nrequest_cpus = 2\nqueue 2")
    (desk.folder / "run.sh").unlink()
    assert desk.run(spec, 1) == "1 2\n"


def test_streams_and_initialdir(desk):
    desk.share()
    desk.write("run1/in", "fed\n")
    text = "executable = /bin/cat\ninitialdir = run$(Process)\ninput = in\noutput = out.$(Cluster)\nqueue 2"
    desk.run(desk.spec(text), 1)
    assert desk.read("run1/out.77") == "fed\n"


def test_file_transfer(desk):
    desk.share()
    desk.write("data/in.txt", "fed\n")
    desk.write("lib/a", "a\n")
    desk.write("run.sh", "#!/bin/sh\ncat in.txt a > new; echo x > moved; echo y > litter\n").chmod(0o755)
    text = "executable = run.sh\ntransfer_input_files = data/in.txt, lib/\n"
    text += 'transfer_output_remaps = "moved=data/m"\n'
    desk.run(desk.spec(text + "transfer_output_files = new, moved\nqueue"))
    assert (desk.read("new"), desk.read("data/m")) == ("fed\na\n", "x\n")
    assert not (desk.folder / "litter").exists()
    desk.run(desk.spec(text + "queue"))
    assert {path.name for path in desk.folder.iterdir()} == {"data", "lib", "run.sh", "job", "new", "litter"}
    assert "absent" in desk.run(desk.spec(text + "transfer_output_files = absent\nqueue"), status=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("+Requirements = Memory > 1", "write `requirements = ...`"),
        ("include command : touch ran", "runs a program"),
        ("include : touch ran |", "runs a program"),
        ("queue x from touch ran |", "runs a program"),
        ("include : job", "limit of 100 includes"),
        ("periodic_remove = true", "no translation"),
        ("request_memroy = 4GB", "did you mean request_memory?"),
        ("requirments = true", "did you mean requirements?"),
        ("request_cpu = 4", "did you mean request_cpus?"),
        ("request_memory = MemoryUsage * 2", "reads MemoryUsage"),
        ("+Flavour = espresso", "text needs quotes"),
        ("+RequestCpus = 2", "built-in"),
        ("requirements = Cpus = 2", "write '=='"),
        ("universe = parallel", "--nodes"),
        ("container_image = x.sif", "registry"),
        ("transfer_input_files = a", "no shared volume"),
        ("output = out # mine", "its own line"),
        ("arguments = $$(Memory)", "no translation"),
        ("arguments = $RANDOM_INTEGER(1,2)", "no translation"),
        ('arguments = "open', "closing double quote"),
        ("arguments = $(a)\na = $(b)\nb = $(a)", "refer to themselves"),
        ("+Batch = $(Cluster)", "not known until the job runs"),
        ("queue 1000000000", "more than 1,000,000"),
        ("queue x in (a", "never closed"),
        ("endif", "has no `if`"),
        ("just words", "is not `name = value`"),
    ],
)
def test_refusal(desk, line, cause):
    message = desk.refusal(submit_file(line))
    assert message.startswith("error: job:2: ")
    assert cause in message
    assert not (desk.folder / "ran").exists()
