"""Slurm's two small languages for choosing nodes: host lists and constraints."""

import itertools
import math
import re

from berth.importers.limits import MAX_HOSTS
from berth.importers.site import Site
from berth.importers.values import checked

_HOST = re.compile(r"(?:[\w.-]|\[[^\[\]]*\])+", re.ASCII)
_FEATURE = re.compile(r"[\w.:=/+-]+|\S", re.ASCII)
_OPERATORS = {"&": " && ", ",": " && ", "|": " || "}
_TOO_MANY = f"names more than {MAX_HOSTS} hosts"
_MAX_PATTERN = 8192


def hosts(text: str) -> list[str]:
    """c-[7,9],gpu[01-03]"""
    if "/" in text:
        raise ValueError("a file of hosts is not read; list them")
    if len(text) > _MAX_PATTERN or _HOST.sub("", text).strip(", "):
        raise ValueError("is not a host list such as c-[7,9],gpu[01-04]")
    names: list[str] = []
    for pattern in _HOST.findall(text):
        pieces = re.split(r"\[(.*?)\]", pattern)
        choices = [_numbers(piece) if at % 2 else [piece] for at, piece in enumerate(pieces)]
        if len(names) + math.prod(map(len, choices)) > MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        names += map("".join, itertools.product(*choices))
    return list(dict.fromkeys(names))


def _numbers(text: str) -> list[str]:
    numbers: list[str] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part, re.ASCII)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not match or not span:
            raise ValueError("brackets must hold numbers and rising ranges, as in [1,5-9]")
        if len(numbers) + len(span) > MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        numbers += [str(number).zfill(len(match[1])) for number in span]
    return numbers


def constraint(text: str, site: Site, nodes: int) -> str:
    """a&(b|c). On one node, the matching OR [a|b] is a plain OR."""
    if "*" in text or ("[" in text and nodes > 1):
        raise ValueError("counts and matching ORs have no translation: every node meets the same requirement")
    parts = []
    operators: list[set[str]] = [set()]  # those seen in each open bracket
    wants_feature = True
    for token in _FEATURE.findall(text):
        if wants_feature and token in ("(", "["):
            operators.append(set())
            parts.append("(")
        elif wants_feature and (token[0].isalnum() or token[0] == "_"):
            parts.append(site.feature(token))
            wants_feature = False
        elif not wants_feature and token in (")", "]") and len(operators) > 1:
            operators.pop()
            parts.append(")")
        elif not wants_feature and token in _OPERATORS:
            operators[-1].add(_OPERATORS[token])
            if len(operators[-1]) > 1:
                raise ValueError("mixes & and |; add parentheses to say which binds first")
            parts.append(_OPERATORS[token])
            wants_feature = True
        else:
            break
    else:
        if not wants_feature and len(operators) == 1:
            return checked("".join(parts))
    raise ValueError("is not a constraint such as a&(b|c)")
