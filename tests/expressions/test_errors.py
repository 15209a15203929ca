"""Each slip gets its column, its cause and its fix."""

import pickle

import pytest

from berth.expressions import ExpressionError, parse


def refusal(text):
    with pytest.raises(ExpressionError) as caught:
        parse(text)
    return caught.value


def test_the_message_and_the_pointer():
    error = refusal("cpus = 2")
    assert str(error) == "column 6: '=' assigns; write '==' to compare"
    assert (error.column, error.reason, error.suggestion) == (6, "'=' assigns", "write '==' to compare")
    assert error.pointer() == "cpus = 2\n     ^"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_later_line_is_named():
    error = refusal("a &&\r\n\tb = 2\r\n")
    assert str(error).startswith("line 2, column 4: ")
    assert error.pointer() == " b = 2\n   ^"


def test_the_pointer_into_a_long_line_is_short():
    source, caret = refusal("a + " * 1000 + "@" + " + a" * 1000).pointer().split("\n")
    assert len(source) < 130
    assert source[caret.index("^")] == "@"


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("", 1, "empty"),
        ("// nothing", 1, "empty"),
        ("(a = 1)", 4, "write '=='"),
        ("a > 1 # big", 7, "write //"),
        ("Microarch == x86-64-v3", 14, 'write "x86-64-v3"'),
        ("Microarch >= x86_64-v3", 14, 'write "x86_64-v3"'),
        ("Zone == us-east-1a", 17, 'write "us-east-1a"'),
        ("Version == 1.2.3", 12, 'write "1.2.3"'),
        ("Memory > 4GB", 10, "Memory is in MiB"),
        ("Memory > 4 Gi", 12, "Memory is in MiB"),
        ("a > 1.", 6, "write 1.0"),
        ("a > 010", 5, "write 10"),
        ("9223372036854775808", 1, "64 bits"),
        ("9" * 5000, 1, "64 bits"),
        ("a == \u201cb\u201d", 6, "straight"),
        ('a == "b\u201d', 6, "straight"),
        ("a \u2265 1", 3, "write >="),
        ('a == "b', 6, "never closed"),
        ("a /* b", 3, "never closed"),
        ("(a && (b || c)", 1, "add ')'"),
        ("size({1, 2", 6, "add '}'"),
        ("a && b)", 7, "closes nothing"),
        ("(a]", 3, "expected ')'"),
        ("a &&", 5, "ends where a value"),
        ("a ? b", 6, "':'"),
        ("a > 1 b > 2", 7, "&&"),
        ("a, b", 2, "&&"),
        ("a => 1", 3, "write '>='"),
        ("a <> 1", 3, "write '!='"),
        ("a === 1", 3, "write '=='"),
        ('a =~ "b"', 3, "regexp("),
        ("a not b", 3, "'not in'"),
        ("a in [1, 2]", 6, "{1, 2}"),
        ("a > $(MEM)", 5, "macros"),
        ("a && \\\n b", 6, "backslash"),
        ("a \u200b> 1", 3, "ZERO WIDTH SPACE"),
        ('"\\0"', 2, "byte 0"),
        ("a\0", 2, "not text"),
        ("1 + stringListMembr(a, b)", 5, "did you mean stringListMember()?"),
        ("substr(a)", 1, "2 to 3 arguments, not 1"),
        ("time(1)", 1, "0 arguments, not 1"),
        ('eval("1")', 1, "known in advance"),
        ("random(3)", 1, "unrepeatable"),
        ("formatTime()", 1, "use time()"),
        ('TARGET[strcat("a", b)]', 1, "fixed name"),
        ('TARGET["a" + b]', 1, "fixed name"),
        ("size(MY)", 6, "fixed name"),
        ("host.procesors.used", 1, "did you mean host.processors.used?"),
        ("host.os", 1, "TARGET.OpSys"),
        ("host.flag.x", 1, ".total, .used or .avail"),
        ('regexp("(", a)', 8, "missing )"),
        ('regexp("*.gpu", a)', 8, "write .*"),
        ('regexp("^(?!gpu)", a)', 8, "no lookaround"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_slips(text, column, words, capfd):
    error = refusal(text)
    assert error.column == column
    assert words in str(error)
    assert capfd.readouterr().err == ""
