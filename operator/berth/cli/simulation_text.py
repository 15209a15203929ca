"""A simulation's results, for a terminal."""

from collections.abc import Sequence

import click

from berth.api.status import State
from berth.api.units import CPU, format_amount
from berth.cli.text import Table, count
from berth.simulator.comparison import Change
from berth.simulator.results import Results, Run
from berth.simulator.wording import difference, duration, figures, memory, node_list

MOST_ROWS = 40


def echo_results(results: Results) -> None:
    if len(results.runs) <= MOST_ROWS:
        headings = ("JOB", "INDEX", "ATTEMPT", "START", "END", "NODES", "CPU", "MEMORY", "OUTCOME")
        _echo_table(headings, [_run_row(run) for run in results.runs], len(results.runs))
    others = [job for job in results.jobs if job.state != State.SUCCEEDED]
    others.sort(key=lambda job: job.state != State.WAITING)
    shown = others[: MOST_ROWS if len(results.jobs) <= MOST_ROWS else MOST_ROWS // 4]
    rows = [(job.label, job.state, job.reason or "", job.message) for job in shown]
    _echo_table(("JOB", "STATE", "REASON", "MESSAGE"), rows, len(others))
    for name, figure in figures(results).items():
        click.echo(f"{name + ':':<24}{figure}")
    if len(results.runs) > MOST_ROWS:
        click.echo("\nFor each attempt use -o json, and for charts --report FILE.html.")


def echo_changes(before: Results, after: Results, changes: list[Change]) -> None:
    click.echo(f"{count(len(changes), 'job')} would fare differently.\n")
    rows = [(change.job.label, difference(change)) for change in changes[:MOST_ROWS]]
    _echo_table(("JOB", "CHANGE"), rows, len(changes))
    old, new = figures(before), figures(after)
    Table("", "BEFORE", "AFTER").echo([(name, old[name], new[name]) for name in old])


def _echo_table(headings: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> None:
    if rows:
        Table(*headings).echo(rows)
        click.echo(f"and {total - len(rows):,} more; -o json has them all\n" if total > len(rows) else "")


def _run_row(run: Run) -> tuple[object, ...]:
    return (
        *(run.job.label, run.task, run.attempt, duration(run.start), duration(run.end), node_list(run.nodes)),
        *(format_amount(CPU, run.millicores), memory(run.memory), run.outcome),
    )
