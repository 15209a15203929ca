"""What a pod says about other pods: affinity, anti-affinity and topology spread."""

import re
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from berth.api import names
from berth.api.fields import Manifest
from berth.core.selectors import NOTHING, Label, Requirement, Selector, describe, selector_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_INDEX = re.compile("0|[1-9][0-9]{0,9}")


class PodTerm(NamedTuple):
    """Some pods, and the node label whose value makes nodes one place."""

    topology: str
    selector: Selector
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    own_keys: tuple[tuple[str, str], ...] = ()  # compared, by this operator, with the pod's own labels

    @classmethod
    def of(cls, written: Manifest) -> Self:
        own_keys = {
            key: operator
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in written.get(field) or ()
        }
        labels, namespaces = written.get("labelSelector"), written.get("namespaceSelector")
        # The API server writes one pod's values for these keys into the selector. Each task has its own.
        selector = tuple(each for each in selector_of(labels or {}) if each.key not in own_keys)
        return cls(
            written["topologyKey"],
            NOTHING if labels is None else selector,
            tuple(written.get("namespaces") or ()),
            None if namespaces is None else selector_of(namespaces),
            tuple(own_keys.items()),
        )

    def for_pod(self, namespace: str, labels: Mapping[str, str]) -> "PodTerm":
        """With all that is relative to the pod filled in."""
        own = (Requirement(key, operator, (labels[key],)) for key, operator in self.own_keys if key in labels)
        namespaces = self.namespaces or ((namespace,) if self.namespace_selector is None else ())
        return PodTerm(self.topology, (*self.selector, *own), namespaces, self.namespace_selector)

    def describe_pods(self) -> str:
        if NOTHING[0] in self.selector:
            return "an absent labelSelector"
        return describe(self.selector) or "any labels"


class Spread(NamedTuple):
    term: PodTerm
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


def required_terms(spec: Manifest, kind: str) -> tuple[PodTerm, ...]:
    written = ((spec.get("affinity") or {}).get(kind) or {}).get(REQUIRED)
    return tuple(map(PodTerm.of, written)) if written else ()


def hard_spreads(spec: Manifest) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            PodTerm.of(each),
            each["maxSkew"],
            each.get("minDomains") or 1,
            honours_affinity=each.get("nodeAffinityPolicy") != "Ignore",
            honours_taints=each.get("nodeTaintsPolicy") == "Honor",
        )
        for each in spec.get("topologySpreadConstraints") or ()
        if each.get("whenUnsatisfiable") != "ScheduleAnyway"
    )


def preferred_terms(spec: Manifest) -> tuple[tuple[int, PodTerm], ...]:
    """Each with its weight, which is negative for anti-affinity."""
    affinity = spec.get("affinity") or {}
    return tuple(
        (sign * each["weight"], PodTerm.of(each["podAffinityTerm"]))
        for kind, sign in (("podAffinity", 1), ("podAntiAffinity", -1))
        for each in (affinity.get(kind) or {}).get(PREFERRED) or ()
    )


def soft_spreads(spec: Manifest) -> tuple[PodTerm, ...]:
    written = spec.get("topologySpreadConstraints") or ()
    return tuple(PodTerm.of(each) for each in written if each.get("whenUnsatisfiable") == "ScheduleAnyway")


def claims_of(spec: Manifest) -> tuple[str, ...]:
    volumes = [volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ()]
    return tuple(dict.fromkeys(each["claimName"] for each in volumes if each))


class Identity(NamedTuple):
    """A pod as other pods' rules see it. Berth's labels are kept apart, so that pods share the rest."""

    namespace: str
    written: Mapping[str, str]
    job: str | None = None
    task: int = 0
    repels: tuple[PodTerm, ...] = ()
    claims: tuple[str, ...] = ()
    leaving: bool = False

    @property
    def labels(self) -> Mapping[str, str]:
        if self.job is None:
            return self.written
        return {**self.written, names.JOB_LABEL: self.job, names.INDEX_LABEL: str(self.task)}

    def resolve(self, terms: Iterable[PodTerm]) -> tuple[PodTerm, ...]:
        return tuple(dict.fromkeys(term.for_pod(self.namespace, self.labels) for term in terms))

    def with_repels(self, terms: tuple[PodTerm, ...]) -> "Identity":
        return self._replace(repels=self.resolve(terms)) if terms else self


def identity_of(pod: Manifest) -> Identity:
    metadata, spec = pod["metadata"], pod["spec"]
    labels, job, task = metadata.get("labels") or {}, None, 0
    if names.JOB_LABEL in labels and _INDEX.fullmatch(labels.get(names.INDEX_LABEL, "")):
        labels = dict(labels)
        job, task = sys.intern(labels.pop(names.JOB_LABEL)), int(labels.pop(names.INDEX_LABEL))
    found = _shared_identity(metadata.get("namespace") or "default", tuple(labels.items()), claims_of(spec))
    if job or metadata.get("deletionTimestamp"):
        found = found._replace(job=job, task=task, leaving=bool(metadata.get("deletionTimestamp")))
    return found.with_repels(required_terms(spec, "podAntiAffinity"))


@lru_cache(maxsize=4096)  # replicas share one
def _shared_identity(namespace: str, labels: tuple[Label, ...], claims: tuple[str, ...]) -> Identity:
    return Identity(namespace, dict(labels), claims=claims)
