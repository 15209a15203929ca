"""Type tests, and conversions between types."""

import math
import re
from collections.abc import Mapping

from berth.expressions.functions.table import function
from berth.expressions.limits import Meter
from berth.expressions.operators import NUMBERS, truncate, truth
from berth.expressions.values import (
    ERROR,
    UNDEFINED,
    Special,
    Value,
    escape,
    literal,
    quote,
    quote_name,
    real_literal,
)

# What C's strtod reads from the front of a string.
_LEADING_NUMBER = re.compile(
    r"""\s*+ (?P<sign>[-+]?) (?:
        (?P<hex> 0x (?:[0-9a-f]++\.?[0-9a-f]*+ | \.[0-9a-f]++) (?:p[-+]?\d++)? )
      | (?P<decimal> (?:\d++\.?\d*+ | \.\d++) (?:e[-+]?\d++)? | inf | nan ) )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def _type_test(name: str, kind: type) -> None:
    function(name, 1)(lambda meter, value: type(value) is kind)


_type_test("isString", str)
_type_test("isInteger", int)
_type_test("isReal", float)
_type_test("isBoolean", bool)
_type_test("isList", tuple)
function("isClassAd", 1)(lambda meter, value: isinstance(value, Mapping))
function("isUndefined", 1)(lambda meter, value: value is UNDEFINED)
function("isError", 1)(lambda meter, value: value is ERROR)
function("debug", 1)(lambda meter, value: value)

# The parser turns these two into other nodes. They are here for their names and their argument counts.
function("time", 0)(lambda meter: ERROR)
function("ifThenElse", 3)(lambda meter, *arguments: ERROR)


@function("real", 1)
def to_real(meter: Meter, value: Value) -> float | Special:
    if isinstance(value, int | float):
        return float(value)
    if not isinstance(value, str):
        return UNDEFINED if value is UNDEFINED else ERROR
    meter.spend(10 + len(value) // 4)
    number = _LEADING_NUMBER.match(value)
    if number is None:
        return ERROR
    try:
        size = float.fromhex(number["hex"]) if number["hex"] else float(number["decimal"])
    except OverflowError:
        size = math.inf
    return -size if number["sign"] == "-" else size


@function("int", 1)
def to_integer(meter: Meter, value: Value) -> int | Special:
    if isinstance(value, int):
        return int(value)
    real = to_real(meter, value)
    return real if isinstance(real, Special) else truncate(real)


@function("bool", 1)
def _to_boolean(meter: Meter, value: Value) -> Value:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), UNDEFINED)
    return truth(value)


@function("string", 1)
def to_string(meter: Meter, value: Value) -> str | Special:
    return value if isinstance(value, str | Special) else _written(meter, value)


def _written(meter: Meter, value: Value) -> str:
    """HTCondor's spelling, which expressions can see. `literal` has a shorter one, for people."""
    meter.spend(20)
    if isinstance(value, float):
        return real_literal(value, lambda real: f"{real:.15E}" if real else f"{real:.1f}")
    if isinstance(value, str):
        meter.spend(len(value) * (1 if value.isascii() and value.isprintable() else 30))
        return "".join(
            [character if character.isascii() else escape(character) for character in quote(value)]
        )
    if isinstance(value, tuple):
        return "{ " + ",".join([_written(meter, item) for item in value]) + " }"
    if type(value) not in NUMBERS and isinstance(value, Mapping):
        meter.spend(sum(20 + 2 * len(name) for name in value))
        names = sorted(value, key=lambda name: (len(name), name.lower()))
        return (
            "[ "
            + "; ".join([f"{quote_name(name)} = {_written(meter, value[name])}" for name in names])
            + " ]"
        )
    return literal(value)
