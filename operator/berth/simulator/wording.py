"""The figures of a run in words, for the terminal and the report alike."""

from collections import Counter
from collections.abc import Sequence

from berth.api.units import CORE, CPU, MEMORY, format_amount, format_duration
from berth.simulator.comparison import Change, Fate
from berth.simulator.results import Results

_MOST_NODES = 4


def duration(seconds: float) -> str:
    """Exact up to an hour; above that, to the minute and then to the hour."""
    if seconds < 0:
        return "-" + duration(-seconds)
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    if seconds < 100 * 3600:
        return format_duration(round(seconds) if seconds < 3600 else round(seconds / 60) * 60)
    days, hours = divmod(round(seconds / 3600), 24)
    return f"{days}d{hours}h" if hours else f"{days}d"


def figures(results: Results) -> dict[str, str]:
    summary, states = results.summary(), Counter(job.state for job in results.jobs)
    return {
        "Jobs": ", ".join(f"{count:,} {state.lower()}" for state, count in states.most_common()) or "none",
        "Attempts": f"{len(results.runs):,}",
        "Nodes": f"{len(results.nodes):,}",
        "Cores": f"{sum(results.nodes.values()) / CORE:,.10g}",
        "Length of the run": duration(summary["makespan"]),
        "Utilisation": f"{summary['utilization']:.1%}",
        "Mean wait": duration(summary["meanWait"]),
        "Longest wait": duration(summary["maxWait"]),
        "Mean wait of wide jobs": duration(summary["meanWideWait"]) if results.wide_runs() else "-",
        "Mean bounded slowdown": f"{summary['meanBoundedSlowdown']:.2f}",
    }


def node_list(nodes: Sequence[str]) -> str:
    more = f" +{len(nodes) - _MOST_NODES}" if len(nodes) > _MOST_NODES else ""
    return ",".join(nodes[:_MOST_NODES]) + more


def memory(amount: int) -> str:
    return format_amount(MEMORY, amount) if amount else "-"


def _aspects(fate: Fate) -> dict[str, str]:
    aspects = {"state": fate.state + (f" ({fate.reason})" if fate.reason else ""), "queue": fate.queue}
    if fate.start is None or fate.end is None:
        return aspects
    return aspects | {
        "start": duration(fate.start),
        "end": duration(fate.end),
        "nodes": node_list(fate.nodes),
        "cpu": format_amount(CPU, fate.millicores),
        "memory": memory(fate.memory),
        "attempts": str(fate.attempts),
    }


def difference(change: Change) -> str:
    if change.after is None:
        return "removed"
    old, new = _aspects(change.before) if change.before else {}, _aspects(change.after)
    parts = [
        f"{name} {old[name]} -> {value}" if name in old else f"{name} {value}"
        for name, value in new.items()
        if value and value != old.get(name)
    ]
    if change.after.reason and old.get("state") != new["state"]:
        parts.append(change.job.message)
    return ("" if change.before else "new: ") + (
        "; ".join(parts) or "some attempts run at other times or places"
    )
