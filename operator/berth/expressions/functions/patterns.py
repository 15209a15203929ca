"""Regular expressions. They run on RE2, whose time is linear in the text, and on bytes, as HTCondor's do."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import re2

from berth.expressions.errors import excerpt
from berth.expressions.functions.stringlists import DELIMITERS, tokens
from berth.expressions.functions.table import function, special_among
from berth.expressions.limits import MAX_PATTERN_SIZE, Meter
from berth.expressions.values import ERROR, UNDEFINED, Value, decode, encode

_PATTERN_MEMORY = 96 * 1024  # bounds the time to compile, and RE2's cache of states
_STEPS_PER_SEARCH = 30
_STEPS_PER_COMPILATION = 300
_LAYOUT = re.compile(rb"(\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?)|\s+|#[^\n]*", re.DOTALL)
_BACKTRACKING = re.compile(r"\(\?(?:[=!>]|<[=!])|\\[1-9]|[*+?]\+")
_GROUP_REFERENCE = re.compile(rb"\\([0-9])")


class PatternError(Exception):
    def __init__(self, reason: str, suggestion: str | None = None) -> None:
        self.reason = reason
        self.suggestion = suggestion


def compile_pattern(pattern: str, options: str) -> Any:
    compiled = _compiled(pattern, "".join([flag for flag in "imsx" if flag in options]))
    if isinstance(compiled, tuple):
        raise PatternError(*compiled)
    return compiled


@lru_cache(maxsize=1024)
def _compiled(pattern: str, flags: str) -> Any:
    """The pattern, or the arguments of its PatternError, so that failures are cached too."""
    source = encode(pattern)
    if "x" in flags:  # RE2 lacks this flag
        source = _LAYOUT.sub(rb"\1", source)
    settings = re2.Options()
    settings.encoding = re2.Options.Encoding.LATIN1
    settings.log_errors = False
    settings.max_mem = _PATTERN_MEMORY
    settings.case_sensitive = "i" not in flags
    settings.dot_nl = "s" in flags
    try:
        compiled = re2.compile(b"(?m)" + source if "m" in flags else source, settings)
    except re2.error as error:
        return excerpt(error.args[0].decode("utf-8", "replace")), _advice(pattern)
    if compiled.programsize > MAX_PATTERN_SIZE:
        return f"it compiles to more than {MAX_PATTERN_SIZE} instructions", "repeat less, or use member()"
    return compiled


def _advice(pattern: str) -> str | None:
    if _BACKTRACKING.search(pattern):
        return "patterns run in linear time, so there is no lookaround, backreference or possessive repeat"
    return "write .* for any text" if pattern.startswith("*") else None


def _prepared(pattern: str, options: str) -> Any:
    """The compiled pattern, or None if it is bad."""
    try:
        return compile_pattern(pattern, options)
    except PatternError:
        return None


def pay_for_compiling(meter: Meter, pattern: Value, options: Value = "") -> None:
    """For a pattern that is not known until now. It pays even if cached, so that results are repeatable."""
    if type(pattern) is str and type(options) is str:
        meter.spend(_STEPS_PER_COMPILATION + 4 * len(pattern))
        compiled = _prepared(pattern, options)
        meter.spend(2 * (MAX_PATTERN_SIZE if compiled is None else compiled.programsize))


def _search(meter: Meter, compiled: Any, data: bytes, start: int = 0) -> Any:
    meter.spend(_STEPS_PER_SEARCH + (len(data) - start) * compiled.programsize // 16 + 4 * compiled.groups)
    return compiled.search(data, start)


def _matches_any(meter: Meter, compiled: Any, items: Iterable[bytes]) -> bool:
    return any(_search(meter, compiled, item) for item in items)


@function("regexp", 2, 3, options_at=2)
def _regexp(meter: Meter, pattern: Value, text: Value, options: Value = "") -> Value:
    if type(pattern) is not str or type(text) is not str or type(options) is not str:
        return special_among(pattern, text, options) or ERROR
    compiled = _prepared(pattern, options)
    return ERROR if compiled is None else _search(meter, compiled, encode(text)) is not None


@function("regexpMember", 2, 3, options_at=2)
def _regexp_member(meter: Meter, pattern: Value, items: Value, options: Value = "") -> Value:
    if type(pattern) is not str or type(items) is not tuple or type(options) is not str:
        return special_among(pattern, items, options) or ERROR
    compiled = _prepared(pattern, options)
    meter.spend(len(items))
    for item in items:
        if type(item) is not str and item is not UNDEFINED:
            return ERROR
        if type(item) is str and compiled is not None and _search(meter, compiled, encode(item)):
            return True
    return UNDEFINED if UNDEFINED in items else False


@function("stringList_regexpMember", 2, 4, options_at=3)
def _string_list_regexp_member(
    meter: Meter, pattern: Value, text: Value, delimiters: Value = DELIMITERS, options: Value = ""
) -> Value:
    if not (type(pattern) is str and type(text) is str and type(delimiters) is str and type(options) is str):
        return ERROR
    compiled = _prepared(pattern, options.lower())
    if compiled is None:
        return ERROR
    items = tokens(meter, text, delimiters)
    return _matches_any(meter, compiled, items) if items else UNDEFINED


def _matches(meter: Meter, compiled: Any, data: bytes, every: bool) -> Iterator[Any]:
    at = 0
    while at <= len(data) and (match := _search(meter, compiled, data, at)):
        yield match
        if not every:
            return
        at = match.end() + (match.start() == match.end())


def _expanded(meter: Meter, match: Any, template: bytes) -> bytes | None:
    """None if the template names a group past the last one that took part."""
    meter.spend(_STEPS_PER_SEARCH + len(template) + 10 * match.re.groups)
    groups = [match[0], *match.groups()]
    while groups[-1] is None:
        groups.pop()
    parts = _GROUP_REFERENCE.split(template)
    numbers = [int(digit) for digit in parts[1::2]]
    if max(numbers, default=0) >= len(groups):
        return None
    meter.spend(len(numbers) * (2 + len(groups[0]) // 8))
    parts[1::2] = [groups[number] or b"" for number in numbers]
    return b"".join(parts)


def _substitution(name: str, implied: str) -> None:
    """Option `f` keeps the text around the matches, and `g` takes every match."""

    @function(name, 3, 4, options_at=3)
    def apply(meter: Meter, pattern: Value, text: Value, template: Value, options: Value = "") -> Value:
        if not (
            type(pattern) is str and type(text) is str and type(template) is str and type(options) is str
        ):
            return special_among(pattern, text, template, options) or ERROR
        compiled = _prepared(pattern, options)
        if compiled is None:
            return ERROR
        data, pieces, at = encode(text), [], 0
        for match in _matches(meter, compiled, data, every="g" in options + implied):
            replacement = _expanded(meter, match, encode(template))
            if replacement is None:
                return ERROR
            pieces += [data[at : match.start()], replacement]
            at = match.end()
        return decode(b"".join([*pieces, data[at:]] if "f" in options + implied else pieces[1::2]))


_substitution("regexps", "")
_substitution("replace", "f")
_substitution("replaceAll", "fg")
