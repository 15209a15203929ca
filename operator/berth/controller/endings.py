"""Reads from a pod's status how it ended, and whether that was the job's own doing."""

from berth.api.fields import Manifest
from berth.api.units import parse_time
from berth.core.jobs import Ending, Outcome

_MAX_DETAIL = 300
_SIGNALLED = (137, 143)
_NODE_FAULTS = ("Evicted", "Terminated", "Shutdown", "NodeShutdown", "NodeLost", "Preempting")
# The kubelet also evicts a pod for exceeding its own disk limits, which a second try would do again.
_OWN_EVICTIONS = (
    "exceeds the total limit",
    "exceeded its local ephemeral storage limit",
    "exceeds the limit",
)
_CANNOT_START = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
)


def _containers(status: Manifest) -> list[Manifest]:
    return [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]


def has_started(pod: Manifest) -> bool:
    """Whether any of the user's programs has run."""
    status = pod.get("status") or {}
    states = (each.get(key) or {} for each in _containers(status) for key in ("state", "lastState"))
    ran = ("running" in state or (state.get("terminated") or {}).get("startedAt") for state in states)
    return status.get("phase") in ("Running", "Succeeded") or any(ran)


def start_trouble(pod: Manifest) -> str | None:
    """Why the kubelet cannot start a container, if that will not pass by itself."""
    for container in _containers(pod.get("status") or {}):
        waiting = (container.get("state") or {}).get("waiting") or {}
        if waiting.get("reason") in _CANNOT_START:
            return f"{waiting['reason']}: {waiting.get('message', '')}"[:_MAX_DETAIL]
    return None


def ending_of(pod: Manifest, *, told_to_stop: bool) -> Ending | None:
    """None while it may still run. `told_to_stop` means that it was seen being deleted before it ended."""
    status, node = pod.get("status") or {}, pod["spec"].get("nodeName")
    if status.get("phase") == "Succeeded":
        return Ending(Outcome.SUCCEEDED)
    if status.get("phase") != "Failed":
        return None
    reason, message = status.get("reason", ""), status.get("message", "")[:_MAX_DETAIL]
    ends = [end for each in _containers(status) if (end := (each.get("state") or {}).get("terminated"))]
    failed: Manifest = next((end for end in ends if end.get("exitCode")), {})
    code, started = failed.get("exitCode"), has_started(pod)
    if reason == "DeadlineExceeded" and (started or not _containers(status)):
        return Ending(Outcome.WALLTIME, "", node, code)
    if reason == "Evicted" and any(words in message for words in _OWN_EVICTIONS):
        return Ending(Outcome.FAILED, f"was evicted ({message})", node, code)
    if reason and not started and not (reason in _NODE_FAULTS and ends):
        return Ending(Outcome.NOT_STARTED, f"was refused by the kubelet ({reason}: {message})", node)
    disruption = next((each for each in status.get("conditions") or () if _is_disruption(each)), None)
    if disruption or reason:
        cause = (disruption or status).get("reason", "")
        return Ending(Outcome.EVICTED, f"was evicted ({cause})", node)
    if not told_to_stop and any(end.get("reason") == "OOMKilled" for end in ends):
        return Ending(Outcome.OUT_OF_MEMORY, "", node, code or 137)
    if told_to_stop or _killed_by_deletion(pod, failed):
        return Ending(Outcome.EVICTED, "had its pod deleted", node)
    if failed.get("reason") == "ContainerStatusUnknown":
        return Ending(Outcome.EVICTED, "was lost by its node", node)
    cause = f" ({failed.get('message', '')[:_MAX_DETAIL]})" if failed.get("reason") == "StartError" else ""
    return Ending(Outcome.FAILED, f"exited with status {code}{cause}" if code else "", node, code)


def _is_disruption(condition: Manifest) -> bool:
    return (condition.get("type"), condition.get("status")) == ("DisruptionTarget", "True")


def _killed_by_deletion(pod: Manifest, failed: Manifest) -> bool:
    """For a pod first seen both failed and deleted: which came first."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata:
        return False
    if not failed.get("finishedAt") or failed["exitCode"] in _SIGNALLED:
        return True
    asked = parse_time(metadata["deletionTimestamp"]) - (metadata.get("deletionGracePeriodSeconds") or 0)
    return parse_time(failed["finishedAt"]) > asked
