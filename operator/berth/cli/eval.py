"""`berth eval`: try expressions against ads in files, with no cluster."""

import io
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from berth.expressions import ExpressionError, literal, parse
from berth.expressions.ads import AdError, Attributes, ad_from_data, ad_from_text, is_classad_text
from berth.expressions.limits import MAX_AD_LENGTH, MAX_LENGTH

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


# Unknown options pass through as EXPR, so that `berth eval -1` works. For the same reason there is no -h.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option("--my", "my_file", type=_FILE, help="The ad that MY names: JSON, YAML or ClassAd text.")
@click.option("--target", "target_file", type=_FILE, help="The ad that TARGET names.")
@click.argument("words", nargs=-1, metavar="[EXPR]")
@click.pass_context
def command(
    ctx: click.Context, my_file: Path | None, target_file: Path | None, words: tuple[str, ...]
) -> None:
    """Evaluate a ClassAd expression, and print its value as a literal.

    With no EXPR, read one expression from each line of input. A line that does not parse prints "error",
    the rest go on, and the exit status is 1.

    \b
        berth eval '7 / 2'
        berth eval --target node.yaml 'TARGET.Memory > 4096'
    """
    if words == ("-h",):
        click.echo(ctx.get_help())
        return
    if len(words) > 1:
        options = [word for word in words if word.startswith("--")]
        raise click.UsageError(f"No such option: {options[0]}" if options else "Put EXPR in quotes.")
    my, target = _load(my_file), _load(target_file)
    if not words:
        ctx.exit(0 if _evaluate_lines(my, target) else 1)
    try:
        _evaluate(words[0], my, target, where="")
    except ExpressionError as error:
        click.echo(f"error: {error}\n{error.pointer()}", err=True)
        ctx.exit(error.exit_code)


def _evaluate(text: str, my: Attributes, target: Attributes, where: str) -> None:
    expression = parse(text)
    values = expression.read(my, target, int(time.time()))
    click.echo(literal(expression.compute(values)))
    if hint := expression.explain(values):
        click.echo(f"note: {where}{hint}", err=True)


def _evaluate_lines(my: Attributes, target: Attributes) -> bool:
    all_parsed = True
    for number, line in enumerate(_input_lines(), 1):
        try:
            _evaluate(line, my, target, where=f"line {number}: ")
        except ExpressionError as error:
            all_parsed = False
            click.echo("error")
            click.echo(f"error: line {number}, {error}", err=True)
    return all_parsed


def _input_lines() -> Iterator[str]:
    """Keeps only as much of an overlong line as it takes to refuse it."""
    stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="surrogateescape")
    while line := stream.readline(MAX_LENGTH + 1):
        yield line.removesuffix("\n")
        while line and not line.endswith("\n"):
            line = stream.readline(MAX_LENGTH + 1)


def _load(path: Path | None) -> Attributes:
    if path is None:
        return {}

    from berth.api.documents import load_text, read_text

    text = read_text(path)
    if len(text) > MAX_AD_LENGTH:
        raise AdError(f"{path}: an ad may have at most {MAX_AD_LENGTH} characters")
    if is_classad_text(text):
        return ad_from_text(text, str(path), _warn)
    bodies = [document.body for document in load_text(text, str(path))]
    return ad_from_data(bodies[0] if len(bodies) == 1 else bodies or {}, str(path), _warn)


def _warn(message: str) -> None:
    click.echo(f"warning: {message}", err=True)
