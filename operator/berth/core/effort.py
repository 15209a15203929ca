"""Bounds the evaluation that one user's expressions may do in one pass, so that they delay nobody else.

Work is counted in the language's steps, never timed. A line that runs out is passed over, and its results are
kept, so the next pass takes up where this one stopped.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache

from berth.core.ads import GRANT_ATTRIBUTES, Bound, JobAd, typed
from berth.core.nodes import Node
from berth.expressions import NOW, Value, is_true
from berth.expressions.compiler import Code, Compiler
from berth.expressions.limits import MAX_STEPS, LimitExceeded, Meter
from berth.expressions.parser import parse_tree

COSTLY_STEPS = 300  # an evaluation above this is costly; `Memory > 4096` takes about 40
COSTLY_STEPS_PER_PASS = 100_000  # for each user
STEPS_PER_PASS = 3_000_000  # for each user; past it, no ordinary expression is begun on many nodes
_STEPS_TO_BEGIN = 25
_COSTLY_RESULTS = 100_000


class Deferred(Exception):
    """The line whose turn it is must wait for the next pass."""


class Effort:
    def __init__(self) -> None:
        self.deferred = False
        self._steps: Counter[str] = Counter()
        self._costly_steps: Counter[str] = Counter()
        self._user = ""
        self._own: Collection[Bound] = ()

    def renew(self) -> None:
        self.deferred, self._own = False, ()
        self._steps.clear()
        self._costly_steps.clear()

    def begin(self, user: str, own: Collection[Bound]) -> None:
        """Start a turn. Only its `own` expressions can defer it, not those of a holder that it must spare."""
        self._user, self._own = user, own

    def spend(self, steps: int) -> None:
        self._steps[self._user] += steps

    def spend_costly(self, steps: int) -> None:
        self._costly_steps[self._user] += steps

    def check(self, whole: Bound, *, costly: bool) -> None:
        """Raises Deferred."""
        spent, most = (self._costly_steps, COSTLY_STEPS_PER_PASS) if costly else (self._steps, STEPS_PER_PASS)
        if spent[self._user] > most and whole in self._own:
            self.deferred = True
            raise Deferred


@lru_cache(maxsize=64)
def _code(text: str) -> Code:
    return Compiler().compile(parse_tree(text))


class Metered:
    """A job's own expression, or a clause of it, for jobs that differ at most in what they are granted."""

    def __init__(self, part: Bound, whole: Bound, ad: JobAd, effort: Effort) -> None:
        self._part, self._whole, self._effort = part, whole, effort
        self._code = _code(part.expression.text)
        self._unmetered_steps = _STEPS_TO_BEGIN + len(part.expression.text)
        of_node = {each for each in part.node_references if each.scope or each.name not in ad}
        self._varying = [
            at
            for at, each in enumerate(part.expression.references)
            if each in of_node or each.name in GRANT_ATTRIBUTES or each.name == NOW.name
        ]
        self._costly: dict[Hashable, Value] = {}

    def check(self) -> None:
        self._effort.check(self._whole, costly=False)

    def value(self, node: Node, ad: JobAd, now: float) -> Value:
        if self._costly:
            now -= now % 60  # or one that reads the time would start again each second
        values = self._part.read(node, ad, now)
        if self._costly and (key := self._key(values)) in self._costly:
            return self._costly[key]
        if self._costly:
            self._effort.check(self._whole, costly=True)
        steps, result = self._steps(values), self._part.expression.compute(values)
        if steps <= COSTLY_STEPS and not self._costly:
            self._effort.spend(steps)
            return result
        if len(self._costly) >= _COSTLY_RESULTS:
            self._costly.clear()
        self._costly[self._key(values)] = result
        self._effort.spend_costly(steps)
        return result

    def holds(self, node: Node, ad: JobAd, now: float) -> bool:
        return is_true(self.value(node, ad, now))

    def _key(self, values: Sequence[Value]) -> Hashable:
        return tuple([typed(values[at]) for at in self._varying])

    def _steps(self, values: Sequence[Value]) -> int:
        meter = Meter(MAX_STEPS)
        try:
            self._code(values, meter)
        except (LimitExceeded, UnicodeEncodeError):
            meter.steps = 0
        return self._unmetered_steps + MAX_STEPS - meter.steps
