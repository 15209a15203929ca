"""The Job's own fields as command-line flags, read into a Request."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from pydantic.alias_generators import to_camel

from berth.api import units
from berth.expressions import ExpressionError
from berth.importers import qube, values
from berth.importers.errors import SubmitError
from berth.importers.reading import Reading
from berth.importers.request import Request
from berth.kube.errors import one_line

_AS_GIVEN = """exclusive queue walltime nodes max_parallel retries rerunnable memory_growth priority suspend
    ttl_seconds_after_finished user"""
_STATES = ("succeeded", "failed", "finished")


def read(given: Mapping[str, Any], reading: Reading) -> Request:
    """`given` has the values of `berth submit`'s flags, under click's names for them."""
    request = Request(name=given["name"] or "", image=given["image"])
    request.set(**{to_camel(name): given[name] for name in _AS_GIVEN.split()})
    for text in given["reserv"]:
        with _blaming("-reserv"):
            qube.reserve(text, request, reading.site)
    for text in given["reserve"]:
        with _blaming("--reserve"):
            resource, amount = _pair(text)
            units.parse_span(resource, amount)
            request.reservations[resource] = _typed_count(amount)
    amounts = {"cpu": units.CPU, "memory": units.MEMORY, "disk": units.DISK, "gpus": reading.site.gpu}
    for flag, resource in amounts.items():
        if given[flag] is not None:
            with _blaming(f"--{flag}"):
                units.parse_span(resource, given[flag])
                request.reservations[resource] = _typed_count(given[flag])
    with _blaming("-reserv"):
        units.parse_span(units.CPU, request.reservations.get(units.CPU, 1))
    with _blaming("--walltime"):
        units.parse_duration(given["walltime"] or "0")
    with _blaming("--requirements"):
        request.requirements += map(values.checked, given["requirements"])
    with _blaming("--rank"):
        request.ranks += map(values.checked, filter(None, [given["rank"]]))
    with _blaming("--attribute"):
        request.attributes = {name: _typed(value) for name, value in map(_pair, given["attribute"])}
    with _blaming("--env"):
        request.launch.environment = reading.variables(given["env"])
    if given["array"] is not None:
        with _blaming("--array"):
            values.set_array(request, given["array"])
    for text in given["after"]:
        with _blaming("--after"):
            job, _, state = text.partition(":")
            if (state := state.lower() or _STATES[0]) not in _STATES:
                raise ValueError("the state must be Succeeded, Failed or Finished")
            values.depend(reading, request, state.title(), [job])
    return request


def for_command(words: list[str], reading: Reading) -> Request:
    request = Request(name=posixpath.basename(words[0]) if words else "job")
    request.launch.arguments = words
    request.launch.directory = reading.shared(reading.submitter.folder)
    request.override(reading.flags)
    return request


@contextlib.contextmanager
def _blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, ExpressionError) as error:
        raise SubmitError(one_line(f"{flag}: {error}")) from None


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{units.shorten(text)} is not NAME=VALUE")
    return name.strip(), value


def _typed_count(text: str) -> units.Written:
    return int(text) if text.isascii() and text.isdecimal() else text


def _typed(text: str) -> object:
    """JSON's booleans, numbers, strings and lists. Anything else is text, and so are 007 and 12.10."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    is_canonical = isinstance(value, int | float) and str(value) == text
    return value if is_canonical or isinstance(value, str | list) else text
