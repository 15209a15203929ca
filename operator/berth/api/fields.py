"""Field types shared by the models, and validation errors that name the field and the cause.

A field keeps what the user wrote, so that a model dumps back to the same manifest.
"""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from berth import expressions
from berth.api import units
from berth.errors import BerthError

MAX_ATTRIBUTES = 100
MAX_ATTRIBUTE_SIZE = 16 * 1024
MAX_RESOURCES = 32
_MAX_REPORTED = 5
_RESOURCE_NAME = re.compile(r"([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)

Manifest = dict[str, Any]


class InvalidError(BerthError):
    """An object that cannot be used. The message starts with the field at fault."""


class FieldError(ValueError):
    """Raised by a validator to blame a field below the one that it checks."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(cause)
        self.path = path


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known spelling closest to `word`, if any is close."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1, cutoff=0.7)
    return spellings[close[0]] if close else None


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, body: object, path: str = "spec") -> Self:
        """Validate a part of a manifest, found at `path`. Raises InvalidError."""
        try:
            return cls.model_validate(body, by_name=False)
        except ValidationError as error:
            problems = [_describe(path, problem) for problem in error.errors()[:_MAX_REPORTED]]
            raise InvalidError("; ".join(problems)) from None

    def dump(self) -> Manifest:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Spec(Model):
    """A model of something that people type."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        fields = cls.model_fields
        for key in body:
            if key not in fields and all(field.alias != key for field in fields.values()):
                close = nearest(str(key), (field.alias or name for name, field in fields.items()))
                raise FieldError(
                    str(key)[:60], "unknown field" + (f"; did you mean {close}?" if close else "")
                )
        # The API server drops a key that has no value, so every other reader does too.
        return {key: value for key, value in body.items() if value is not None}


def _describe(path: str, problem: Any) -> str:
    steps = [path, *(f"[{step}]" if isinstance(step, int) else str(step)[:80] for step in problem["loc"])]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        steps.append(cause.path)
    field = ".".join(filter(None, steps)).replace(".[", "[")
    if problem["type"] == "missing":
        return f"{field}: is required"
    if problem["type"] == "extra_forbidden":  # a field under its Python name
        return f"{field}: unknown field; did you mean {to_camel(problem['loc'][-1])}?"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{field}: must be a mapping"
    return f"{field}: {cause or problem['msg'].replace('Input should', 'must')}"


# A CRD has no type for "a string or any number", and users type `cpu: 0.5` and `rank: 1`.
UNTYPED = WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})


def scalar(value: Any) -> units.Written:
    if not isinstance(value, str | int | float):
        raise ValueError("must be text or a number")
    return value


def checked_by(parse: Callable[[units.Written], object]) -> PlainValidator:
    """Keep a scalar as written, if `parse` can read it."""

    def check(value: Any) -> units.Written:
        parse(scalar(value))
        return scalar(value)

    return PlainValidator(check)


def _expression(value: Any) -> str:
    text = str(scalar(value))
    try:
        expressions.parse(text)
    except expressions.ExpressionError as error:
        raise ValueError(str(error)) from None
    return text


def _positive_duration(written: units.Written) -> None:
    if units.parse_duration(written) < 1:
        raise ValueError("must be at least 1s")


def plausible_amount(resource: str, written: units.Written) -> int:
    """Refuse amounts that Kubernetes would read, but not as they were meant."""
    amount = units.parse_amount(resource, written)
    if resource == units.MEMORY and 0 < amount < units.MIB:
        number = re.sub("[A-Za-z]", "", str(written))
        raise ValueError(f"{units.shorten(written)} is less than a MiB; did you mean {number}Mi?")
    is_count = resource not in (units.CPU, units.MEMORY) and amount < units.KIB
    if is_count and units.parse_amount(units.CPU, written) % units.CORE:
        raise ValueError(f"{units.shorten(written)} must be a whole number")
    return amount


def _resource_map(read: Callable[[str, units.Written], object]) -> AfterValidator:
    def check(written: dict[str, units.Written]) -> dict[str, units.Written]:
        if len(written) > MAX_RESOURCES:
            raise ValueError(f"names more than {MAX_RESOURCES} resources")
        for resource, value in written.items():
            try:
                if not _RESOURCE_NAME.fullmatch(resource):
                    raise ValueError("is not a resource name")
                read(resource, value)
            except ValueError as error:
                raise FieldError(resource[:80], str(error)) from None
        return written

    return AfterValidator(check)


def _reservation(resource: str, written: units.Written) -> None:
    if resource == units.PODS:
        raise ValueError("cannot be reserved; ask for several pods with nodes or array")
    span = units.parse_span(resource, written)
    if span.low == span.high:
        plausible_amount(resource, written if resource != units.CPU else span.low)


def _attributes(attributes: Manifest) -> Manifest:
    if len(attributes) > MAX_ATTRIBUTES:
        raise ValueError(f"has more than {MAX_ATTRIBUTES} attributes")
    seen: set[str] = set()
    for name, value in attributes.items():
        items = value if isinstance(value, list) else [value]
        if not expressions.is_identifier(name):
            raise FieldError(name[:80], "a name has letters, digits and _ only, and is not a keyword")
        if name.lower() in seen:
            raise FieldError(name, "is given twice; names ignore case")
        if not all(isinstance(item, str | int | float) for item in items):
            raise FieldError(name, "must be a boolean, a number, a string or a list of those")
        if any(isinstance(item, int) and abs(item) >= 2**63 for item in items):
            raise FieldError(name, "does not fit in 64 bits")
        seen.add(name.lower())
    if len(repr(attributes)) > MAX_ATTRIBUTE_SIZE:
        raise ValueError(f"is larger than {MAX_ATTRIBUTE_SIZE // 1024} KiB")
    return attributes


_Scalar = Annotated[units.Written, PlainValidator(scalar), UNTYPED]
Expression = Annotated[str, PlainValidator(_expression), UNTYPED]
Duration = Annotated[units.Written, checked_by(_positive_duration), UNTYPED]
Memory = Annotated[units.Written, checked_by(lambda value: plausible_amount(units.MEMORY, value)), UNTYPED]
Time = Annotated[
    str, checked_by(lambda value: units.parse_time(str(value))), WithJsonSchema({"type": "string"})
]
Quantities = Annotated[dict[str, _Scalar], _resource_map(plausible_amount)]
Reservations = Annotated[dict[str, _Scalar], _resource_map(_reservation)]
Attributes = Annotated[Manifest, AfterValidator(_attributes)]
