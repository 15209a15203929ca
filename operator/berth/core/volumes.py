"""What a pod's claims say about where it may go, and about who must act before it can start."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

from berth.api.fields import Manifest
from berth.api.status import Reason
from berth.api.units import parse_amounts
from berth.core.selectors import NODE_NAME, Requirement, Selector, selector_of, selects

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")

K = TypeVar("K")
V = TypeVar("V")
Terms = tuple[Selector, ...]  # a node must pass one
Topic = tuple[str, ...]  # something that was looked up, so that a change to it can be followed


def _bytes(amounts: Manifest | None) -> int:
    return parse_amounts(amounts).get("storage", 0)


class Needs(NamedTuple):
    """A claim's spec."""

    storage_class: str | None
    modes: frozenset[str]
    size: int
    block: bool
    selector: Selector

    @classmethod
    def of(cls, spec: Manifest) -> Self:
        return cls(
            spec.get("storageClassName"),
            frozenset(spec.get("accessModes") or ()),
            _bytes((spec.get("resources") or {}).get("requests")),
            spec.get("volumeMode") == "Block",
            selector_of(spec.get("selector") or {}),
        )


def ephemeral_volumes(spec: Manifest) -> tuple[tuple[str, Needs], ...]:
    return tuple(
        (volume["name"], Needs.of(volume["ephemeral"]["volumeClaimTemplate"]["spec"]))
        for volume in spec.get("volumes") or ()
        if volume.get("ephemeral")
    )


class Claim(NamedTuple):
    needs: Needs
    volume: str | None = None
    phase: str = "Pending"
    selected_node: str | None = None
    owners: tuple[str, ...] = ()

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        metadata, spec = manifest["metadata"], manifest.get("spec") or {}
        volume = spec.get("volumeName")
        phase = (manifest.get("status") or {}).get("phase") or ("Bound" if volume else "Pending")
        return cls(
            Needs.of(spec),
            volume,
            "Terminating" if metadata.get("deletionTimestamp") else phase,
            (metadata.get("annotations") or {}).get(SELECTED_NODE),
            tuple(owner.get("uid") for owner in metadata.get("ownerReferences") or ()),
        )


class Volume(NamedTuple):
    offers: Needs
    labels: dict[str, str]
    terms: Terms | None
    kept_for: tuple[str, str] | None  # a claim's namespace and name
    available: bool

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        metadata, spec = manifest["metadata"], manifest.get("spec") or {}
        required, kept = (spec.get("nodeAffinity") or {}).get("required"), spec.get("claimRef")
        phase = (manifest.get("status") or {}).get("phase", "Available")
        return cls(
            Needs.of(spec)._replace(size=_bytes(spec.get("capacity"))),
            metadata.get("labels") or {},
            tuple(map(selector_of, required["nodeSelectorTerms"])) if required else None,
            (kept.get("namespace"), kept.get("name")) if kept else None,
            phase == "Available" and not metadata.get("deletionTimestamp"),
        )

    def serves(self, needs: Needs) -> bool:
        offers = self.offers
        alike = offers.modes >= needs.modes and offers.size >= needs.size and offers.block == needs.block
        return alike and selects(needs.selector, self.labels)

    def reach(self) -> Iterable[Terms]:
        """A node must pass each. Zone labels bind only the nodes that have that label."""
        if self.terms is not None:
            yield self.terms
        for key in _ZONE_LABELS:
            if key in self.labels:
                zones = Requirement(key, "In", tuple(self.labels[key].split("__")))
                yield (zones,), (Requirement(key, "DoesNotExist"),)


class StorageClass(NamedTuple):
    waits_for_pod: bool
    provisions: bool
    terms: Terms | None
    default_since: str | None  # of several defaults, the newest counts

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        metadata = manifest["metadata"]
        default = (metadata.get("annotations") or {}).get("storageclass.kubernetes.io/is-default-class")
        terms = tuple(
            tuple(
                Requirement(each["key"], "In", tuple(each["values"]))
                for each in term["matchLabelExpressions"]
            )
            for term in manifest.get("allowedTopologies") or ()
        )
        return cls(
            manifest.get("volumeBindingMode") == "WaitForFirstConsumer",
            manifest.get("provisioner") != _NO_PROVISIONER,
            terms or None,
            (metadata.get("creationTimestamp") or "") if default == "true" else None,
        )


class Storage(NamedTuple):
    """What a pod's volumes come to. It is equal for pods that they constrain alike."""

    reach: tuple[tuple[str, Terms], ...] = ()  # each with its wording
    one_at_a_time: tuple[tuple[str, str], ...] = ()  # claims, and why a second pod must wait
    unbound: tuple[str, ...] = ()
    wait: tuple[Reason, str] | None = None


class _Wait(Exception):
    pass


