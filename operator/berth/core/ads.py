"""The attributes that expressions read, and whose attribute a name means."""

import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from weakref import WeakValueDictionary

from berth.api import names
from berth.api.units import CORE, CPU, DISK, KIB, MEMORY, MIB, Amounts
from berth.caches import passing_cache
from berth.core.nodes import Node, NodeFacts
from berth.expressions import NOW, UNDEFINED, Expression, Reference, Value, is_identifier, is_true, parse

JobAd = Mapping[str, Value]  # by lower-case name
Reader = Callable[[Node, JobAd, float], Value]

JOB_BUILT_INS = frozenset(name.lower() for name in names.JOB_ATTRIBUTES)
NODE_BUILT_INS = frozenset(name.lower() for name in names.NODE_ATTRIBUTES)
GRANT_ATTRIBUTES = frozenset({"requestcpus", "requestmemory", "exclusive"})

_MOST_INPUTS = 16
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_REAL = re.compile(r"-?(0|[1-9][0-9]{0,15})\.[0-9]+")
_ARCHITECTURES = {"amd64": "X86_64", "386": "INTEL", "arm64": "aarch64"}


@lru_cache(maxsize=256)
def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu") or resource in ("gpu.intel.com/i915", "gpu.intel.com/xe")


def _cores(millicores: int) -> int | float:
    return millicores / CORE if millicores % CORE else millicores // CORE


