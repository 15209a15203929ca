"""Whole ads, as HTCondor's tools print them or as JSON and YAML hold them."""

import re
from collections.abc import Callable, Iterator, Mapping

from berth.errors import BerthError
from berth.expressions.errors import ExpressionError, UnsupportedFunctionError, excerpt
from berth.expressions.expression import Expression, parse
from berth.expressions.lexer import Token, tokenize
from berth.expressions.values import ERROR, NAME, Value, to_value

Attributes = dict[str, Value | Expression]
Warn = Callable[[str], None]

_COMMENTS = r"(?:\s++|#[^\n]*+|//[^\n]*+|/\*.*?\*/)*+"
_BRACKETED = re.compile(rf"{_COMMENTS}(?=\[(?!\s*[{{\"]))", re.DOTALL)
_ASSIGNMENT = re.compile(rf"[ \t]*({NAME}(?:\.{NAME})*)[ \t]*=")
_LINES = re.compile(_COMMENTS + _ASSIGNMENT.pattern, re.DOTALL)
_PLAIN_BACKSLASH = re.compile(r'\\(?!"(?!\s*$))')
_JSON_EXPRESSION = re.compile(r"/Expr\((.*)\)/", re.DOTALL)
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_HOST_RESOURCES = {"processors": "Cpus", "memory": "Memory"}


class AdError(BerthError):
    """A file that does not hold one ad."""


def from_old_syntax(expression: str) -> str:
    """In `Name = value` lines and in submit files, a backslash escapes only a quote."""
    return _PLAIN_BACKSLASH.sub(r"\\\\", expression)


def is_classad_text(text: str) -> bool:
    return bool(_BRACKETED.match(text) or _LINES.match(text))


def ad_from_text(text: str, source: str, warn: Warn) -> Attributes:
    """`[ a = 1; b = 2 ]`, or one `Name = expression` on each line."""
    start = _BRACKETED.match(text)
    try:
        fields = list(_bracketed(text, start.end()) if start else _lines(text))
    except ExpressionError as error:
        raise AdError(f"{source}:{error.line}: {error.explanation}") from None
    return _with_host_operands(
        {name.lower(): _parsed(body, f"{source}:{line}: {name}", warn) for name, body, line in fields}
    )


def ad_from_data(data: object, source: str, warn: Warn) -> Attributes:
    """Strings stay strings, except `/Expr(...)/`, which is how HTCondor's JSON holds an expression."""
    if isinstance(data, list) and len(data) == 1:  # as `condor_status -json` prints
        data = data[0]
    if not isinstance(data, Mapping):
        raise AdError(f"{source}: expected one ad: a mapping, 'Name = value' lines, or [ Name = value; ... ]")
    ad: Attributes = {}
    for key, item in data.items():
        name = str(key)
        if name.lower() in ad:
            raise AdError(f"{source}: {excerpt(name)!r} is given twice; names ignore case")
        body = _JSON_EXPRESSION.fullmatch(item) if isinstance(item, str) else None
        ad[name.lower()] = _parsed(body[1], f"{source}: {name}", warn) if body else to_value(item)
    return _with_host_operands(ad)


def _parsed(body: str, where: str, warn: Warn) -> Value | Expression:
    try:
        return parse(body.strip())
    except UnsupportedFunctionError as error:
        # Real machine ads have a few, which most expressions never read.
        warn(f"{where} counts as error: {error.reason}")
        return ERROR
    except ExpressionError as error:
        raise AdError(f"{where}: {error.explanation}\n{error.pointer()}") from None


def _lines(text: str) -> Iterator[tuple[str, str, int]]:
    earlier: set[str] = set()  # names above the latest blank line, which is what parts HTCondor's ads
    latest: set[str] = set()
    offset = 0
    for number, line in enumerate(text.split("\n"), 1):
        assignment = _ASSIGNMENT.match(line)
        if assignment and assignment[1].lower() in earlier:
            raise ExpressionError(text, offset, f"{assignment[1]} is given twice", "put one ad in a file")
        if assignment:
            latest.add(assignment[1].lower())
            yield assignment[1], from_old_syntax(line[assignment.end() :]), number
        elif not line.strip():
            earlier.update(latest)
            latest.clear()
        elif not line.lstrip().startswith(("#", "//")):
            raise ExpressionError(text, offset, "expected 'Name = expression'")
        offset += len(line) + 1


def _bracketed(text: str, start: int) -> Iterator[tuple[str, str, int]]:
    """Cuts the ad at its own semicolons, so the limits apply to each attribute and not to the whole."""
    line, counted = 1, 0
    for name, *rest in _statements(text, start):
        if name.kind not in ("name", "quoted") or len(rest) < 2 or rest[0][:2] != ("symbol", "="):
            raise ExpressionError(text, name.start, "expected 'Name = expression'")
        line, counted = line + text.count("\n", counted, name.start), name.start
        yield name.text, text[rest[1].start : rest[-1].end], line


def _statements(text: str, start: int) -> Iterator[list[Token]]:
    tokens, depth = tokenize(text, start + 1), 1
    statement: list[Token] = []
    while depth and (token := next(tokens)).kind != "end":
        symbol = token.text if token.kind == "symbol" else ""
        depth += _NESTING.get(symbol, 0)
        if depth and (depth, symbol) != (1, ";"):
            statement.append(token)
        elif statement:
            yield statement
            statement = []
    if depth:
        raise ExpressionError(text, start, "this ad's brackets are never closed")
    if (extra := next(tokens)).kind != "end":
        raise ExpressionError(text, extra.start, "text after the ad's closing ']'", "put one ad in a file")


def _with_host_operands(ad: Attributes) -> Attributes:
    """Qube!'s operands, unless given: from a `host` record, or else from HTCondor's names for the same."""
    for resource, free in _HOST_RESOURCES.items():
        formulas = {"total": f"MY.Total{free}", "avail": f"MY.{free}", "used": f"MY.Total{free} - MY.{free}"}
        for part, formula in formulas.items():
            if "host" in ad and isinstance(ad["host"], Mapping):
                formula = f'MY.host["{resource}"]["{part}"]'
            elif free.lower() not in ad and f"total{free.lower()}" not in ad:
                continue
            ad.setdefault(f"host.{resource}.{part}", parse(formula))
    return ad
