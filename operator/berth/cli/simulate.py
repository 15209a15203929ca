"""`berth simulate`: the real core on a virtual clock."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from berth.cli.options import echo_data, output_option
from berth.cli.settings import settings_options
from berth.cli.text import plain
from berth.core.settings import Settings
from berth.errors import BerthError

_BAR_SECONDS = 0.2
_LINE_SECONDS = 5.0  # where there is no terminal to redraw


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from berth.api.units import parse_time

    try:
        start = None if text is None else parse_time(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if start is not None and not 0 <= start < parse_time("3000-01-01T00:00:00Z"):
        raise click.BadParameter("must be in the years 1970 to 2999")
    return start


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="FILE...")
@click.option(
    "--change",
    "changes",
    multiple=True,
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Run without and with these manifests, and show what differs.",
)
@click.option(
    "--remove",
    "removals",
    multiple=True,
    metavar="KIND/NAME",
    help="Run with and without this object, and show what differs.",
)
@click.option(
    "--start",
    callback=_time,
    metavar="TIME",
    help="Time 0.  [default: when a snapshot was taken, or else 2030-01-01T00:00:00Z]",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    metavar="FILE.html",
    help="Also write one self-contained page of charts.",
)
@settings_options
@output_option
def command(
    files: tuple[str, ...],
    changes: tuple[str, ...],
    removals: tuple[str, ...],
    start: float | None,
    report: Path | None,
    output: str | None,
    **settings: Any,
) -> None:
    """Run manifests, a snapshot or an SWF trace through the scheduler, on a virtual clock.

    A Job's annotations berth.dev/sim-submit and berth.dev/sim-runtime say when it arrives and how long it
    runs. An object in a later file replaces one of the same name in an earlier file.

    \b
        berth simulate nodes.yaml policy.yaml jobs.yaml
        berth simulate now.yaml --change new-policy.yaml
        berth simulate trace.swf.gz --order fifo --report fifo.html
    """
    from berth.cli import simulation_text
    from berth.simulator.comparison import compare
    from berth.simulator.engine import simulate
    from berth.simulator.inputs import read_inputs
    from berth.simulator.report import report as page
    from berth.simulator.scenario import build_scenario

    if report:
        _check_destination(report, (*files, *changes))
    inputs = read_inputs(files)
    scenarios = [build_scenario(inputs, start)]
    if changes or removals:
        scenarios.append(build_scenario(inputs.then(read_inputs(changes)), scenarios[0].start, removals))
    runs = []
    for scenario in scenarios:
        with _progress() as show:
            runs.append(simulate(scenario, Settings(**settings), show))
    before, results = runs[0], runs[-1]
    differences = None if before is results else compare(before, results)
    for note in results.notes:
        click.echo(f"note: {plain(note)}", err=True)
    if output:
        data = results.as_data()
        if differences is not None:
            data |= {"summaryBefore": before.summary(), "changes": [each.as_data() for each in differences]}
        echo_data(data, output)
    elif differences is None:
        simulation_text.echo_results(results)
    else:
        simulation_text.echo_changes(before, results, differences)
    if report:
        sources = [Path(each).name for each in (*files, *changes)]
        text = page(
            results, sources, Settings(**settings), None if before is results else before, differences or ()
        )
        try:
            report.write_text(text, "utf-8", "replace")
        except OSError as error:
            raise BerthError(f"{report}: {error.strerror}") from None


def _check_destination(report: Path, inputs: tuple[str, ...]) -> None:
    """Before the run, which may be long."""
    if not report.parent.is_dir():
        raise BerthError(f"--report: there is no folder {report.parent}")
    is_input = report.resolve() in (Path(each).resolve() for each in inputs)
    if is_input or report.suffix.lower() in (".yaml", ".yml", ".json", ".swf", ".gz"):
        raise BerthError(f"--report: would overwrite {report}; name the page, as in --report out.html")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """On standard error, and only for a run that takes a while."""
    from berth.cli.text import bar

    redraws = sys.stderr.isatty()
    interval = _BAR_SECONDS if redraws else _LINE_SECONDS
    due = time.monotonic() + interval

    def show(done: int, tasks: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due, line = time.monotonic() + interval, f"{done:,} of {tasks:,} tasks have ended"
            click.echo(f"\r{bar(done, tasks, 30)} {line}" if redraws else line, err=True, nl=not redraws)

    try:
        yield show
    finally:
        if redraws:
            click.echo("\r\x1b[K", err=True, nl=False)