def _gpus(amounts: Amounts) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def request_attributes(amounts: Amounts, exclusive: bool) -> dict[str, Value]:
    return {
        "requestcpus": _cores(amounts.get(CPU, 0)),
        "requestmemory": -(-amounts.get(MEMORY, 0) // MIB),
        "requestdisk": -(-amounts.get(DISK, 0) // KIB),
        "requestgpus": _gpus(amounts),
        "exclusive": exclusive,
    }


@lru_cache(maxsize=4096)
def _typed_label(text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    # Only a number that reads back the same converts: version 12.10 is not 12.1.
    return float(text) if _REAL.fullmatch(text) and repr(float(text)) == text else text


def fixed_attributes(facts: NodeFacts, declared: Mapping[str, Value]) -> dict[str, Value]:
    """Built-in names win over a policy's attributes, and those over labels."""
    cores, memory = _cores(facts.capacity.get(CPU, 0)), facts.capacity.get(MEMORY, 0) // MIB
    return {
        **{
            sys.intern(key.lower()): _typed_label(text)
            for key, text in facts.labels.items()
            if is_identifier(key)
        },
        **declared,
        "name": facts.name,
        "machine": facts.name,
        "arch": _ARCHITECTURES.get(facts.architecture, facts.architecture),
        "opsys": sys.intern(facts.system.upper()),
        "labels": facts.labels,
        "totalcpus": cores,
        "totalmemory": memory,
        "totaldisk": facts.capacity.get(DISK, 0) // KIB,
        "totalgpus": _gpus(facts.capacity),
        "host.processors.total": cores,
        "host.memory.total": memory,
    }


def _free_cores(node: Node) -> Value:
    return _cores(max(node.free(CPU), 0))


def _free_memory(node: Node) -> Value:
    return max(node.free(MEMORY), 0) // MIB


def _free_gpus(node: Node) -> Value:
    if not node.host.attributes["totalgpus"]:
        return 0
    return sum(max(node.free(resource), 0) for resource in node.host.room if is_gpu(resource))


_CHANGING: dict[str, Callable[[Node], Value]] = {
    "cpus": _free_cores,
    "host.processors.avail": _free_cores,
    "memory": _free_memory,
    "host.memory.avail": _free_memory,
    "disk": lambda node: max(node.free(DISK), 0) // KIB,
    "gpus": _free_gpus,
    "runningpods": lambda node: node.pods,
    # A pod that requests nothing counts as a millicore, so that 0 always means empty.
    "host.processors.used": lambda node: _cores(max(node.used.get(CPU, 0), node.pods)),
    "host.memory.used": lambda node: -(-node.used.get(MEMORY, 0) // MIB),
}


def typed(value: Value) -> object:
    """A key that tells apart what `=?=` does, though Python holds that 1, 1.0 and True are equal."""
    if type(value) in (int, str) or value is UNDEFINED:
        return value
    if isinstance(value, tuple):
        return tuple(map(typed, value))
    if isinstance(value, dict):
        return frozenset(value.items())
    return type(value), repr(value)


@dataclass(frozen=True, eq=False)
class Input:
    """Something read from a node. Nodes that agree on all of a formula's inputs share its result."""

    key: Callable[[Node], Hashable]
    changing: bool = False


# A class keeps its example, so no other node can come to have the same id.
_ALL_FIXED = Input(lambda node: id(node.host))
_ALL = Input(id, changing=True)


def few_inputs(inputs: Iterable[Input]) -> frozenset[Input]:
    """Past a certain number, to compare them would cost more than to compute on every node."""
    found = frozenset(inputs)
    if len(found) <= _MOST_INPUTS:
        return found
    return frozenset({_ALL if any(each.changing for each in found) else _ALL_FIXED})


def key_of(inputs: Iterable[Input]) -> Callable[[Node], Hashable]:
    """Equal for nodes that agree on all of these."""
    match [each.key for each in inputs]:
        case [only]:
            return only
        case [first, second]:
            return lambda node: (first(node), second(node))
        case keys:
            return lambda node: tuple([key(node) for key in keys])


def _node_attribute(name: str, key: str | None) -> Callable[[Node], Value]:
    if name == "labels" and key is not None:
        return lambda node: node.host.facts.labels.get(key, UNDEFINED)
    return _CHANGING.get(name) or (lambda node: node.host.attributes.get(name, UNDEFINED))


@lru_cache(maxsize=4096)
def attribute_input(name: str, key: str | None = None) -> Input:
    read = _node_attribute(name, key)
    # A changing attribute is a number whose type follows from its value.
    return Input(read, changing=True) if name in _CHANGING else Input(lambda node: typed(read(node)))


class Author(Enum):
    """Who wrote an expression, which settles what MY and a bare name mean."""

    JOB = auto()
    ADMIN = auto()  # the job is MY, but its custom attributes need a scope, so they cannot shadow a node's
    NODE = auto()
    NODE_RANK = auto()  # as NODE, but it cannot read Rank, which it defines


@dataclass(frozen=True, eq=False)
class Bound:
    """An expression with each name tied to the job, the node, or whichever has it."""

    expression: Expression
    readers: tuple[Reader, ...]
    job_names: frozenset[str]
    node_references: tuple[Reference, ...]
    inputs: frozenset[Input]
    reads_rank: bool
    timed: bool

    def read(self, node: Node, ad: JobAd, now: float) -> list[Value]:
        return [reader(node, ad, now) for reader in self.readers]

    def value(self, node: Node, ad: JobAd, now: float) -> Value:
        return self.expression.compute([reader(node, ad, now) for reader in self.readers])

    def holds(self, node: Node, ad: JobAd, now: float) -> bool:
        return is_true(self.value(node, ad, now))


_IN_USE: WeakValueDictionary[tuple[str, Author], Bound] = WeakValueDictionary()


@passing_cache(8192)
def bind(text: str, author: Author) -> Bound:
    """The very same one for as long as any job has it, since that is how jobs share results."""
    return _IN_USE.get((text, author)) or _IN_USE.setdefault((text, author), _bind(text, author))


def _bind(text: str, author: Author) -> Bound:
    expression = parse(text)
    references = [reference for reference in expression.references if reference.name != NOW.name]
    sides = {reference: _sides(reference, author) for reference in references}
    of_node = tuple(reference for reference in references if "node" in sides[reference])
    return Bound(
        expression,
        readers=tuple(
            _reader(reference, sides.get(reference, ()), author) for reference in expression.references
        ),
        job_names=frozenset(reference.name for reference in references if "job" in sides[reference]),
        node_references=of_node,
        inputs=few_inputs(attribute_input(each.name, each.key) for each in of_node if each.name != "rank"),
        reads_rank=author is not Author.NODE_RANK and any(each.name == "rank" for each in of_node),
        timed=len(references) < len(expression.references),
    )


def bind_clauses(text: str | None, author: Author) -> list[Bound]:
    return [bind(clause.text, author) for clause in parse(text).clauses] if text is not None else []


def _sides(reference: Reference, author: Author) -> tuple[str, ...]:
    """The ads in which to look a name up, in order."""
    my, target = ("job", "node") if author in (Author.JOB, Author.ADMIN) else ("node", "job")
    if reference.scope:
        return (my if reference.scope == "my" else target,)
    if reference.name in JOB_BUILT_INS:
        return ("job",) if my == "job" else ("node", "job")
    return ("job", "node") if author is Author.JOB and reference.name not in NODE_BUILT_INS else ("node",)


def _reader(reference: Reference, sides: tuple[str, ...], author: Author) -> Reader:
    name = reference.name
    of_node = _node_attribute(name, reference.key)
    match sides:
        case ():
            return lambda node, ad, now: int(now)
        case ("job",):
            return lambda node, ad, now: ad.get(name, UNDEFINED)
        case ("job", "node"):
            return lambda node, ad, now: ad[name] if name in ad else of_node(node)
        case ("node", "job"):
            return lambda node, ad, now: node.host.attributes.get(name, ad.get(name, UNDEFINED))
    if name != "rank":
        return lambda node, ad, now: of_node(node)
    if author is Author.NODE_RANK:
        return lambda node, ad, now: UNDEFINED
    return lambda node, ad, now: node.host.side.rank(node, ad, now)


def judge_job(text: str, ad: JobAd, now: float) -> Value:
    """An admin's expression about a job alone. Here too a custom attribute needs its scope."""
    expression = parse(text)

    def read(reference: Reference) -> Value:
        if reference.name == NOW.name:
            return int(now)
        return ad.get(reference.name, UNDEFINED) if "job" in _sides(reference, Author.ADMIN) else UNDEFINED

    return expression.compute([read(reference) for reference in expression.references])


def ad_key(ad: JobAd, read: Iterable[str]) -> Hashable:
    """Equal for two ads that agree on these names."""
    return frozenset((name, typed(ad[name])) for name in read if name in ad)
