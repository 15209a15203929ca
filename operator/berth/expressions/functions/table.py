"""The table of functions by name, with what the parser checks and what a call costs."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from berth.expressions.limits import MAX_DEPTH, LimitExceeded, Meter
from berth.expressions.values import ERROR, UNDEFINED, Special, Value

MANY = sys.maxsize
SCALARS = frozenset({bool, int, float, str, Special})

_STEPS_PER_ITEM = 4
_CHARACTERS_PER_STEP = 32


class Function(NamedTuple):
    name: str
    fewest: int
    most: int
    apply: Callable[..., Value]  # takes the meter, then the arguments
    options_at: int | None  # for a function whose first argument is a pattern, where its options are

    @property
    def arity(self) -> str:
        count = str(self.fewest) if self.fewest == self.most else f"{self.fewest} to {self.most}"
        return f"{count} argument{'' if count == '1' else 's'}"


FUNCTIONS: dict[str, Function] = {}

_Body = TypeVar("_Body", bound=Callable[..., Value])


def function(
    name: str, fewest: int, most: int | None = None, options_at: int | None = None
) -> Callable[[_Body], _Body]:
    def register(body: _Body) -> _Body:
        FUNCTIONS[name.lower()] = Function(name, fewest, most or fewest, body, options_at)
        return body

    return register


def special_among(*values: Value) -> Special | None:
    """Error if any value is, or else undefined if any is."""
    return ERROR if ERROR in values else UNDEFINED if UNDEFINED in values else None


def pay_for_text(meter: Meter, text: str) -> None:
    """For a pass over a string that runs in C."""
    meter.spend(len(text) // _CHARACTERS_PER_STEP if text.isascii() else len(text) // 2)


def pay_for_items(meter: Meter, values: Iterable[Value], depth: int = 0) -> None:
    """For a pass, in Python, over values and everything inside them."""
    if depth > MAX_DEPTH:
        raise LimitExceeded
    for value in values:
        meter.spend(_STEPS_PER_ITEM)
        if type(value) is str:
            if len(value) >= _CHARACTERS_PER_STEP:
                pay_for_text(meter, value)
        elif type(value) is tuple:
            pay_for_items(meter, value, depth + 1)
        elif type(value) not in SCALARS and isinstance(value, Mapping):
            pay_for_items(meter, value, depth + 1)
            pay_for_items(meter, value.values(), depth + 1)
