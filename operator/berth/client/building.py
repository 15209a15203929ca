"""A JobSpec from an image and a command, so that nobody need write a pod template for the usual job."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from pydantic.alias_generators import to_camel

from berth.api.fields import InvalidError
from berth.api.job import Dependency, JobSpec
from berth.api.units import CPU, MEMORY, Written
from berth.importers.launcher import for_kubernetes


class Fields(TypedDict, total=False):
    """As in JobSpec."""

    requirements: str
    rank: str
    attributes: Mapping[str, Any]
    reservations: Mapping[str, Written]
    exclusive: bool
    queue: str
    walltime: str
    nodes: int
    array: str
    max_parallel: int
    after: Sequence[str | Dependency]
    retries: int
    rerunnable: bool
    memory_growth: float
    priority: int
    suspend: bool
    ttl_seconds_after_finished: int


def build(
    image: str,
    command: Sequence[str] = (),
    *,
    cpu: Written | None = None,
    memory: Written | None = None,
    env: Mapping[str, str] | None = None,
    **fields: Unpack[Fields],
) -> JobSpec:
    """The command and the variables reach the container as written. Raises InvalidError."""
    after = fields.get("after", ())
    for name, words in (("command", command), ("after", after)):
        if isinstance(words, str):
            raise InvalidError(f"{name}: is one string; give a list")
    container = {
        "name": "main",
        "image": image,
        "command": [_literal("command", word) for word in command],
        "env": [{"name": name, "value": _literal(f"env.{name}", text)} for name, text in (env or {}).items()],
    }
    amounts = {name: amount for name, amount in ((CPU, cpu), (MEMORY, memory)) if amount is not None}
    return JobSpec.parse(
        {to_camel(name): value for name, value in fields.items()}
        | {
            "template": {"spec": {"containers": [{key: part for key, part in container.items() if part}]}},
            "reservations": {**fields.get("reservations", {}), **amounts},
            "after": [{"job": each} if isinstance(each, str) else each.dump() for each in after],
        }
    )


def _literal(field: str, text: object) -> str:
    if not isinstance(text, str) or "\0" in text:
        raise InvalidError(f"{field}: takes only strings, with no NUL character")
    return for_kubernetes(text)
