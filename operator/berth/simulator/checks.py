"""Refuses a manifest that the API server or admission would, naming its file, line and field."""

from collections.abc import Iterable
from typing import Literal

from pydantic import ConfigDict, Field

from berth.api import names, simulation
from berth.api.documents import Document, DocumentError
from berth.api.fields import InvalidError, Manifest, Model, Quantities, Spec, Time, nearest
from berth.api.policies import POLICY_SPECS
from berth.api.units import CPU, parse_duration, shorten
from berth.core import intake
from berth.core.pod_rules import occupant_of
from berth.core.saved_state import is_state
from berth.core.scheduler import SURROUNDINGS

_OWN_KINDS = ("Job", *POLICY_SPECS)
_KINDS = (*_OWN_KINDS, "Node", "Pod", "ConfigMap", *SURROUNDINGS)


class _Metadata(Spec):
    name: str | None = Field(None, min_length=1)
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: Manifest = Field(default_factory=dict)
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    owner_references: list[Manifest] = Field(default_factory=list)
    deletion_grace_period_seconds: object = None
    finalizers: object = None
    generation: object = None
    managed_fields: object = None
    resource_version: object = None
    self_link: object = None


class _Object(Spec):
    api_version: str | None = None
    kind: str
    metadata: _Metadata
    spec: Manifest = Field(default_factory=dict)
    status: Manifest = Field(default_factory=dict)


class _Taint(Spec):
    key: str
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    time_added: object = None


class _Loose(Model):
    model_config = ConfigDict(extra="ignore")


class _NodeSpec(_Loose):
    taints: list[_Taint] | None = None
    unschedulable: bool | None = Field(None, strict=True)


class _Condition(_Loose):
    type: str
    status: str


class _NodeStatus(_Loose):
    capacity: Quantities | None = None
    allocatable: Quantities | None = None
    conditions: list[_Condition] | None = None
    node_info: Manifest | None = None


class _Resources(_Loose):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Container(_Loose):
    resources: _Resources | None = None


class _PodSpec(_Loose):
    containers: list[_Container] = Field(min_length=1)
    init_containers: list[_Container] | None = None
    node_name: str | None = None
    active_deadline_seconds: int | None = Field(None, gt=0, strict=True)


def is_read(document: Document) -> bool:
    """Whether placement reads this kind of object. Raises DocumentError for what is no object at all."""
    body = document.body
    if not isinstance(body, dict) or not isinstance(body.get("kind"), str):
        raise DocumentError(f"{document.where}: is not a manifest, which is a mapping with a kind")
    kind, version = body["kind"], body.get("apiVersion")
    ours = str(version).startswith(names.GROUP)
    if kind in _OWN_KINDS and version not in (None, names.API_VERSION):
        if ours or version == "v1" or nearest(str(version), [names.API_VERSION]):
            raise DocumentError(f"{document.where}: apiVersion: Berth's {kind} is in {names.API_VERSION}")
        return False
    if kind not in _KINDS:
        close = nearest(kind, _KINDS)
        if (
            ours
            or version is None
            or not kind.isascii()
            or (version == "v1" and close and abs(len(close) - len(kind)) < 2)
        ):
            hint = f"; did you mean {close}?" if close else ""
            raise DocumentError(f"{document.where}: kind: {shorten(kind)} is unknown{hint}")
        return False
    if not isinstance(body.get("metadata"), dict):
        raise DocumentError(f"{document.where}: {kind}: metadata: is required, with a name")
    return kind != "ConfigMap" or is_state(body)


def check(document: Document, *, live: bool) -> None:
    """A `live` object is from a snapshot. If invalid, it has the effect that it has in its cluster."""
    body = document.body
    kind, metadata = body["kind"], body["metadata"]
    try:
        if kind in (*_OWN_KINDS, "Node", "Pod"):
            _Object.parse(body, "")
        else:
            _Metadata.parse(metadata, "metadata")
        if not isinstance(metadata.get("name") or metadata.get("generateName"), str):
            raise InvalidError("metadata.name: is required")
        if live:
            return
        if kind in POLICY_SPECS:
            POLICY_SPECS[kind].parse(body.get("spec") or {})
        elif kind == "Node":
            _check_node(body)
        elif kind in ("Job", "Pod"):
            _check_work(body)
        if kind in (*_OWN_KINDS, "Node", "Pod"):
            simulation.read_annotation(annotations_of(body), simulation.SUBMIT, parse_duration)
    except (InvalidError, ValueError) as error:
        name = f" {str(metadata['name'])[:80]}" if metadata.get("name") else ""
        raise DocumentError(f"{document.where}: {kind}{name}: {error}") from None


def annotations_of(manifest: Manifest) -> Manifest:
    """A Job's own win over its template's."""
    template = (manifest.get("spec") or {}).get("template")
    inherited = template.get("metadata") if isinstance(template, dict) else None
    written = inherited.get("annotations") if isinstance(inherited, dict) else None
    return (written if isinstance(written, dict) else {}) | (manifest["metadata"].get("annotations") or {})


def _check_node(body: Manifest) -> None:
    _NodeSpec.parse(body.get("spec") or {})
    status = _NodeStatus.parse(body.get("status") or {}, "status")
    if CPU not in (status.capacity or {}) | (status.allocatable or {}):
        raise InvalidError("status.capacity.cpu: is required")


def _check_work(body: Manifest) -> None:
    spec = body.get("spec") or {}
    if body["kind"] == "Pod":
        _PodSpec.parse(spec)
        try:
            occupant_of(body, 0)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InvalidError(f"spec: is not a valid pod: {error}") from None
    if body["kind"] == "Job" or spec.get("schedulerName") == names.SCHEDULER_NAME:
        intake.submission_of(body)
    annotations = annotations_of(body)
    _check_names(annotations)
    simulation.Behaviour.of(annotations)


def _check_names(annotations: Iterable[str]) -> None:
    for name in annotations:
        if name.startswith(names.SIMULATION_PREFIX) and name not in simulation.JOB_ANNOTATIONS:
            known = ", ".join(each.removeprefix(names.PREFIX) for each in simulation.JOB_ANNOTATIONS)
            raise InvalidError(f"annotation {name[:80]}: is unknown; the simulator reads {known}")
