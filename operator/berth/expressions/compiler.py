"""A tree to nested closures, which is as fast as Python evaluates without handing users' text to `eval`.

Operators on short values are not metered: the length limit bounds them. Steps are spent where work can
outgrow the source, on long strings, functions and the fields of records.
"""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from berth.expressions import syntax
from berth.expressions.functions import FUNCTIONS
from berth.expressions.functions.lists import is_in
from berth.expressions.functions.patterns import pay_for_compiling
from berth.expressions.functions.table import SCALARS, Function, pay_for_items, pay_for_text
from berth.expressions.limits import MAX_DEPTH, MAX_STRING, LimitExceeded, Meter
from berth.expressions.operators import BINARY, UNARY, negate, select, subscript, truth
from berth.expressions.syntax import LABELS, Node, Reference, constant_string, ungrouped
from berth.expressions.values import ERROR, UNDEFINED, Record, Value

Code = Callable[[Sequence[Value], Meter], Value]

_FREE_STRING = 64  # characters that cost nothing to read
_STEPS_PER_CALL = 8

_MEMBERSHIP: dict[str, Callable[[Meter, Value, Value], Value]] = {
    "in": is_in,
    "not in": lambda meter, item, items: negate(is_in(meter, item, items)),
    "has": lambda meter, items, item: is_in(meter, item, items),
}


@dataclass(eq=False)
class _Field:
    """A field of a record literal. Other fields may read it before it has been compiled."""

    node: Node
    code: Code = field(init=False)

    def read(self, values: Sequence[Value], meter: Meter) -> Value:
        outer = meter.fields
        meter.spend(_STEPS_PER_CALL + len(outer) + 2 * (self.node.end - self.node.start))
        if self in outer:
            return UNDEFINED  # a cycle
        meter.fields, meter.depth = (*outer, self), meter.depth + self.node.depth
        if meter.depth > MAX_DEPTH:
            raise LimitExceeded
        value = self.code(values, meter)
        meter.fields, meter.depth = outer, meter.depth - self.node.depth
        return value


class Compiler:
    """Numbers the references in order of appearance; the code reads their values by those numbers."""

    def __init__(self) -> None:
        self.references: list[Reference] = []
        self._positions: dict[tuple[str | None, str, str | None], int] = {}
        self._fields: ChainMap[str, _Field] = ChainMap()

    def compile(self, node: Node) -> Code:
        node = ungrouped(node)
        if isinstance(node, syntax.Constant):
            return _constant(node.value)
        if isinstance(node, syntax.Attribute):
            return self._attribute(node.reference)
        if isinstance(node, syntax.RecordLiteral):
            return self._record(node)
        if label := self._label(node):
            return self._attribute(label)
        return _combine(node, [self.compile(child) for child in node.children])

    def _attribute(self, reference: Reference) -> Code:
        if reference.scope is None and reference.name in self._fields:
            return self._fields[reference.name].read
        position = self._positions.setdefault(reference[:3], len(self.references))
        if position == len(self.references):
            self.references.append(reference)

        def read(values: Sequence[Value], meter: Meter) -> Value:
            value = values[position]
            if type(value) is str and len(value) > _FREE_STRING:
                pay_for_text(meter, value)
            return value

        return read

    def _label(self, node: Node) -> Reference | None:
        """A fixed label is a reference of its own, so nodes that differ in other labels share a result."""
        if isinstance(node, syntax.Selection):
            key: str | None = node.name
        elif isinstance(node, syntax.Subscript):
            key = constant_string(node.children[1])
        else:
            return None
        labels = ungrouped(node.children[0])
        if key is None or not isinstance(labels, syntax.Attribute) or labels.reference.name != LABELS:
            return None
        shadowed = labels.reference.scope is None and LABELS in self._fields
        return None if shadowed else labels.reference._replace(key=key)

    def _record(self, node: syntax.RecordLiteral) -> Code:
        fields = {name: _Field(child) for name, child in zip(node.names, node.children, strict=True)}
        self._fields = self._fields.new_child({name.lower(): entry for name, entry in fields.items()})
        for entry in fields.values():
            entry.code = self.compile(entry.node)
        self._fields = self._fields.parents
        readers: list[Code] = [entry.read for entry in fields.values()]
        return lambda values, meter: Record(zip(fields, _collect(readers, values, meter), strict=True))


def is_plain(node: Node) -> bool:
    """Whether it has no function, membership test or record, and so needs few steps."""
    if isinstance(node, syntax.Chain) and not _MEMBERSHIP.keys().isdisjoint(node.operators):
        return False
    return not isinstance(node, syntax.Call | syntax.RecordLiteral) and all(map(is_plain, node.children))


