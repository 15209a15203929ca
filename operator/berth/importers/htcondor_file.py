"""The statements of an HTCondor submit file: assignments, conditions, includes and `queue`."""

import glob
import itertools
import operator
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from berth.importers import values
from berth.importers.errors import SubmitError
from berth.importers.htcondor_macros import Macros, number
from berth.importers.limits import MAX_INCLUDES, MAX_ITEMS, MAX_NESTING
from berth.importers.reading import Directive, Reading
from berth.importers.site import read_file

VERSION = (25, 0, 0)  # what `if version` compares with

ASSIGNMENT = re.compile(r"(\+?[A-Za-z_][A-Za-z0-9_.]*+)\s*+(@?)=(.*)", re.DOTALL)
_KEYWORD = re.compile(r"(queue|if|elif|else|endif|include|error|warning)\b(.*)", re.IGNORECASE | re.DOTALL)
_SOURCE = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_SLICE = re.compile(r"\[(-?\d{1,9})?:(-?\d{1,9})?(?::([1-9]\d{0,8})?)?\]", re.ASCII)
_VERSION = re.compile(r"version *([<>=!]=|[<>]) *(\d{1,4}(?:\.\d{1,4}){0,2})", re.ASCII | re.IGNORECASE)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge, "!=": operator.ne}
_SEPARATOR = re.compile(r"\s++,?\s*+|,\s*+")
_RUNS_A_PROGRAM = "runs a program, which Berth will not do; save its output in a file and name that"

Lines = Iterator[tuple[int, str]]


class Queue(NamedTuple):
    statement: Directive
    repeats: int
    items: list[dict[str, str]]  # the macros that each item sets


def without_comment(text: str) -> str:
    """HTCondor has no trailing comments, but people write them, and after a number their meaning is clear."""
    for match in re.finditer(r'"(?:[^"\\]|\\.)*+"?|(?<!\S)#', text):
        if match[0] == "#":
            return text[: match.start()].rstrip()
    return text


