"""Kubernetes' own rules about where a pod may go, as formulas."""

import math
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

from berth.api import pods
from berth.api.fields import Manifest
from berth.api.units import PODS, parse_time, shared
from berth.core.ads import Input, JobAd, attribute_input, few_inputs
from berth.core.cluster import UNKNOWN_RUNTIME
from berth.core.formulas import Formula
from berth.core.nodes import Node, Occupant, Port, Taint
from berth.core.pod_terms import (
    PREFERRED,
    REQUIRED,
    PodTerm,
    Spread,
    claims_of,
    hard_spreads,
    identity_of,
    preferred_terms,
    required_terms,
    soft_spreads,
)
from berth.core.selectors import NODE_NAME, Requirement, Selector, selector_of, selects
from berth.core.volumes import Needs, ephemeral_volumes

_CONDITION = Input(lambda node: (node.host.facts.taints, node.host.facts.ready, node.host.side.broken))
_PORTS = Input(lambda node: frozenset((*node.host.daemon_ports, *node.ports)), changing=True)

Toleration = tuple[tuple[str, str], ...]


def host_ports(spec: Manifest) -> tuple[Port, ...]:
    sidecars = filter(pods.is_sidecar, spec.get("initContainers") or ())
    return tuple(
        Port(number, port.get("protocol") or "TCP", port.get("hostIP") or "0.0.0.0")
        for container in (*spec["containers"], *sidecars)
        for port in container.get("ports") or ()
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
    )


class PodRules(NamedTuple):
    """What a pod's spec says about nodes, in a form that is equal for like pods."""

    selector: Selector
    terms: tuple[Selector, ...] | None  # of the required node affinity; any one will do
    preferences: tuple[tuple[int, Selector], ...]
    tolerations: tuple[Toleration, ...]
    ports: tuple[Port, ...]
    system: str | None
    attracts: tuple[PodTerm, ...]
    repels: tuple[PodTerm, ...]
    spreads: tuple[Spread, ...]
    leanings: tuple[tuple[int, PodTerm], ...]
    soft_spreads: tuple[PodTerm, ...]
    claims: tuple[str, ...]
    ephemeral: tuple[tuple[str, Needs], ...]
    claims_devices: bool

    @classmethod
    def of(cls, spec: Manifest) -> Self:
        affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
        required = affinity.get(REQUIRED)
        return cls(
            selector=selector_of({"matchLabels": spec.get("nodeSelector")}),
            terms=tuple(map(selector_of, required["nodeSelectorTerms"])) if required else None,
            preferences=tuple(
                (each["weight"], selector_of(each["preference"])) for each in affinity.get(PREFERRED) or ()
            ),
            tolerations=tuple(
                tuple((key, each.get(key) or "") for key in ("key", "operator", "value", "effect"))
                for each in spec.get("tolerations") or ()
            ),
            ports=host_ports(spec),
            system=(spec.get("os") or {}).get("name"),
            attracts=required_terms(spec, "podAffinity"),
            repels=required_terms(spec, "podAntiAffinity"),
            spreads=hard_spreads(spec),
            leanings=preferred_terms(spec),
            soft_spreads=soft_spreads(spec),
            claims=claims_of(spec),
            ephemeral=ephemeral_volumes(spec),
            claims_devices=bool(spec.get("resourceClaims")),
        )

    @property
    def pod_terms(self) -> tuple[PodTerm, ...]:
        return (*self.attracts, *self.repels, *(spread.term for spread in self.spreads))

    def tests(self) -> list[tuple[str, Formula]]:
        """The pod's demands of a node, each with its wording for a diagnosis."""
        tests = [(f"nodeSelector: {each}", any_of(((each,),))) for each in self.selector]
        if self.terms is not None:
            wording = " or ".join(" and ".join(map(str, term)) for term in self.terms)
            tests.append((f"nodeAffinity: {wording}", any_of(self.terms)))
        needed = dict.fromkeys(term.topology for term in (*self.attracts, *(s.term for s in self.spreads)))
        tests += [(f"has the label {key}, a topologyKey", has_label(key)) for key in needed]
        if self.system:
            inputs = frozenset({attribute_input("opsys")})
            tests.append(
                (f"os: {self.system}", Formula(("os", self.system), self._runs_system, inputs, test=True))
            )
        if self.ports:
            wording = ", ".join(str(port.number) for port in self.ports)
            tests.append(
                (
                    f"hostPort: {wording}",
                    Formula(self.ports, self._ports_are_free, frozenset({_PORTS}), test=True),
                )
            )
        return tests

    def welcome(self) -> Formula:
        """Whether the node's state and taints let the pod in."""
        return Formula(
            ("taints", self.tolerations),
            lambda node, *_: not self.obstacle(node),
            frozenset({_CONDITION}),
            test=True,
        )

    def obstacle(self, node: Node) -> str | None:
        host = node.host
        if not host.facts.ready:
            return "not ready"
        if host.side.broken:
            return f"NodePolicy {host.side.broken} is invalid"
        for taint in self._untolerated(node):
            if taint.effect != "PreferNoSchedule":
                return (
                    "cordoned"
                    if taint.key.endswith("/unschedulable")
                    else f"taint {taint.key}:{taint.effect}"
                )
        return None

    def allow(self, node: Node) -> bool:
        """Whether a pod that is already counted on the node may stay there."""
        fixed = (formula for _, formula in self.tests() if not formula.changing)
        return not (node.host.resting or self.obstacle(node)) and all(
            formula.compute(node, {}, 0) for formula in fixed
        )

    def affinity(self) -> Formula | None:
        preferences = self.preferences

        def score(node: Node, ad: JobAd, now: float) -> float:
            return sum(weight for weight, term in preferences if _selects_node(term, node))

        inputs = _label_inputs(term for _, term in preferences)
        return Formula(("prefers", preferences), score, inputs) if preferences else None

    def soft_taints(self) -> Formula:
        """How many taints the pod does not tolerate, which on a candidate are all PreferNoSchedule."""
        inputs = frozenset({_CONDITION})
        return Formula(
            ("soft taints", self.tolerations), lambda node, *_: len(self._untolerated(node)), inputs
        )

    def _untolerated(self, node: Node) -> list[Taint]:
        return [
            each for each in node.host.facts.taints if not pods.tolerates(map(dict, self.tolerations), *each)
        ]

    def _runs_system(self, node: Node, ad: JobAd, now: float) -> float:
        return node.host.facts.system == self.system

    def _ports_are_free(self, node: Node, ad: JobAd, now: float) -> float:
        taken = (*node.host.daemon_ports, *node.ports)
        return not any(port.clashes_with(other) for port in self.ports for other in taken)


