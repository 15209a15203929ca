"""What a name in the source stands for: an attribute, one of Qube!'s host operands, or a function."""

import difflib
import re

from berth.expressions.errors import ExpressionError, UnsupportedFunctionError, excerpt
from berth.expressions.functions import FUNCTIONS
from berth.expressions.functions.patterns import PatternError, compile_pattern
from berth.expressions.syntax import NOW, Attribute, Call, Choice, Node, Reference, constant_string

_HOST_OPERANDS = [
    f"host.{resource}.{part}" for resource in ("processors", "memory") for part in ("total", "used", "avail")
]
_HOST_EQUIVALENTS = {
    "host.name": "TARGET.Name",
    "host.os": "TARGET.OpSys",
    "host.architecture": "TARGET.Arch",
}

# Valid as a subtraction, but never meant as one.
_MICROARCHITECTURE = re.compile(r"x86(?:-64(?:-v\d)?|_64-v\d)\b", re.IGNORECASE)

_TIME_FUNCTIONS = """
    abstime reltime isabstime isreltime currenttime daytime timezoneoffset formattime splittime
    getyear getmonth getdayofyear getdayofmonth getdayofweek getdays gethours getminutes getseconds
"""
_READS_UNKNOWN = ("reads attributes that cannot be known in advance", "write the expression out")
_UNSUPPORTED = {
    **dict.fromkeys(("eval", "evalineachcontext", "countmatches"), _READS_UNKNOWN),
    **dict.fromkeys(
        ("unparse", "unresolved"), ("reads an attribute's source", "use string() or isUndefined()")
    ),
    "random": ("would make placement unrepeatable", "to spread jobs out, run Berth with --packing spread"),
    **dict.fromkeys(
        ("userhome", "usermap"), ("reads the machine's own files", "use the job's User or Groups")
    ),
    **dict.fromkeys(_TIME_FUNCTIONS.split(), ("needs HTCondor's time types", "use time(), in seconds")),
}


def attribute(text: str, start: int, end: int, scope: str | None, path: list[str]) -> Node:
    if word := _MICROARCHITECTURE.match(text, start):
        raise ExpressionError(text, start, f"{word[0]} without quotes is a subtraction", f'write "{word[0]}"')
    spelling = ".".join(path)
    name = spelling.lower()
    if name == NOW.name:
        return Attribute(start, end, (), NOW)
    if len(path) > 1 and name not in _HOST_OPERANDS:
        if f"{name}.avail" not in _HOST_OPERANDS:
            raise ExpressionError(text, start, f"there is no {excerpt(spelling)}", _host_advice(name))
        name += ".avail"
    return Attribute(start, end, (), Reference(scope, name, None, spelling))


def _host_advice(name: str) -> str:
    if name in _HOST_EQUIVALENTS:
        return f"write {_HOST_EQUIVALENTS[name]}"
    if nearest := difflib.get_close_matches(name, _HOST_OPERANDS, n=1, cutoff=0.75):
        return f"did you mean {nearest[0]}?"
    return (
        "write TARGET.Name for any attribute, or host.processors or host.memory with .total, .used or .avail"
    )


def call(text: str, start: int, end: int, spelling: str, arguments: tuple[Node, ...]) -> Node:
    name = spelling.lower()
    if name not in FUNCTIONS:
        raise _unknown_function(text, start, spelling)
    function = FUNCTIONS[name]
    if not function.fewest <= len(arguments) <= function.most:
        raise ExpressionError(text, start, f"{function.name}() takes {function.arity}, not {len(arguments)}")
    if function.options_at is not None:
        _check_pattern(text, arguments, function.options_at)
    if name == "time":
        return Attribute(start, end, (), NOW)
    if name == "ifthenelse":
        return Choice(start, end, arguments)
    return Call(start, end, arguments, name)


def _unknown_function(text: str, start: int, spelling: str) -> ExpressionError:
    name = spelling.lower()
    if name in _UNSUPPORTED:
        why, advice = _UNSUPPORTED[name]
        return UnsupportedFunctionError(text, start, f"{spelling}() is not supported: it {why}", advice)
    nearest = difflib.get_close_matches(name, FUNCTIONS, n=1)
    guess = f"did you mean {FUNCTIONS[nearest[0]].name}()?" if nearest else None
    return ExpressionError(text, start, f"there is no function {excerpt(spelling)}()", guess)


def _check_pattern(text: str, arguments: tuple[Node, ...], options_at: int) -> None:
    pattern = constant_string(arguments[0])
    options = constant_string(arguments[options_at]) if options_at < len(arguments) else ""
    if pattern is None or options is None:
        return
    try:
        compile_pattern(pattern, options)
    except PatternError as error:
        reason = f"bad regular expression: {error.reason}"
        raise ExpressionError(text, arguments[0].start, reason, error.suggestion) from None
