"""Membership, comparison and arithmetic over lists."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from berth.expressions.functions.conversions import to_string
from berth.expressions.functions.stringlists import tokens
from berth.expressions.functions.table import function, pay_for_items, special_among
from berth.expressions.limits import Meter
from berth.expressions.operators import BINARY, NUMBERS, Binary, identical, mismatch
from berth.expressions.values import ERROR, UNDEFINED, Value, encode

_COMPARISONS = {
    **{symbol: BINARY[symbol] for symbol in ("<", "<=", "==", "!=", ">=", ">")},
    "is": BINARY["=?="],
    "isnt": BINARY["=!="],
}


def _pay_for_comparing(meter: Meter, value: Value, items: tuple[Value, ...]) -> None:
    meter.spend(len(items) * (len(value) // (32 if value.isascii() else 2) if type(value) is str else 0))
    pay_for_items(meter, items)


def _search(meter: Meter, equal: Binary, item: Value, items: Value) -> Value:
    if type(items) is not tuple or isinstance(item, tuple | Mapping):
        return ERROR
    _pay_for_comparing(meter, item, items)
    return any(equal(candidate, item) is True for candidate in items)


@function("member", 2)
def _member(meter: Meter, item: Value, items: Value) -> Value:
    if item is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    return ERROR if item is ERROR else _search(meter, BINARY["=="], item, items)


@function("identicalMember", 2)
def _identical_member(meter: Meter, item: Value, items: Value) -> Value:
    return UNDEFINED if items is UNDEFINED else _search(meter, identical, item, items)


def is_in(meter: Meter, item: Value, items: Value) -> Value:
    """Qube!'s `in`, over a list or a string with commas. Like `==`, it ignores case."""
    if special := special_among(item, items):
        return special
    if type(items) is not str:
        return _member(meter, item, items)
    if type(item) not in (str, int, bool):
        return ERROR
    wanted = encode(str(to_string(meter, item))).lower()
    return any(token.lower() == wanted for token in tokens(meter, items, ","))


def _comparing_each(name: str, decisive: bool) -> None:
    @function(name, 3)
    def apply(meter: Meter, symbol: Value, items: Value, value: Value) -> Value:
        if type(symbol) is not str or symbol not in _COMPARISONS:
            return mismatch(symbol, symbol)
        if type(items) is not tuple:
            return mismatch(items, items)
        _pay_for_comparing(meter, value, items)
        for item in items:
            result = _COMPARISONS[symbol](item, value)
            if result is UNDEFINED:
                return False
            if result is decisive or result is ERROR:
                return result
        return not decisive


_comparing_each("anyCompare", decisive=True)
_comparing_each("allCompare", decisive=False)


def _summary(name: str, summarise: Callable[[list[Value]], Value], if_empty: Value) -> None:
    @function(name, 1)
    def apply(meter: Meter, items: Value) -> Value:
        if type(items) is not tuple:
            return mismatch(items, items)
        meter.spend(6 * len(items))
        numbers = [item for item in items if item is not UNDEFINED]
        if any(type(number) not in NUMBERS for number in numbers):
            return ERROR
        return summarise(numbers) if numbers else if_empty


def _sum(numbers: list[Value]) -> Value:
    return reduce(BINARY["+"], numbers)


def _extreme(beats: Binary) -> Callable[[list[Value]], Value]:
    def better(best: Any, number: Any) -> Value:
        winner = number if beats(number, best) else best
        return float(winner) if type(best) is float or type(number) is float else int(winner)

    return lambda numbers: reduce(better, numbers)


_summary("sum", _sum, 0)
_summary("avg", lambda numbers: BINARY["/"](_sum(numbers), float(len(numbers))), 0)
_summary("min", _extreme(BINARY["<"]), UNDEFINED)
_summary("max", _extreme(BINARY[">"]), UNDEFINED)
