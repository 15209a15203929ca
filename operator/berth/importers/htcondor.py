"""HTCondor submit files: what each job that `queue` asks for means."""

import copy
import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from berth import expressions
from berth.api import names, units
from berth.api.fields import nearest
from berth.api.indexes import MAX_TASKS
from berth.expressions.ads import from_old_syntax
from berth.importers import htcondor_launch, values
from berth.importers.directives import Script
from berth.importers.errors import SubmitError
from berth.importers.htcondor_file import ASSIGNMENT, Queue, Statements, without_comment
from berth.importers.htcondor_macros import Macros, NeedsIndex, constant, number, settled
from berth.importers.limits import EXPANSION_PER_ITEM, MAX_ITEMS
from berth.importers.reading import ACCOUNTING, MAIL, TUNING, Directive, Options, Reading, reasons
from berth.importers.request import INDEX, JOB_ID, Request
from berth.kube.errors import one_line

T = TypeVar("T")

_HARMLESS = reasons(
    {
        MAIL: "notification notify_user email_attributes",
        ACCOUNTING: "accounting_group accounting_group_user nice_user description",
        "there is no event log; see `berth jobs` and `berth wait`": "log log_xml submit_event_notes",
        "output is written straight to its file": "stream_output stream_error stream_input",
        "tasks that wait cost nothing": "max_idle",
        TUNING: "image_size copy_to_spool keep_claim_idle job_lease_duration",
    }
)
_TRANSLATED = """allowed_execute_duration allowed_job_duration arguments batch_name concurrency_limits
    container_image docker_image environment error executable getenv hold initialdir input max_materialize
    max_retries output priority rank request_cpus request_disk request_gpus request_memory requirements
    should_transfer_files transfer_executable transfer_input_files transfer_output_files
    transfer_output_remaps universe when_to_transfer_output"""
# Names ignore case, and most have a twin without underscores.
_COMMANDS = {name.replace("_", ""): name for name in (*_TRANSLATED.split(), *_HARMLESS)}
_COMMANDS |= {"iwd": "initialdir", "args": "arguments", "env": "environment", "prio": "priority"}
_COMMANDS |= {"jobbatchname": "batch_name", "userlog": "log", "stdout": "output", "stderr": "error"}
# Commands with no translation, which must not pass for macros even if the file also expands them.
_UNTRANSLATED = re.compile(
    r"(periodic|on_exit|require|cron|deferral|docker|container|transfer|retry|gpus|cuda|vm|ec2|gce|grid)_\w+"
    r"|machine_count|success_exit_code|output_destination|\w*kill_sig\w*|x509\w+|use_\w+_(proxy|services)"
)
_JOB_ATTRIBUTES = {name.lower() for name in (*names.JOB_ATTRIBUTES, *names.NODE_ATTRIBUTES)}
_SLIPS = {"requirements": "requirements", "rank": "rank", "singularityimage": "container_image"}


def parse(script: Script, reading: Reading) -> list[Request]:
    if "array" in reading.flags.spec:
        raise SubmitError("--array cannot be used with a submit file: its `queue` line gives the tasks")
    macros = Macros(reading)
    for argument in script.arguments:
        if not (assignment := ASSIGNMENT.fullmatch(argument)):
            raise SubmitError(f"a submit file takes only NAME=VALUE after it, not {units.shorten(argument)}")
        with reading.at(given := Directive(assignment[1], assignment[3], "command line", argument)):
            macros.define(given)
    reader = _Reader(script, macros, reading)
    for queue in Statements(macros, reading).queues(script.text, script.path):
        with reading.at(queue.statement):
            reader.add(queue)
        reading.check()
    reading.check()
    if not reader.requests:
        raise SubmitError(one_line(f"{script.path}: queues no job"))
    return reader.requests


