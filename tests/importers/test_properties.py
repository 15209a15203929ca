"""Whatever the file, the answer is Jobs or a SubmitError, and comes soon."""

import random

import pytest

from tests.importers.properties import FRAGMENTS, HEADS, check_script, sample

SUBMIT_FILE = "executable = /bin/true\n{}\nqueue\n"


@pytest.mark.parametrize("dialect", HEADS)
def test_damaged_scripts(dialect):
    source, accepted = random.Random(1), 0
    for _ in range(300):
        text = sample(source, dialect)
        accepted += check_script(text)
        at = source.randrange(len(text))
        check_script(text[:at] + source.choice(FRAGMENTS) + text[at + source.randrange(3) :])
    assert accepted > 100


def doubling(times):
    return "a0 = $(b:)\n" + "".join(f"a{n + 1} = $(a{n})$(a{n})\n" for n in range(times))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/bin/sh\n" + "#" * 130_000, "larger than 120 KiB"),
        ("#" * 5_000_000, "larger than 4 MiB"),
        ("#$ " + "-h " * 11_000, "at most 10000 words"),
        ("#SBATCH -C " + "(" * 5000 + "a" + ")" * 5000, "job:1:"),
        (SUBMIT_FILE.format("a = x\n" + "a = $(a)$(a)\n" * 60), "longer than 120 KiB"),
        (SUBMIT_FILE.format(doubling(30) + "arguments = $(a30)"), "macros expand to more than"),
        (SUBMIT_FILE.format("arguments = " + "$(" * 1000 + ")" * 1000), "more than 32 deep"),
        (SUBMIT_FILE.format("if true\n" * 1000), "more than 32 deep"),
        (SUBMIT_FILE.format("queue x in " + "a " * 20_001), "more than 20,000 items"),
        (SUBMIT_FILE.format("arguments = $INT(Process)\nqueue 20001"), "more than 20,000 jobs"),
        (SUBMIT_FILE.format("priority = $(Process)\nqueue 1001"), "more than 1000 Jobs"),
    ],
    ids=lambda value: value[:30] if len(value) < 40 else "",
)
def test_limit(desk, text, cause):
    assert cause in desk.refusal(text)
