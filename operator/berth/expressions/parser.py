"""Tokens to a tree, by precedence climbing. Written out so that each dead end can name the likely slip."""

import re

from berth.expressions import names
from berth.expressions.errors import ExpressionError, excerpt
from berth.expressions.lexer import Token, tokenize
from berth.expressions.limits import MAX_DEPTH, MAX_LENGTH
from berth.expressions.syntax import (
    Chain,
    Choice,
    Constant,
    Group,
    ListLiteral,
    Node,
    RecordLiteral,
    Selection,
    Subscript,
    Unary,
)
from berth.expressions.values import CONSTANTS, INT_MAX, INT_MIN, RESERVED, Value

_LEVELS = (
    ("||",),
    ("&&",),
    ("|",),
    ("^",),
    ("&",),
    ("==", "!=", "=?=", "=!=", "in", "not in", "has"),
    ("<", "<=", ">", ">="),
    ("<<", ">>", ">>>"),
    ("+", "-"),
    ("*", "/", "%"),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}

# Qube!'s words are operators only where an operator can stand, so `TARGET.in` is still an attribute.
_WORDS = {
    "or": "||",
    "and": "&&",
    "eq": "==",
    "ne": "!=",
    "is": "=?=",
    "isnt": "=!=",
    "in": "in",
    "not": "not in",
    "has": "has",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MISSPELT_OPERATORS = {
    "===": "write '==', or '=?=' for a comparison that is never undefined",
    "!==": "write '!=', or '=!=' for a comparison that is never undefined",
    "=>": "write '>='",
    "=<": "write '<='",
    "<>": "write '!='",
    "=~": 'write regexp("pattern", text)',
    "!~": 'write !regexp("pattern", text)',
    "**": "write pow(base, exponent)",
}


def parse_tree(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        reason = f"the expression is longer than the limit of {MAX_LENGTH} characters"
        raise ExpressionError(text, MAX_LENGTH, reason, "shorten it with member() or regexp()")
    return _Parser(text).whole()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.token = self.previous = next(self.tokens)
        self.nesting = 0

    def whole(self) -> Node:
        if self.at_end():
            raise ExpressionError(self.text, 0, "the expression is empty", "write true to match anything")
        node = self.expression()
        if not self.at_end():
            raise self.misplaced("an operator")
        return node

    def expression(self) -> Node:
        parts = [self.binary(0)]
        while self.accept("?"):
            self.descend()
            parts.append(self.expression())
            self.nesting -= 1
            self.expect(":")
            parts.append(self.binary(0))
        return parts[0] if len(parts) == 1 else self.checked(Choice(*self.span(parts[0]), tuple(parts)))

    def binary(self, lowest: int) -> Node:
        self.descend()
        node = self.unary()
        while (level := self.precedence()) >= lowest:
            operands, operators = [node], []
            while self.precedence() == level:
                operators.append(self.take_operator())
                operands.append(self.binary(level + 1))
            node = self.checked(Chain(*self.span(node), tuple(operands), tuple(operators)))
        self.nesting -= 1
        return node

    def precedence(self) -> int:
        return _PRECEDENCE.get(self.operator(), -1)

    def operator(self) -> str:
        if self.token.kind == "name":
            return _WORDS.get(self.token.text.lower(), "")
        return self.token.text if self.token.kind == "symbol" else ""

    def take_operator(self) -> str:
        operator = self.operator()
        token = self.advance()
        if operator == "not in":
            if self.operator() != "in":
                raise self.error(token, "'not' cannot join two values", "write 'and not', 'not in' or 'ne'")
            self.advance()
        return operator

    def unary(self) -> Node:
        first = self.token
        if first.kind == "name" and first.text.lower() == "not":
            self.advance()
            operand = self.binary(_PRECEDENCE["&&"] + 1)  # `not a eq b` denies the comparison
            return self.checked(Unary(*self.span(first), (operand,), "!"))
        if not any(self.accept(symbol) for symbol in "-+!~"):
            return self.fallbacks(self.postfix(self.primary()))
        if first.text == "-" and self.token.kind == "number":
            number = self.number("-")
            return self.fallbacks(self.postfix(Constant(*self.span(first), (), number)))
        self.descend()
        operand = self.unary()
        self.nesting -= 1
        return self.checked(Unary(*self.span(first), (operand,), first.text))

    def fallbacks(self, node: Node) -> Node:
        """HTCondor's `?:` binds tighter than any other operator: `a ?: 1 + 2` is `(a ?: 1) + 2`."""
        operands = [node]
        while self.accept("?:"):
            self.descend()
            signed = self.token.kind == "symbol" and self.token.text in "-+!~"
            operands.append(self.unary() if signed else self.postfix(self.primary()))
            self.nesting -= 1
        if len(operands) == 1:
            return node
        return self.checked(Chain(*self.span(node), tuple(operands), ("?:",) * (len(operands) - 1)))

    def postfix(self, node: Node) -> Node:
        while True:
            opener = self.token
            if self.accept("."):
                name = self.name()
                node = self.checked(Selection(*self.span(node), (node,), name))
            elif self.accept("["):
                index = self.expression()
                self.close(opener)
                node = self.checked(Subscript(*self.span(node), (node, index)))
            else:
                return node

    def primary(self) -> Node:
        first = self.token
        if first.kind in ("number", "string"):
            value = self.number() if first.kind == "number" else self.string()
            return Constant(*self.span(first), (), value)
        if first.kind == "name" and first.text.lower() in CONSTANTS:
            return Constant(*self.span(self.advance()), (), CONSTANTS[first.text.lower()])
        if self.at_name():
            return self.named()
        if self.accept("("):
            inner = self.expression()
            self.close(first)
            return self.checked(Group(*self.span(first), (inner,)))
        if self.accept("{"):
            items = self.items(first)
            return self.checked(ListLiteral(*self.span(first), items))
        if self.accept("["):
            return self.record(first)
        raise self.misplaced("a value")

    def number(self, sign: str = "") -> Value:
        token = self.advance()
        if not token.text.isdigit():
            return float(sign + token.text)
        if len(token.text) > len(str(INT_MAX)) or not INT_MIN <= int(sign + token.text) <= INT_MAX:
            raise self.error(token, "this integer does not fit in 64 bits", "add .0 to make it a real")
        return int(sign + token.text)

    def string(self) -> str:
        """Adjacent strings join, as in C."""
        pieces = []
        while self.token.kind == "string":
            pieces.append(self.advance().text)
        return "".join(pieces)

    def named(self) -> Node:
        first = self.advance()
        opener = self.token
        if self.accept("("):
            arguments = self.items(opener)
            return self.checked(names.call(self.text, *self.span(first), first.text, arguments))
        scope, name = None, first.text
        if name.lower() in ("my", "target"):
            scope, name = name.lower(), self.scoped_name(first)
        path = [name]
        while name.lower() == "host" and self.accept("."):
            path.append(self.name())
        return names.attribute(self.text, *self.span(first), scope, path)

    def scoped_name(self, scope: Token) -> str:
        opener = self.token
        if self.accept("."):
            return self.name()
        if self.accept("[") and self.token.kind == "string":
            name = self.string()
            if self.operator() == "]" or self.at_end():
                self.close(opener)
                return name
        reason = f"{scope.text} must be followed by a fixed name, so that what is read is known in advance"
        raise self.error(scope, reason, f"write {scope.text}.Name, or {scope.text}.Labels[key]")

    def items(self, opener: Token) -> tuple[Node, ...]:
        items = []
        if self.operator() != _CLOSERS[opener.text]:
            items.append(self.expression())
            while self.accept(",") or (opener.text == "(" and self.accept(";")):
                items.append(self.expression())
        self.close(opener)
        return tuple(items)

    def record(self, opener: Token) -> Node:
        fields: dict[str, tuple[str, Node]] = {}
        while self.operator() != "]" and not self.at_end():
            if self.accept(";"):
                continue
            name = self.name() if self.at_name() else None
            if name is None or not self.accept("="):
                raise self.error(opener, "[ ] holds 'name = value' pairs", "write a list as {1, 2}")
            spelling = fields[name.lower()][0] if name.lower() in fields else name
            fields[name.lower()] = (spelling, self.expression())
            if not self.accept(";"):
                break
        self.close(opener)
        spellings = tuple(spelling for spelling, _ in fields.values())
        values = tuple(value for _, value in fields.values())
        return self.checked(RecordLiteral(*self.span(opener), values, spellings))

    def at_end(self) -> bool:
        return self.token.kind == "end"

    def at_name(self) -> bool:
        kind = self.token.kind
        return kind == "quoted" or (kind == "name" and self.token.text.lower() not in RESERVED)

    def name(self) -> str:
        if not self.at_name():
            raise self.misplaced("a name")
        return self.advance().text

    def advance(self) -> Token:
        self.previous, self.token = self.token, next(self.tokens)
        return self.previous

    def accept(self, symbol: str) -> bool:
        found = self.token.text == symbol and self.token.kind == "symbol"
        if found:
            self.advance()
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.misplaced(f"'{symbol}'")

    def close(self, opener: Token) -> None:
        closer = _CLOSERS[opener.text]
        if self.at_end():
            raise self.error(opener, f"this '{opener.text}' is never closed", f"add '{closer}'")
        self.expect(closer)

    def span(self, first: Token | Node) -> tuple[int, int]:
        return first.start, self.previous.end

    def descend(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.too_deep(self.token.start)

    def checked(self, node: Node) -> Node:
        if node.depth > MAX_DEPTH:
            raise self.too_deep(node.start)
        return node

    def too_deep(self, offset: int) -> ExpressionError:
        reason = f"the expression nests more than {MAX_DEPTH} deep"
        return ExpressionError(self.text, offset, reason, "a chain such as a || b || c needs no brackets")

    def error(self, token: Token, reason: str, suggestion: str | None = None) -> ExpressionError:
        return ExpressionError(self.text, token.start, reason, suggestion)

    def misplaced(self, wanted: str) -> ExpressionError:
        token, previous = self.token, self.previous
        if token.kind == "end":
            return self.error(token, f"the expression ends where {wanted} should follow")
        for near in (previous, token):
            for slip, advice in _MISSPELT_OPERATORS.items():
                if near.kind == "symbol" and self.text.startswith(slip, near.start):
                    return self.error(near, f"'{slip}' is not an operator", advice)
        source = excerpt(self.text[token.start : token.end])
        if source == "=":
            return self.error(token, "'=' assigns", "write '==' to compare")
        if wanted == "an operator" and source in _CLOSERS.values():
            return self.error(
                token, f"this '{source}' closes nothing", "remove it, or add its opening bracket"
            )
        return self.error(token, f"expected {wanted}, found '{source}'", self.advice(wanted, source))

    def advice(self, wanted: str, source: str) -> str | None:
        if wanted in ("a value", "a name"):
            return None
        if self.previous.kind == "number" and re.fullmatch("[KMGT]i?B?", source, re.IGNORECASE):
            return "numbers have no units: Memory is in MiB and Disk in KiB"
        if self.token.kind != "symbol" or source in ",;":
            return "join conditions with && or ||"
        return None
