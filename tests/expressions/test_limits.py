"""Huge input is refused, runaway work is cut short, and real use stays clear of both."""

import tracemalloc

import pytest

from berth.expressions import ERROR, ExpressionError, literal, parse, quote, to_value
from berth.expressions.limits import MAX_DEPTH, MAX_LENGTH, MAX_STRING
from tests.expressions.costly import AD, CHAINS, RUNAWAYS, filled

NESTINGS = {
    "brackets": lambda n: "(" * n + "1" + ")" * n,
    "lists": lambda n: "{" * n + "a" + "}" * n,
    "records": lambda n: "[a=" * n + "1" + "]" * n,
    "calls": lambda n: "int(" * n + "1" + ")" * n,
    "signs": lambda n: "!" * n + "1",
    "words": lambda n: "not " * n + "1",
    "subscripts": lambda n: "a[" * n + "1" + "]" * n,
    "selections": lambda n: "a" + ".a" * n,
    "choices": lambda n: "1?" * n + "1" + ":1" * n,
    "fallbacks": lambda n: "a?:-" * (n // 2) + "a",
}


def test_length():
    assert parse(" " * (MAX_LENGTH - 1) + "1").compute([]) == 1
    with pytest.raises(ExpressionError, match=f"limit of {MAX_LENGTH}"):
        parse(" " * MAX_LENGTH + "1")


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_depth(nested):
    expression = parse(nested(MAX_DEPTH - 2))
    values = expression.read({}, {}, 0)
    expression.explain(values)
    assert literal(expression.compute(values))
    for depth in (MAX_DEPTH + 2, 1500):
        with pytest.raises(ExpressionError, match="nests more than"):
            parse(nested(depth))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (filled("0", "||"), False),
        (filled("1", "&&"), True),
        (filled("1"), MAX_LENGTH // 2),
        (filled("a", "?:")[:-1] + "7", 7),
        ("0?1:" * 2000 + "7", 7),
    ],
    ids=["or", "and", "sum", "fallback", "choice"],
)
def test_flat_chains_are_not_deep(text, expected):
    assert parse(text).evaluate({}, {}, 0) == expected


@pytest.mark.parametrize("name", CHAINS)
def test_long_chains_do_not_run_out(name):
    assert parse(CHAINS[name]).evaluate(AD, {}, 0) is not ERROR


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaways_are_cut_short(name):
    expression = parse(RUNAWAYS[name])
    values = expression.read(AD, {}, 0)
    tracemalloc.start()
    try:
        value = expression.compute(values)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value is ERROR
    assert peak < 1 << 20
    assert "past the limit" in expression.explain(values)


def test_a_limit_cannot_be_caught():
    assert parse("isError(member(-1, huge))").evaluate(AD, {}, 0) is ERROR


def test_the_size_of_a_computed_string():
    doubled = parse("size(strcat(s, s))")
    assert doubled.compute(["x" * (MAX_STRING // 2)]) == MAX_STRING
    assert doubled.compute(["x" * (MAX_STRING // 2 + 1)]) is ERROR


def test_a_pattern_that_would_backtrack_for_ever():
    assert parse('regexp("^(a+)+$", s)').compute(["a" * 1000 + "b"]) is False


def test_a_huge_pattern_is_refused():
    with pytest.raises(ExpressionError, match="bad regular expression"):
        parse('regexp("a{999}b{999}c{999}", s)')


def test_large_but_real_expressions_fit():
    hosts = [f"gpu{number:03}.example.org" for number in range(300)]
    ad = {"name": hosts[-1], "groups": tuple(f"project-{number}" for number in range(1000))}
    texts = [
        f"member(Name, {literal(tuple(hosts))})",
        f"stringListMember(Name, {quote(','.join(hosts))})",
        f"regexp({quote('|'.join(hosts[-80:]))}, Name)",
        " && ".join(f'!regexp("^rack{number}-", Name)' for number in range(50)),
        'Name != "" && size(Name) > 1 && Name =!= undefined && "project-999" in Groups',
    ]
    assert [parse(text).evaluate(ad, {}, 0) for text in texts] == [True] * len(texts)


def test_attributes_that_double_or_form_dense_cycles():
    doubling = {f"a{n + 1}": parse(f"a{n} + MY.a{n}") for n in range(60)} | {"a0": 1}
    assert parse("a60").evaluate(doubling, {}, 0) == 2**60
    everything = parse("+".join(f"a{n}" for n in range(30)))
    assert parse("a0").evaluate({f"a{n}": everything for n in range(30)}, {}, 0) is ERROR


def test_a_long_chain_of_attributes_ending_in_a_deep_one():
    for length, expected in ((MAX_DEPTH - 1, 1), (2000, ERROR)):
        ad = {f"a{n}": parse(f"a{n + 1}") for n in range(length)}
        ad[f"a{length}"] = parse(NESTINGS["calls"](MAX_DEPTH - 2))
        assert parse("a0").evaluate(ad, {}, 0) == expected


def test_attributes_cannot_build_a_huge_value():
    doubling = {f"a{n + 1}": parse(f"{{a{n}, a{n}}}") for n in range(45)} | {"a0": 1}
    assert len(literal(parse("a45").evaluate(doubling, {}, 0))) < 100_000
    nesting = {f"a{n + 1}": parse("{" * 20 + f"a{n}" + "}" * 20) for n in range(90)} | {"a0": 1}
    assert literal(parse("a90").evaluate(nesting, {}, 0)).count("{") <= MAX_DEPTH + 1


def test_data_that_contains_itself():
    data = []
    data.append(data)
    assert literal(to_value(data)) == "{" * MAX_DEPTH + "error" + "}" * MAX_DEPTH
