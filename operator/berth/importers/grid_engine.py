"""#$ lines, as Grid Engine's qsub reads them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from berth import expressions
from berth.api import units
from berth.importers import qsub, values
from berth.importers.directives import Script, directive_lines, qsub_options
from berth.importers.reading import ACCOUNTING, CLIENT, MAIL, TUNING, Directive, Options, Reading, reasons
from berth.importers.request import CORES, FIRST_HOST, HOST, HOST_FILE, INDEX, JOB_ID, SCRATCH, Request, late

PREFIX = "#$"

_ARITY = {
    f"-{name}": number
    for number, names in enumerate(
        (
            "clear cwd h hard notify soft terse V verbose verify",
            "a A ac ar b binding c C ckpt dc dl e hold_jid hold_jid_ad i j js jsv l m M masterq N now o p P "
            "pty q r R S sc shell sync t tc v w wd",
            "pe",
        )
    )
    for name in names.split()
}
_HARMLESS = reasons(
    {
        MAIL: "-m -M",
        ACCOUNTING: "-A -P -js",
        CLIENT: "-terse -verbose -w -shell",
        TUNING: "-binding h_stack s_stack",
        "Berth holds nodes for a waiting job unasked": "-R",
    }
)
_ONE_HOST = dict.fromkeys(("smp", "shm", "openmp", "threads"), "oneHost")
_MEMORY = dict.fromkeys(
    ("h_vmem", "s_vmem", "mem_free", "mf", "virtual_free", "vf", "m_mem_free", "h_rss", "h_data", "mem"),
    "slot",
)
# A small letter counts in thousands.
_UNITS = {letter: 1000**power for power, letter in enumerate("kmgt", 1)}
_UNITS |= {letter.upper(): scale for letter, scale in values.POWERS.items()}
_UNITS |= {f"{letter}{end}": scale for letter, scale in _UNITS.items() for end in "bB"}


def parse(script: Script, reading: Reading) -> list[Request]:
    lines = directive_lines(script, PREFIX, reading, anywhere=True)
    hard, soft = _hard_and_soft(
        option for line in lines for option in qsub_options(line, _ARITY, reading, glued=False)
    )
    options = Options(reading, hard)
    request = script.request()
    _policy(options, request, reading)
    _resources(options, request, reading)
    for wish in soft:
        with reading.at(wish):
            _prefer(wish, request, reading)
    request.interpreter = options.get("-S", qsub.shell) or request.interpreter
    request.launch.environment = qsub.environment(options, request, reading)
    request.override(reading.flags)
    _streams(options, request, reading)
    options.finish(_HARMLESS, _ARITY, ", and the site file gives it no meaning")
    request.launch.environment |= _variables(options, request, reading)
    return [request]


def _hard_and_soft(given: Iterable[Directive]) -> tuple[list[Directive], list[Directive]]:
    """With each resource of -l as a directive of its own."""
    hard: list[Directive] = []
    soft: list[Directive] = []
    requests = hard
    for option in given:
        if option.name == "-clear":
            hard.clear()
            soft.clear()
        elif option.name in ("-hard", "-soft"):
            requests = hard if option.name == "-hard" else soft
        elif option.name == "-l":
            for entry in filter(None, option.value.split(",")):
                name, equals, value = entry.strip().partition("=")
                requests.append(Directive(name, value if equals else "true", option.where, f"-l {entry}"))
        elif option.name == "-cwd":
            hard.append(option._replace(name="-wd", value="."))
        else:
            (requests if option.name == "-q" else hard).append(option)
    return hard, soft


def _policy(options: Options, request: Request, reading: Reading) -> None:
    def queue(text: str) -> str | None:
        name, at, host = text.partition(",")[0].partition("@")
        if "@" in text and ("," in text or host.startswith("@")):
            raise ValueError("host groups and lists of queue instances have no translation")
        if at:
            request.requirements.append(_hosts(host))
        if name in ("*", ""):
            return None
        if re.search(r"[*?\[|!]", name) and name not in reading.site.queues:
            raise ValueError("is a pattern; name one queue, or add it to the site file's queues")
        return values.first_queue(reading, name if at else text)

    request.name = options.get("-N", str) or request.name
    options.get("-t", lambda text: values.set_array(request, text))
    options.each("-hold_jid", lambda text: values.depend(reading, request, "Finished", text.split(",")))
    for name in ("-b", "-now", "-sync", "-pty"):
        options.get(name, lambda text: values.one_of(text, "n", "no"))
    request.set(
        queue=options.get("-q", queue),
        maxParallel=options.get("-tc", values.amount) or None,
        priority=options.get("-p", values.integer),
        rerunnable=options.get("-r", values.boolean) or False,
        suspend=options.flag("-h"),
    )


def _resources(options: Options, request: Request, reading: Reading) -> None:
    site = reading.site
    per = {"slot": 0, "host": 0}
    for name, unit in (_MEMORY | site.memory_resources).items():
        per[unit] = max(per[unit], options.get(name, lambda text: values.memory(text, 1, _UNITS)) or 0)
    request.reservations[units.CPU] = 1
    options.get("-pe", lambda text: _parallel(text, bool(per["slot"]), request, reading))
    request.reserve(units.MEMORY, max(per["slot"] * (request.cores or 1), per["host"]))

    hard_limit, soft_limit = options.get("h_rt", _time), options.get("s_rt", _time)
    if soft_limit:
        options.warn("s_rt", "no SIGUSR1 is sent; the job gets SIGTERM at h_rt, or at this if there is none")
    request.set(walltime=hard_limit or soft_limit)
    for name in ("exclusive", "excl"):
        request.set(exclusive=options.get(name, values.boolean))
    for name in options.left():
        if name.startswith("-") or name in _HARMLESS:
            continue
        if resource := site.resource(name):
            request.reserve(resource, options.get(name, _consumable))
        elif _is_property(options.last(name), reading):
            with reading.at(last := options.directives(name)[-1]):
                request.requirements.append(_property(last, reading))


def _consumable(text: str) -> int:
    return int(values.boolean(text)) if values.is_boolean(text) else values.size(text, 1, _UNITS)


def _time(text: str) -> str | None:
    parts = text.split(":")
    if text.upper() == "INFINITY":
        return None
    if len(parts) not in (1, 3):
        raise ValueError("is neither seconds nor hours:minutes:seconds")
    return values.walltime(values.clock([part or "0" for part in parts]))


def _parallel(text: str, memory_per_slot: bool, request: Request, reading: Reading) -> None:
    pattern, _, slots = text.rpartition(" ")
    known = _ONE_HOST | reading.site.parallel_environments
    rules = {rule for name, rule in known.items() if fnmatchcase(name, pattern[:100])}
    if len(rules) != 1:
        raise ValueError("the site file's parallelEnvironments must say whether this is one host or many")
    rule = rules.pop()
    first, dash, last = slots.partition("-")
    fewest = values.count(first or "1")
    most = values.count(last) if last else None if dash else fewest
    if most and most < fewest:
        raise ValueError("runs backwards")
    if most != fewest and isinstance(rule, str) and not memory_per_slot:
        request.reservations[units.CPU] = f"{fewest}-{most}" if most else f"{fewest}+"
        return
    if most != fewest:
        reading.warn(f"the job gets {fewest} slots: neither hosts nor memory can grow with a range")
    per_host = fewest if isinstance(rule, str) else min(rule, fewest)
    if fewest % per_host:
        raise ValueError(f"needs a multiple of {per_host} slots, which is what each host gives")
    request.set(nodes=values.node_count(str(fewest // per_host)))
    request.reserve(units.CPU, per_host)


def _is_property(resource: Directive, reading: Reading) -> bool:
    """A value of 1 may as well be a count, so it is a boolean only for a feature that the site knows."""
    features = reading.site.features
    return (
        resource.name in ("hostname", "h", "arch", "a")
        or f"{resource.name}={resource.value}" in features
        or resource.value.lower() in ("true", "false")
        or (resource.name in features and values.is_boolean(resource.value))
    )


def _property(resource: Directive, reading: Reading) -> str:
    site = reading.site
    if (pair := f"{resource.name}={resource.value}") in site.features:
        return site.feature(pair)
    if resource.name in ("hostname", "h"):
        return _hosts(resource.value)
    if resource.name in ("arch", "a"):
        match = re.fullmatch(r"(?:lx\d*|linux)-(amd64|x86_64|x64)", resource.value)
        if not match:
            raise ValueError("is not among the site file's features")
        return 'TARGET.Arch == "X86_64"'
    feature = site.feature(resource.name)
    return feature if values.boolean(resource.value) else f"!({feature})"


def _hosts(text: str) -> str:
    """Names and wildcards, joined by Grid Engine's | & ! and parentheses."""

    def clause(match: re.Match[str]) -> str:
        word = match[0]
        if word in ("|", "&"):
            return f" {word * 2} "
        if not re.fullmatch(r"[\w.*?-]+", word, re.ASCII):
            raise ValueError("is not a host name or a pattern with * and ?")
        if not re.search("[*?]", word):
            return f"(TARGET.Name == {expressions.quote(word)})"
        pattern = word.replace(".", r"\.").replace("*", ".*").replace("?", ".")
        return f'regexp({expressions.quote(f"^{pattern}$")}, TARGET.Name, "i")'

    return values.checked(re.sub(r"[|&]|[^|&!()\s]+", clause, text))


