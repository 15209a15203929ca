"""What each operator does to values. The rules, odd corners included, are HTCondor's on x86-64."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from berth.expressions.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Special, Value, encode

Binary = Callable[[Any, Any], Value]

NUMBERS = frozenset({bool, int, float})


def wrap(number: int, bits: int = 64) -> int:
    """Two's complement overflow."""
    half = 1 << (bits - 1)
    return (number + half) % (half << 1) - half


def truncate(number: float) -> int:
    """C's cast to a 64-bit integer, which gives the lowest one for whatever does not fit."""
    return int(number) if INT_MIN <= number <= INT_MAX else INT_MIN


def truth(value: Value) -> Value:
    """The value as a condition: a boolean, undefined or error."""
    if type(value) in NUMBERS:
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def mismatch(left: Value, right: Value) -> Special:
    """The result for unusable operands. Error beats undefined, which beats a wrong type."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(compare: Callable[[Any, Any], bool]) -> Binary:
    def apply(left: Any, right: Any) -> Value:
        kind, other = type(left), type(right)
        if kind in NUMBERS and other in NUMBERS:
            return compare(left, right) if kind is other else _compare_mixed(left, right)
        if kind is str and other is str:
            if left.isascii() and right.isascii():
                return compare(left.lower(), right.lower())
            return compare(encode(left).lower(), encode(right).lower())
        return mismatch(left, right)

    def _compare_mixed(left: float, right: float) -> bool:
        return compare(float(left), float(right))  # as C does; Python would compare them exactly

    return apply


def identical(left: Value, right: Value) -> Value:
    if type(left) is type(right) and (type(left) in NUMBERS or type(left) in (str, Special)):
        return left == right
    both_lists = type(left) is tuple and type(right) is tuple
    return ERROR if both_lists or (isinstance(left, Mapping) and isinstance(right, Mapping)) else False


def _distinct(left: Value, right: Value) -> Value:
    return negate(identical(left, right))


def _arithmetic(on_integers: Callable[[int, int], Any], on_reals: Callable[[float, float], Value]) -> Binary:
    def apply(left: Any, right: Any) -> Value:
        kind, other = type(left), type(right)
        if kind not in NUMBERS or other not in NUMBERS:
            return mismatch(left, right)
        if kind is float or other is float:
            real = on_reals(left, right)
            return ERROR if real == math.inf else real  # HTCondor lets minus infinity and NaN through
        result: int = on_integers(left, right)
        return result if type(result) is not int or INT_MIN <= result <= INT_MAX else wrap(result)

    return apply


def quotient(left: int, right: int) -> int:
    """Rounds towards zero."""
    size = abs(left) // abs(right)
    return min(size, INT_MAX) if (left < 0) == (right < 0) else -size


def _divide_integers(left: int, right: int) -> Value:
    return quotient(left, right) if right else ERROR


def _remainder(left: int, right: int) -> Value:
    if not right:
        return ERROR
    size = abs(left) % abs(right)
    return -size if left < 0 else size


def _divide_reals(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _bitwise(combine: Callable[[int, int], int]) -> Binary:
    def apply(left: Value, right: Value) -> Value:
        return combine(left, right) if type(left) is int and type(right) is int else mismatch(left, right)

    return apply


def _shift_right(number: int, places: int) -> int:
    return number >> (places & 63 if number >= 0 else max(0, min(places, 64)))


def _shift_right_unsigned(number: int, places: int) -> int:
    return number >> (places & 63) if number >= 0 else ((number >> 1) & INT_MAX) >> ((places - 1) & 63)


def negate(value: Value) -> Value:
    condition = truth(value)
    return not condition if type(condition) is bool else condition


def _minus(value: Value) -> Value:
    if type(value) is int:
        return wrap(-value)
    return -value if type(value) is float else mismatch(value, value)


def _plus(value: Value) -> Value:
    return value if type(value) in (int, float) else mismatch(value, value)


def _complement(value: Value) -> Value:
    return ~value if type(value) is int else mismatch(value, value)


def subscript(container: Value, index: Value) -> Value:
    if type(container) is tuple and type(index) is int:
        position = wrap(index, 32)
        return container[position] if 0 <= position < len(container) else ERROR
    if type(index) is str and isinstance(container, Mapping):
        return container.get(index, UNDEFINED)
    return mismatch(container, index)


def select(container: Value, name: str) -> Value:
    """`container.name`. On a list it selects from every item."""
    if type(container) is tuple:
        return tuple([select(item, name) for item in container])
    return subscript(container, name)


UNARY: dict[str, Callable[[Value], Value]] = {"!": negate, "-": _minus, "+": _plus, "~": _complement}

BINARY: dict[str, Binary] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": identical,
    "=!=": _distinct,
    "+": _arithmetic(operator.add, operator.add),
    "-": _arithmetic(operator.sub, operator.sub),
    "*": _arithmetic(operator.mul, operator.mul),
    "/": _arithmetic(_divide_integers, _divide_reals),
    "%": _arithmetic(_remainder, lambda left, right: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda number, places: wrap(number << (places & 63))),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}