def _selects_node(term: Selector, node: Node) -> bool:
    """An empty term selects nothing."""
    return bool(term) and selects(term, node.host.facts.labels, node.name)


def _label_inputs(terms: Iterable[Selector]) -> frozenset[Input]:
    keys = {each.key for term in terms for each in term}
    return few_inputs(
        attribute_input("name") if key == NODE_NAME else attribute_input("labels", key) for key in keys
    )


@lru_cache(maxsize=1024)
def any_of(terms: tuple[Selector, ...]) -> Formula:
    return Formula(
        ("selects", terms),
        lambda node, *_: any(_selects_node(t, node) for t in terms),
        _label_inputs(terms),
        test=True,
    )


def has_label(key: str) -> Formula:
    return any_of(((Requirement(key, "Exists"),),))


def has_ended(pod: Manifest) -> bool:
    return (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")


def occupant_of(pod: Manifest, now: float) -> Occupant:
    """A bound pod that Berth does not run, and what can be told of its end."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    owners = {(owner.get("apiVersion"), owner.get("kind")) for owner in metadata.get("ownerReferences") or ()}
    is_static = "kubernetes.io/config.mirror" in (metadata.get("annotations") or ())
    occupant = Occupant(
        node=sys.intern(spec.get("nodeName", "")),
        amounts=shared(pods.requests_of(spec, status) | {PODS: 1}),
        daemon=is_static or any(kind == "DaemonSet" for _, kind in owners),
        ports=host_ports(spec),
        pod=identity_of(pod),
    )
    is_batch = spec.get("restartPolicy", "Always") != "Always"
    if deleted := metadata.get("deletionTimestamp"):
        occupant.ends, occupant.ends_for_certain = parse_time(deleted), True
    elif is_batch or spec.get("activeDeadlineSeconds"):
        occupant.started = parse_time(status["startTime"]) if status.get("startTime") else now
        occupant.ends = occupant.started + (spec.get("activeDeadlineSeconds") or UNKNOWN_RUNTIME)
        occupant.ends_for_certain = "activeDeadlineSeconds" in spec
    else:
        occupant.ends = math.inf
    return occupant
