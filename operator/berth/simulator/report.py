"""One HTML page about a run, which loads nothing and runs no script."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from berth.api.status import State
from berth.api.units import CORE, format_time
from berth.core.settings import Settings
from berth.simulator.charts import MOST_ROWS, Charts
from berth.simulator.comparison import Change
from berth.simulator.results import Results, Run
from berth.simulator.wording import difference, duration, figures

MOST_GROUPS = 16
MOST_JOBS = 40
_MOST_BARS = 1000
_MOST_TEXT = 400


def report(
    results: Results,
    sources: Sequence[str],
    settings: Settings,
    before: Results | None = None,
    changes: Sequence[Change] = (),
) -> str:
    sections = [_changes(before, results, changes)] if before else []
    if results.runs and results.nodes:
        sections += [*_timelines(results), *_waits(results)]
    sections += [_unfinished(results), _notes(results)]
    chosen = f"order {settings.order}, holds {settings.holds}, packing {settings.packing}"
    tiles = {name: value.replace(", ", ",<br>") for name, value in figures(results).items()}
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        sources=_text(", ".join(sources)),
        about=f"Time 0 is {format_time(results.start)}; {chosen}.",
        figures="".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in tiles.items()),
        sections="\n".join(filter(None, sections)),
    )


def _text(written: object) -> str:
    text = str(written)
    return escape(text if len(text) <= _MOST_TEXT else text[:_MOST_TEXT] + "…")


def _section(title: str, about: str, body: str) -> str:
    return f'<section><h2>{title}</h2><p>{about}</p><div class="wide">{body}</div></section>'


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """The cells are HTML."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _first_of(total: int) -> str:
    return (
        f"The first {MOST_JOBS} of {total:,}; <code>-o json</code> has them all." if total > MOST_JOBS else ""
    )


def _timelines(results: Results) -> list[str]:
    charts = Charts(results)
    keys = (f'<li><i class="c{at}"></i>{_text(user[:60])}</li>' for at, user in enumerate(charts.legend))
    legend = f'<ul class="legend">{"".join(keys)}</ul>'
    grouped = " Nodes are grouped in the order of their names." * (len(results.nodes) > MOST_ROWS)
    sections = [
        _section(
            "Utilisation", "The part of all cores that jobs hold, by user.", legend + charts.utilisation()
        ),
        _section("Waiting tasks", "Tasks that were submitted and started later.", charts.backlog()),
        _section(
            "Nodes over time", f"A full row has all its cores in use.{grouped}", legend + charts.nodes()
        ),
    ]
    if len(results.jobs) <= MOST_JOBS and len(results.runs) <= _MOST_BARS:
        about = "A line is a wait, and a faded bar an attempt that failed. Point at a bar for its nodes."
        sections.append(_section("Jobs over time", about, charts.jobs()))
    return sections


def _waits(results: Results) -> list[str]:
    if not (runs := results.first_runs()):
        return []
    sizes = _grouped(runs, _size)
    by_size = dict(sorted(sizes.items(), key=lambda item: item[1][0].all_millicores))
    tables = {
        "user": _busiest(_grouped(runs, lambda run: run.job.user)),
        "queue": _busiest(_grouped(runs, lambda run: run.job.queue)),
        "size": by_size,
    }
    about = "From submission to the start of a task's first attempt."
    return [_section(f"Waits by {what}", about, _wait_table(what, groups)) for what, groups in tables.items()]


def _size(run: Run) -> str:
    cores = -(-run.all_millicores // CORE)
    top = 1 << max(cores - 1, 0).bit_length()
    return {1: "up to 1 core", 2: "2 cores"}.get(top) or f"{top // 2 + 1:,} to {top:,} cores"


def _grouped(runs: list[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _core_hours(runs: list[Run]) -> float:
    return sum(run.all_millicores * (run.end - run.start) for run in runs) / CORE / 3600


def _busiest(groups: dict[str, list[Run]]) -> dict[str, list[Run]]:
    ranked = sorted(groups.items(), key=lambda item: -_core_hours(item[1]))
    if len(ranked) <= MOST_GROUPS:
        return dict(ranked)
    rest = ranked[MOST_GROUPS - 1 :]
    return dict(ranked[: MOST_GROUPS - 1]) | {
        f"{len(rest):,} others": [run for _, runs in rest for run in runs]
    }


def _wait_table(what: str, groups: dict[str, list[Run]]) -> str:
    waits = {name: np.array([run.wait for run in runs]) for name, runs in groups.items()}
    longest = max(float(each.mean()) for each in waits.values()) or 1
    rows = (
        (
            *(_text(name), f"{len(each):,}", f"{_core_hours(groups[name]):,.1f}"),
            *(duration(float(time)) for time in (*np.percentile(each, [50, 95, 100]), each.mean())),
            f'<i class="bar" style="width:{each.mean() / longest:.1%}"></i>',
        )
        for name, each in waits.items()
    )
    headings = (what.title(), "Tasks", "Core-hours", "Median", "95th percentile", "Longest", "Mean", "")
    return _table(headings, rows, "numbers")


def _unfinished(results: Results) -> str:
    jobs = [job for job in results.jobs if job.state != State.SUCCEEDED]
    jobs.sort(key=lambda job: job.state != State.WAITING)
    rows = ([*map(_text, (job.label, job.state, job.reason or "", job.message))] for job in jobs[:MOST_JOBS])
    table = _table(("Job", "State", "Reason", "Message"), rows)
    return _section("Jobs that did not succeed", _first_of(len(jobs)), table) if jobs else ""


def _changes(before: Results, after: Results, changes: Sequence[Change]) -> str:
    old, new = figures(before), figures(after)
    body = _table(("", "Before", "After"), ((name, old[name], new[name]) for name in old))
    if changes:
        rows = ((_text(each.job.label), _text(difference(each))) for each in changes[:MOST_JOBS])
        body += _table(("Job", "Change"), rows)
    about = f"Jobs that would fare differently: {len(changes):,}. {_first_of(len(changes))}"
    return _section(
        "What would change", f"{about} The rest of the page shows the run after the change.", body
    )


def _notes(results: Results) -> str:
    items = "".join(f"<li>{_text(note)}</li>" for note in results.notes[:MOST_JOBS])
    return _section("Notes on the input", _first_of(len(results.notes)), f"<ul>{items}</ul>") if items else ""
