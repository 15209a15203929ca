"""The Grafana dashboard, as a table of panels. Grafana's own JSON is mostly layout."""

from dataclasses import dataclass

from berth.api.fields import Manifest

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID_WIDTH = 24


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    queries: dict[str, str]  # by legend


def _rate(counter: str, label: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"sum by ({label}) (rate({counter}[$__rate_interval]))"}


def _quantile(percent: int, histogram: str, labels: str = "le") -> str:
    return (
        f"histogram_quantile({percent / 100}, sum by ({labels}) (rate({histogram}_bucket[$__rate_interval])))"
    )


_FIGURES = [
    Panel("Leaders", "short", {"": "sum(berth_leader)"}),
    Panel("Running tasks", "short", {"": "sum(berth_running_tasks)"}),
    Panel("Waiting tasks", "short", {"": "sum(berth_waiting_tasks)"}),
    Panel("Holds", "short", {"": "sum(berth_holds)"}),
    Panel("Preemptions", "short", {"": "sum(increase(berth_preemptions_total[$__range]))"}),
    Panel("Invalid policies", "short", {"": "sum(berth_invalid_policies)"}),
]
_GRAPHS = [
    Panel(
        "Waiting tasks", "short", {"{{queue}}: {{reason}}": "sum by (queue, reason) (berth_waiting_tasks)"}
    ),
    Panel("Running tasks", "short", {"{{queue}}": "sum by (queue) (berth_running_tasks)"}),
    Panel("Wait, 90th percentile", "s", {"{{queue}}": _quantile(90, "berth_wait_seconds", "le, queue")}),
    Panel(
        "Allocated",
        "percentunit",
        {"{{resource}}": "sum by (resource) (berth_allocated) / (sum by (resource) (berth_allocatable) > 0)"},
    ),
    Panel("Idle cores", "short", {"{{cause}}": "sum by (cause) (berth_idle_cores)"}),
    Panel(
        "Limits and licences used",
        "percentunit",
        {"{{limit}}: {{resource}}": "max by (limit, resource) (berth_limit_used / (berth_limit_max > 0))"},
    ),
    Panel("Placements", "ops", _rate("berth_placements_total", "queue")),
    Panel("Attempts ended", "ops", _rate("berth_attempts_ended_total", "outcome")),
    Panel("Errors", "ops", _rate("berth_errors_total", "kind")),
    Panel("Cycle time", "s", {f"p{at}": _quantile(at, "berth_cycle_seconds") for at in (50, 99)}),
    Panel(
        "API latency, 99th percentile",
        "s",
        {"{{verb}}": _quantile(99, "berth_api_request_seconds", "le, verb")},
    ),
    Panel("Leader", "short", {"{{instance}}": "berth_leader"}),
]


def dashboard() -> Manifest:
    figures = _grid(_FIGURES, "stat", top=0, width=4, height=4)
    panels = figures + _grid(_GRAPHS, "timeseries", top=4, width=8, height=8)
    source = {"name": "datasource", "label": "Prometheus", "type": "datasource", "query": "prometheus"}
    return {
        "uid": "berth",
        "title": "Berth",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [source]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _grid(panels: list[Panel], kind: str, *, top: int, width: int, height: int) -> list[Manifest]:
    across = _GRID_WIDTH // width
    return [
        {
            "type": kind,
            "title": panel.title,
            "datasource": _SOURCE,
            "gridPos": {"x": at % across * width, "y": top + at // across * height, "w": width, "h": height},
            "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
            "targets": [
                {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend}
                for number, (legend, query) in enumerate(panel.queries.items())
            ],
        }
        for at, panel in enumerate(panels)
    ]
