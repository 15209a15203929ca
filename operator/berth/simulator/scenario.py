"""What a simulation starts from, and what arrives while it runs."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from berth.api import names, simulation
from berth.api.documents import Document, DocumentError
from berth.api.fields import Manifest, nearest
from berth.api.policies import POLICY_SPECS
from berth.api.simulation import Behaviour
from berth.api.units import CORE, CPU, parse_duration, parse_time
from berth.core.nodes import NodeFacts
from berth.errors import BerthError
from berth.simulator import checks
from berth.simulator.inputs import Inputs
from berth.simulator.swf import Trace, TraceJob, gang_sizes

DEFAULT_START = "2030-01-01T00:00:00Z"
TRACE_NODE = "machine"
_NAMED = 3

_Key = tuple[str, str, str]


class Arrival(NamedTuple):
    after: float  # seconds from the start
    manifest: Manifest
    behaviour: Behaviour
    traced: bool = False


@dataclass
class Scenario:
    start: float
    standing: list[Manifest] = field(default_factory=list)  # all that is there before time 0
    submitted: list[Arrival] = field(default_factory=list)
    traced: list[TraceJob] = field(default_factory=list)
    gang_size: Callable[[int], int] = field(default_factory=lambda: gang_sizes([]))
    notes: list[str] = field(default_factory=list)

    def arrivals(self) -> Iterator[Arrival]:
        """By time, and then in file order. A trace's manifests are made only as they are needed."""
        traced = (
            Arrival(job.submit, job.manifest(self.gang_size(job.processors)), job.behaviour, traced=True)
            for job in self.traced
        )
        return heapq.merge(self.submitted, traced, key=attrgetter("after"))


def build_scenario(inputs: Inputs, start: float | None = None, without: Collection[str] = ()) -> Scenario:
    """`without` names objects as KIND/NAME. Raises BerthError."""
    scenario = Scenario(parse_time(DEFAULT_START))
    documents = _those_read(inputs.documents, scenario.notes)
    snapshots = _snapshot_times(documents)
    scenario.start = max(snapshots.values(), default=scenario.start) if start is None else start
    objects = _latest(documents, snapshots, scenario.notes)
    for label in without:
        _remove(objects, label)
    nodes = [each.body for each in objects.values() if each.body["kind"] == "Node"]
    known = {node["metadata"]["name"] for node in nodes}
    for document in objects.values():
        _add(scenario, document, known, lenient=bool(snapshots or without))
    scenario.submitted.sort(key=attrgetter("after"))
    if len(inputs.traces) > 1:
        raise DocumentError(f"{inputs.traces[1].source}: is a second trace; a run takes one")
    for trace in inputs.traces:
        _add_trace(scenario, trace, nodes, objects)
    return scenario


def _those_read(documents: list[Document], notes: list[str]) -> list[Document]:
    kept, ignored = [], Counter[str]()
    for document in documents:
        if checks.is_read(document):
            kept.append(document)
        else:
            ignored[f"{document.body.get('apiVersion')} {document.body['kind']}"[:80]] += 1
    notes += (
        f"ignored {count:,} of {kind}, which placement does not read" for kind, count in ignored.items()
    )
    return kept


def _snapshot_times(documents: list[Document]) -> dict[str, float]:
    """The files that `berth snapshot` wrote, and when."""
    times = {}
    for document in documents:
        annotations = document.body["metadata"].get("annotations")
        if document.body["kind"] == "ConfigMap" and isinstance(annotations, dict):
            try:
                taken = simulation.read_annotation(annotations, simulation.START, parse_time)
            except ValueError as error:
                raise DocumentError(f"{document.where}: {error}") from None
            if taken is not None:
                times[document.source] = taken
    return times