class Volumes:
    def __init__(self) -> None:
        self.claims: dict[tuple[str, str], Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.by_class: dict[str, dict[str, Volume]] = {}

    def set(self, kind: str, namespace: str, name: str, manifest: Manifest | None) -> list[Topic]:
        """Returns what has changed. No manifest means that the object is gone."""
        if kind == CLAIM:
            claim = Claim.of(manifest) if manifest else None
            return [(CLAIM, namespace, name)] if _put(self.claims, (namespace, name), claim) else []
        if kind == CLASS:
            return (
                [(CLASS,)]
                if _put(self.classes, name, StorageClass.of(manifest) if manifest else None)
                else []
            )
        before, volume = self.volumes.get(name), Volume.of(manifest) if manifest else None
        if not _put(self.volumes, name, volume):
            return []
        topics: list[Topic] = [(VOLUME, name)]
        for each, kept in ((before, None), (volume, volume)):
            if each:
                _put(self.by_class.setdefault(each.offers.storage_class or "", {}), name, kept)
                topics.append((CLASS, each.offers.storage_class or ""))
        return topics


def _put(table: dict[K, V], key: K, value: V | None) -> bool:
    before = table.pop(key, None)
    if value is not None:
        table[key] = value
    return before != value


@dataclass
class Mounts:
    """Works out one pod's Storage, and notes what it looked up."""

    known: Volumes
    namespace: str
    plain_uid: str | None  # of a plain pod, which Berth must bind itself
    topics: set[Topic] = field(default_factory=set)
    _reach: list[tuple[str, Terms]] = field(default_factory=list)
    _one_at_a_time: list[tuple[str, str]] = field(default_factory=list)
    _unbound: list[str] = field(default_factory=list)

    def storage(
        self, pod: str, claims: Iterable[str], ephemeral: Iterable[tuple[str, Needs]], size: int
    ) -> Storage:
        try:
            for name in claims:
                self._named(name, size)
            for volume, needs in ephemeral:
                if self.plain_uid:
                    self._generated(f"{pod}-{volume}")
                else:
                    self._unbound_claim(f"the claim of volume {volume}", volume, Claim(needs), exists=False)
        except _Wait as wait:
            return Storage(wait=(wait.args[0], wait.args[1]))
        return Storage(tuple(self._reach), tuple(self._one_at_a_time), tuple(self._unbound))

    def _claim(self, name: str) -> Claim | None:
        self.topics.add((CLAIM, self.namespace, name))
        return self.known.claims.get((self.namespace, name))

    def _generated(self, name: str) -> None:
        if (claim := self._claim(name)) is None:
            raise _Wait(Reason.RESOURCES, f"waits for Kubernetes to create claim {name}")
        if self.plain_uid not in claim.owners:
            raise _Wait(Reason.UNSATISFIABLE, f"claim {name} exists, but was not made for this pod")
        self._named(name, 1)

    def _named(self, name: str, size: int) -> None:
        if (claim := self._claim(name)) is None:
            raise _Wait(Reason.UNSATISFIABLE, f"claim {name} does not exist in namespace {self.namespace}")
        if claim.phase in ("Terminating", "Lost"):
            fate = "is being deleted" if claim.phase == "Terminating" else "has lost its volume"
            raise _Wait(Reason.UNSATISFIABLE, f"claim {name} {fate}")
        if "ReadWriteOncePod" in claim.needs.modes:
            if size > 1:
                raise _Wait(
                    Reason.UNSATISFIABLE, f"claim {name} is ReadWriteOncePod, so {size} pods cannot share it"
                )
            self._one_at_a_time.append((name, "to be free: it is ReadWriteOncePod, and another pod uses it"))
        if claim.phase == "Bound" and claim.volume:
            self.topics.add((VOLUME, claim.volume))
            if (volume := self.known.volumes.get(claim.volume)) is None:
                raise _Wait(Reason.UNSATISFIABLE, f"the volume of claim {name} does not exist")
            self._reach += [(f"can reach the volume of claim {name}", terms) for terms in volume.reach()]
            return
        self._unbound_claim(f"claim {name}", name, claim, exists=True)
        # The first pod settles where the volume will be.
        self._one_at_a_time.append((name, "to be bound for the pod that has it"))

    def _unbound_claim(self, subject: str, name: str, claim: Claim, *, exists: bool) -> None:
        class_name = claim.needs.storage_class
        self.topics.add((CLASS,))
        if class_name is None and not exists:
            defaults = [(each.default_since, key) for key, each in self.known.classes.items()]
            class_name = max((each for each in defaults if each[0] is not None), default=("", ""))[1]
        kind = self.known.classes.get(class_name or "")
        if exists and (claim.volume or not (kind and kind.waits_for_pod)):
            missing = f"; there is no StorageClass {class_name}" if class_name and not kind else ""
            raise _Wait(Reason.RESOURCES, f"waits for {subject} to be bound to a volume{missing}")
        provisions = bool(kind and kind.provisions)
        if self.plain_uid and not provisions:
            raise _Wait(
                Reason.UNSUPPORTED,
                f"{subject} needs an existing volume, which Berth cannot bind for a plain pod; "
                "set the claim's volumeName, or submit a Job",
            )
        self._unbound.append(name)
        places: list[Terms | None] = [kind.terms] if kind and provisions else []
        if not self.plain_uid and None not in places:
            places += self._free_volumes(class_name or "", name if exists else None, claim.needs)
        if not places:
            source = f"StorageClass {class_name}" if class_name else "no StorageClass"
            raise _Wait(
                Reason.RESOURCES, f"no free volume with {source} fits {subject}, and none can be made"
            )
        if claim.selected_node:
            pinned = ((Requirement(NODE_NAME, "In", (claim.selected_node,)),),)
            self._reach.append((f"is the one that {subject} is being provisioned for", pinned))
        elif None not in places:
            terms = tuple(dict.fromkeys(term for each in places for term in each or ()))
            self._reach.append((f"can be given a volume for {subject}", terms))

    def _free_volumes(self, class_name: str, claim: str | None, needs: Needs) -> list[Terms | None]:
        self.topics.add((CLASS, class_name))
        volumes = self.known.by_class.get(class_name, {}).values()
        kept = [each.terms for each in volumes if each.kept_for == (self.namespace, claim)]
        return kept or [
            each.terms for each in volumes if each.available and not each.kept_for and each.serves(needs)
        ]
