"""ClassAd values as plain Python objects, and how they are written.

Python holds that True == 1 == 1.0, and ClassAds do not (`1 =?= 1.0` is false). So this package tests exact
types, and a cache keyed on values must include their types.
"""

import enum
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from berth.expressions.limits import MAX_DEPTH

INT_MIN, INT_MAX = -(2**63), 2**63 - 1


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    __hash__ = object.__hash__  # Enum's own runs Python code, and callers memoise on values

    def __repr__(self) -> str:
        return self.name


UNDEFINED = Special.UNDEFINED
ERROR = Special.ERROR

Value: TypeAlias = bool | int | float | str | tuple["Value", ...] | Mapping[str, "Value"] | Special

CONSTANTS: dict[str, Value] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
RESERVED = frozenset({*CONSTANTS, "is", "isnt"})
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_NAME = re.compile(NAME)
_ESCAPED = {character: "\\" + letter for letter, character in ESCAPES.items()}


class Record(Mapping[str, Value]):
    """A nested ad, whose names ignore case. Any other mapping, such as a node's labels, respects it."""

    __slots__ = ("_fields",)

    def __init__(self, fields: Iterable[tuple[str, Value]]) -> None:
        self._fields = {name.lower(): (name, value) for name, value in fields}

    def __getitem__(self, name: str) -> Value:
        return self._fields[name.lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._fields.values())

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return hash(frozenset(self._fields))

    def __repr__(self) -> str:
        return f"Record({list(self.items())})"


def to_value(data: object, _depth: int = 0) -> Value:
    """Convert what JSON or YAML gave. Null is undefined; what ClassAds cannot hold is error."""
    if data is None:
        return UNDEFINED
    if isinstance(data, bool | Special):
        return data
    if isinstance(data, int):
        return int(data) if INT_MIN <= data <= INT_MAX else ERROR
    if isinstance(data, float):
        return float(data)
    if isinstance(data, str):
        return str(data)
    if _depth < MAX_DEPTH and isinstance(data, list | tuple):
        return tuple([to_value(item, _depth + 1) for item in data])
    if _depth < MAX_DEPTH and isinstance(data, Mapping):
        return Record([(str(name), to_value(item, _depth + 1)) for name, item in data.items()])
    return ERROR


def is_true(value: Value) -> bool:
    """Whether a requirement with this value is met."""
    return value is True or (isinstance(value, int | float) and value != 0)


def rank_of(value: Value) -> float:
    """The value as a finite rank. What is not a number counts as 0."""
    if not isinstance(value, int | float) or math.isnan(value):
        return 0.0
    return max(-sys.float_info.max, min(float(value), sys.float_info.max))


def is_identifier(name: str) -> bool:
    """Whether an attribute of this name can be written without quotes."""
    return _NAME.fullmatch(name) is not None and name.lower() not in RESERVED


def encode(text: str) -> bytes:
    """HTCondor's strings are bytes: it measures, cuts and orders them as such."""
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def escape(character: str) -> str:
    """A character as a letter escape, or as its bytes in octal."""
    if character in _ESCAPED:
        return _ESCAPED[character]
    stray_byte = "\udc80" <= character <= "\udcff"
    data = encode(character) if stray_byte else character.encode("utf-8", "surrogatepass")
    return "".join([f"\\{byte:03o}" for byte in data])


def quote(text: str, mark: str = '"') -> str:
    """A string literal, on one line, that reads back as `text`."""
    text = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    if not text.isprintable():
        text = "".join([character if character.isprintable() else escape(character) for character in text])
    return mark + text + mark


def quote_name(name: str) -> str:
    return name if is_identifier(name) else quote(name, "'")


def real_literal(number: float, finite: Callable[[float], str] = repr) -> str:
    if math.isfinite(number):
        return finite(number)
    return 'real("NaN")' if math.isnan(number) else 'real("INF")' if number > 0 else 'real("-INF")'


def literal(value: Value) -> str:
    """Source text, on one line, that evaluates to `value`."""
    if isinstance(value, Special):
        return value.value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return real_literal(float(value))
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, tuple):
        return "{" + ", ".join([literal(item) for item in value]) + "}"
    return "[" + "; ".join([f"{quote_name(name)} = {literal(item)}" for name, item in value.items()]) + "]"
