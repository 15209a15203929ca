"""The macros of an HTCondor submit file: $(name), $(name:default) and the functions such as $INT()."""

import posixpath
import re
from collections.abc import Mapping

from berth import expressions
from berth.api import units
from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_ARGUMENT_BYTES, MAX_EXPANSION, MAX_NESTING
from berth.importers.reading import Directive, Reading
from berth.importers.request import INDEX, MARK

_START = re.compile(r"\$(\$|[A-Za-z_]{0,20})\(")
_PARENTHESIS = re.compile(r"[()]")
_NAME = re.compile(r"[\w.]+", re.ASCII)
_UNSUPPORTED = re.compile(r"\$|RANDOM_\w+|REAL|STRING|EVAL|SUBSTR|BASENAME|DIRNAME|F[a-z]*")
_FIXED = {"dollar": "$", "islinux": "true", "iswindows": "false", "opsys": "LINUX"}
_COST_OF_A_STEP = 50  # in characters


class NeedsIndex(Exception):
    """$(Process) cannot be left for the pod to fill in, so each job must be read on its own."""


def settled(text: str) -> str:
    """Text that is needed now, before any pod exists."""
    if INDEX in text:
        raise NeedsIndex
    if MARK in text:
        raise ValueError("$(Cluster) is not known until the job runs; use it only in arguments and paths")
    return text


def constant(text: str, known: Mapping[str, expressions.Value] | None = None) -> expressions.Value:
    """The value of an expression that reads nothing but `known`."""
    expression = expressions.parse(text)
    for reference in expression.references:
        if reference.scope == "target" or reference.name not in (known or {}):
            raise ValueError(f"reads {reference.spelling[:60]}, but must be a constant (text needs quotes)")
    return expression.evaluate(known or {}, {}, 0)


def number(text: str, known: Mapping[str, expressions.Value] | None = None) -> float:
    value = constant(text, known)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 2**53:
        raise ValueError(f"{units.shorten(text)} is not a number")
    return value


class Macros:
    def __init__(self, reading: Reading) -> None:
        self.definitions: dict[str, Directive] = {}  # by lower-case name, expanded only when used
        self.live: dict[str, str | None] = {}  # Process, Item and the like; None if it differs by task
        self.used: set[str] = set()
        self._reading = reading
        self._spent = 0

    def define(self, directive: Directive) -> None:
        """A macro's own name in its value means the value before."""
        key = directive.name.lower()
        before = self.definitions.pop(key, None)
        own_name = re.compile(r"\$\(([\w.]{1,200})(?::([^()]{0,200}))?\)")

        def replace(match: re.Match[str]) -> str:
            if match[1].lower() != key:
                return match[0]
            value = (before.value if before else "") or match[2] or ""
            self.spend(len(value))
            return value

        self.definitions[key] = directive._replace(value=_bounded(own_name.sub(replace, directive.value)))

    def value(self, name: str, depth: int = 0) -> str | None:
        key = name.lower()
        self.used.add(key)
        if key in self.live:
            if self.live[key] is None:
                raise NeedsIndex
            return self.live[key]
        if key in self.definitions:
            return self.expand(self.definitions[key].value, depth + 1)
        return _FIXED.get(key)

    def expand(self, text: str, depth: int = 0) -> str:
        self.spend(len(text))
        if "$" not in text:
            return text
        if depth > MAX_NESTING:
            raise ValueError(f"macros refer to themselves, or are nested more than {MAX_NESTING} deep")
        pieces, at = [], 0
        while (start := _START.search(text, at)) and (end := _closing(text, start.end())):
            inside = self.expand(text[start.end() : end], depth + 1)
            result = self._call(start[1], inside, depth)
            pieces += [text[at : start.start()], f"{start[0]}{inside})" if result is None else result]
            self.spend(len(pieces[-1]))
            at = end + 1
        return _bounded("".join([*pieces, text[at:]]))

    def spend(self, characters: int) -> None:
        self._spent += characters + _COST_OF_A_STEP
        if self._spent > MAX_EXPANSION:
            raise SubmitError(f"the submit file's macros expand to more than {MAX_EXPANSION:,} characters")

    def _call(self, function: str, inside: str, depth: int) -> str | None:
        """None for text that only looks like a macro."""
        if function in ("", "ENV"):
            name, colon, default = inside.partition(":")
            if not _NAME.fullmatch(settled(name)):
                return None
            value = self._reading.submitter.environment.get(name) if function else self.value(name, depth)
            if value is None and not colon:
                self._reading.warn(f"${function}({name[:60]}) is not defined, so it is empty")
            return value or default
        if function in ("INT", "CHOICE") or re.fullmatch("F[pdnx]*", function):
            first, *rest = (part.strip() for part in inside.split(","))
            found = self.value(first, depth)
            subject = settled(first if found is None else found)
            if function == "INT":
                return _formatted(int(number(subject)), ",".join(rest) or "%d")
            if function == "CHOICE":
                return self._choice(int(number(subject)), rest, depth)
            return _file_part(subject if found else "", function[1:])
        if _UNSUPPORTED.fullmatch(function):
            raise ValueError(f"${function}() has no translation")
        return None

    def _choice(self, index: int, choices: list[str], depth: int) -> str:
        if len(choices) == 1 and (listed := self.value(choices[0], depth)):
            choices = listed.split(",")
        if not 0 <= index < len(choices):
            raise ValueError(f"$CHOICE() has no item {index}")
        return choices[index].strip()


def _bounded(text: str) -> str:
    if len(text) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"is longer than {MAX_ARGUMENT_BYTES // 1024} KiB once its macros are expanded")
    return text


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for match in _PARENTHESIS.finditer(text, start):
        depth += 1 if match[0] == "(" else -1
        if not depth:
            return match.start()
    return None


def _formatted(value: int, form: str) -> str:
    if not re.fullmatch(r"[^%]*%[-+0]?\d{0,2}(\.\d{1,2})?[dixX][^%]*", form, re.ASCII):
        raise ValueError(f"{units.shorten(form)} is not a format such as %04d")
    return form % value


def _file_part(path: str, letters: str) -> str:
    folder, slash, name = path.rpartition("/")
    stem, extension = posixpath.splitext(name)
    parts = {
        "p": folder + slash,
        "d": "" if "p" in letters else posixpath.basename(folder) + slash,
        "n": stem,
        "x": extension,
    }
    return "".join(part for letter, part in parts.items() if letter in letters) if letters else path
