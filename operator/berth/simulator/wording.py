"""The figures of a run in words, for the terminal and the report alike."""

from collections import Counter

from berth.api.units import CORE, format_duration
from berth.simulator.results import Results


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
