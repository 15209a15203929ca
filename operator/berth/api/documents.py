"""Reads YAML and JSON files the way kubectl does, with each document's line for error messages."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from berth.errors import BerthError

MAX_FILE_BYTES = 512 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000  # values that aliases add to a file when they are written out
_CHARACTERS_PER_VALUE = 64  # a long string counts as many

_SURROGATES = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")


class DocumentError(BerthError):
    """A file that cannot be read. The message starts with the file and the line."""


class Document(NamedTuple):
    body: Any
    source: str
    line: int

    @property
    def where(self) -> str:
        return f"{self.source}:{self.line}"


class _Loader(yaml.CSafeLoader):
    """YAML as kubectl reads it: times and 1:30:00 stay text, and JSON's 1e3 is a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, ValueError):
            problem = f"is not a valid {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def _text(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return node.value


def _number(loader: _Loader, node: yaml.ScalarNode) -> Any:
    if ":" in node.value:
        return node.value
    return loader.construct_yaml_int(node) if node.tag.endswith("int") else loader.construct_yaml_float(node)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^-?\d+(\.\d+)?[eE][-+]?\d+$"), "-0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:int", _number)
_Loader.add_constructor("tag:yaml.org,2002:float", _number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _text)
_Loader.add_constructor("tag:yaml.org,2002:value", _text)
for _beyond_json in ("binary", "set", "omap", "pairs"):
    del _Loader.yaml_constructors[f"tag:yaml.org,2002:{_beyond_json}"]


def read_text(path: str | Path) -> str:
    """A UTF-8 file, or standard input for `-`."""
    try:
        with open(
            sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-"
        ) as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DocumentError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_FILE_BYTES:
        raise DocumentError(f"{path}: is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return text


def load_text(text: str, source: str) -> list[Document]:
    """Every document that is not empty, with a `List` replaced by its items."""
    # JSON writes an emoji as two escapes, which YAML refuses.
    text = (
        _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text) if text.lstrip()[:1] in "{[" else text
    )
    try:
        _check_size(text)
        return list(_documents(_Loader(text), source))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DocumentError(f"{source}:{line}: {error.problem} {error.context or ''}".rstrip()) from None
    except (yaml.YAMLError, ValueError) as error:
        raise DocumentError(f"{source}: {str(error).splitlines()[0]}") from None


def load_file(path: str | Path) -> list[Document]:
    return load_text(read_text(path), str(path))


def _documents(loader: _Loader, source: str) -> Iterator[Document]:
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        body = loader.construct_document(node)
        if isinstance(body, dict) and body.get("kind") == "List" and isinstance(body.get("items"), list):
            items = next(value for key, value in node.value if key.value == "items")
            for item, item_node in zip(body["items"], items.value, strict=True):
                yield Document(item, source, item_node.start_mark.line + 1)
        elif body is not None:
            yield Document(body, source, node.start_mark.line + 1)


def _check_size(text: str) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, Loader=_Loader):
        values += 1
        problem = None
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_ALIASED_VALUES + 1  # an alias inside its own anchor never ends
            if len(open_collections) > MAX_DEPTH:
                problem = f"is nested more than {MAX_DEPTH} deep"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, opened_at = open_collections.pop()
            sizes[anchor] = values - opened_at
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            values += sizes[event.anchor] - 1
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
            if aliased > MAX_ALIASED_VALUES:
                problem = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
