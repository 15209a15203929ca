"""Reads the chart's values.yaml, comments and all, for its schema and its reference page.

A key with a comment above it is a value. Any other key is a group of values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from berth.api.fields import Manifest

_TYPES: dict[type, Manifest] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    str: {"type": "string"},
    dict: {"type": "object"},
    list: {"type": "array", "items": {"type": "object"}},
    type(None): {},
}


@dataclass(frozen=True)
class Value:
    path: tuple[str, ...]
    default: Any
    description: str
    schema: Manifest


def read(text: str) -> list[Value]:
    return list(_values(yaml.compose(text), yaml.safe_load(text), text.splitlines(), ()))


def _values(node: yaml.Node, defaults: Manifest, lines: list[str], path: tuple[str, ...]) -> Iterator[Value]:
    for key, child in node.value:
        here, default = (*path, key.value), defaults[key.value]
        above = lines[key.start_mark.line - 1].strip()
        if above.startswith("# "):
            narrowed = yaml.safe_load(lines[key.start_mark.line].partition("# schema:")[2]) or {}
            yield Value(here, default, above.removeprefix("# "), _TYPES[type(default)] | narrowed)
        elif default and isinstance(default, dict):
            yield from _values(child, default, lines, here)
        else:
            raise ValueError(f"values.yaml: {'.'.join(here)} needs a comment on the line above it")


def schema(values: list[Value]) -> Manifest:
    """It refuses unknown keys, so that a misspelt value is an error and not a silent default."""
    root = {"$schema": "http://json-schema.org/draft-07/schema#", **_group()}
    root["properties"]["global"] = {"type": "object"}  # which Helm passes to a subchart
    for value in values:
        group = root
        for name in value.path[:-1]:
            group = group["properties"].setdefault(name, _group())
        group["properties"][value.path[-1]] = {"description": value.description, **value.schema}
    return root


def _group() -> Manifest:
    return {"type": "object", "additionalProperties": False, "properties": {}}