def _prefer(wish: Directive, request: Request, reading: Reading) -> None:
    """Grid Engine chooses the host that meets the most soft requests."""
    if wish.name not in ("-q", "exclusive", "excl") and _is_property(wish, reading):
        request.ranks.append(f"({_property(wish, reading)}) =?= true")
    else:
        reading.skip("a soft request need not be met, and only hosts and features become a rank")


def _streams(options: Options, request: Request, reading: Reading) -> None:
    launch, submitter, is_array = request.launch, reading.submitter, "array" in request.spec
    names = {"HOME": submitter.home, "USER": submitter.user, "JOB_ID": JOB_ID, "JOB_NAME": request.name}
    names |= {"HOSTNAME": FIRST_HOST, "TASK_ID": INDEX if is_array else "undefined"}
    folder = options.get("-wd", lambda text: reading.folder(qsub.path(text, names))) or submitter.home
    launch.directory = reading.start_in(folder)

    def stream(letter: str) -> str | None:
        default = f"{request.name.replace('/', '_')}.{letter}{JOB_ID}" + (f".{INDEX}" if is_array else "")

        def output(text: str) -> str | None:
            path = qsub.path(text, names)
            return reading.output(f"{path}/{default}" if qsub.is_folder(path, folder) else path, folder)

        option = f"-{letter}"
        return options.get(option, output) if option in options else reading.output(default, folder)

    launch.stdout, launch.stderr, launch.append = stream("o"), stream("e"), True
    if options.get("-j", values.boolean):
        launch.stderr = launch.stdout
    launch.stdin = options.get("-i", lambda text: reading.input(qsub.path(text, names), folder))


def _variables(options: Options, request: Request, reading: Reading) -> dict[str, str]:
    array, queue = request.array, request.spec.get("queue", "default")
    shape = values.array_shape(array) if array else ("undefined",) * 3
    found = {
        "ENVIRONMENT": "BATCH",
        "JOB_ID": JOB_ID,
        "JOB_NAME": request.name,
        "REQUEST": request.name,
        "QUEUE": queue,
        "NHOSTS": str(request.nodes),
        "NSLOTS": str(request.cores * request.nodes) if request.cores else late("berth_slots"),
        "RESTARTED": late("berth_restarted"),
        "SGE_O_WORKDIR": reading.submit_folder,
        "SGE_O_LOGNAME": reading.submitter.user,
        "SGE_TASK_ID": INDEX if array else "undefined",
        "TMPDIR": SCRATCH,
        "TMP": SCRATCH,
    }
    found |= zip(("SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE"), map(str, shape), strict=True)
    if environment := options.get("-pe", lambda text: text.rpartition(" ")[0]):
        found |= {"PE": environment, "PE_HOSTFILE": HOST_FILE}
        request.host_line = f"{HOST} {request.cores or CORES} {queue}@{HOST} UNDEFINED"
    return found
