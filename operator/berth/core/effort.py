"""Bounds the evaluation done for one user in one pass, so that their expressions delay nobody else.

Work is counted in the language's steps, never timed. It is cut short only where results are kept, so the next
pass takes up where this one stopped.
"""

from collections import Counter
from collections.abc import Collection
from weakref import WeakSet

from berth.core.ads import Bound, JobAd
from berth.core.nodes import Node
from berth.expressions import Value

STEPS_PER_PASS = 1_000_000  # for each user; `Name == "n1"` takes about 45 on each node
STEPS_PER_DIAGNOSIS = 2_000_000
COSTLY_STEPS = 1000  # in one evaluation
_STEPS_TO_BEGIN = 30


class Deferred(Exception):
    """The line whose turn it is must wait for the next pass."""


class Effort:
    def __init__(self) -> None:
        self.deferred = False
        self.spent: Counter[str] = Counter()  # by user, since it was renewed
        self.costly: WeakSet[Bound] = WeakSet()
        self._allowance = STEPS_PER_PASS
        self._user: str | None = None
        self._own: Collection[Bound] = ()

    def renew(self, allowance: int | None = None) -> None:
        self.deferred, self._allowance = False, allowance or STEPS_PER_PASS
        self.spent.clear()
        self.end()

    def begin(self, user: str, own: Collection[Bound]) -> None:
        """Start a turn. The user pays for its `own` expressions, not for those of a holder in its way."""
        self._user, self._own = user, own

    def end(self) -> None:
        """Outside a turn nothing is deferred."""
        self._user, self._own = None, ()

    def step(self, steps: int = _STEPS_TO_BEGIN) -> None:
        """Call it before each piece of work whose result is kept. Raises Deferred."""
        if self._user is not None:
            if self.spent[self._user] > self._allowance:
                self.deferred = True
                raise Deferred
            self.spent[self._user] += steps

    def evaluate(self, bound: Bound, node: Node, ad: JobAd, now: float) -> Value:
        """An expression that a user wrote."""
        value, steps = bound.expression.measure(bound.read(node, ad, now))
        if steps > COSTLY_STEPS:
            self.costly.add(bound)
        if self._user is not None and bound in self._own:
            self.spent[self._user] += steps
        return value
