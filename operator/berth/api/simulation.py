"""The annotations that say what a job would do if it ran. The simulator and the sandbox both obey them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self, TypeVar

from berth.api import names, units
from berth.api.fields import Manifest
from berth.api.indexes import parse_ranges

START = names.SIMULATION_PREFIX + "start"  # on a snapshot's ConfigMap: when it was taken
SUBMIT = names.SIMULATION_PREFIX + "submit"
RUNTIME = names.SIMULATION_PREFIX + "runtime"
EXIT_CODE = names.SIMULATION_PREFIX + "exit-code"
FAIL_INDEXES = names.SIMULATION_PREFIX + "fail-indexes"
FAIL_RANKS = names.SIMULATION_PREFIX + "fail-ranks"
MEMORY = names.SIMULATION_PREFIX + "memory"
JOB_ANNOTATIONS = (SUBMIT, RUNTIME, EXIT_CODE, FAIL_INDEXES, FAIL_RANKS, MEMORY)

DEFAULT_RUNTIME_SECONDS = 60
OUT_OF_MEMORY_SECONDS = 1

T = TypeVar("T")


class Behaviour(NamedTuple):
    seconds: float | None = None
    memory: int | None = None
    exit_codes: list[int] | None = None  # by attempt; the last one repeats
    fail_indexes: list[range] | None = None
    fail_ranks: list[range] | None = None

    @classmethod
    def of(cls, annotations: Mapping[str, object]) -> Self:
        """Raises ValueError."""
        return cls(
            read_annotation(annotations, RUNTIME, units.parse_duration),
            read_annotation(annotations, MEMORY, lambda text: units.parse_amount(units.MEMORY, text)),
            read_annotation(annotations, EXIT_CODE, _exit_codes),
            read_annotation(annotations, FAIL_INDEXES, parse_ranges),
            read_annotation(annotations, FAIL_RANKS, parse_ranges),
        )

    def exit_code(self, index: int, rank: int, attempt: int) -> int:
        for chosen, number in ((self.fail_indexes, index), (self.fail_ranks, rank)):
            if chosen and not any(number in each for each in chosen):
                return 0
        codes = self.exit_codes or [1 if self.fail_indexes or self.fail_ranks else 0]
        return codes[min(max(attempt, 1), len(codes)) - 1]

    def outgrows(self, memory_limit: int | None) -> bool:
        return bool(self.memory and memory_limit and self.memory > memory_limit)


def read_annotation(annotations: Mapping[str, object], name: str, parse: Callable[[str], T]) -> T | None:
    written = annotations.get(name)
    try:
        return None if written is None else parse(str(written))
    except ValueError as error:
        raise ValueError(f"annotation {name}: {error}") from error


def memory_limit_of(spec: Manifest) -> int | None:
    """What the first container of a pod may use."""
    holders = (spec["containers"][0], spec)
    limits = (((holder.get("resources") or {}).get("limits") or {}).get(units.MEMORY) for holder in holders)
    return min((units.parse_amount(units.MEMORY, limit) for limit in limits if limit), default=None)


def _exit_codes(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and len(word) < 4 and int(word) < 256 for word in words):
        raise ValueError("write exit codes from 0 to 255, such as 1 or 1,1,0")
    return [int(word) for word in words]
