"""The nodes and the work. Both sides' objects are made from one pod template."""

from berth.api import names
from berth.api.simulation import RUNTIME
from berth.kube.codec import Json
from berth.sandbox.nodes import node_manifest

NAMESPACE = "default"
TAG = "benchmark"  # the pod label by which a watcher picks out one piece of work
NODE_CORES = 16
NODE_GIB = 64
ZONES = 10

_PREFERENCES = (("zone", "zone-0", 60), ("disk", "ssd", 40))  # label, value, weight


def node_name(index: int) -> str:
    return f"node-{index}"


def nodes(count: int) -> list[Json]:
    """One in twenty meets both of the template's preferences."""
    return [
        node_manifest(
            node_name(index),
            NODE_CORES,
            f"{NODE_GIB}Gi",
            {"zone": f"zone-{index % ZONES}", "disk": "hdd" if index // ZONES % 2 else "ssd"},
        )
        for index in range(count)
    ]


def template(tag: str, *, cores: int = 1, memory: str = "512Mi", runtime: str = "1000h") -> Json:
    """Only the simulated kubelet reads `runtime`."""
    preferred = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]},
        }
        for key, value, weight in _PREFERENCES
    ]
    requests = {"cpu": str(cores), "memory": memory}
    return {
        "metadata": {"labels": {TAG: tag}, "annotations": {RUNTIME: runtime}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "busybox", "resources": {"requests": requests}}],
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        },
    }


def pod(name: str, template: Json, **spec: object) -> Json:
    metadata = template["metadata"] | {"name": name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | spec}


def berth_object(kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def berth_job(name: str, template: Json, tasks: int = 1, **spec: object) -> Json:
    array = {"array": f"1-{tasks}"} if tasks > 1 else {}
    return berth_object("Job", name, template=template, **array, **spec)


def batch_job(name: str, template: Json, tasks: int = 1) -> Json:
    array = {"completionMode": "Indexed", "completions": tasks, "parallelism": tasks} if tasks > 1 else {}
    spec = {"template": template, **array}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