class _Reader:
    def __init__(self, script: Script, macros: Macros, reading: Reading) -> None:
        self.requests: list[Request] = []
        self._name = posixpath.splitext(script.request().name)[0]
        self._macros = macros
        self._reading = reading
        self._launches = htcondor_launch.Launches(reading)
        self._mentioned = set(re.findall(r"(?:\$\w{0,20}\(|defined +)([\w.]+)", script.text.lower()))
        self._next = 0
        self._shared: list[Directive] | None = None  # the last request's commands, but for those of its task

    def add(self, queue: Queue) -> None:
        if self._next + queue.repeats * len(queue.items) > MAX_TASKS:
            raise ValueError(f"queues more than {MAX_TASKS:,} jobs")
        for item in queue.items if queue.repeats else ():
            indexes = range(self._next, self._next + queue.repeats)
            try:
                self._add(queue, item, indexes, 0)
            except NeedsIndex:
                for step in range(len(indexes)):
                    self._add(queue, item, indexes[step : step + 1], step)
            self._next = indexes.stop

    def _add(self, queue: Queue, item: dict[str, str], indexes: range, step: int) -> None:
        if len(self.requests) >= MAX_ITEMS or (step and queue.repeats > MAX_ITEMS):
            raise ValueError(f"queues more than {MAX_ITEMS:,} jobs that differ by more than $(Process)")
        self._macros.spend(-EXPANSION_PER_ITEM)
        is_one = len(indexes) == 1
        process = str(indexes[0]) if is_one else INDEX
        self._macros.live = {"process": process, "procid": process, "cluster": JOB_ID, "clusterid": JOB_ID}
        self._macros.live["step"] = str(step) if is_one else None if indexes.start else INDEX
        self._macros.live |= {"itemindex": "0", "row": "0", **item}
        try:
            request = self._read(list(self._commands(queue, item)))
        finally:
            self._macros.live = {}
        self._reading.check()
        request.indexes = indexes
        self.requests.append(request)

    def _read(self, commands: list[Directive]) -> Request:
        """The items of a long list mostly differ only in their arguments and files."""
        shared = [each for each in commands if each.name not in htcondor_launch.PER_TASK]
        if shared == self._shared:
            request = copy.copy(self.requests[-1])
            request.launch = copy.copy(request.launch)
            own = (each for each in commands if each.name in htcondor_launch.PER_TASK)
            self._launches.read_task(Options(self._reading, own), request.launch)
            return request
        self._shared = None  # reading may stop half way, with NeedsIndex
        request = self._request(Options(self._reading, commands))
        self._shared = shared
        return request

    def _commands(self, queue: Queue, item: dict[str, str]) -> Iterator[Directive]:
        """Expanded, under their main spellings. An empty value unsets a command."""
        unknown = []
        # Of twins, HTCondor takes the spelling with underscores, so that comes last.
        for key, directive in sorted(self._macros.definitions.items(), key=lambda each: "_" in each[0]):
            self._macros.spend(0)
            if key in item or not directive.value:
                continue
            if name := _command(key):
                value = ""
                with self._reading.at(directive):
                    value = self._macros.expand(directive.value).strip()
                if value:
                    yield directive._replace(
                        name=directive.name if key.startswith("my.") else name, value=value
                    )
            else:
                unknown.append(directive._replace(name=key))
        yield from (
            queue.statement._replace(name=name, value=value)
            for key, value in item.items()
            if value and (name := _command(key))
        )
        # What is neither a known command nor a macro in use may be a command that matters.
        yield from (
            each
            for each in unknown
            if each.name not in self._macros.used and each.name not in self._mentioned
        )

    def _request(self, options: Options) -> Request:
        def plain(name: str, read: Callable[[str], T]) -> T | None:
            return options.get(name, lambda text: read(settled(without_comment(text))))

        request = Request(name=plain("batch_name", lambda text: text.strip('"')) or self._name)
        plain("universe", _universe)
        request.image = plain("container_image", _image) or plain("docker_image", _image)
        request.requirements += filter(None, [plain("requirements", _expression)])
        request.ranks += filter(None, [plain("rank", _expression)])
        limits = [plain(f"allowed_{what}_duration", _whole) for what in ("execute", "job")]
        request.set(
            retries=plain("max_retries", _whole),
            maxParallel=plain("max_materialize", _whole) or None,
            priority=plain("priority", lambda text: int(number(text))),
            suspend=plain("hold", values.boolean),
            walltime=units.format_duration(min(filter(None, limits))) if any(limits) else None,
        )
        cores = plain("request_cpus", _whole) or 1
        request.reserve(units.CPU, cores)
        request.reserve(units.MEMORY, plain("request_memory", lambda text: _size(text, units.MIB, cores)))
        request.reserve(units.DISK, plain("request_disk", lambda text: _size(text, units.KIB, cores)))
        plain("concurrency_limits", lambda text: self._limits(text, request))
        for name in options.left():
            if name.lower().startswith("my."):
                if (value := plain(name, lambda text: _attribute(name[3:], text))) is not None:  # noqa: B023
                    request.attributes[name[3:]] = value
            elif (resource := name.removeprefix("request_")) != name:
                mapped = self._reading.site.resource(resource)
                if (mapped and resource != "gpu") or not _is_slip(resource):
                    request.reserve(mapped or resource, plain(name, _whole))
        self._launches.read(options, request, plain)
        options.finish(_HARMLESS, hint=", and no $(macro) uses it")
        request.override(self._reading.flags)
        return request

    def _limits(self, text: str, request: Request) -> None:
        for entry in text.lower().replace(",", " ").split():
            name, _, amount = entry.partition(":")
            request.reserve(self._reading.site.counter(name), values.count(amount or "1"))


