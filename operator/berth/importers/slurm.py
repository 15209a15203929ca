"""#SBATCH lines, as sbatch reads them."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from berth.api import units
from berth.api.job import MAX_NODES
from berth.importers import slurm_nodes, values
from berth.importers.directives import Line, Script, directive_lines, not_an_option
from berth.importers.reading import ACCOUNTING, CLIENT, MAIL, TUNING, Directive, Options, Reading, reasons
from berth.importers.request import CORES, FIRST_HOST, INDEX, JOB_ID, Request, late

PREFIX = "#SBATCH"

_SHORT = dict(
    pair.split(":")
    for pair in """A:account a:array b:begin B:extra-node-info C:constraint c:cpus-per-task D:chdir
    d:dependency e:error F:nodefile G:gpus H:hold i:input J:job-name k:no-kill L:licenses M:clusters
    m:distribution N:nodes n:ntasks O:overcommit o:output p:partition Q:quiet q:qos S:core-spec
    s:oversubscribe t:time v:verbose W:wait w:nodelist x:exclude""".split()  # noqa: SIM905
)
_OLD_NAMES = {
    "tasks-per-node": "ntasks-per-node",
    "workdir": "chdir",
    "tasks": "ntasks",
    "share": "oversubscribe",
}
# These take a value only after an equals sign, if at all.
_SWITCHES = frozenset(
    """contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue overcommit oversubscribe
    parsable propagate quiet reboot requeue spread-job test-only use-min-nodes verbose wait""".split()  # noqa: SIM905
)
_HARMLESS = reasons(
    {
        MAIL: "mail-type mail-user",
        ACCOUNTING: "account qos wckey comment acctg-freq profile priority",
        CLIENT: "parsable quiet verbose ignore-pbs",
        TUNING: "cpu-freq gpu-freq mem-bind gpu-bind hint gres-flags switches oversubscribe time-min "
        "use-min-nodes threads-per-core ntasks-per-core wait-all-nodes",
        "a job whose dependency can never be met always ends": "kill-on-invalid-dep",
    }
)
_LONG = frozenset(
    {*_SHORT.values(), *_SWITCHES, *_HARMLESS}
    | set(
        """batch bb bbf cluster-constraint container cores-per-socket cpus-per-gpu deadline delay-boot export
        export-file gid gpus-per-node gpus-per-socket gpus-per-task gres mcs-label mem mem-per-cpu mem-per-gpu
        mincpus network ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode power prefer reservation
        signal sockets-per-node thread-spec tmp uid wrap""".split()  # noqa: SIM905
    )
)
_STATES = {"afterok": "Succeeded", "afternotok": "Failed", "afterany": "Finished"}
_NO_INDEX = "4294967294"  # what Slurm writes for %a outside an array


class _Shape(NamedTuple):
    nodes: int
    tasks: int
    per_node: int


def parse(script: Script, reading: Reading) -> list[Request]:
    lines = directive_lines(script, PREFIX, reading)
    options = Options(reading, [option for line in lines for option in _options(line, reading)])
    request = script.request()
    _policy(options, request, reading)
    shape = _shape(options)
    request.set(nodes=shape.nodes)
    _resources(options, request, shape, reading)
    _placement(options, request, reading)
    request.launch.environment = _exported(options, script, reading)
    request.override(reading.flags)
    if request.nodes != shape.nodes:
        shape = _Shape(request.nodes, request.nodes * shape.per_node, shape.per_node)
    _streams(options, request, reading)
    options.finish({f"--{name}": why for name, why in _HARMLESS.items()}, {f"--{name}" for name in _LONG})
    reading.check()
    request.launch.environment |= _variables(options, request, shape, reading)
    request.has_srun = bool(re.search(r"\bsrun\b", script.text))
    if request.has_srun and shape.tasks > 1:
        reading.warn("srun starts separate copies of a program, and cannot join them into one MPI job")
    return [request]


def _options(line: Line, reading: Reading) -> Iterator[Directive]:
    words = line.words[::-1]
    while words:
        text = word = words.pop()
        if word.startswith("--"):
            spelled, equals, value = word[2:].partition("=")
            name, has_value = _long_name(spelled), bool(equals)
        elif word.startswith("-") and word[1:2] in _SHORT:
            name, value, has_value = _SHORT[word[1]], word[2:], len(word) > 2
            if name in _SWITCHES and has_value:
                words.append(f"-{value}")
                value = ""
        else:
            why = "a job of several components has no translation" if word in ("hetjob", "packjob") else None
            why = why or ("is not an option of sbatch" if word.startswith("-") else not_an_option(word))
            reading.refuse(why, Directive("", "", line.where, word))
            return
        if not has_value and name not in _SWITCHES:
            if words and (name in _LONG or not words[-1].startswith("-")):
                value = words.pop()
                text = f"{word} {value}"
            elif name in _LONG:
                reading.refuse("needs a value", Directive("", "", line.where, word))
                return
        if name == "no-requeue":
            name, value = "requeue", "no"
        yield Directive(f"--{name}", value, line.where, text)


def _long_name(spelled: str) -> str:
    """Like any getopt program, sbatch takes a prefix that fits only one option."""
    if spelled in _LONG or spelled in _OLD_NAMES:
        return _OLD_NAMES.get(spelled, spelled)
    fits = [name for name in _LONG if name.startswith(spelled)]
    return fits[0] if len(fits) == 1 else spelled


def _policy(options: Options, request: Request, reading: Reading) -> None:
    request.name = options.get("--job-name", str) or request.name
    options.get("--array", lambda text: values.set_array(request, text))
    options.get("--dependency", lambda text: _dependencies(text, request, reading))
    request.set(
        walltime=options.get("--time", _time),
        queue=options.get("--partition", lambda text: values.first_queue(reading, text)),
        exclusive=options.get("--exclusive", _exclusive),
        suspend=options.flag("--hold"),
        rerunnable=options.get("--requeue", lambda text: values.boolean(text or "yes")),
        priority=options.get("--nice", lambda text: -values.integer(text or "100")),
    )


def _time(text: str) -> str | None:
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    days, dash, rest = text.rpartition("-")
    parts = rest.split(":")
    if len(parts) > 3:
        raise ValueError("is not a time such as 90, 1:30:00 or 2-12")
    if dash:
        parts = [days, *parts, "0", "0"][:4]
    seconds = values.clock(parts) * (60 if len(parts) == 1 else 1)
    return values.walltime(seconds) if seconds else None


def _exclusive(text: str) -> bool:
    if text:
        raise ValueError("has no translation; plain --exclusive shares the node with nobody")
    return True


def _dependencies(text: str, request: Request, reading: Reading) -> None:
    if "?" in text:
        raise ValueError("has no translation: a Job waits for all of its dependencies")
    for part in text.split(","):
        kind, *jobs = part.split(":") if ":" in part or part == "singleton" else ("afterany", part)
        values.depend(reading, request, _STATES[values.one_of(kind, *_STATES)], jobs)


def _node_range(text: str) -> tuple[int, int]:
    fewest, dash, most = text.partition("-")
    span = values.node_count(fewest), values.count(most if dash else fewest)
    if span[0] > span[1]:
        raise ValueError("runs backwards")
    return span


def _shape(options: Options) -> _Shape:
    """One of the layouts that Slurm could choose: the fewest nodes, with the tasks spread evenly."""
    span = options.get("--nodes", _node_range)
    tasks = options.get("--ntasks", values.count)
    per_node = options.get("--ntasks-per-node", values.count)
    named = options.get("--nodelist", slurm_nodes.hosts) or []
    nodes = span[0] if span else max(len(named), 1)
    if tasks and per_node:
        nodes = max(nodes, math.ceil(tasks / per_node))
        if nodes > (most := min(span[1] if span else nodes, MAX_NODES)):
            options.refuse("--ntasks", f"does not fit on {most} nodes with {per_node} tasks on each")
    if tasks and tasks < nodes:
        options.warn("--ntasks", f"needs only {tasks} of the {nodes} nodes")
        nodes = tasks
    elif span and span[1] > nodes:
        options.warn("--nodes", f"a gang has a fixed size, so the job gets {nodes}")
    if tasks and tasks > 1 and not (span or per_node or named):
        options.warn("--ntasks", "all the tasks go on one node; to spread them, add --nodes")
    if tasks and tasks % nodes:
        options.warn("--ntasks", f"every node gets the same, so {tasks} over {nodes} nodes is rounded up")
    if named and len(named) < nodes:
        options.refuse("--nodelist", "has no translation when the job needs more nodes than it names")
    tasks = tasks or nodes * (per_node or 1)
    return _Shape(nodes, tasks, math.ceil(tasks / nodes))


def _resources(options: Options, request: Request, shape: _Shape, reading: Reading) -> None:
    gpus = _gpus(options, request, shape, reading)
    cores = shape.per_node * (options.get("--cpus-per-task", values.count) or 1)
    cores = max(
        cores,
        gpus * (options.get("--cpus-per-gpu", values.count) or 0),
        options.get("--mincpus", values.count) or 0,
    )
    request.reserve(units.CPU, cores)
    request.reserve(units.DISK, options.get("--tmp", lambda text: values.size(text, units.MIB)))
    options.get("--licenses", lambda text: _licenses(text, request, reading))

    factors = {"--mem": 1, "--mem-per-cpu": cores, "--mem-per-gpu": gpus}
    given = [name for name in factors if name in options]
    if len(given) > 1:
        options.refuse(given[1], f"cannot be given along with {given[0]}")
    for name in given:
        each = options.get(name, lambda text: values.memory(text, units.MIB))
        if not factors[name]:
            options.refuse(name, "the job asks for no GPU")
        elif each == 0:
            request.reservations[units.MEMORY] = "all"
        elif each and name != "--mem" and request.spec.get("exclusive"):
            options.warn(
                name, "an exclusive job has all of its node's cores and GPUs, so it gets all the memory"
            )
            request.requirements.append(
                f"TARGET.TotalMemory >= {math.ceil(each * factors[name] / units.MIB)}"
            )
        elif each:
            request.reserve(units.MEMORY, each * factors[name])


def _gpus(options: Options, request: Request, shape: _Shape, reading: Reading) -> int:
    """Reserves every generic resource, and returns the GPUs on each node."""
    site = reading.site
    counts = [0]

    def generic(entry: str, times: int = 1, over: int = 1) -> None:
        name, *rest = entry.removeprefix("gres/").removeprefix("gres:").split(":")
        number = values.size(rest.pop(), 1) if rest and re.fullmatch(r"\d+[kmgtp]?", rest[-1], re.I) else 1
        if len(rest) > 1 or not name or "" in rest:
            raise ValueError("is not of the form name:type:count")
        number = values.share(reading, number * times, over)
        resource = site.resource(":".join([name, *rest]))
        if not resource and rest:
            if name != "gpu":
                raise ValueError("the site file's resources does not say what this type is")
            request.requirements.append(site.gpu_type(rest[0]))
        resource = resource or site.resource(name) or name
        request.reserve(resource, max(number, int(request.reservations.get(resource, 0))))
        counts.append(number if name == "gpu" else 0)

    def each_of(text: str, prefix: str = "", times: int = 1, over: int = 1) -> None:
        listed = [prefix + entry for entry in text.split(",") if text.lower() != "none"]
        if sum(entry.startswith("gpu") for entry in listed) > 1:
            raise ValueError("GPUs of several types in one job have no translation")
        for entry in listed:
            generic(entry, times, over)

    options.get("--gres", each_of)
    options.get("--gpus-per-node", lambda text: each_of(text, "gpu:"))
    options.get("--gpus-per-task", lambda text: each_of(text, "gpu:", times=shape.per_node))
    options.get("--gpus", lambda text: each_of(text, "gpu:", over=shape.nodes))
    return max(counts)


def _licenses(text: str, request: Request, reading: Reading) -> None:
    if "|" in text:
        raise ValueError("a choice between licenses has no translation")
    for entry in text.split(","):
        name, number = [*re.split(r"[:*]", entry, maxsplit=1), "1"][:2]
        counter = reading.site.resources.get(name) or reading.site.counter(name.partition("@")[0])
        request.reserve(counter, values.share(reading, values.count(number), request.nodes))


def _placement(options: Options, request: Request, reading: Reading) -> None:
    def constraint(text: str) -> str:
        return slurm_nodes.constraint(text, reading.site, request.nodes)

    def hosts(text: str) -> str:
        return values.among_hosts(slurm_nodes.hosts(text))

    clauses = [
        options.get("--constraint", constraint),
        options.get("--nodelist", hosts),
        options.get("--exclude", lambda text: text and f"!({hosts(text)})"),
    ]
    request.requirements += filter(None, clauses)
    request.ranks += filter(None, [options.get("--prefer", constraint)])


def _exported(options: Options, script: Script, reading: Reading) -> dict[str, str]:
    def read(text: str) -> dict[str, str]:
        entries = values.entries(text)
        named = reading.variables(entry for entry in entries if entry.upper() not in ("ALL", "NONE", "NIL"))
        return (reading.whole_environment(script.text) if "ALL" in map(str.upper, entries) else {}) | named

    if "--export" in options:
        return options.get("--export", read) or {}
    copied = reading.variables(reading.variables_like(reading.site.copy_environment))
    passed = copied | reading.flags.launch.environment
    if missed := [name for name in reading.variables_read_by(script.text) if name not in passed]:
        reading.warn(f"sbatch would pass on {', '.join(missed)} from your shell; to do so, use --env")
    return copied


def _task_id(request: Request) -> str:
    """Slurm gives each task of an array a job number of its own, and scripts name files after it."""
    return JOB_ID + INDEX if "array" in request.spec else JOB_ID


def _streams(options: Options, request: Request, reading: Reading) -> None:
    launch, is_array = request.launch, "array" in request.spec
    folder = options.get("--chdir", reading.folder) or reading.submitter.folder
    launch.directory = reading.start_in(folder)
    fixed = {"%": "%", "A": JOB_ID, "j": _task_id(request), "J": _task_id(request), "N": FIRST_HOST}
    fixed |= {"s": "batch", "u": reading.submitter.user, "x": request.name}

    def symbol(match: re.Match[str]) -> str:
        width, letter = min(int(match[1] or 0), 10), match[2]
        if letter == "a":
            return late("BERTH_INDEX", width) if is_array else _NO_INDEX
        return "0".zfill(width) if letter in "nt" else fixed[letter]

    def path(text: str) -> str:
        return text.replace("\\", "") if "\\" in text else re.sub(r"%(\d{0,3})([%AaJjNnstux])", symbol, text)

    def output(text: str) -> str | None:
        return reading.output(path(text), folder)

    default = "slurm-%A_%a.out" if is_array else "slurm-%j.out"
    launch.stdout = options.get("--output", output) if "--output" in options else output(default)
    launch.stderr = options.get("--error", output) if "--error" in options else launch.stdout
    launch.stdin = options.get("--input", lambda text: reading.input(path(text), folder))
    launch.append = (
        options.get("--open-mode", lambda text: values.one_of(text, "append", "truncate")) == "append"
    )


def _variables(options: Options, request: Request, shape: _Shape, reading: Reading) -> dict[str, str]:
    repeat = f"(x{shape.nodes})" if shape.nodes > 1 else ""
    even, extra = divmod(shape.tasks, shape.nodes)
    uneven = ",".join(str(even + (node < extra)) for node in range(shape.nodes))
    found: dict[str, object] = {
        **dict.fromkeys(("JOB_ID", "JOBID"), _task_id(request)),
        **dict.fromkeys(("JOB_NUM_NODES", "NNODES"), shape.nodes),
        **dict.fromkeys(("JOB_NODELIST", "NODELIST"), late("BERTH_HOSTS")),
        **dict.fromkeys(("NODEID", "PROCID", "LOCALID"), 0),
        "JOB_NAME": request.name,
        "JOB_PARTITION": request.spec.get("queue", "default"),
        "JOB_USER": reading.submitter.user,
        "SUBMIT_DIR": reading.submit_folder,
        "CPUS_ON_NODE": CORES,
        "JOB_CPUS_PER_NODE": CORES + repeat,
        "TASKS_PER_NODE": uneven if extra else f"{even}{repeat}",
        "RESTART_COUNT": late("berth_restarts"),
    }
    if "--ntasks" in options or "--ntasks-per-node" in options:
        found |= dict.fromkeys(("NTASKS", "NPROCS"), shape.tasks)
    if "--ntasks-per-node" in options:
        found["NTASKS_PER_NODE"] = shape.per_node
    if units.CPU in reading.flags.reservations:
        found["CPUS_PER_TASK"] = max(request.cores // shape.per_node, 1) if request.cores else CORES
    elif per_task := options.get("--cpus-per-task", values.count):
        found["CPUS_PER_TASK"] = per_task
    if per_core := options.get("--mem-per-cpu", lambda text: values.size(text, units.MIB)):
        found["MEM_PER_CPU"] = per_core // units.MIB
    elif units.MEMORY in request.reservations:
        found["MEM_PER_NODE"] = late("BERTH_MEMORY_MB")
    if gpus := request.reservations.get(reading.site.gpu):
        found["GPUS_ON_NODE"] = gpus
    if array := request.array:
        found |= zip(
            ("ARRAY_TASK_MIN", "ARRAY_TASK_MAX", "ARRAY_TASK_STEP"), values.array_shape(array), strict=True
        )
        found |= {"ARRAY_JOB_ID": JOB_ID, "ARRAY_TASK_ID": INDEX, "ARRAY_TASK_COUNT": len(array)}
    return {f"SLURM_{name}": str(value) for name, value in found.items()} | {"SLURMD_NODENAME": FIRST_HOST}
