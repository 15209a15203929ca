"""Spellings that several dialects share. Each reader raises ValueError with the cause."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction

from berth import expressions
from berth.api import units
from berth.api.indexes import Array
from berth.api.job import MAX_NODES
from berth.importers.limits import MAX_HOSTS
from berth.importers.reading import Reading
from berth.importers.request import Request

POWERS = {letter: 1024**power for power, letter in enumerate("kmgtp", 1)}
_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,9})?|\.\d{1,9}) *([A-Za-z]*)", re.ASCII)
_ENTRY = re.compile(r"""(?:'[^']*'|"[^"]*"|[^,])+""")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?\d{1,9}", text, re.ASCII):
        raise ValueError(f"{units.shorten(text)} is not a whole number")
    return int(text)


def amount(text: str) -> int:
    if integer(text) < 0:
        raise ValueError("cannot be negative")
    return int(text)


def count(text: str) -> int:
    if integer(text) < 1:
        raise ValueError("must be at least 1")
    return int(text)


def node_count(text: str) -> int:
    if count(text) > MAX_NODES:
        raise ValueError(f"the most is {MAX_NODES} nodes")
    return int(text)


def is_boolean(text: str) -> bool:
    return text.lower() in _TRUTH


def boolean(text: str) -> bool:
    if not is_boolean(text):
        raise ValueError(f"{units.shorten(text)} is neither yes nor no")
    return _TRUTH[text.lower()]


def one_of(text: str, *choices: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"has no translation; Berth takes {', '.join(choices)}")
    return text.lower()


def is_size(text: str) -> bool:
    return bool(_SIZE.fullmatch(text))


def size(text: str, bare: int, scales: Mapping[str, int] | None = None) -> int:
    """Bytes. Unless `scales` says otherwise, k, kb and kib are 1024 in either case, and so on up."""
    match = _SIZE.fullmatch(text)
    scale = None
    if match and scales:
        scale = scales.get(match[2]) if match[2] else bare
    elif match:
        unit = match[2].lower()
        scale = {"": bare, "b": 1}.get(unit) or (POWERS.get(unit[0]) if unit[1:] in ("", "b", "ib") else None)
    if not match or not scale:
        raise ValueError(f"{units.shorten(text)} is not a size such as 500M or 4G")
    if (total := math.ceil(Fraction(match[1]) * scale)) > units.MAX_AMOUNT:
        raise ValueError("is too large")
    return total


def memory(text: str, bare: int, scales: Mapping[str, int] | None = None) -> int:
    total = size(text, bare, scales)
    if 0 < total < units.MIB:
        raise ValueError(f"is only {total} bytes; add a unit such as M or G")
    return total


def walltime(seconds: int) -> str:
    if not 0 < seconds <= units.MAX_DURATION:
        raise ValueError("must be between a second and ten years")
    return units.format_duration(seconds)


def clock(parts: list[str]) -> int:
    """Seconds, from [[[days,] hours,] minutes,] seconds."""
    if len(parts) > 4 or not all(re.fullmatch(r"\d{1,10}", part, re.ASCII) for part in parts):
        raise ValueError("is not a time such as 1:30:00")
    return sum(int(part) * scale for part, scale in zip(reversed(parts), (1, 60, 3600, 86400), strict=False))


def set_array(request: Request, text: str) -> None:
    """0-99:2%10, with or without brackets."""
    indexes, percent, most = text.replace("[", "").replace("]", "").partition("%")
    Array(indexes)
    request.set(array=indexes, maxParallel=(amount(most) or None) if percent else None)


def array_shape(array: Array) -> tuple[int, int, int]:
    """The first index, the last, and the first step."""
    first, last = array.index_at(0), array.index_at(len(array) - 1)
    return first, last, array.index_at(1) - first if len(array) > 1 else 1


def entries(text: str) -> list[str]:
    """a=1,b='x,y' as its two parts, without the quotes."""
    parts = (_QUOTED.sub(lambda match: match[1] or match[2] or "", part) for part in _ENTRY.findall(text))
    return [part.lstrip() for part in parts if part.strip()]


def among_hosts(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    if not 0 < len(unique) <= MAX_HOSTS or not all(unique):
        raise ValueError(f"must name between 1 and {MAX_HOSTS} hosts")
    return checked(f"TARGET.Name in {{{', '.join(map(expressions.quote, unique))}}}")


def checked(expression: str) -> str:
    expressions.parse(expression)
    return expression


def first_queue(reading: Reading, text: str) -> str:
    first, *others = text.split(",")
    if not first:
        raise ValueError("needs a queue's name")
    if others:
        reading.warn("a Job has one queue, so it goes to the first")
    return reading.site.queue(first)


def depend(reading: Reading, request: Request, state: str, jobs: Iterable[str]) -> None:
    for job in jobs:
        if not re.fullmatch(r"[\w.-]{1,253}", job, re.ASCII):
            raise ValueError(f"{units.shorten(job)} is not a job's name; patterns and variables are not read")
        if job.partition(".")[0].isdecimal():
            reading.warn(f"{job} is taken as a Job's name; Berth has no job numbers")
        request.after.append((job, state))


def share(reading: Reading, total: int, nodes: int) -> int:
    """Each node's part of an amount for the whole job."""
    if total % nodes:
        reading.warn(f"every node gets the same, so {total} over {nodes} nodes is rounded up")
    return math.ceil(total / nodes)