def _combine(node: Node, parts: list[Code]) -> Code:
    match node:
        case syntax.Chain(operators=operators):
            return _chain(operators, parts)
        case syntax.Unary(operator=symbol):
            apply, operand = UNARY[symbol], parts[0]
            return lambda values, meter: apply(operand(values, meter))
        case syntax.Choice():
            return _choice(parts)
        case syntax.Subscript():
            return _call(lambda meter, container, index: subscript(container, index), parts)
        case syntax.Selection(name=name):
            return _call(_select, [parts[0], _constant(name)])
        case syntax.Call(name=name):
            return _call(_body(FUNCTIONS[name], node.children), parts)
    items = [ungrouped(child) for child in node.children]
    constants = tuple(item.value for item in items if isinstance(item, syntax.Constant))
    if len(constants) == len(items):
        return _constant(constants)
    return lambda values, meter: _collect(parts, values, meter)


def _collect(parts: list[Code], values: Sequence[Value], meter: Meter) -> tuple[Value, ...]:
    """Nesting a list copies nothing, but whoever prints or hashes the result walks all of it."""
    items = tuple([part(values, meter) for part in parts])
    if nested := [item for item in items if type(item) not in SCALARS]:
        pay_for_items(meter, nested)
    return items


def _constant(value: Value) -> Code:
    return lambda values, meter: value


def _body(function: Function, arguments: tuple[Node, ...]) -> Callable[..., Value]:
    at = function.options_at
    if at is None or all(constant_string(node) is not None for node in (arguments[0], *arguments[at:])):
        return function.apply

    def with_computed_pattern(meter: Meter, *values: Value) -> Value:
        pay_for_compiling(meter, values[0], *values[at:])
        return function.apply(meter, *values)

    return with_computed_pattern


def _select(meter: Meter, container: Value, name: str) -> Value:
    if type(container) is tuple:
        pay_for_items(meter, container)
    return select(container, name)


def _call(apply: Callable[..., Value], arguments: list[Code]) -> Code:
    def call(values: Sequence[Value], meter: Meter) -> Value:
        meter.spend(_STEPS_PER_CALL)
        result = apply(meter, *[argument(values, meter) for argument in arguments])
        if type(result) is str and len(result) > _FREE_STRING:
            if len(result) > MAX_STRING:
                raise LimitExceeded
            pay_for_text(meter, result)
        return result

    return call


def _chain(operators: tuple[str, ...], parts: list[Code]) -> Code:
    if operators[0] in ("&&", "||"):
        return logical(parts, decisive=operators[0] == "||")
    if operators[0] == "?:":
        return _first_defined(parts)
    if len(parts) == 2 and operators[0] in BINARY:
        apply, (left, right) = BINARY[operators[0]], parts
        return lambda values, meter: apply(left(values, meter), right(values, meter))
    first = parts[0]
    rest: list[tuple[Any, Any, Code]] = [
        (BINARY.get(symbol), _MEMBERSHIP.get(symbol), part)
        for symbol, part in zip(operators, parts[1:], strict=True)
    ]

    def fold(values: Sequence[Value], meter: Meter) -> Value:
        result = first(values, meter)
        for plain, metered, part in rest:
            right = part(values, meter)
            result = plain(result, right) if plain else metered(meter, result, right)
        return result

    return fold


def logical(parts: list[Code], decisive: bool) -> Code:
    """`||` stops at the first true, and `&&` at the first false. Both stop at an error."""
    neutral = not decisive

    def run(values: Sequence[Value], meter: Meter) -> Value:
        result: Value = neutral
        for part in parts:
            value = part(values, meter)
            if value is neutral:
                continue
            value = truth(value)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = value
        return result

    return run


def _first_defined(parts: list[Code]) -> Code:
    def run(values: Sequence[Value], meter: Meter) -> Value:
        for part in parts:
            if (value := part(values, meter)) is not UNDEFINED:
                return value
        return UNDEFINED

    return run


def _choice(parts: list[Code]) -> Code:
    branches, otherwise = list(zip(parts[:-1:2], parts[1::2], strict=True)), parts[-1]

    def run(values: Sequence[Value], meter: Meter) -> Value:
        for condition, result in branches:
            chosen = truth(condition(values, meter))
            if chosen is not False:
                return result(values, meter) if chosen is True else chosen
        return otherwise(values, meter)

    return run
