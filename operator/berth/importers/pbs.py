"""#PBS lines, as Torque and PBS Professional read them."""

import re
from collections.abc import Iterator

from berth.api import units
from berth.importers import pbs_resources, qsub, values
from berth.importers.directives import Script, directive_lines, qsub_options
from berth.importers.reading import ACCOUNTING, CLIENT, MAIL, Directive, Options, Reading, reasons
from berth.importers.request import CORES, HOST, HOST_FILE, INDEX, JOB_ID, SCRATCH, Request, late

PREFIX = "#PBS"

_ARITY = {f"-{letter}": 1 for letter in "aAbcCdDeFijJkKlLmMNopPqrRStTuvwW"}
_ARITY |= {f"-{letter}": 0 for letter in "fhInVxXz"}
_HARMLESS = reasons(
    {
        MAIL: "-m -M",
        ACCOUNTING: "-A -P",
        CLIENT: "-b -z",
        "tasks that wait cost nothing": "-i",
        "output files are always kept": "-R",
    }
)
_IN_PATHS = ("PBS_JOBID", "PBS_JOBNAME", "PBS_ARRAYID")
_STATES = {"afterok": "Succeeded", "afternotok": "Failed", "afterany": "Finished"}
_STATES |= {f"{kind}array": state for kind, state in _STATES.items()}


def parse(script: Script, reading: Reading) -> list[Request]:
    lines = directive_lines(script, PREFIX, reading, pbs=True)
    given = [option for line in lines for option in qsub_options(line, _ARITY, reading, glued=True)]
    options = Options(reading, [part for option in given for part in _attributes(option)])
    request = script.request()
    _policy(options, request, reading)
    layout = pbs_resources.read(options.directives("-l"), request, reading)
    login_shell = options.get("-S", qsub.shell) or []  # which runs the script, and so honours its #! line
    request.interpreter = request.interpreter or login_shell
    request.launch.environment = qsub.environment(options, request, reading)
    request.override(reading.flags)
    variables = _variables(request, layout, reading)
    _streams(options, request, variables, reading)
    options.finish(_HARMLESS)
    request.launch.environment = variables | request.launch.environment
    return [request]


def _attributes(option: Directive) -> Iterator[Directive]:
    """Each part of -W as a directive of its own. A comma inside `depend` starts no new part."""
    if option.name != "-W":
        yield option
        return
    for part in re.split(r",(?=\w+=)", option.value):
        name, _, value = part.partition("=")
        yield Directive(name, value, option.where, f"-W {part}")


def _policy(options: Options, request: Request, reading: Reading) -> None:
    def dependencies(text: str) -> None:
        for part in text.split(","):
            kind, *jobs = part.replace("[]", "").split(":")
            values.depend(reading, request, _STATES[values.one_of(kind, *_STATES)], jobs or [""])

    def queue(text: str) -> str | None:
        name, _, server = text.partition("@")
        if server:
            reading.warn("the server's name is dropped: the kubeconfig chooses the cluster")
        return values.first_queue(reading, name) if name else None

    if options.flag("-f"):  # in PBS Professional, it only keeps qsub in the foreground
        options.warn("-f", "no job is fault tolerant: the loss of any of its nodes ends the attempt")
    request.name = options.get("-N", str) or request.name
    for name in ("-t", "-J"):
        options.get(name, lambda text: values.set_array(request, text))
    options.each("depend", dependencies)
    request.set(
        queue=options.get("-q", queue),
        priority=options.get("-p", values.integer),
        rerunnable=options.get("-r", values.boolean),
        suspend=options.flag("-h"),
        exclusive=options.flag("-n"),
        maxParallel=options.get("max_run_subjobs", values.count),
    )


def _variables(request: Request, layout: pbs_resources.Layout, reading: Reading) -> dict[str, str]:
    is_array = "array" in request.spec
    cores = str(request.cores or CORES)
    queue = request.spec.get("queue", "default")
    found = {
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_JOBID": f"{JOB_ID}[{INDEX}].berth" if is_array else f"{JOB_ID}.berth",
        "PBS_JOBNAME": request.name,
        "PBS_QUEUE": queue,
        "PBS_O_QUEUE": queue,
        "PBS_O_WORKDIR": reading.submit_folder,
        "PBS_O_LOGNAME": reading.submitter.user,
        "PBS_NODEFILE": HOST_FILE,
        "PBS_NODENUM": "0",
        "PBS_NUM_NODES": str(request.nodes),
        "PBS_NUM_PPN": cores,
        "PBS_NP": str(request.cores * request.nodes) if request.cores else late("berth_slots"),
        "NCPUS": cores,
        "TMPDIR": SCRATCH,
    }
    if home := reading.shared(reading.submitter.home):
        found["PBS_O_HOME"] = home
    if "walltime" in request.spec:
        found["PBS_WALLTIME"] = str(int(units.parse_duration(request.spec["walltime"])))
    if is_array:
        found |= {"PBS_ARRAYID": INDEX, "PBS_ARRAY_INDEX": INDEX, "PBS_ARRAY_ID": f"{JOB_ID}[].berth"}
    if layout.processes:
        found["NCPUS"] = found["OMP_NUM_THREADS"] = str(layout.threads or cores)
    request.host_line, request.host_repeats = HOST, str(layout.processes or cores)
    return found


def _kept(text: str) -> str:
    """The streams that go to the home folder under their default names. With d, none is moved."""
    if not re.fullmatch("n|[oed]+", text):
        raise ValueError("must be n, or some of the letters o, e and d")
    return "" if "d" in text else text


def _streams(options: Options, request: Request, variables: dict[str, str], reading: Reading) -> None:
    launch, submitter = request.launch, reading.submitter
    names = {name: value for name, value in variables.items() if name in _IN_PATHS}
    names |= {"HOME": submitter.home, "USER": submitter.user, "PBS_O_WORKDIR": submitter.folder}
    folder = options.get("-d", lambda text: reading.folder(qsub.path(text, names)))
    launch.directory = reading.start_in(folder or submitter.home)
    base = folder or submitter.folder
    if folder:
        variables["PBS_O_INITDIR"] = folder
    kept = options.get("-k", _kept) or ""
    # Torque adds the index to any name. PBS Professional does so only where it is asked to.
    is_torque_array = "array" in request.spec and "-J" not in options
    suffix = f"-{INDEX}" if is_torque_array else f".{INDEX}" if "array" in request.spec else ""

    def stream(letter: str) -> str | None:
        default = f"{request.name.replace('/', '_')}.{letter}{JOB_ID}{suffix}"

        def output(text: str) -> str | None:
            path = qsub.path(text, names).replace("^array_index^", INDEX)
            if qsub.is_folder(path, base):
                return reading.output(f"{path}/{default}", base)
            return reading.output(path + (suffix if is_torque_array and path != "/dev/null" else ""), base)

        option = f"-{letter}"
        if letter in kept:
            if options.flag(option):
                options.warn(option, "as in PBS, -k overrides this: the file goes to your home")
            return reading.output(default, submitter.home)
        return options.get(option, output) if option in options else reading.output(default, base)

    join = options.get("-j", lambda text: values.one_of(text, "oe", "eo", "n"))
    launch.stdout, launch.stderr = stream("o"), stream("e")
    if join in ("oe", "eo"):
        launch.stdout = launch.stderr = launch.stdout if join == "oe" else launch.stderr
