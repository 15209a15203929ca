"""Quantities, durations and times, as people write them and as whole numbers.

An amount is an integer: millicores for cpu, and bytes or a count for everything else.
"""

import math
import re
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

CPU = "cpu"
MEMORY = "memory"
DISK = "ephemeral-storage"
PODS = "pods"
CORE = 1000
KIB = 2**10
MIB = 2**20

MAX_AMOUNT = 2**60
MAX_QUOTED = 200  # characters of someone else's text in a message
MAX_DURATION = 10 * 365 * 86400

Amounts = dict[str, int]
Written = str | int | float

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_SMALL = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)}
_SCALES: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL, **_SMALL}
_QUANTITY = re.compile(r"\+?((?:\d{1,24}\.?\d{0,24}|\.\d{1,24})(?:[eE][+-]?\d{1,2})?)( ?[A-Za-z]*)", re.ASCII)
_VAST = re.compile(r"\d{25}.*|\d{1,24}[eE]\+?\d{3,}", re.ASCII)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile("".join(rf"(?:(\d{{1,12}}(?:\.\d{{1,9}})?){unit} ?)?" for unit in _SECONDS), re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,6}):([0-5]\d):([0-5]\d)", re.ASCII)


class TooLargeError(ValueError):
    """A quantity that Kubernetes would take."""

    def __init__(self, written: Written) -> None:
        super().__init__(f"{shorten(written)} is too large; the most is 1Ei")


@lru_cache(maxsize=8192, typed=True)
def parse_amount(resource: str, written: Written) -> int:
    """A Kubernetes quantity, rounded up as Kubernetes does. Raises ValueError."""
    match = _QUANTITY.fullmatch(str(written).strip())
    if not match and _VAST.fullmatch(str(written)):
        raise TooLargeError(written)
    if not match:
        example = "2, 0.5 or 500m" if resource == CPU else "2, 512Mi or 8Gi"
        raise ValueError(f"{shorten(written)} is not a quantity; write one such as {example}")
    number, suffix = match.groups()
    if suffix not in _SCALES:
        binary = suffix.strip()[0].upper() + "i"
        fix = f"; write {number}{binary}" if binary in _BINARY and resource != CPU else ""
        raise ValueError(f"{shorten(written)} has a unit that Kubernetes does not know{fix}")
    amount = math.ceil(Fraction(number) * _SCALES[suffix] * (CORE if resource == CPU else 1))
    if amount > MAX_AMOUNT:
        raise TooLargeError(written)
    return amount


def parse_amounts(written: dict[str, Written] | None) -> Amounts:
    """Anyone may make a pod that asks for more than there could be, so that counts as the most."""
    amounts = {}
    for resource, value in (written or {}).items():
        try:
            amounts[resource] = parse_amount(resource, value)
        except TooLargeError:
            amounts[resource] = MAX_AMOUNT
    return amounts


def shared(amounts: Amounts) -> Amounts:
    """One dict for the many pods or nodes that have these amounts. Nobody may change it."""
    return _shared(tuple(amounts.items()))


@lru_cache(maxsize=4096)
def _shared(items: tuple[tuple[str, int], ...]) -> Amounts:
    return dict(items)


def format_amount(resource: str, amount: int) -> str:
    """The exact quantity, as Kubernetes reads it."""
    if resource == CPU:
        return f"{amount}m" if amount % CORE else str(amount // CORE)
    for suffix, scale in reversed(_BINARY.items()):
        if amount and amount % scale == 0 and (scale >= MIB or resource in (MEMORY, DISK)):
            return f"{amount // scale}{suffix}"
    return str(amount)


def describe_amount(resource: str, amount: int) -> str:
    """A rounded amount with its unit, for messages."""
    if resource == CPU:
        return f"{amount / CORE:g} {'core' if amount == CORE else 'cores'}"
    for suffix, scale in reversed(_BINARY.items()):
        if amount >= scale >= MIB:
            return f"{round(amount / scale, 2):g}{suffix} {resource}"
    return f"{amount} {resource}"


class Span(NamedTuple):
    """A reservation: at least `low`, and as much as is free up to `high`."""

    low: int
    high: int


UNBOUNDED = MAX_AMOUNT
ALL = Span(0, UNBOUNDED)


def parse_span(resource: str, written: Written) -> Span:
    """`4`; for cpu also `2+` and `2-8`; for cpu and memory also `all`. Raises ValueError."""
    text = str(written).strip()
    if text.lower() == "all" and resource in (CPU, MEMORY):
        return ALL
    if resource != CPU:
        amount = parse_amount(resource, text)
        return Span(amount, amount)
    low, dash, high = text.partition("-")
    if text.endswith("+"):
        span = Span(parse_amount(CPU, text[:-1]), UNBOUNDED)
    elif low and dash and not low.endswith("e"):
        span = Span(parse_amount(CPU, low), parse_amount(CPU, high))
    else:
        span = Span(parse_amount(CPU, text), parse_amount(CPU, text))
    if span.low == 0:
        raise ValueError("a job needs more than 0 cores; the least is 1m")
    if span.low > span.high:
        raise ValueError(f"{shorten(written)} runs backwards; write {high}-{low}")
    return span


@lru_cache(maxsize=1024, typed=True)
def parse_duration(written: Written) -> float:
    """Seconds, from `1h30m`, `2d` or `[days-]hours:minutes:seconds`. Raises ValueError."""
    text = str(written).strip()
    if text == "0":
        return 0
    match = _DURATION.fullmatch(text) or _CLOCK.fullmatch(text)
    if not text or not match:
        # A bare number is minutes to Slurm and seconds to the others.
        fix = f"{text}s or {text}m" if text.isdecimal() and len(text) < 12 else "such as 90s, 1h30m or 2d"
        raise ValueError(f"{shorten(written)} is not a duration; write it with a unit, {fix}")
    seconds = sum(
        float(part or 0) * scale for part, scale in zip(match.groups(), _SECONDS.values(), strict=True)
    )
    if seconds > MAX_DURATION:
        raise ValueError(f"{shorten(written)} is longer than ten years")
    return seconds if seconds % 1 else int(seconds)


def format_duration(seconds: float) -> str:
    """Whole seconds, in the form that `parse_duration` reads."""
    hours, rest = divmod(int(seconds), 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def parse_time(text: str) -> float:
    """Seconds since the epoch, from RFC 3339. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{shorten(text)} is not a time; write one such as 2030-01-01T08:00:00Z") from None
    if moment.tzinfo is None:
        raise ValueError(f"{shorten(text)} has no time zone; add Z or an offset such as +02:00")
    return moment.timestamp()


@lru_cache(maxsize=256)
def _format_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


_LAST_SECOND = int(datetime(9999, 12, 31, tzinfo=UTC).timestamp())


def format_time(seconds: float) -> str:
    return _format_second(int(min(seconds, _LAST_SECOND)))


def shorten(value: object, width: int = 60) -> str:
    """A user's value, quoted and bounded, for a message."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")
