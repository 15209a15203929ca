"""PBS's -l: Torque's `nodes`, whose memory is the whole job's, and `select`, whose memory is each chunk's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from berth.api import units
from berth.importers import values
from berth.importers.reading import ACCOUNTING, TUNING, Directive, Options, Reading, reasons
from berth.importers.request import Request

_SCALES = {"": 1, **values.POWERS}
_UNITS = {
    prefix + unit: scale * width
    for prefix, scale in _SCALES.items()
    for unit, width in (("", 1), ("b", 1), ("w", 8))
}
_HARMLESS = reasons({ACCOUNTING: "qos", TUNING: "nice cpuclock"})
_JOB_WIDE = frozenset({"walltime", "cput", "place"})
_UNEQUAL = "has no translation: every node of a job gets the same request"


class Layout(NamedTuple):
    """What `select` says about each node, besides its resources."""

    processes: int | None = None
    threads: int | None = None


def read(lists: list[Directive], request: Request, reading: Reading) -> Layout:
    options = Options(reading, [resource for each in lists for resource in _resources(each)])
    if "select" in options and "nodes" in options:
        options.refuse("nodes", "cannot be given along with select")
    is_packed = options.get("place", lambda text: _place(text, request))
    layout = options.get("select", lambda text: _select(text, bool(is_packed), request, reading))
    options.get("nodes", lambda text: _nodes(text, request, reading))
    if not layout:
        _cores(options, request, reading)
    _memory(options, request)
    request.set(walltime=options.get("walltime", lambda text: values.walltime(values.clock(text.split(":")))))
    request.reserve(units.DISK, options.get("file", lambda text: _size(text) / request.nodes))
    options.get("naccesspolicy", lambda text: _access(text, request))
    request.requirements += options.each("host", lambda text: values.among_hosts([text]))
    for features in options.each("feature", lambda text: re.split("[:,]", text)):
        request.requirements += map(reading.site.feature, features)
    for name in options.left():
        if resource := reading.site.resource(name):
            total = options.get(name, lambda text: values.share(reading, _size(text), request.nodes))
            request.reserve(resource, total)
    options.finish(_HARMLESS, hint=", and is not among the site file's resources")
    return layout or Layout()


def _resources(option: Directive) -> Iterator[Directive]:
    """People join resources with colons as well as commas, though only `nodes` and `select` hold parts."""
    for entry in filter(None, option.value.split(",")):
        name, _, value = entry.strip().partition("=")
        head, *parts = re.split(r":(?=[A-Za-z_]\w*=)", value)
        inside = [head]
        outside: list[str] = []
        for part in parts:
            key = part.partition("=")[0]
            belongs = {
                "nodes": key in ("ppn", "gpus"),
                "select": key not in _JOB_WIDE,
                "place": key == "group",
            }
            (inside if belongs.get(name) else outside).append(part)
        for text in (f"{name}={':'.join(inside)}", *outside):
            key, _, value = text.partition("=")
            yield Directive(key, value, option.where, f"-l {text}")


def _size(text: str) -> int:
    return values.size(text.lower(), 1, _UNITS)


def _bytes_of_memory(text: str) -> int:
    return values.memory(text.lower(), 1, _UNITS)


def _place(text: str, request: Request) -> bool:
    known = ("free", "pack", "scatter", "vscatter", "shared", "excl", "exclhost")
    words = [values.one_of(word, *known) for word in text.split(":")]
    request.set(exclusive=any(word.startswith("excl") for word in words) or None)
    return "pack" in words


def _access(text: str, request: Request) -> None:
    request.set(exclusive=values.one_of(text, "shared", "singlejob") == "singlejob" or None)


def _nodes(text: str, request: Request, reading: Reading) -> None:
    """2:ppn=4:prop, or n1:ppn=4+n2:ppn=4"""
    groups = [group.split(":") for group in text.split("+")]
    if any(sorted(group[1:]) != sorted(groups[0][1:]) for group in groups):
        raise ValueError(_UNEQUAL)
    heads, parts = [group[0] for group in groups], groups[0][1:]
    if all(head.isdecimal() for head in heads):
        nodes = sum(map(values.count, heads))
    elif any(head.isdecimal() for head in heads):
        raise ValueError(_UNEQUAL)
    elif len(heads) == 1 and heads[0] in reading.site.features:
        nodes, parts = 1, [*heads, *parts]
    elif len(set(heads)) < len(heads) or not all(re.fullmatch(r"[\w.-]+", head) for head in heads):
        raise ValueError("must start with a count of nodes, or name each host once")
    else:
        nodes = len(heads)
        request.requirements.append(values.among_hosts(heads))
    request.set(nodes=values.node_count(str(nodes)))
    for part in filter(None, parts):
        key, equals, value = part.partition("=")
        if key == "ppn":
            request.reserve(units.CPU, values.count(value))
        elif key == "gpus":
            request.reserve(reading.site.gpu, values.amount(value))
        elif key in ("default", "shared", "exclusive_process", "exclusive_thread") and "gpus=" in text:
            reading.warn(f"the GPU mode {key} is dropped: a job has its GPUs to itself")
        elif part in ("excl", "shared"):
            request.set(exclusive=part == "excl" or None)
        elif equals or part.isdecimal():
            raise ValueError(f"{units.shorten(part)} is not a property")
        else:
            request.requirements.append(reading.site.feature(part))


def _select(text: str, is_packed: bool, request: Request, reading: Reading) -> Layout:
    """Each chunk gets a node, unless place=pack puts them all on one."""
    chunks, kinds = 0, set()
    for chunk in text.split("+"):
        parts = chunk.split(":")
        chunks += values.count(parts.pop(0)) if parts[0].isdecimal() else 1
        kinds.add(tuple(sorted(parts)))
    if len(kinds) > 1:
        raise ValueError(_UNEQUAL)
    times = chunks if is_packed else 1
    request.set(nodes=values.node_count(str(chunks // times)))
    asked = {key: value for key, _, value in (part.partition("=") for part in kinds.pop())}
    cores = values.count(asked.pop("ncpus", "1"))
    request.reserve(units.CPU, cores * times)
    threads = values.count(asked.pop("ompthreads")) if "ompthreads" in asked else cores if times > 1 else None
    layout = Layout(values.count(asked.pop("mpiprocs", "1")) * times, threads)
    for key, value in asked.items():
        _chunk_resource(key, value, times, request, reading)
    return layout


def _chunk_resource(key: str, value: str, times: int, request: Request, reading: Reading) -> None:
    site = reading.site
    if key in (*site.ignore, *reading.ignore):
        reading.skip(f"{key}, as --ignore or the site file asks")
    elif key == "mem":
        request.reserve(units.MEMORY, _bytes_of_memory(value) * times)
    elif key in ("host", "vnode"):
        request.requirements.append(values.among_hosts([value]))
    elif resource := site.resource(key):
        request.reserve(resource, _size(value) * times)
    elif f"{key}={value}" in site.features:
        request.requirements.append(site.feature(f"{key}={value}"))
    elif value.lower() in ("true", "false"):
        request.requirements.append(site.feature(key) if values.boolean(value) else f"!({site.feature(key)})")
    else:
        raise ValueError(f"{units.shorten(key)} is not among the site file's resources or features")


def _cores(options: Options, request: Request, reading: Reading) -> None:
    request.reserve(units.CPU, options.get("ppn", values.count))
    for name in ("ncpus", "procs"):
        if name in options and units.CPU in request.reservations:
            options.refuse(name, "gives the cores a second time")
        cores = options.get(name, lambda text: values.share(reading, values.count(text), request.nodes))
        request.reserve(units.CPU, cores)
    if "procs" in options and request.nodes == 1:
        options.warn("procs", "all the processors go on one node; to spread them, use nodes and ppn")
    request.reservations.setdefault(units.CPU, 1)


def _memory(options: Options, request: Request) -> None:
    def on_each_node(whole: str, per_process: str) -> float:
        return max(
            (options.get(whole, _bytes_of_memory) or 0) / request.nodes,
            (options.get(per_process, _bytes_of_memory) or 0) * int(request.reservations.get(units.CPU, 1)),
        )

    in_chunks = units.MEMORY in request.reservations
    if in_chunks and "mem" in options:
        options.refuse("mem", "gives the memory a second time")
    physical, virtual = on_each_node("mem", "pmem"), on_each_node("vmem", "pvmem")
    for name in ("vmem", "pvmem"):
        if name in options:
            is_dropped = physical or in_chunks
            options.warn(
                name, "Berth limits only real memory, " + ("given apart" if is_dropped else "to this")
            )
    if not in_chunks:
        request.reserve(units.MEMORY, physical or virtual)
