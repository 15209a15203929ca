"""Turns a Job's template and a placement into a pod. The template is shared, so changes go to copies."""

import math

from berth.api import names, pods
from berth.api.fields import Manifest
from berth.api.units import CORE, CPU, MEMORY, MIB, Amounts, format_amount, parse_amounts
from berth.core import marks
from berth.core.demand import HELPER_MEMORY
from berth.core.jobs import Attempt, Job

LAUNCH_ANNOTATION = names.PREFIX + "launch"  # tells a pod from an earlier or a rival one of the same name
USER_ANNOTATION = names.PREFIX + "user"  # to charge a pod that outlives its Job
_DELEGATE = "default-scheduler"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pod_name(attempt: Attempt, rank: int) -> str:
    """The same for whoever creates it, so that a repeated or a rival create is refused."""
    job = attempt.job
    member = f"-{rank}" if len(attempt.occupants) > 1 else ""
    return f"{job.name}-{job.uid[:5]}-{attempt.index}-{attempt.number}{member}"


def _owner(job: Job) -> list[Manifest]:
    reference = {"apiVersion": names.API_VERSION, "kind": "Job", "name": job.name, "uid": job.uid}
    return [reference | {"controller": True, "blockOwnerDeletion": True}]


def _domain(job: Job) -> str:
    return f"berth-{job.uid[:8]}"


def _host(attempt: Attempt, rank: int) -> str:
    return f"t{attempt.index}-{rank}"


def gang_service(job: Job) -> Manifest:
    """Gives each member a DNS name, before it is ready."""
    return {
        "metadata": {
            "name": _domain(job),
            "labels": {names.JOB_LABEL: job.name},
            "ownerReferences": _owner(job),
        },
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {names.JOB_LABEL: job.name},
        },
    }


def build_pod(attempt: Attempt, rank: int, template: Manifest, annotations: dict[str, str]) -> Manifest:
    job, written = attempt.job, template.get("metadata") or {}
    first, *others = template["spec"]["containers"]
    environment = [*_environment(attempt, rank), *(first.get("env") or ())]
    first = first | {"env": environment, "resources": _granted(first, attempt)}
    spec = template["spec"] | {"containers": [first, *others], "schedulerName": names.SCHEDULER_NAME}
    spec["restartPolicy"] = spec.get("restartPolicy") or "Never"
    if attempt.under_ratio:
        spec["containers"][1:] = (_limited(each, HELPER_MEMORY) for each in others)
        spec["initContainers"] = [
            _limited(each, HELPER_MEMORY if pods.is_sidecar(each) else attempt.requests[MEMORY])
            for each in spec.get("initContainers") or ()
        ]
    if attempt.walltime:
        # The kubelet enforces it, even with Berth down.
        spec["activeDeadlineSeconds"] = math.ceil(attempt.walltime)
    if len(attempt.occupants) > 1:
        spec |= {"hostname": _host(attempt, rank), "subdomain": _domain(job)}
    if attempt.delegated:
        spec |= _pinned(spec, attempt.occupants[rank].node)
    metadata = {
        "name": pod_name(attempt, rank),
        "labels": (written.get("labels") or {})
        | {names.JOB_LABEL: job.name, names.INDEX_LABEL: str(attempt.index)},
        "annotations": (written.get("annotations") or {})
        | annotations
        | marks.annotations_for(attempt, rank),
        "ownerReferences": _owner(job),
        "finalizers": [names.OUTCOME_FINALIZER],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _environment(attempt: Attempt, rank: int) -> list[Manifest]:
    job, size, memory = attempt.job, len(attempt.occupants), attempt.requests.get(MEMORY, 0)
    hosts = (f"{_host(attempt, each)}.{_domain(job)}" for each in range(size))
    values = {
        "JOB": job.name,
        "JOB_ID": int(job.uid[:8], 16) % (2**31 - 1) + 1,
        "INDEX": attempt.index,
        "ATTEMPT": attempt.number,
        "RANK": rank,
        "NODES": size,
        "HOSTS": ",".join(hosts) if size > 1 else "localhost",
        "CPUS": max(attempt.requests.get(CPU, 0) // CORE, 1),
        "MEMORY": memory,
        "MEMORY_MB": memory // MIB,
    }
    return [{"name": f"BERTH_{name}", "value": str(value)} for name, value in values.items()]


def _quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}


def _granted(container: Manifest, attempt: Attempt) -> Manifest:
    written = container.get("resources") or {}
    own_limits = parse_amounts(written.get("limits"))
    # A cpu or memory limit stands, even where the grant names none. Others follow the grant.
    limits = {name: amount for name, amount in own_limits.items() if name in (CPU, MEMORY)}
    requests = dict.fromkeys(limits, 0) | attempt.requests
    for name, amount in attempt.requests.items():
        if "/" in name or name.startswith("hugepages-") or (name == MEMORY and attempt.limits_memory):
            limits[name] = amount
        elif name in own_limits:
            limits[name] = max(own_limits[name], amount)
    return written | {"requests": _quantities(requests), "limits": _quantities(limits)}


def _limited(container: Manifest, default: int) -> Manifest:
    """Under a ratio no container may use more memory than it was counted for."""
    written = container.get("resources") or {}
    memory = _quantities({MEMORY: pods.container_requests(container).get(MEMORY) or default})
    return container | {
        "resources": written | {part: (written.get(part) or {}) | memory for part in ("requests", "limits")}
    }


def _pinned(spec: Manifest, node: str) -> Manifest:
    """For kube-scheduler to bind, on this node alone. Berth has already applied the template's own terms."""
    pin = {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    }
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in sorted(names.TAINTS)]
    return {
        "schedulerName": _DELEGATE,
        "affinity": (spec.get("affinity") or {}) | {"nodeAffinity": {_REQUIRED: pin}},
        "tolerations": [*(spec.get("tolerations") or ()), *tolerations],
    }
