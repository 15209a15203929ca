"""The pages of docs/reference/."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from berth.api.fields import Manifest, Model
from berth.api.job import JobSpec
from berth.api.policies import POLICY_SPECS
from berth.controller.metrics import Metrics
from tools.chart_values import Value

_SPECS: dict[str, type[Model]] = {"Job": JobSpec, **POLICY_SPECS}


def resources(definitions: list[Manifest]) -> str:
    parts = [
        "# Resources",
        "Every field of `berth.dev/v1alpha1`. `kubectl explain bjob.spec` gives the same text. "
        "A *scalar* may be written as text or as a number.",
    ]
    for definition in definitions:
        kind = definition["spec"]["names"]["kind"]
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        scope = "It is namespaced." if definition["spec"]["scope"] == "Namespaced" else "It is cluster-wide."
        defaults = dict(_defaults(_SPECS[kind].model_json_schema()))
        rows = [
            (
                f"`{path}`",
                _type(field),
                "required" if needed else defaults.get(path, ""),
                field["description"],
            )
            for path, field, needed in _fields(schema["properties"]["spec"])
        ]
        parts += [f"## {kind}", f"{schema['description']} {scope}"]
        parts += [_table(("Field of `spec`", "Type", "Default", "Meaning"), rows)]
    for title, definition in (("a Job", definitions[0]), ("the other kinds", definitions[1])):
        status = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
        lines = [(f"`{path}`", _type(field), field["description"]) for path, field, _ in _fields(status)]
        parts += [f"## The status of {title}", _table(("Field of `status`", "Type", "Meaning"), lines)]
    return _page(parts)


def values(all_values: list[Value]) -> str:
    parts = ["# Helm values", "The chart refuses a key that is not listed here."]
    for group, members in groupby(all_values, lambda value: value.path[0]):
        rows = [(f"`{'.'.join(each.path)}`", _code(each.default), each.description) for each in members]
        parts += [f"## {group}", _table(("Value", "Default", "Meaning"), rows)]
    return _page(parts)


def metrics(alerts: Manifest) -> str:
    # prometheus_client has no public way to tell the labels of a family that has no sample yet.
    rows = sorted(
        (
            f"`{family.name}{'_total' if family.type == 'counter' else ''}`",
            family.type,
            ", ".join(
                f"`{label}`"
                for label in getattr(family, "_labelnames", None) or getattr(collector, "_labelnames", ())
            ),
            family.documentation,
        )
        for collector in Metrics().registry._collector_to_names
        for family in collector.collect()
    )
    rules = [
        (
            rule["alert"],
            rule["labels"]["severity"],
            f"`{rule['expr']}`",
            rule.get("for", ""),
            rule["annotations"]["action"],
        )
        for group in alerts["groups"]
        for rule in group["rules"]
    ]
    return _page(
        [
            "# Metrics and alerts",
            "`berth run` serves these at `/metrics`, with the usual `process_*` ones. "
            "No label names a job or a user. Only the leader reports gauges other than `berth_leader`.",
            _table(("Metric", "Type", "Labels", "Meaning"), rows),
            "## Alerts",
            "The rules are in `charts/berth/files/alerts.yaml`.",
            _table(("Alert", "Severity", "When", "For", "What to do"), rules),
        ]
    )


def _fields(schema: Manifest, prefix: str = "") -> Iterator[tuple[str, Manifest, bool]]:
    """Each field's path, its schema, and whether its parent requires it."""
    for name, field in schema.get("properties", {}).items():
        yield prefix + name, field, name in schema.get("required", ())
        yield from _fields(field, f"{prefix}{name}.")
        yield from _fields(field.get("items", {}), f"{prefix}{name}[].")


def _defaults(schema: Manifest, prefix: str = "", root: Manifest | None = None) -> Iterator[tuple[str, str]]:
    """From pydantic's schema. The CRDs have none, so that a stored object stays as it was written."""
    root = root or schema
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for option in schema.get("anyOf", ()):
        yield from _defaults(option, prefix, root)
    if "items" in schema:
        yield from _defaults(schema["items"], prefix.removesuffix(".") + "[].", root)
    for name, field in schema.get("properties", {}).items():
        if field.get("default") not in (None, {}, []):
            yield prefix + name, _code(field["default"])
        yield from _defaults(field, f"{prefix}{name}.", root)


def _type(field: Manifest) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    return str(field.get("type", "scalar"))


def _code(value: object) -> str:
    return "unset" if value is None else f"`{json.dumps(value)}`"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(text: str) -> str:
    return text.replace("|", "\\|") if text.startswith("`") else text.replace("|", "\\|").replace("<", "&lt;")


def _page(parts: list[str]) -> str:
    return "\n\n".join(parts) + "\n"
