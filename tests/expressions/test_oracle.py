"""Berth against HTCondor's own evaluator. BERTH_ORACLE_COUNT and BERTH_ORACLE_SEED choose the run."""

import os
import time
from collections import Counter
from collections.abc import Mapping

import classad2
import htcondor2  # noqa: F401  (registers the stringList and split functions, and the daemons' dialect)
import pytest

from berth.expressions import ERROR, UNDEFINED, literal, parse, quote
from berth.expressions.functions import FUNCTIONS
from tests.expressions.generator import CALLS, Generator

COUNT = int(os.environ.get("BERTH_ORACLE_COUNT", "10000"))
SEED = int(os.environ.get("BERTH_ORACLE_SEED", "1"))
EXPRESSIONS_PER_AD = 20


class Match:
    """The same two ads, on both sides."""

    def __init__(self, my, target):
        self.sources = (my, target)
        self.ours = [{name.lower(): parse(text) for name, text in ad.items()} for ad in self.sources]
        self.theirs = [
            classad2.ClassAd("[" + "; ".join(f"{name} = {text}" for name, text in ad.items()) + "]")
            for ad in self.sources
        ]

    def berth(self, text):
        return parse(text).evaluate(*self.ours, now=0)

    def htcondor(self, text):
        return classad2.ExprTree(text).eval(*self.theirs)

    def agrees(self, text, value):
        """Looks inside lists and records with expressions: the bindings leave their items unevaluated."""
        if isinstance(value, tuple | Mapping):
            test = "isList" if isinstance(value, tuple) else "isClassAd"
            parts = enumerate(value) if isinstance(value, tuple) else value.items()
            return self.htcondor(f"{test}({text}) && size({text}) == {len(value)}") is True and all(
                self.agrees(f"({text})[{key}]" if isinstance(key, int) else f"({text}).{key}", item)
                for key, item in parts
            )
        if isinstance(value, str):  # the bindings cannot return a string that is not UTF-8
            return self.htcondor(f"({text}) =?= {quote(value)}") is True
        if value is UNDEFINED or value is ERROR:
            return self.htcondor(f"({text}) =?= {literal(value)}") is True
        number = self.htcondor(f"isString({text}) ? error : ({text})")
        return repr(number) == repr(value)  # tells 1 from 1.0 and True, and 0.0 from -0.0


@pytest.mark.timeout(300 + COUNT // 100)
def test_generated_expressions_agree_with_htcondor():
    generator, differences, kinds = Generator(SEED), [], Counter()
    for index in range(COUNT):
        if index % EXPRESSIONS_PER_AD == 0:
            match = Match(generator.ad(), generator.ad())
        text = generator.expression()
        value = match.berth(text)
        kinds[literal(value) if value in (UNDEFINED, ERROR) else type(value).__name__] += 1
        if not match.agrees(text, value):
            differences.append((len(text), text, literal(value), match.sources))
    print(dict(kinds))
    report = [
        f"{text} gave {value} with {ads}" for _, text, value, ads in sorted(differences, key=lambda d: d[0])
    ]
    assert not report, f"{len(report)} differences:\n" + "\n".join(report[:10])
    assert kinds["error"] + kinds["undefined"] < COUNT / 2, "too few expressions have a proper value"


def test_every_function_is_generated():
    generated = {name.lower() for calls in CALLS.values() for name, _ in calls}
    assert set(FUNCTIONS) - generated == {"ifthenelse", "time"}  # Generator.choice, and the test below


@pytest.mark.parametrize("text", ["time()", "CurrentTime", "MY.CurrentTime"])
def test_the_time_is_in_the_same_unit(text):
    before = int(time.time()) - 1
    theirs = Match({}, {}).htcondor(text)
    assert before <= theirs <= time.time()
    assert parse(text).evaluate({}, {}, theirs) == theirs


@pytest.mark.parametrize(
    ("text", "wrong"), [("1", 1.0), ("1", True), ('"a"', "A"), ("{1, 2}", (1, 3)), ("1 / 0", UNDEFINED)]
)
def test_the_comparison_notices_a_wrong_value(text, wrong):
    assert not Match({}, {}).agrees(text, wrong)
