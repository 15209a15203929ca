"""Decodes replies so that one object cannot spoil the list that it is in.

The API server stores JSON nested ten times deeper than orjson reads, and a Job has free-form fields.
"""

import re
from typing import Any

import orjson

Json = dict[str, Any]

MAX_DEPTH = 200  # in a reply that is too deep to read, what lies deeper than this becomes null

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def decode(data: bytes) -> Json:
    """Raises ValueError for anything but a JSON object."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        value = orjson.loads(_prune(data))
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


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
