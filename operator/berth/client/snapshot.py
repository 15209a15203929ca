"""Trims a cluster's objects to what placement reads, so that a snapshot holds no command and no secret."""

from typing import Any

from berth.api import names, simulation
from berth.api.units import format_time
from berth.kube.codec import Json

# What to keep of an object: True for all of a field, or the fields to keep of it or of each of its items.
Fields = dict[str, Any]


def _whole(*fields: str) -> Fields:
    return dict.fromkeys(fields, True)


_METADATA = _whole(
    "name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "labels", "annotations"
) | {"ownerReferences": _whole("apiVersion", "kind", "name", "uid", "controller")}
_CONTAINER = _whole("name", "image", "resources", "ports", "restartPolicy")
_CONTAINER_STATUS = _whole("name", "resources", "allocatedResources")
_POD_SPEC = _whole(
    *("nodeName", "schedulerName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"),
    *("resources", "overhead", "resourceClaims", "schedulingGates", "hostNetwork", "os", "priority"),
    *("restartPolicy", "activeDeadlineSeconds", "terminationGracePeriodSeconds"),
) | {
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "volumes": _whole("name", "persistentVolumeClaim", "ephemeral"),
}
_KINDS: dict[str, Fields] = {
    "Node": {
        "spec": _whole("taints", "unschedulable"),
        "status": _whole("capacity", "allocatable")
        | {"conditions": _whole("type", "status"), "nodeInfo": _whole("architecture", "operatingSystem")},
    },
    "Pod": {
        "spec": _POD_SPEC,
        "status": _whole("phase", "startTime")
        | dict.fromkeys(("containerStatuses", "initContainerStatuses"), _CONTAINER_STATUS),
    },
    "ConfigMap": {"data": _whole("usage", "holds")},
    "StorageClass": _whole("provisioner", "volumeBindingMode", "allowedTopologies"),
    "PersistentVolume": {
        "spec": _whole(
            "accessModes", "capacity", "claimRef", "nodeAffinity", "storageClassName", "volumeMode"
        )
        | {"csi": _whole("driver", "volumeHandle")},
        "status": _whole("phase"),
    },
}
_ANY_OTHER = _whole("spec", "status")
_KEPT_ANNOTATIONS = (
    *(names.PREFIX, "kubernetes.io/config.mirror"),
    *("pv.kubernetes.io/", "volume.kubernetes.io/", "storageclass.kubernetes.io/"),
)


def snapshot(manifests: list[Json], now: float) -> Json:
    items = [_trimmed(each) for each in manifests]
    if not any(each["kind"] == "ConfigMap" for each in items):
        metadata = {"name": names.STATE_NAME, "namespace": names.DEFAULT_STATE_NAMESPACE}
        items.insert(0, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    state = next(each for each in items if each["kind"] == "ConfigMap")
    state["metadata"]["annotations"] = {simulation.START: format_time(now)}
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _trimmed(manifest: Json) -> Json:
    kind = manifest["kind"]
    kept: Json = _keep(manifest, _whole("apiVersion", "kind") | {"metadata": _METADATA})
    kept |= _keep(manifest, _KINDS.get(kind, _ANY_OTHER))
    _trim_annotations(kept)
    if kind == "Job":
        template = _keep(
            kept["spec"].get("template"), {"metadata": _whole("labels", "annotations"), "spec": _POD_SPEC}
        )
        kept["spec"] = kept["spec"] | {"template": template}
        _trim_annotations(template or {})
        for report in ("diagnosis", "conditions"):
            kept.get("status", {}).pop(report, None)
    elif manifest["apiVersion"] == names.API_VERSION:
        kept.pop("status", None)
    return kept


def _trim_annotations(kept: Json) -> None:
    metadata = kept.get("metadata") or {}
    written = metadata.pop("annotations", None)
    if isinstance(written, dict) and (
        annotations := {key: text for key, text in written.items() if key.startswith(_KEPT_ANNOTATIONS)}
    ):
        metadata["annotations"] = annotations


def _keep(value: Any, fields: Fields) -> Any:
    """A template is free-form. Where it has the wrong shape, it stays invalid but shows nothing."""
    if isinstance(value, list):
        return [_keep(each, fields) if isinstance(each, dict) else None for each in value]
    if not isinstance(value, dict):
        return None
    return {
        name: value[name] if inner is True else _keep(value[name], inner)
        for name, inner in fields.items()
        if name in value
    }
