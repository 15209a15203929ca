"""`berth eval`, with ads and input as people save them."""

import pytest
from click.testing import CliRunner

from berth.cli.main import main
from berth.expressions.limits import MAX_AD_LENGTH

ADS = {
    "json": '{"Cpus": 2,\n\t"TotalCpus": 8, "Name": "n1", "Labels": {"a/B": "c"}}',
    "condor json": '[\n{"Cpus": "\\/Expr(1 + 1)\\/", "TotalCpus":8, "Name":"n1", "Labels":{"a/B":"c"}}\n]',
    "yaml": "# a node\nCpus: 2\nTotalCpus: 8\nName: n1\nLabels:\n  a/B: c\n",
    "lines": '# a node\n\nCpus = TotalCpus / 4\nTotalCpus=8\nName = "n1"\nLabels = [\'a/B\' = "c"]\n\n',
    "brackets": '// a node\n[ Cpus = 2; TotalCpus = {8}[0];\n Name = "n1"; Labels = [\'a/B\'="c";x=1]; ]\n',
}


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, ["eval", *map(str, arguments)], input=stdin, catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="ad"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("7 / 2", "3"),
        ("-1", "-1"),
        ("-7 % 3", "-1"),
        ("--1", "1"),
        ("-host.memory", "undefined"),
        ("1/0", "error"),
    ],
)
def test_one_expression(text, printed):
    result = run(text)
    assert (result.stdout, result.exit_code) == (printed + "\n", 0)


def test_a_bad_expression_is_pointed_at():
    result = run("cpus = 2")
    assert (result.stdout, result.exit_code) == ("", 1)
    assert result.stderr == "error: column 6: '=' assigns; write '==' to compare\ncpus = 2\n     ^\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["1", "+", "1"], "in quotes"), (["--traget", "f", "1"], "No such option: --traget")],
)
def test_misuse(arguments, words):
    result = run(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize("option", ["-h", "--help"])
def test_help(option):
    assert "--target" in run(option).stdout


def test_one_result_for_each_line():
    result = run(stdin=b'\xef\xbb\xbf1 + 1\r\na = 1\n\n"\xff"\n' + b"1+" * 50_000 + b'1\n"a\\nb"')
    assert result.stdout.splitlines() == ["2", "error", "error", "error", "error", '"a\\nb"']
    assert [line.split(",")[0] for line in result.stderr.splitlines()] == [
        f"error: line {n}" for n in (2, 3, 4, 5)
    ]
    assert result.exit_code == 1


def test_a_value_of_error_is_explained_and_is_no_failure(saved):
    result = run("--target", saved("Cpus = 2"), stdin='cpus == "2"\n')
    assert (result.stdout, result.exit_code) == ("error\n", 0)
    assert "write 2 without quotes" in result.stderr


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("form", ADS)
def test_every_form_of_ad(form, windows, saved):
    text = "\ufeff" + ADS[form].replace("\n", "\r\n") if windows else ADS[form]
    result = run(
        "--target", saved(text), '{TARGET.cpus, Name, Labels["a/B"], Labels["a/b"], host.processors.used}'
    )
    assert result.output == '{2, "n1", "c", undefined, 6}\n'


@pytest.mark.parametrize(
    "text", ["host.processors.used = 3", "host.processors.used: 3", "host: {processors: {used: 3}}"]
)
def test_host_operands_can_be_given(text, saved):
    assert run("--target", saved(text), "host.processors.used").output == "3\n"


def test_attributes_that_are_expressions_have_their_own_ad_as_my(saved):
    job = saved("Size = 2\nWanted = TARGET.Offer + Size\nLoop = TARGET.Loop", "job")
    node = saved("Size = 10\nOffer = Size * TARGET.Size\nLoop = TARGET.Loop", "node")
    assert run("--my", job, "--target", node, "{Wanted, Loop}").output == "{22, undefined}\n"


def test_backslashes_are_plain_in_the_line_form(saved):
    ad = saved('A = "C:\\temp\\"\nB = "say \\"hi\\""\n')
    assert run("--my", ad, "{A, B}").output == r'{"C:\\temp\\", "say \"hi\""}' + "\n"


def test_an_unsupported_function_spoils_only_its_own_attribute(saved):
    result = run("--my", saved('A = eval("1")\nB = 2'), "{A, B}")
    assert (result.stdout, result.exit_code) == ("{error, 2}\n", 0)
    assert "ad:1: A counts as error" in result.stderr


def test_the_length_limit_is_for_each_attribute(saved):
    ad = saved("[" + "".join(f"a{n} = {n};\n" for n in range(2000)) + "]")
    assert run("--my", ad, "a1999").output == "1999\n"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("A = 1\nB = 2 +\n", "ad:2: B: the expression ends"),
        ("A = 1\nB: 2\n", "ad:2: expected 'Name = expression'"),
        ("A = 1\n\nA = 2\n", "ad:3: A is given twice; put one ad in a file"),
        ("[A = 1;\n B = (2]", "never closed"),
        ("[A = 1]\n[A = 2]", "ad:2: text after"),
        ("a: 1\n---\na: 2\n", "expected one ad"),
        ("a: 1\nA: 2\n", "given twice"),
        ("just words", "expected one ad"),
        ('{"a": ', "ad:"),
        (BOMB, "aliases expand"),
        ("A = 1".encode("utf-16"), "UTF-8"),
        (" " * (MAX_AD_LENGTH + 1), "at most"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_files(content, words, saved):
    result = run("--my", saved(content), "1")
    assert (result.stdout, result.exit_code) == ("", 1)
    assert result.stderr.startswith("error: ")
    assert words in result.stderr
