"""Joining, cutting and comparing strings and versions."""

import operator
import re
from collections.abc import Callable, Mapping
from itertools import zip_longest

from berth.expressions.functions.conversions import to_string
from berth.expressions.functions.table import MANY, function, pay_for_items
from berth.expressions.limits import Meter
from berth.expressions.operators import wrap
from berth.expressions.values import ERROR, UNDEFINED, Special, Value, decode, encode

_DIGITS = re.compile(rb"[0-9]*")


@function("size", 1)
def _size(meter: Meter, value: Value) -> Value:
    if isinstance(value, str):
        return len(encode(value))
    if isinstance(value, tuple | Mapping):
        return len(value)
    return UNDEFINED if value is UNDEFINED else ERROR


@function("strcat", 0, MANY)
def _strcat(meter: Meter, *values: Value) -> Value:
    pieces = []
    for value in values:
        piece = to_string(meter, value)
        if isinstance(piece, Special):
            return piece
        pieces.append(piece)
    return decode(encode("".join(pieces)))  # the halves of a cut character become one again


@function("join", 0, MANY)
def _join(meter: Meter, *values: Value) -> Value:
    if 1 <= len(values) <= 2 and type(values[-1]) is tuple:
        pay_for_items(meter, values[-1])
        values = (values[0] if len(values) == 2 else "", *values[-1])
    strings = [to_string(meter, value) for value in values]
    if ERROR in strings:
        return ERROR
    pieces = [piece for piece in strings[1:] if isinstance(piece, str)]
    if not pieces:
        return UNDEFINED if UNDEFINED in strings else ""
    separator = strings[0] if isinstance(strings[0], str) else ""
    meter.spend(len(separator) * len(pieces) // 8)
    first = next((at for at, piece in enumerate(pieces) if piece), 0 if len(pieces) == 1 else len(pieces))
    return decode(encode(separator.join(pieces[first:])))  # nothing follows leading empty strings


def _changing_case(name: str, change: Callable[[bytes], bytes]) -> None:
    @function(name, 1)
    def apply(meter: Meter, value: Value) -> Value:
        text = to_string(meter, value)
        return text if isinstance(text, Special) else decode(change(encode(text)))


_changing_case("toUpper", bytes.upper)
_changing_case("toLower", bytes.lower)


@function("substr", 2, 3)
def _substr(meter: Meter, text: Value, *numbers: Value) -> Value:
    if text is UNDEFINED or UNDEFINED in numbers:
        return UNDEFINED
    bounds = [wrap(number, 32) for number in numbers if type(number) is int]
    if type(text) is not str or len(bounds) < len(numbers):
        return ERROR
    rest = encode(text)[bounds[0] :]
    return decode(rest[: bounds[1]] if len(bounds) == 2 else rest)


def _ordering(name: str, order: Callable[[Meter, bytes, bytes], Value]) -> None:
    @function(name, 2)
    def apply(meter: Meter, left: Value, right: Value) -> Value:
        if left is UNDEFINED or right is UNDEFINED:
            return UNDEFINED
        first, second = to_string(meter, left), to_string(meter, right)
        if isinstance(first, Special) or isinstance(second, Special):
            return ERROR
        return order(meter, encode(first), encode(second))


def _sign(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(meter: Meter, left: bytes, right: bytes) -> int:
    """Byte order, except that runs of digits compare as numbers, and more leading zeros come first."""
    if left == right:
        return 0
    meter.spend(30 + min(len(left), len(right)))
    fork = next(at for at, (one, other) in enumerate(zip_longest(left, right)) if one != other)
    by_byte = _signed_byte(left, fork) - _signed_byte(right, fork)
    start = len(left[:fork].rstrip(b"0123456789"))
    first, second = _digits(left, start), _digits(right, start)
    if not first or not second:
        return by_byte
    zeros, other_zeros = _leading_zeros(first), _leading_zeros(second)
    if zeros or other_zeros:
        return other_zeros - zeros or by_byte
    return len(first) - len(second) or by_byte


def _signed_byte(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 1], signed=True)


def _digits(data: bytes, start: int) -> bytes:
    run = _DIGITS.match(data, start)
    return run[0] if run else b""


def _leading_zeros(digits: bytes) -> int:
    return len(digits) - max(1, len(digits.lstrip(b"0")))


def _version_test(name: str, test: Callable[[int, int], bool]) -> None:
    _ordering(name, lambda meter, left, right: test(_version_order(meter, left, right), 0))


_ordering("strcmp", lambda meter, left, right: _sign(left, right))
_ordering("stricmp", lambda meter, left, right: _sign(left.lower(), right.lower()))
_ordering("versioncmp", _version_order)
_version_test("versionLT", operator.lt)
_version_test("versionLE", operator.le)
_version_test("versionEQ", operator.eq)
_version_test("versionGE", operator.ge)
_version_test("versionGT", operator.gt)


@function("version_in_range", 3)
def _version_in_range(meter: Meter, *values: Value) -> Value:
    if UNDEFINED in values[1:]:
        return UNDEFINED
    strings = [encode(text) for value in values if isinstance(text := to_string(meter, value), str)]
    if len(strings) < len(values):
        return ERROR
    version, lowest, highest = strings
    return _version_order(meter, lowest, version) <= 0 and _version_order(meter, version, highest) <= 0


@function("splitUserName", 1)
def _split_user_name(meter: Meter, text: Value) -> Value:
    return text.partition("@")[::2] if type(text) is str else ERROR


@function("splitSlotName", 1)
def _split_slot_name(meter: Meter, text: Value) -> Value:
    return ("", text) if type(text) is str and "@" not in text else _split_user_name(meter, text)
