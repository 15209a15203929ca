"""A parsed expression, ready to compute."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from berth.caches import passing_cache
from berth.expressions.compiler import Code, Compiler, is_plain, logical
from berth.expressions.hints import Trace
from berth.expressions.limits import (
    MAX_ATTRIBUTE_READS,
    MAX_DEPTH,
    MAX_STEPS,
    STEPS_PER_CHARACTER,
    LimitExceeded,
    Meter,
)
from berth.expressions.operators import subscript
from berth.expressions.parser import parse_tree
from berth.expressions.syntax import LABELS, NOW, Node, Reference, conjuncts
from berth.expressions.values import ERROR, UNDEFINED, Value

Ad = Mapping[str, "Value | Expression"]

_WEIGHT_OF_CALLS = 16
_SHORT = 256  # characters


class Expression:
    """Immutable, and safe to share between threads. `parse` makes one."""

    text: str
    references: tuple[Reference, ...]
    compute: Callable[[Sequence[Value]], Value]
    """Takes one value for each reference, in order. Never raises."""

    def __init__(self, text: str, source: str, tree: Node, steps: int) -> None:
        self.text = text
        self._source = source  # what the tree's offsets count in
        self._shares = _shares(conjuncts(tree), steps)
        compiler = Compiler()
        self._codes = [(compiler.compile(clause), self._allowance(clause)) for clause in self._shares]
        parts = [_guarded(code, steps) for code, steps in self._codes]
        self.references = tuple(compiler.references)
        self.compute = parts[0] if len(parts) == 1 else _all_of(parts)

    def __repr__(self) -> str:
        return f"parse({self.text!r})"

    def _allowance(self, clause: Node) -> int:
        return self._shares[clause] + STEPS_PER_CHARACTER * (clause.end - clause.start)

    @property
    def clauses(self) -> tuple["Expression", ...]:
        """The operands of the top-level `&&`. The whole is true exactly when each of them is."""
        return (self,) if len(self._shares) == 1 else self._operands

    @cached_property
    def _operands(self) -> tuple["Expression", ...]:
        return tuple(
            Expression(self._source[tree.start : tree.end], self._source, tree, share)
            for tree, share in self._shares.items()
        )

    def measure(self, values: Sequence[Value]) -> tuple[Value, int]:
        """As `compute`, with the steps that it took. Operators count by the length of the source."""
        steps, results = len(self.text), []
        for code, allowance in self._codes:
            meter = Meter(allowance)
            try:
                results.append(code(values, meter))
            except (LimitExceeded, UnicodeEncodeError):
                results.append(ERROR)
            steps += allowance - meter.steps
        return results[0] if len(results) == 1 else self.compute(values), steps

    def explain(self, values: Sequence[Value]) -> str | None:
        """One line on why `compute` gave error, or gave undefined through a likely slip. Slow."""
        result = self.compute(values)
        if result is not ERROR and result is not UNDEFINED:
            return None
        trace = Trace(self._source)
        for clause in self._shares:
            if hint := trace.explain(clause, values, self._allowance(clause), result):
                return hint
        return None

    def read(self, my: Ad, target: Ad, now: int) -> list[Value]:
        """The value of each reference, from ads with lower-case names. Attributes may be expressions."""
        return _Resolver(my, target, now).read(self, side=0)

    def evaluate(self, my: Ad, target: Ad, now: int) -> Value:
        return self.compute(self.read(my, target, now))


def parse(text: str) -> Expression:
    """Raises ExpressionError, and nothing else."""
    return _parse_short(text) if len(text) <= _SHORT else _parse_long(text)


def _parse(text: str) -> Expression:
    return Expression(text, text, parse_tree(text), MAX_STEPS)


# A long expression can take megabytes once compiled, so far fewer of those are kept.
_parse_short = passing_cache(1024)(_parse)
_parse_long = passing_cache(32)(_parse)


def _shares(clauses: list[Node], steps: int) -> dict[Node, int]:
    """Each clause has steps of its own, so computing them apart costs and gives the same as together."""
    weights = {clause: 1 if is_plain(clause) else _WEIGHT_OF_CALLS for clause in clauses}
    total = sum(weights.values())
    return {clause: steps * weight // total for clause, weight in weights.items()}


def _guarded(code: Code, steps: int) -> Callable[[Sequence[Value]], Value]:
    def compute(values: Sequence[Value]) -> Value:
        try:
            return code(values, Meter(steps))
        except (LimitExceeded, UnicodeEncodeError):  # the second, for half a surrogate pair out of JSON
            return ERROR

    return compute


def _all_of(clauses: list[Callable[[Sequence[Value]], Value]]) -> Callable[[Sequence[Value]], Value]:
    def as_code(clause: Callable[[Sequence[Value]], Value]) -> Code:
        return lambda values, meter: clause(values)

    code, unused = logical([as_code(clause) for clause in clauses], decisive=False), Meter(0)
    return lambda values: code(values, unused)


class _Resolver:
    """Looks names up as HTCondor does. An attribute that is an expression has its own ad as MY."""

    def __init__(self, my: Ad, target: Ad, now: int) -> None:
        self._ads = (my, target)
        self._now = int(now)
        self._active: list[tuple[int, str]] = []
        self._known: dict[tuple[int, str], Value] = {}
        self._cuts = 0  # how often a cycle or a limit has decided a value
        self._reads = 0

    def read(self, expression: Expression, side: int) -> list[Value]:
        return [self._reference(reference, side) for reference in expression.references]

    def _reference(self, reference: Reference, side: int) -> Value:
        self._reads += 1
        if reference is NOW:
            return self._now
        if reference.scope == "target" or (reference.scope is None and reference.name not in self._ads[side]):
            side = 1 - side
        value = self._attribute(side, reference.name)
        if reference.name == LABELS and isinstance(value, Mapping):
            value = dict(value)  # label keys respect case
        return value if reference.key is None else subscript(value, reference.key)

    def _attribute(self, side: int, name: str) -> Value:
        entry, key = self._ads[side].get(name, UNDEFINED), (side, name)
        if not isinstance(entry, Expression):
            return entry
        if key in self._known:
            return self._known[key]
        if key in self._active or len(self._active) >= MAX_DEPTH or self._reads > MAX_ATTRIBUTE_READS:
            self._cuts += 1
            return UNDEFINED if key in self._active else ERROR
        cuts = self._cuts
        self._active.append(key)
        value = entry.compute(self.read(entry, side))
        self._active.pop()
        if cuts == self._cuts:  # inside a cycle, a value depends on where the reading began
            self._known[key] = value
        return value
