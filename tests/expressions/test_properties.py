"""Seeded properties of the parser, over text that is mostly wrong."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from berth.expressions import literal, parse, quote, to_value
from tests.expressions.generator import Generator
from tests.expressions.properties import FRAGMENTS, check_text

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20)


def test_random_fragments():
    source = random.Random(1)
    for _ in range(5000):
        check_text("".join(source.choices(FRAGMENTS, k=source.randint(1, 8))))


def test_damaged_expressions():
    generator, source = Generator(seed=2), random.Random(2)
    for _ in range(3000):
        text = generator.expression()
        at = source.randrange(len(text))
        check_text(text)
        check_text(text[:at] + source.choice(FRAGMENTS) + text[at + source.randrange(3) :])


@seeded
@given(st.text(st.characters()))
def test_any_text(text):
    check_text(text)


@seeded
@given(texts)
def test_quoted_text_stays_text(text):
    expression = parse(quote(text))
    assert (expression.references, expression.compute([])) == ((), text)


@seeded
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=6,
    )
)
def test_literals_read_back(data):
    written = literal(to_value(data))
    assert literal(parse(written).compute([])) == written
