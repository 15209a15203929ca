"""Lists kept in strings, such as "a, b, c"."""

import operator
from collections.abc import Callable
from functools import reduce

from berth.expressions.functions.conversions import to_real
from berth.expressions.functions.table import function, special_among
from berth.expressions.limits import Meter
from berth.expressions.operators import truncate
from berth.expressions.values import ERROR, UNDEFINED, Special, Value, decode, encode

DELIMITERS = ", "
_MEMBER_DELIMITERS = ", \t\r\n"

# HTCondor starts its search for a minimum and a maximum from C's FLT_MAX and FLT_MIN.
_FLOAT_MAX = float.fromhex("0x1.fffffep127")
_FLOAT_MIN = float.fromhex("0x1p-126")


def _pieces(meter: Meter, text: str, delimiters: str) -> list[bytes]:
    """What lies between delimiters, empty pieces included."""
    data, marks = encode(text), encode(delimiters)
    if not marks:
        return [data]
    unified = data.translate(bytes.maketrans(marks, marks[:1] * len(marks)))
    meter.spend(10 + 2 * unified.count(marks[:1]))
    return unified.split(marks[:1])


def tokens(meter: Meter, text: str, delimiters: str) -> list[bytes]:
    return [token for piece in _pieces(meter, text, delimiters) if (token := piece.strip())]


@function("split", 1, 2)
def _split(meter: Meter, text: Value, delimiters: Value = ", \t") -> Value:
    if type(text) is not str or type(delimiters) is not str:
        return ERROR
    data, items, at, last_mark = encode(text), [], 0, b""
    for piece in _pieces(meter, text, delimiters):
        meter.spend(4)
        at += len(piece) + 1
        mark = data[at - 1 : at].strip()
        if piece or (mark and mark == last_mark):  # only a repeated visible delimiter makes an empty item
            items.append(decode(piece))
        last_mark = mark or last_mark
    return tuple(items)


@function("stringListSize", 1, 2)
def _size(meter: Meter, text: Value, delimiters: Value = DELIMITERS) -> Value:
    return len(tokens(meter, text, delimiters)) if type(text) is str and type(delimiters) is str else ERROR


def _summary(name: str, summarise: Callable[[list[float]], float], if_empty: Value) -> None:
    @function(name, 1, 2)
    def apply(meter: Meter, text: Value, delimiters: Value = DELIMITERS) -> Value:
        if type(text) is not str or type(delimiters) is not str:
            return ERROR
        items = tokens(meter, text, delimiters)
        meter.spend(10 * len(items))
        numbers = [real for item in items if not isinstance(real := to_real(meter, decode(item)), Special)]
        if len(numbers) < len(items):
            return ERROR
        if not numbers:
            return if_empty
        result = summarise(numbers)
        return result if any(item.strip(b"+-0123456789") for item in items) else truncate(result)


def _sum(numbers: list[float]) -> float:
    return float(reduce(operator.add, numbers, 0.0))  # from Python 3.12, sum() rounds differently from C


_summary("stringListSum", _sum, 0.0)
_summary("stringListAvg", lambda numbers: _sum(numbers) / len(numbers), 0.0)
_summary("stringListMin", lambda numbers: min(_FLOAT_MAX, *numbers), UNDEFINED)
_summary("stringListMax", lambda numbers: max(_FLOAT_MIN, *numbers), UNDEFINED)


def _containment(name: str, test: Callable[[Meter, str, str, str], bool]) -> None:
    """These alone read one undefined string as an empty one."""

    @function(name, 2, 3)
    def apply(meter: Meter, wanted: Value, text: Value, delimiters: Value = UNDEFINED) -> Value:
        first = "" if wanted is UNDEFINED else wanted
        second = "" if text is UNDEFINED else text
        marks = _MEMBER_DELIMITERS if delimiters is UNDEFINED else delimiters
        if type(first) is not str or type(second) is not str or type(marks) is not str:
            return ERROR
        return UNDEFINED if wanted is UNDEFINED and text is UNDEFINED else test(meter, first, second, marks)


def _member(meter: Meter, item: str, text: str, delimiters: str) -> bool:
    return encode(item) in tokens(meter, text, delimiters)


def _member_in_any_case(meter: Meter, item: str, text: str, delimiters: str) -> bool:
    return encode(item).lower() in map(bytes.lower, tokens(meter, text, delimiters))


def _subset(fold: Callable[[bytes], bytes]) -> Callable[[Meter, str, str, str], bool]:
    def test(meter: Meter, part: str, whole: str, delimiters: str) -> bool:
        wanted, offered = (set(map(fold, tokens(meter, text, delimiters))) for text in (part, whole))
        return wanted <= offered if wanted else not part

    return test


_containment("stringListMember", _member)
_containment("stringListIMember", _member_in_any_case)
_containment("stringListSubsetMatch", _subset(bytes))
_containment("stringListISubsetMatch", _subset(bytes.lower))


@function("stringListsIntersect", 2, 3)
def _intersect(meter: Meter, left: Value, right: Value, delimiters: Value = DELIMITERS) -> Value:
    if type(left) is not str or type(right) is not str or type(delimiters) is not str:
        return special_among(left, right, delimiters) or ERROR
    first, second = (set(_pieces(meter, text, delimiters or DELIMITERS)) for text in (left, right))
    return any(first & second)
