"""Words a Job's status for `berth why`. It decides nothing: all that it says is in the status."""

from collections.abc import Iterator
from typing import Any

from berth.api.units import parse_time
from berth.cli.text import Table, age, count, plain

Json = dict[str, Any]

_INDENT = "  "
_NODE_COUNTS = {
    "jobRefuses": "ruled out by the job, its template or its queue",
    "nodeRefuses": "refusing the job",
    "tooSmall": "too small, even when empty",
    "overLimit": "more than its JobLimit allows, taken whole",
    "full": "full",
    "held": "held for another job, or reserved",
    "available": "could take a pod now",
}


def explanation(title: str, status: Json, now: float, *, placed: str = "It got") -> str:
    diagnosis = status.get("diagnosis") or {}
    sections = [
        [plain(title), *map(plain, _facts(status, diagnosis, now))],
        _node_counts(diagnosis),
        _clauses(diagnosis),
        _table(("NODES", "REFUSE IT BECAUSE"), diagnosis.get("refusals"), "nodes", "text"),
        _table(
            ("SHORT OF", "NEEDS", "BEST ON OFFER"), diagnosis.get("shortfall"), "resource", "needs", "best"
        ),
        _choice(status.get("choice"), placed),
        [plain(line) for line in _advice(diagnosis) if line[1:] not in title],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _facts(status: Json, diagnosis: Json, now: float) -> Iterator[str]:
    tasks = status.get("tasks") or {}
    waiting = tasks.get("total", 0) - sum(tasks.get(kind, 0) for kind in ("running", "succeeded", "failed"))
    tally = [f"{number:,} {kind}" for kind, number in tasks.items() if number and kind != "total"]
    tally += [f"{waiting:,} not started"] if waiting else []
    facts = {
        "Queue": status.get("queue"),
        "Tasks": tasks.get("total", 0) > 1 and ", ".join(tally),
        "Failed indexes": status.get("array") and status.get("failedIndexes"),
        "Granted": ", ".join(f"{name} {amount}" for name, amount in status.get("granted", {}).items()),
        "Limit in the way": diagnosis.get("limit") and f"JobLimit {diagnosis['limit']}",
        "Estimated start": _moment(status.get("estimatedStart"), now, ahead=True),
        "Started": _moment(status.get("startTime"), now),
        "Ended": _moment(status.get("completionTime"), now),
        "Last disruption": status.get("disruption"),
    }
    return (f"{_INDENT}{name}: {value}" for name, value in facts.items() if value)


def _moment(written: str | None, now: float, *, ahead: bool = False) -> str | None:
    try:
        seconds = parse_time(written or "") - now
    except ValueError:
        return written
    return f"{written}, in {age(seconds)}" if ahead else f"{written}, {age(-seconds)} ago"


def _node_counts(diagnosis: Json) -> list[str]:
    if not (counts := diagnosis.get("nodes")) or not counts["total"]:
        return []
    width = len(str(counts["total"]))
    lines = [
        f"{_INDENT}{counts[kind]:>{width}} {words}"
        for kind, words in _NODE_COUNTS.items()
        if counts.get(kind)
    ]
    return [f"Of {count(counts['total'], 'node')}:", *lines]


def _clauses(diagnosis: Json) -> list[str]:
    rows: list[tuple[object, ...]] = []
    for clause in diagnosis.get("clauses", ()):
        rows.append(
            (clause["matches"], clause["remaining"], clause["source"], " ".join(clause["text"].split()))
        )
        errors = [f"an error on {count(clause['errors'], 'node')}"] if clause.get("errors") else []
        rows += [("", "", "", _INDENT + detail) for detail in (*errors, *clause.get("values", ()))]
    return Table("MATCH", "LEFT", "FROM", "CLAUSE", indent=_INDENT).lines(rows)


def _table(headings: tuple[str, ...], rows: list[Json] | None, *fields: str) -> list[str]:
    return Table(*headings, indent=_INDENT).lines([[row[field] for field in fields] for row in rows or ()])


def _choice(choice: Json | None, placed: str) -> list[str]:
    if not choice:
        return []
    node, keys = choice["node"], choice.get("keys")
    if not keys:
        return [plain(f"{placed} {node}, the only node that could take it.")]
    rows = [
        (key["name"], key["chosen"], key["runnerUp"], "<- decided" if key is keys[-1] else "") for key in keys
    ]
    return [
        plain(f"{placed} {node}, the best of {choice['candidates']:,} that could take it."),
        *Table("KEY", plain(node), plain(choice.get("runnerUp", "")), "", indent=_INDENT).lines(rows),
    ]


def _advice(diagnosis: Json) -> Iterator[str]:
    for each in diagnosis.get("unknownAttributes", ()):
        yield f"No node has {each['name']}" + (
            f"; did you mean {each['nearest']}?" if "nearest" in each else "."
        )
    if suggestion := diagnosis.get("suggestion"):
        yield f"Smallest change: {suggestion}"