class Statements:
    """Defines the macros as it goes, and stops at each `queue`."""

    def __init__(self, macros: Macros, reading: Reading) -> None:
        self._macros = macros
        self._reading = reading
        self._includes = 0

    def queues(self, text: str, path: str, depth: int = 0) -> Iterator[Queue]:
        lines = _logical_lines(text)
        branches: list[str] = []  # for each open `if`: "on", "waiting" for a true branch, or "done"
        for at, line in lines:
            self._macros.spend(len(line))
            statement = Directive("", "", f"{path}:{at}", line)
            found: Iterator[Queue] = iter(())
            with self._reading.at(statement):
                found = self._statement(statement, lines, branches, depth)
            yield from found
        if branches:
            self._reading.refuse(f"{path}: an `if` has no `endif`")

    def _statement(
        self, statement: Directive, lines: Lines, branches: list[str], depth: int
    ) -> Iterator[Queue]:
        is_on = all(branch == "on" for branch in branches)
        keyword = _KEYWORD.fullmatch(statement.text)
        word, rest = (keyword[1].lower(), keyword[2].strip()) if keyword else ("", "")
        if assignment := ASSIGNMENT.fullmatch(statement.text):
            name, value = assignment[1], assignment[3].strip()
            if assignment[2]:
                value = "\n".join(_until(lines, f"@{value}")[0])
            if is_on:
                self._macros.define(statement._replace(name=re.sub(r"^\+", "MY.", name), value=value))
        elif word in ("if", "elif", "else", "endif"):
            self._branch(word, without_comment(rest), branches)
        elif not is_on:
            pass
        elif word == "queue":
            return iter([self._queue(statement, rest, lines)])
        elif word == "include":
            return self._include(rest, depth)
        elif word == "warning":
            self._reading.warn("says the submit file")
        else:
            raise ValueError(
                "says the submit file" if word else "is not `name = value`, `queue`, `if` or `include`"
            )
        return iter(())

    def _branch(self, word: str, condition: str, branches: list[str]) -> None:
        if word == "if":
            if len(branches) >= MAX_NESTING:
                raise SubmitError(f"the submit file's conditions are nested more than {MAX_NESTING} deep")
            branches.append("waiting" if all(branch == "on" for branch in branches) else "done")
        elif not branches:
            raise ValueError("has no `if`")
        if word in ("else", "endif") and condition:
            raise ValueError("takes nothing after it; for `else if`, write `elif`")
        if word == "endif":
            branches.pop()
        elif branches[-1] != "waiting":
            branches[-1] = "done"
        elif word == "else" or self._holds(condition):
            branches[-1] = "on"

    def _holds(self, condition: str) -> bool:
        is_negated = condition.startswith("!")
        condition = condition.removeprefix("!").strip()
        if test := re.fullmatch(r"defined\s++(.*)", condition, re.IGNORECASE):
            name = test[1]
            return bool(self._macros.expand(name) if "$" in name else self._macros.value(name)) != is_negated
        condition = self._macros.expand(condition).strip()
        if test := _VERSION.fullmatch(condition):
            asked = tuple(map(int, test[2].split(".")))
            return bool(_COMPARISONS[test[1]](VERSION[: len(asked)], asked)) != is_negated
        if condition and not values.is_boolean(condition):
            return bool(number(f"real({condition})")) != is_negated
        return values.boolean(condition or "no") != is_negated

    def _include(self, rest: str, depth: int) -> Iterator[Queue]:
        modifiers, colon, name = rest.partition(":")
        name = self._macros.expand(name).strip()
        if "command" in modifiers.lower() or name.endswith("|"):
            raise ValueError(_RUNS_A_PROGRAM)
        if not colon or modifiers.lower().strip() not in ("", "ifexist"):
            raise ValueError("is not of the form `include : file`")
        self._includes += 1
        if depth >= MAX_NESTING or self._includes > MAX_INCLUDES:
            raise ValueError(f"passes the limit of {MAX_INCLUDES} includes, {MAX_NESTING} deep")
        if modifiers.strip() and not os.path.exists(self._reading.resolve(name)):
            return iter(())
        return self.queues(self._read(name), name, depth + 1)

    def _read(self, name: str) -> str:
        if not os.path.isfile(path := self._reading.resolve(name)):
            raise ValueError("there is no such file")
        text = read_file(path)
        self._macros.spend(len(text))
        return text

    def _queue(self, statement: Directive, rest: str, lines: Lines) -> Queue:
        rest = self._macros.expand(rest)
        source = _SOURCE.search(rest.partition("#")[0])
        if not source:
            return Queue(statement, _repeats(without_comment(rest)), [{}])
        words = rest[: source.start()].replace(",", " ").split()
        names = list(itertools.takewhile(str.isidentifier, reversed(words)))[::-1]
        repeats = _repeats(" ".join(words[: len(words) - len(names)]))
        rows, chosen = self._rows(source[1].lower(), rest[source.end() :].strip(), lines)
        if len(rows[chosen]) > MAX_ITEMS:
            raise ValueError(f"lists more than {MAX_ITEMS:,} items; split the list")
        if not rows[chosen]:
            self._reading.warn("lists no item")
        names = [name.lower() for name in names] or ["item"]
        items = []
        for row, index in enumerate(range(len(rows))[chosen]):
            self._macros.spend(len(rest[: source.start()]) * len(names))
            fields = _SEPARATOR.split(rows[index], len(names) - 1) if names[1:] else [rows[index]]
            named = dict(itertools.zip_longest(names, fields, fillvalue=""))
            items.append({"itemindex": str(index), "row": str(row), **named})
        return Queue(statement, repeats, items)

    def _rows(self, kind: str, rest: str, lines: Lines) -> tuple[list[str], slice]:
        only = re.match(r"(files|dirs)(?!\S)", rest, re.IGNORECASE) if kind == "matching" else None
        rest = rest[only.end() if only else 0 :].lstrip()
        cut = _SLICE.match(rest)
        chosen = slice(*(int(part) if part else None for part in cut.groups())) if cut else slice(None)
        rest = without_comment(rest[cut.end() if cut else 0 :].strip())
        if rest.startswith("(") and rest.endswith(")"):
            rows = [rest[1:-1]]
        elif rest.startswith("("):
            inside, after = _until(lines, ")")
            if without_comment(after):
                raise ValueError("has text after the ) that ends its list")
            rows = [rest[1:], *inside]
        elif kind != "from":
            rows = [rest]
        elif rest.endswith("|"):
            raise ValueError(_RUNS_A_PROGRAM)
        else:
            rows = self._read(rest).split("\n")
        if kind != "from":
            rows = " ".join(rows).replace(",", " ").split()
        rows = [row.strip() for row in rows if row.strip()]
        return self._matching(rows, only[1].lower() if only else "") if kind == "matching" else rows, chosen

    def _matching(self, patterns: list[str], only: str) -> list[str]:
        folder = self._reading.submitter.folder
        found: dict[str, None] = {}
        for pattern in dict.fromkeys(patterns):
            if pattern.count("/") > MAX_NESTING:
                raise ValueError(f"has a pattern more than {MAX_NESTING} folders deep")
            names = sorted(itertools.islice(glob.iglob(pattern, root_dir=folder), 10 * MAX_ITEMS + 1))
            self._macros.spend(100 * len(names))
            if len(names) + len(found) > 10 * MAX_ITEMS:
                raise ValueError(f"matches more than {10 * MAX_ITEMS:,} names")
            for name in names:
                if not only or os.path.isdir(os.path.join(folder, name)) == (only == "dirs"):
                    found[name] = None
        return list(found)


def _repeats(text: str) -> int:
    repeats = number(text) if text.strip() else 1
    if repeats < 0 or repeats % 1:
        raise ValueError("needs a whole number of jobs")
    return int(repeats)


def _logical_lines(text: str) -> Lines:
    """A backslash joins the next line on. Comment lines do not break a join."""
    pieces: list[str] = []
    first = 0
    for at, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if line.startswith("#"):
            continue
        first = first if pieces else at
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).strip():
                yield first, whole
            pieces.clear()


def _until(lines: Lines, end: str) -> tuple[list[str], str]:
    """The lines before the one that starts with `end`, and the rest of that one."""
    inside: list[str] = []
    for _, line in lines:
        if line.startswith(end):
            return inside, line[len(end) :].strip()
        inside.append(line)
    raise ValueError(f"is never closed by a line that starts with {end[:60]}")
