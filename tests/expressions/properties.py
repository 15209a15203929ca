"""What must hold for any text at all. The property tests and the fuzzer share it."""

from berth.expressions import ERROR, UNDEFINED, ExpressionError, Record, is_true, literal, parse, rank_of
from berth.expressions.ads import AdError, ad_from_text
from berth.expressions.functions import FUNCTIONS
from berth.expressions.limits import MAX_LENGTH

MY = {"cpus": 4, "load": 0.5, "name": "né", "sizes": (1, 2.5, "a", UNDEFINED), "extra": Record([("x", 1)])}
TARGET = {"memory": 2**63 - 1, "fast": True, "arch": "X86_64", "tags": "a, b", "labels": {"a/b": "c"}}

FRAGMENTS = [
    *"()[]{},;.?:=!<>+-*/%&|^~\"'\\#$ \n\t019eExé\u201c",
    *("&&", "||", "==", "=?=", "=!=", "?:", ">>>", "//", "/*", "*/", "1e308", "9223372036854775807", "1.5"),
    *(" and ", " or ", " not ", " in ", " has ", " eq ", " lt ", " is ", "true", "undefined", "error"),
    *("MY.", "TARGET.", "host.", "processors", "memory", ".used", "Labels", '"a/b"', "\\303", "x86-64", "x="),
    *MY,
    *TARGET,
    *(f"{function.name}(" for function in FUNCTIONS.values()),
]


def check_text(text):
    _check_as_ad(text)
    try:
        expression = parse(text)
    except ExpressionError as error:
        assert str(error).isprintable()
        assert 1 <= error.column <= len(text.split("\n")[error.line - 1]) + 1
        assert len(error.pointer().splitlines()) == 2
        return
    values = expression.read(MY, TARGET, now=0)
    value = expression.compute(values)
    assert abs(rank_of(value)) < float("inf")
    assert (expression.explain(values) or "").isprintable()
    _check_clauses(expression, value)
    _check_literal(literal(value))


def _check_clauses(expression, value):
    assert is_true(value) == all(is_true(clause.evaluate(MY, TARGET, 0)) for clause in expression.clauses)
    for clause in expression.clauses:
        assert parse(clause.text).references == clause.references


def _check_literal(written):
    assert written.isprintable()
    if len(written) < MAX_LENGTH and written.count("{") + written.count("[") < 40:
        again = parse(written).evaluate({}, {}, 0)
        assert literal(again) == written or (again is ERROR and len(written) > 500)  # past the limit on work


def _check_as_ad(text):
    try:
        ad = ad_from_text(text, "ad", warn=lambda message: None)
    except AdError:
        return
    literal(parse("x").evaluate(ad, TARGET, 0))