@functools.lru_cache(maxsize=1024)
def _command(key: str) -> str | None:
    if key.startswith(("my.", "request_")) or _UNTRANSLATED.fullmatch(key):
        return _COMMANDS.get(key.replace("_", ""), key)
    return _COMMANDS.get(key.replace("_", ""))


def _is_slip(resource: str) -> bool:
    """request_cpu and request_memroy would otherwise be resources that no node has."""
    return nearest(resource, ("cpus", "cores", "memory", "mem", "disk", "gpus")) is not None


def _universe(text: str) -> None:
    if text.lower() == "parallel":
        raise ValueError("has no translation; `berth submit --nodes N -- COMMAND` runs a command on N nodes")
    values.one_of(text, "vanilla", "docker", "container")


def _image(text: str) -> str:
    image = text.strip('"').removeprefix("docker://")
    if "://" in image or image.startswith(("/", ".")) or image.endswith((".sif", "/")):
        raise ValueError("Kubernetes runs only images from a registry")
    return image


def _expression(text: str) -> str:
    return values.checked(from_old_syntax(text))


def _whole(text: str) -> int:
    value = number(text)
    if value < 0 or value % 1:
        raise ValueError("must be a whole number, and not negative")
    return int(value)


def _size(text: str, bare: int, cores: int) -> float:
    if values.is_size(text):
        return values.size(text, bare)
    if text.lower() == "undefined":
        return 0
    if (value := number(text, {"requestcpus": cores})) < 0:
        raise ValueError("cannot be negative")
    return value * bare


def _attribute(name: str, text: str) -> object:
    if name.lower() in _SLIPS:
        raise ValueError(
            f"would be an attribute that Berth never reads; write `{_SLIPS[name.lower()]} = ...`"
        )
    if name.lower() in _JOB_ATTRIBUTES:
        raise ValueError("is a built-in attribute; use the submit command for it, or another name")
    value = constant(_expression(text))
    if value is expressions.UNDEFINED:
        return None
    items = value if isinstance(value, tuple) else (value,)
    if not all(
        isinstance(item, str | int) or (isinstance(item, float) and abs(item) < 1e308) for item in items
    ):
        raise ValueError("must be a boolean, a number, a string or a list of those")
    return list(value) if isinstance(value, tuple) else value
