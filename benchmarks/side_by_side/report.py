"""Medians, spread and ratios, as Markdown and as JSON."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from benchmarks.side_by_side import ceilings
from benchmarks.side_by_side.meter import NOISE, RATE, Result
from benchmarks.side_by_side.sides import BERTH, PEER

Results = Mapping[str, Mapping[str, Sequence[Result]]]  # by scenario, then by side
Summary = dict[str, Any]

SHARE = "share of the API ceiling, %"
# The fastest way in which anything could bind the scenario's pods.
_CEILING_OF = {"plain": ceilings.BIND, "array": ceilings.CREATE_ON_NODE, "jobs": ceilings.CREATE_ON_NODE}


def summarise(results: Results) -> Summary:
    """A ratio is Berth's median over the peer's."""
    summary: Summary = {}
    for scenario, sides in results.items():
        bare = results.get("ceilings", {}).get(_CEILING_OF.get(scenario, ""), ())
        ceiling = statistics.median(run.figures[RATE] for run in bare) if bare else None
        figures: dict[str, dict[str, dict[str, float]]] = {}
        for side, runs in sides.items():
            for label, values in _series(runs, ceiling).items():
                spread = {"median": statistics.median(values), "min": min(values), "max": max(values)}
                figures.setdefault(label, {})[side] = spread
        ratios = {
            label: row[BERTH]["median"] / row[PEER]["median"]
            for label, row in figures.items()
            if BERTH in row and PEER in row and row[PEER]["median"] and label not in (SHARE, NOISE)
        }
        runs_of = {side: [asdict(run) for run in runs] for side, runs in sides.items()}
        summary[scenario] = {"figures": figures, "ratios": ratios, "runs": runs_of}
    return summary


def _series(runs: Sequence[Result], ceiling: float | None) -> dict[str, list[float]]:
    series = {label: [run.figures[label] for run in runs] for label in runs[0].figures}
    return series | ({SHARE: [100 * rate / ceiling for rate in series[RATE]]} if ceiling else {})


def markdown(summary: Summary) -> Iterator[str]:
    for scenario, part in summary.items():
        sides, ratios = list(part["runs"]), part["ratios"]
        heads = [f"{side} (n={len(runs)})" for side, runs in part["runs"].items()]
        heads += [f"{BERTH} / {PEER}"] if ratios else []
        yield ""
        yield _row([scenario, *heads])
        yield _row(["---", *["---:"] * len(heads)])
        for label, row in part["figures"].items():
            cells = [_cell(row[side]) if side in row else "" for side in sides]
            if ratios:
                cells.append(f"{ratios[label]:.2f}" if label in ratios else "")
            yield _row([label, *cells])


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(spread: Mapping[str, float]) -> str:
    median, low, high = (number(spread[key]) for key in ("median", "min", "max"))
    return median if low == high else f"{median} ({low} to {high})"


def number(value: float) -> str:
    """About three significant digits."""
    decimals = min(max(2 - math.floor(math.log10(value)), 0), 2) if value > 0 else 0
    return f"{value:,.{decimals}f}"
