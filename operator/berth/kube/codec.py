"""Decodes replies so that one object cannot spoil the list that it is in.

The API server stores JSON nested ten times deeper than orjson reads, and a Job has free-form fields.
"""

import re
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

import msgspec
import orjson

Json = dict[str, Any]
T = TypeVar("T")

MAX_DEPTH = 200  # in a reply that is too deep to read, what lies deeper than this becomes null

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


class _Metadata(TypedDict, total=False):
    """All but `managedFields`, which is half of a pod. msgspec skips what is not named, as orjson cannot."""

    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Pod(TypedDict, total=False):
    metadata: _Metadata
    spec: Any
    status: Any


class Page(msgspec.Struct):
    """Of a list. Its items are decoded only as each is needed, so that one's memory serves the next."""

    metadata: Json
    items: list[msgspec.Raw] | None = None


_PAGE = msgspec.json.Decoder(Page)
_POD: msgspec.json.Decoder[Any] = msgspec.json.Decoder(_Pod)


def decode(data: bytes) -> Json:
    """Raises ValueError for anything but a JSON object."""
    value = _read(orjson.loads, data)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def decode_page(data: bytes) -> Page:
    """Raises ValueError."""
    return _read(_PAGE.decode, data)


def decode_item(kind: str, item: msgspec.Raw) -> Json:
    """Raises ValueError."""
    found: Json = _read(_POD.decode if kind == "Pod" else orjson.loads, memoryview(item))
    return found


def _read(parse: Callable[[bytes | memoryview], T], data: bytes | memoryview) -> T:
    try:
        return parse(data)
    except (ValueError, RecursionError):
        return parse(_prune(bytes(data)))


def _prune(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        first = data[token.start()]
        if first in b"[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [data[start : token.start()], b"null"]
                start = len(data)
        elif first in b"]}":
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"".join([*kept, data[start:]])
