"""What a simulated pod would do if it really ran, read from its annotations and its command."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from berth.api import names, units
from berth.api.indexes import parse_ranges
from berth.kube.codec import Json
from berth.sandbox.pod_status import OUT_OF_MEMORY, Exit

RUNTIME = "berth.dev/sim-runtime"
EXIT_CODE = "berth.dev/sim-exit-code"
FAIL_INDEXES = "berth.dev/sim-fail-indexes"
FAIL_RANKS = "berth.dev/sim-fail-ranks"
MEMORY = "berth.dev/sim-memory"

DEFAULT_RUNTIME_SECONDS = 60.0
OUT_OF_MEMORY_SECONDS = 1.0
UNPULLABLE = "unpullable"

_SLEEP = re.compile(r"\bsleep\s+(?:infinity|(\d{1,12}(?:\.\d{1,9})?)([smhd]?))\b")
_SLEEP_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Workload:
    seconds: float  # infinite if it does not end by itself
    outcome: Exit
    starts: bool = True


def workload_of(pod: Json) -> Workload:
    """A pod with a bad annotation fails at once, and its status says why."""
    spec = pod["spec"]
    if any(_image_name(container["image"]) == UNPULLABLE for container in spec["containers"]):
        return Workload(math.inf, Exit.of(0), starts=False)
    try:
        seconds, outcome = _runtime(pod), Exit.of(_exit_code(pod["metadata"]))
        if _outgrows_its_limit(pod):
            seconds, outcome = min(seconds, OUT_OF_MEMORY_SECONDS), OUT_OF_MEMORY
    except ValueError as error:
        return Workload(0, Exit(128, "StartError", str(error)))
    policy = spec["restartPolicy"]
    restarts = policy == "Always" or (policy == "OnFailure" and outcome.code != 0)
    return Workload(math.inf if restarts else seconds, outcome)


def _image_name(image: str) -> str:
    return re.split("[:@]", image.rpartition("/")[2])[0]


def _runtime(pod: Json) -> float:
    stated = _read(pod["metadata"], RUNTIME, units.parse_duration)
    if stated is not None:
        return stated
    container = pod["spec"]["containers"][0]
    sleep = _SLEEP.search(" ".join([*container.get("command", ()), *container.get("args", ())]))
    if not sleep:
        return DEFAULT_RUNTIME_SECONDS
    return float(sleep[1]) * _SLEEP_UNITS[sleep[2]] if sleep[1] else math.inf


def _exit_code(metadata: Json) -> int:
    indexes, ranks = _read(metadata, FAIL_INDEXES, parse_ranges), _read(metadata, FAIL_RANKS, parse_ranges)
    codes = _read(metadata, EXIT_CODE, _exit_codes) or [1 if indexes or ranks else 0]
    index = int(metadata.get("labels", {}).get(names.INDEX_LABEL, 0)) if indexes else 0
    rank = _read(metadata, names.MEMBER_ANNOTATION, int) or 0
    for chosen, number in ((indexes, index), (ranks, rank)):
        if chosen and not any(number in each for each in chosen):
            return 0
    attempt = max(_read(metadata, names.ATTEMPT_ANNOTATION, int) or 1, 1)
    return codes[min(attempt, len(codes)) - 1]


def _outgrows_its_limit(pod: Json) -> bool:
    needed = _read(pod["metadata"], MEMORY, _bytes)
    if needed is None:
        return False
    holders = (pod["spec"]["containers"][0], pod["spec"])
    limits = [holder.get("resources", {}).get("limits", {}).get("memory") for holder in holders]
    return any(needed > _bytes(limit) for limit in limits if limit)


def _read(metadata: Json, annotation: str, parse: Callable[[str], T]) -> T | None:
    text = metadata.get("annotations", {}).get(annotation)
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise ValueError(f"annotation {annotation}: {error}") from error


def _bytes(quantity: str) -> int:
    return units.parse_amount(units.MEMORY, quantity)


def _exit_codes(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) < 256 for word in words):
        raise ValueError("write exit codes from 0 to 255, such as 1 or 1,1,0")
    return [int(word) for word in words]
