"""Why a well-formed expression came out as error or undefined. Some slips only show with real values."""

import re
from collections.abc import Sequence

from berth.expressions.compiler import Code, Compiler
from berth.expressions.errors import excerpt
from berth.expressions.limits import LimitExceeded, Meter
from berth.expressions.operators import NUMBERS
from berth.expressions.syntax import Attribute, Chain, Constant, Node, ungrouped
from berth.expressions.values import ERROR, NAME, UNDEFINED, Value, literal, quote

_COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_WORD = re.compile(rf"{NAME}(?:[-.]\w+)*|'[^'\\]*'")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class Trace(Compiler):
    """Remembers what each node came to, and then follows a bad result down to where it began."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source
        self._results: dict[Node, Value] = {}

    def compile(self, node: Node) -> Code:
        code, results = super().compile(node), self._results

        def traced(values: Sequence[Value], meter: Meter) -> Value:
            results[node] = results[ungrouped(node)] = value = code(values, meter)
            return value

        return traced

    def explain(self, clause: Node, values: Sequence[Value], steps: int, bad: Value) -> str | None:
        """Give the clauses in order, so that references get the same numbers as in the whole."""
        try:
            result = self.compile(clause)(values, Meter(steps))
        except LimitExceeded:
            return f"{self._text(clause)} is past the limit on work or on the size of a value"
        except UnicodeEncodeError:
            return f"{self._text(clause)} reads a string that is not text"
        if result is not bad:
            return None
        node = clause
        while causes := [child for child in ungrouped(node).children if self._results.get(child) is result]:
            if result is UNDEFINED and (hint := self._unquoted_string(ungrouped(node))):
                return hint
            node = causes[0]
        return self._wrong_types(ungrouped(node)) if result is ERROR else None

    def _text(self, node: Node) -> str:
        return excerpt(" ".join(self._source[node.start : node.end].split()))

    def _unquoted_string(self, node: Node) -> str | None:
        """As in `OpSys == LINUX`, `Zone == us-east-1` or Qube!'s `OpSys eq 'linux'`."""
        if not (isinstance(node, Chain) and node.operators in (("==",), ("!=",))):
            return None
        left, right = node.children
        word = self._text(right)
        scoped = word.lower().startswith(("my.", "target.", "host."))
        if type(self._results.get(left)) is not str or scoped or not _WORD.fullmatch(word):
            return None
        string = quote(word.strip("'"))
        return f"{word} is read as an attribute; write {string} for a string"

    def _wrong_types(self, node: Node) -> str | None:
        if isinstance(node, Constant | Attribute):
            return None
        operands = [self._results[child] for child in node.children if child in self._results]
        if isinstance(node, Chain) and len(node.children) == 2 and node.operators[0] in _COMPARISONS:
            kinds = {type(operand) for operand in operands}
            if str in kinds and kinds & NUMBERS:
                return self._mixed_comparison(node, "a boolean" if bool in kinds else "a number")
        shown = ", ".join([_shown(operand) for operand in operands[:4]])
        return f"{self._text(node)} has no value for {shown}"

    def _mixed_comparison(self, node: Node, kind: str) -> str:
        fault = f"{self._text(node)} compares {kind} with a string"
        for child in node.children:
            if not isinstance(child, Constant):
                continue
            if not isinstance(child.value, str):
                return f'{fault}; write "{self._text(child)}" in quotes'
            if _NUMBER.fullmatch(child.value) or child.value.lower() in ("true", "false"):
                return f"{fault}; write {excerpt(child.value)} without quotes"
        return fault


def _shown(value: Value) -> str:
    return excerpt(literal(value))
