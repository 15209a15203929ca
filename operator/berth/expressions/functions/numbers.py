"""Rounding, powers and durations."""

import math
from collections.abc import Callable

from berth.expressions.functions.conversions import to_integer, to_real
from berth.expressions.functions.table import function, pay_for_items
from berth.expressions.limits import Meter
from berth.expressions.operators import quotient, truncate, wrap
from berth.expressions.values import ERROR, INT_MIN, Special, Value

_NEGLIGIBLE_QUANTUM = 1e-8


def _rounding(name: str, to_whole: Callable[[float], int]) -> None:
    @function(name, 1)
    def apply(meter: Meter, value: Value) -> Value:
        if type(value) is int:
            return value
        real = to_real(meter, value)
        if isinstance(real, Special):
            return ERROR
        return truncate(to_whole(real)) if math.isfinite(real) else INT_MIN


_rounding("floor", math.floor)
_rounding("ceiling", math.ceil)
_rounding("ceil", math.ceil)
_rounding("round", round)


@function("pow", 2)
def _pow(meter: Meter, base: Value, exponent: Value) -> Value:
    real_base, real_exponent = to_real(meter, base), to_real(meter, exponent)
    if isinstance(real_base, Special) or isinstance(real_exponent, Special):
        return ERROR
    power = _real_power(real_base, real_exponent)
    return truncate(power + 0.5) if type(base) is int and type(exponent) is int and exponent >= 0 else power


def _real_power(base: float, exponent: float) -> float:
    """C's pow, which returns an infinity or NaN where Python's raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@function("quantize", 2)
def _quantize(meter: Meter, value: Value, quantum: Value) -> Value:
    real = to_real(meter, value)
    if isinstance(real, Special):
        return ERROR
    if type(quantum) is tuple:
        pay_for_items(meter, quantum)
        for step in quantum:
            size = to_real(meter, step)
            if isinstance(size, Special):
                return ERROR
            if size >= real:
                return step
        quantum = quantum[-1] if quantum else 0
    size = to_real(meter, quantum)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEGLIGIBLE_QUANTUM:
        return value
    if type(value) is int and type(quantum) is int:
        return wrap(quotient(wrap(value + quantum - 1), quantum) * quantum)
    count = real / size
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@function("interval", 1)
def _interval(meter: Meter, value: Value) -> Value:
    total = to_integer(meter, value)
    if isinstance(total, Special):
        return ERROR
    total = wrap(total, 32)
    minutes, seconds = divmod(abs(total), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    digits = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return "-" + digits if total < 0 else digits
