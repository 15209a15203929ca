"""The interface that the scheduler uses, and what Berth adds to or changes in HTCondor's language."""

import math
import re
import sys
from pathlib import Path

import pytest

from berth.expressions import (
    ERROR,
    NOW,
    UNDEFINED,
    Record,
    Reference,
    is_identifier,
    is_true,
    literal,
    parse,
    rank_of,
    to_value,
)
from berth.expressions.functions import FUNCTIONS

JOB = {"user": "alice", "groups": ("staff", "Physics"), "memory": 1, "in": 7}
NODE = {
    "cpus": 2,
    "memory": 4096,
    "opsys": "LINUX",
    "zone": "us-east-1",
    "fast": True,
    "labels": {"a/b": "c", "Zone": "x"},
    "host.processors.used": 0,
    "host.processors.total": 4,
    "host.processors.avail": 4,
}


def result(text):
    return literal(parse(text).evaluate(JOB, NODE, now=1000))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Memory", "1"),
        ("Cpus", "2"),
        ("MY.Cpus", "undefined"),
        ("TARGET.Memory", "4096"),
        ("time() + CurrentTime", "2000"),
        ('Labels["a/b"]', '"c"'),
        ('Labels["zone"]', "undefined"),
        ("Labels.Zone", '"x"'),
        ('Labels[strcat("Zo", "ne")]', '"x"'),
        ('Labels[strcat("zo", "ne")]', "undefined"),
        ("size(Labels)", "2"),
        ("[Labels = [k = 1]; x = Labels.K].x", "1"),
        ("1 + /* two */ 2 // three\r\n + 3", "6"),
        ('"a" "b"', '"ab"'),
        ("\ufeff1\u00a0+ 1", "2"),
        ("ifThenElse(true; 1; 2)", "1"),
        ("false ? 1 : true ? 2 : 3", "2"),
        ("Missing ? : -1", "-1"),
        ("[a = b; b = a].a", "undefined"),
        (r'regexp("a b # why\n c", "abc", "x")', "true"),
        (r'regexp("^b$", "a\nb\nc", "m")', "true"),
        (r'regexp("a.b", "a\nb", "s")', "true"),
        ('regexp(strcat("("), "a")', "error"),
    ],
)
def test_values(text, expected):
    assert result(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(host.processors.used eq 0) and (host.processors.total gt 1)", "true"),
        ("TARGET.Host.Processors ge 4", "true"),
        ("1 lt 2 AND 2 le 2 and 1 ne 2", "true"),
        ("false and false or true", "true"),
        ("not 1", "false"),
        ("not 1 eq 2", "true"),
        ("not false and false", "false"),
        ('"v" in "x,y, V"', "true"),
        ('"x" in "x y"', "false"),
        ('"x,y,v" has "w"', "false"),
        ('2 in "1,2"', "true"),
        ('"physics" in Groups', "true"),
        ('Groups has "staff" == true', "true"),
        ('User not in {"bob"}', "true"),
        ('Missing in "a"', "undefined"),
        ('"a" not in Missing', "undefined"),
        ('"a" in 3', "error"),
        ("MY.in + in", "14"),
    ],
)
def test_qube_operators(text, expected):
    assert result(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("string({1 + 1})", '"{ 2 }"'),
        ('split("a") =?= {"a"}', "error"),
        ("[a = Cpus].a", "2"),
        ("[a = 1].User", "undefined"),
        (r'regexp("a$", "a\n")', "false"),
        ('replaceAll("x*", "ab", "-")', '"-a-b-"'),
        ("Missing ?: !false", "true"),
    ],
)
def test_deliberate_differences(text, expected):
    assert result(text) == expected


def test_references_are_distinct_and_in_order():
    text = 'TARGET.Memory > my.X && target.MEMORY < x + time() && Labels["a/B"] == Labels[x] && host.Memory'
    assert parse(text).references == (
        Reference("target", "memory", None, "Memory"),
        Reference("my", "x", None, "X"),
        Reference(None, "x", None, "x"),
        NOW,
        Reference(None, "labels", "a/B", "Labels"),
        Reference(None, "labels", None, "Labels"),
        Reference(None, "host.memory.avail", None, "host.Memory"),
    )


def test_a_records_own_fields_are_not_references():
    assert [reference.name for reference in parse("[a = b + c; b = 1].a").references] == ["c"]


def test_compute_takes_values_in_the_order_of_the_references():
    assert parse("b - a - b").compute([10, 3]) == -3


def test_clauses_are_flattened_and_keep_their_source():
    clauses = parse("(a > 1 and (b  ||  c)) &&\n !(d && e) && ((f))").clauses
    assert [clause.text for clause in clauses] == ["a > 1", "b  ||  c", "!(d && e)", "f"]
    assert clauses[1].compute([False, True]) is True


@pytest.mark.parametrize("text", ["a && b || c", "(a)", "a && b ? c : d"])
def test_a_single_clause_is_the_expression_itself(text):
    expression = parse(text)
    assert expression.clauses == (expression,)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('true && Cpus == "2"', 'Cpus == "2" compares a number with a string; write 2 without quotes'),
        ('!(Fast == "true")', 'Fast == "true" compares a boolean with a string; write true without quotes'),
        ("OpSys > 12.10", 'OpSys > 12.10 compares a number with a string; write "12.10" in quotes'),
        ("Zone == us-east-1", 'us-east-1 is read as an attribute; write "us-east-1" for a string'),
        ("OpSys eq 'linux'", "'linux' is read as an attribute; write \"linux\" for a string"),
        ("1 + Cpus / 0 > 1", "Cpus / 0 has no value for 2, 0"),
        ("OpSys == MY.Wanted", None),
        ("Missing > 1", None),
        ('isError(Cpus == "2")', None),
    ],
)
def test_explain_names_slips_that_only_values_show(text, hint):
    expression = parse(text)
    assert expression.explain(expression.read(JOB, NODE, 0)) == hint


def test_to_value():
    value = to_value({"A": [1, None, 2**63, {"b c": 1.5}], "t": True})
    assert literal(value) == "[A = {1, undefined, error, ['b c' = 1.5]}; t = true]"
    assert isinstance(value, Record)
    assert value["a"][0] == 1
    assert {value: "memoised"}[to_value(dict(value))] == "memoised"


def test_literals_stay_on_one_line():
    assert literal('é"\\\n\x1b\u2028') == r'"é\"\\\n\033\342\200\250"'


def test_only_true_and_other_numbers_than_zero_admit():
    assert [is_true(value) for value in (True, 2, -0.5)] == [True] * 3
    assert [is_true(value) for value in (False, 0, 0.0, "true", (1,), UNDEFINED, ERROR)] == [False] * 7


def test_ranks_are_finite():
    values = (True, 3, "3", UNDEFINED, math.nan, math.inf, -math.inf)
    assert [rank_of(value) for value in values] == [1, 3, 0, 0, 0, sys.float_info.max, -sys.float_info.max]


def test_identifiers():
    names = ("a_1", "in", "1a", "a-b", "é", "True", "a\n", "")
    assert [name for name in names if is_identifier(name)] == ["a_1", "in"]


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
    assert {function.name for function in FUNCTIONS.values()} - set(
        re.findall(r"`(\w+)[`(]", manual)
    ) == set()
