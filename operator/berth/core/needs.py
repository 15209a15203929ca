"""What each line needs, as columns by slot, so that the sieve can judge all lines at once."""

import math
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from berth.api.units import CPU, MEMORY
from berth.core.ads import ad_key
from berth.core.limits import Account
from berth.core.lines import Line

K = TypeVar("K", bound=Hashable)

_AMOUNTS = ("cpu", "memory", "size", "priority")
_KINDS = ("user", "family", "purse")


class Purse(NamedTuple):
    """Equal for lines that the limits tell apart only by their cores and memory."""

    accounts: tuple[Account, ...]
    others: tuple[tuple[str, int], ...]
    resources: tuple[str, ...]  # all that it is charged for
    elastic: bool


class Numbering(Generic[K]):
    """Small numbers for the keys in use."""

    def __init__(self) -> None:
        self.numbers: dict[K, int] = {}
        self.keys: dict[int, K] = {}
        self.counts: list[int] = []
        self._free: list[int] = []

    def add(self, key: K) -> int:
        if (number := self.numbers.get(key)) is None:
            if not self._free:
                self._free.append(len(self.counts))
                self.counts.append(0)
            number = self.numbers[key] = self._free.pop()
            self.keys[number] = key
        self.counts[number] += 1
        return number

    def remove(self, number: int) -> None:
        self.counts[number] -= 1
        if not self.counts[number]:
            del self.numbers[self.keys.pop(number)]
            self._free.append(number)


class Needs:
    """Lines are measured only when the sieve is first wanted, which behind a short queue is never."""

    def __init__(self) -> None:
        self.columns = {name: np.empty(0, np.int64) for name in (*_AMOUNTS, *_KINDS)}
        self.walltime = np.empty(0)
        self.users: Numbering[str] = Numbering()
        self.families: Numbering[Hashable] = Numbering()
        self.purses: Numbering[Purse] = Numbering()
        self._unmeasured: dict[int, Line] = {}

    def add(self, line: Line) -> None:
        self._unmeasured[line.slot] = line

    def remove(self, line: Line) -> None:
        if self._unmeasured.pop(line.slot, None) is None:
            user, family, purse = (int(self.columns[name][line.slot]) for name in _KINDS)
            self.users.remove(user)
            self.families.remove(family)
            self.purses.remove(purse)

    def measure(self, slots: int) -> None:
        if len(self.walltime) < slots:
            self.walltime = np.resize(self.walltime, 2 * slots)
            self.columns = {name: np.resize(column, 2 * slots) for name, column in self.columns.items()}
        if not self._unmeasured:
            return
        places, lines = list(self._unmeasured), self._unmeasured.values()
        self.walltime[places] = [line.walltime or math.inf for line in lines]
        for column, values in zip(
            self.columns.values(), zip(*map(self._row, lines), strict=True), strict=True
        ):
            column[places] = values
        self._unmeasured = {}

    def _row(self, line: Line) -> tuple[int, ...]:
        least = line.shape.least.amounts
        return (
            *(least.get(CPU, 0), least.get(MEMORY, 0), line.size, line.shape.queue.priority),
            self.users.add(line.owner.user),
            self.families.add(_family(line)),
            self.purses.add(_purse(line)),
        )


def other_amounts(amounts: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if name not in (CPU, MEMORY)}


def _family(line: Line) -> Hashable:
    """Equal for lines that nodes tell apart only by their cores, memory and walltime."""
    shape = line.shape
    formulas = (test.formula for test in shape.tests if test.formula not in shape.grant_tests)
    return (
        *((each.identity, ad_key(shape.ad, each.job_names)) for each in formulas),
        *other_amounts(shape.least.amounts).items(),
        *shape.reservations,
        shape.demand.exclusive,
        line.size,
    )


def _purse(line: Line) -> Purse:
    limited = {name for account in line.accounts for name in account.limit.most}
    charge = {name: amount for name, amount in line.least_charge.items() if amount and name in limited}
    elastic = line.shape.elastic and bool(limited)
    return Purse(tuple(line.accounts), tuple(other_amounts(charge).items()), tuple(charge), elastic)
