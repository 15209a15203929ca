"""The tree that the parser builds and the compiler reads."""

from dataclasses import dataclass, field
from typing import NamedTuple

from berth.expressions.values import Value


class Reference(NamedTuple):
    """One thing that an expression reads."""

    scope: str | None  # "my", "target", or None for a bare name
    name: str  # in lower case
    key: str | None  # the "a/b" of Labels["a/b"]
    spelling: str  # the name as the user wrote it


NOW = Reference(None, "currenttime", None, "CurrentTime")
LABELS = "labels"


@dataclass(slots=True, eq=False)
class Node:
    start: int  # offsets in the source
    end: int
    children: tuple["Node", ...]
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max([child.depth for child in self.children], default=0)


@dataclass(slots=True, eq=False)
class Constant(Node):
    value: Value


@dataclass(slots=True, eq=False)
class Attribute(Node):
    reference: Reference


class Group(Node):
    """Parentheses round one child."""


@dataclass(slots=True, eq=False)
class Unary(Node):
    operator: str


@dataclass(slots=True, eq=False)
class Chain(Node):
    """Operands of one precedence, with an operator between each two. Flat, so that length is not depth."""

    operators: tuple[str, ...]


class Choice(Node):
    """`a ? b : c ? d : e`: pairs of a condition and a result, then the last resort."""


class Subscript(Node):
    """A container and an index."""


@dataclass(slots=True, eq=False)
class Selection(Node):
    name: str


@dataclass(slots=True, eq=False)
class Call(Node):
    name: str  # in lower case


class ListLiteral(Node):
    """Its children are the items."""


@dataclass(slots=True, eq=False)
class RecordLiteral(Node):
    names: tuple[str, ...]  # one for each child


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.children[0]
    return node


def constant_string(node: Node) -> str | None:
    node = ungrouped(node)
    return node.value if isinstance(node, Constant) and isinstance(node.value, str) else None


def conjuncts(node: Node) -> list[Node]:
    """The operands of the top-level `&&`, through any parentheses."""
    node = ungrouped(node)
    if isinstance(node, Chain) and node.operators[0] == "&&":
        return [clause for child in node.children for clause in conjuncts(child)]
    return [node]