def _latest(documents: list[Document], snapshots: Collection[str], notes: list[str]) -> dict[_Key, Document]:
    """An object in a later file replaces one in an earlier, as applying the files in turn would."""
    objects: dict[_Key, Document] = {}
    replaced = []
    for number, document in enumerate(documents, 1):
        body, metadata = document.body, dict(document.body["metadata"])
        live = document.source in snapshots and "uid" in metadata
        checks.check(document, live=live)
        metadata["name"] = metadata.get("name") or f"{metadata['generateName'][:55]}{number}"
        if not live:
            metadata.pop("creationTimestamp", None)  # it is on another clock
        body = body | {"metadata": metadata}
        namespaced = body["kind"] in ("Job", "Pod", "PersistentVolumeClaim")
        key = body["kind"], (metadata.get("namespace") or "default") if namespaced else "", metadata["name"]
        if earlier := objects.get(key):
            if earlier.source == document.source:
                raise DocumentError(f"{document.where}: {key[0]} {key[2]} is also at line {earlier.line}")
            body = _edited(earlier.body, body)
            replaced.append(f"{key[0]} {key[2]}")
        objects[key] = document._replace(body=body)
    if replaced:
        more = f" and {len(replaced) - _NAMED:,} more" if len(replaced) > _NAMED else ""
        notes.append(f"a later file replaces {', '.join(replaced[:_NAMED])}{more}")
    return objects


def _edited(earlier: Manifest, later: Manifest) -> Manifest:
    """An edited Job keeps its submitter, its place and its record."""
    if later["kind"] != "Job":
        return later

    def kept(part: str, *fields: str) -> Manifest:
        before = earlier.get(part) or {}
        return {part: later[part] | {name: before[name] for name in fields if name in before}}

    if "uid" not in earlier["metadata"]:
        return later
    status = {"status": earlier.get("status") or {}}
    return later | kept("metadata", "uid", "creationTimestamp") | kept("spec", "user", "groups") | status


def _remove(objects: dict[_Key, Document], label: str) -> None:
    found = [key for key in objects if f"{key[0]}/{key[2]}".lower() == label.lower()]
    if not found:
        close = nearest(label, (f"{kind}/{name}" for kind, _, name in objects))
        hint = f"did you mean {close}?" if close else "write KIND/NAME, such as JobLimit/heavy"
        raise BerthError(f"the files hold no {label}; {hint}")
    for key in found:
        del objects[key]


def _add(scenario: Scenario, document: Document, nodes: Collection[str], *, lenient: bool) -> None:
    body = document.body
    spec, metadata = body.get("spec") or {}, body["metadata"]
    node = spec.get("nodeName") if body["kind"] == "Pod" else None
    if node and (not isinstance(node, str) or node not in nodes):
        if lenient:
            return
        raise DocumentError(
            f"{document.where}: Pod {metadata['name']}: spec.nodeName: there is no Node {node}"
        )
    exists = "creationTimestamp" in metadata or ("uid" in metadata and body.get("status"))
    if exists or body["kind"] not in ("Job", "Pod", "Node", *POLICY_SPECS):
        scenario.standing.append(body)
        return
    annotations = checks.annotations_of(body)
    after = simulation.read_annotation(annotations, simulation.SUBMIT, parse_duration) or 0
    if node or body["kind"] not in ("Job", "Pod"):
        if after:
            scenario.submitted.append(Arrival(after, body, Behaviour()))
        else:
            scenario.standing.append(body)
    elif body["kind"] == "Job" or spec.get("schedulerName") == names.SCHEDULER_NAME:
        scenario.submitted.append(Arrival(after, body, Behaviour.of(annotations)))
    else:
        scenario.notes.append(
            f"{document.where}: ignored Pod {metadata['name']}, which has no nodeName and is not Berth's"
        )


def _add_trace(scenario: Scenario, trace: Trace, nodes: list[Manifest], taken: Collection[_Key]) -> None:
    if clash := next((job for job in trace.jobs if ("Job", "default", job.name) in taken), None):
        raise DocumentError(f"{trace.source}: a manifest also has a Job {clash.name}; rename that one")
    if not nodes:
        if not trace.processors:
            raise DocumentError(
                f"{trace.source}: does not give the machine's size; add a line such as '; MaxProcs: 128', "
                "or a file of Nodes"
            )
        status = {"capacity": {CPU: trace.processors}}
        nodes = [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": TRACE_NODE}, "status": status}]
        scenario.standing += nodes
    scenario.gang_size = gang_sizes([NodeFacts.of(node).allocatable.get(CPU, 0) // CORE for node in nodes])
    scenario.traced = sorted(trace.jobs, key=attrgetter("submit"))
    gangs = sum(scenario.gang_size(job.processors) > 1 for job in trace.jobs)
    oddities = trace.oddities + Counter({"too large for one node: run as a gang": gangs})
    scenario.notes += (
        f"{trace.source}: {count:,} {'job' if count == 1 else 'jobs'} {what}"
        for what, count in oddities.items()
    )
