"""The parts of Kubernetes' pod that placement reads: its requests, and what a Job's template may say."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StrictInt, model_validator

from berth.api import names
from berth.api.fields import FieldError, Manifest, Model, Quantities
from berth.api.units import CPU, MEMORY, Amounts, parse_amounts


def container_requests(container: Manifest) -> Amounts:
    """A limit stands in for a missing request, as it does when a pod is created."""
    resources = container.get("resources") or {}
    return parse_amounts((resources.get("limits") or {}) | (resources.get("requests") or {}))


def add_up(*amounts: Mapping[str, int]) -> Amounts:
    total: Amounts = {}
    for part in amounts:
        for resource, amount in part.items():
            total[resource] = total.get(resource, 0) + amount
    return total


def largest(first: Mapping[str, int], *others: Mapping[str, int]) -> Amounts:
    most = dict(first)
    for part in others:
        if part != most:
            for resource, amount in part.items():
                most[resource] = max(amount, most.get(resource, 0))
    return most


def is_sidecar(init_container: Manifest) -> bool:
    return init_container.get("restartPolicy") == "Always"


def requests_of(spec: Manifest, status: Manifest | None = None) -> Amounts:
    """What the kubelet counts for a pod. During a resize, `status` may hold more than `spec` asks."""
    in_effect = {
        container["name"]: largest(
            container_requests(container), parse_amounts(container.get("allocatedResources"))
        )
        for key in ("containerStatuses", "initContainerStatuses")
        for container in (status or {}).get(key) or ()
        if "resources" in container or "allocatedResources" in container
    }

    def requests(container: Manifest) -> Amounts:
        asked = container_requests(container)
        return largest(asked, in_effect[container["name"]]) if container.get("name") in in_effect else asked

    running, *others = map(requests, spec["containers"])
    sidecars: Amounts = {}
    init_peak: Amounts = {}
    for container in spec.get("initContainers") or ():
        with_sidecars = add_up(sidecars, requests(container))
        init_peak = largest(init_peak, with_sidecars)
        if is_sidecar(container):
            sidecars = with_sidecars
    if others or init_peak:
        running = largest(add_up(running, *others, sidecars), init_peak)
    if spec.get("resources"):
        for resource, amount in parse_amounts(spec["resources"].get("requests")).items():
            if resource in (CPU, MEMORY) or resource.startswith("hugepages-"):
                running[resource] = amount
    if spec.get("overhead"):
        running = add_up(running, parse_amounts(spec["overhead"]))
    return {resource: amount for resource, amount in running.items() if amount}


def tolerates(tolerations: Iterable[Manifest], key: str, value: str, effect: str) -> bool:
    return any(
        (toleration.get("effect") or effect) == effect
        and (toleration.get("key") or key) == key
        and (toleration.get("operator") == "Exists" or (toleration.get("value") or "") == value)
        for toleration in tolerations
    )


class _Part(Model):
    """Checks only what Berth reads. The API server judges the rest when the pod is created."""

    model_config = ConfigDict(extra="ignore")


class _Resources(_Part):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Port(_Part):
    host_port: StrictInt | None = None
    container_port: StrictInt | None = None
    protocol: str | None = None
    host_ip: Annotated[str | None, Field(alias="hostIP")] = None


class _Container(_Part):
    name: str
    resources: _Resources | None = None
    ports: list[_Port] | None = None
    env: list[Manifest] | None = None


class _Toleration(_Part):
    key: str | None = None
    operator: Literal["Exists", "Equal", ""] | None = None
    value: str | None = None
    effect: str | None = None


class _Requirement(_Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] | None = None


class _Term(_Part):
    match_expressions: list[_Requirement] | None = None
    match_fields: list[_Requirement] | None = None


class _Terms(_Part):
    node_selector_terms: list[_Term]


class _Preference(_Part):
    weight: StrictInt
    preference: _Term


class _NodeAffinity(_Part):
    required_during_scheduling_ignored_during_execution: _Terms | None = None
    preferred_during_scheduling_ignored_during_execution: list[_Preference] | None = None


class _LabelRequirement(_Requirement):
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]


class _Selector(_Part):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_LabelRequirement] | None = None


class _PodTerm(_Part):
    topology_key: Annotated[str, Field(min_length=1)]
    label_selector: _Selector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None
    namespaces: list[str] | None = None
    namespace_selector: _Selector | None = None


class _WeightedPodTerm(_Part):
    weight: Annotated[StrictInt, Field(ge=1, le=100)]
    pod_affinity_term: _PodTerm


class _PodAffinity(_Part):
    preferred_during_scheduling_ignored_during_execution: list[_WeightedPodTerm] | None = None
    required_during_scheduling_ignored_during_execution: list[_PodTerm] | None = None


class _Spread(_PodTerm):
    max_skew: Annotated[StrictInt, Field(ge=1)]
    min_domains: Annotated[StrictInt, Field(ge=1)] | None = None
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]


class _ClaimSource(_Part):
    claim_name: str


class _ClaimTemplate(_Part):
    spec: Manifest


class _Ephemeral(_Part):
    volume_claim_template: _ClaimTemplate


class _Volume(_Part):
    ephemeral: _Ephemeral | None = None
    persistent_volume_claim: _ClaimSource | None = None


class _Affinity(_Part):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Os(_Part):
    name: str


class _PodSpec(_Part):
    containers: Annotated[list[_Container], Field(min_length=1, max_length=100)]
    init_containers: Annotated[list[_Container], Field(max_length=100)] | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: list[_Toleration] | None = None
    volumes: list[_Volume] | None = None
    topology_spread_constraints: list[_Spread] | None = None
    overhead: Quantities | None = None
    active_deadline_seconds: Annotated[StrictInt, Field(gt=0)] | None = None
    os: _Os | None = None
    node_name: Any = None
    scheduler_name: Any = None
    scheduling_gates: Any = None
    restart_policy: Any = None
    resources: Any = None

    @model_validator(mode="after")
    def _leave_placement_to_berth(self) -> Self:
        if self.node_name:
            raise FieldError("nodeName", "a template cannot pick its node; use requirements")
        if self.scheduler_name not in (None, "", names.SCHEDULER_NAME):
            raise FieldError("schedulerName", "Berth places a Job's pods itself; remove this field")
        if self.scheduling_gates:
            raise FieldError("schedulingGates", "nothing would lift them; use suspend or after")
        if self.restart_policy not in (None, "Never", "OnFailure"):
            raise FieldError("restartPolicy", "must be Never or OnFailure, so that a task can end")
        if self.resources:
            raise FieldError("resources", "pod-level resources would override the grant; use reservations")
        for at, toleration in enumerate(self.tolerations or ()):
            ignores_value = toleration.dump() | {"operator": "Exists"}
            if any(tolerates([ignores_value], key, "", "NoSchedule") for key in names.TAINTS):
                raise FieldError(f"tolerations[{at}]", "tolerates Berth's own taints; name another key")
        return self


class _Metadata(_Part):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    @model_validator(mode="after")
    def _leave_berths_names_alone(self) -> Self:
        for field, keys in (("labels", self.labels), ("annotations", self.annotations)):
            for key in keys or ():
                if key.startswith(names.PREFIX) and not key.startswith(names.SIMULATION_PREFIX):
                    raise FieldError(
                        f"{field}.{key[:80]}", f"only Berth sets {names.PREFIX} names on a Job's pods"
                    )
        return self


class Template(_Part):
    metadata: _Metadata | None = None
    spec: _PodSpec
