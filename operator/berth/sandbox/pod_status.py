"""Pod statuses in the shapes that a real kubelet writes, each as a strategic merge patch."""

from dataclasses import dataclass

from berth.api.pods import is_sidecar
from berth.api.units import format_time
from berth.kube.codec import Json


@dataclass(frozen=True)
class Exit:
    """How the first container ends."""

    code: int
    reason: str
    message: str = ""

    @staticmethod
    def of(code: int) -> "Exit":
        return Exit(code, "Error" if code else "Completed")


TERMINATED = Exit.of(143)
OUT_OF_MEMORY = Exit(137, "OOMKilled")
NEVER_RAN = Exit(
    137, "ContainerStatusUnknown", "The container could not be located when the pod was terminated"
)
DEADLINE_EXCEEDED = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


def rejected(resource: str, detail: str, now: float) -> Json:
    return {
        "phase": "Failed",
        "reason": f"OutOf{resource}",
        "message": f"Pod was rejected: Node didn't have enough resource: {resource}, {detail}",
        "startTime": format_time(now),
    }


def pulling(spec: Json, started: float) -> Json:
    def state(container: Json) -> Json:
        message = f'Back-off pulling image "{container["image"]}"'
        return {"waiting": {"reason": "ImagePullBackOff", "message": message}}

    return {
        "phase": "Pending",
        "startTime": format_time(started),
        "conditions": _conditions(started, started, not_ready="ContainersNotReady"),
        "containerStatuses": [_container(each, state(each)) for each in spec["containers"]],
    }


def running(spec: Json, started: float) -> Json:
    state = {"running": {"startedAt": format_time(started)}}
    return {
        "phase": "Running",
        "startTime": format_time(started),
        "conditions": _conditions(started, started, not_ready=None),
        "initContainerStatuses": _init_containers(spec, started, state),
        "containerStatuses": [_container(each, state) for each in spec["containers"]],
    }


def ended(spec: Json, started: float, now: float, outcome: Exit) -> Json:
    """A kill reaches every container. Otherwise those after the first succeed."""
    rest = outcome if outcome in (TERMINATED, NEVER_RAN) else Exit.of(0)
    return {
        "phase": "Failed" if outcome.code else "Succeeded",
        "startTime": format_time(started),
        "conditions": _conditions(started, now, not_ready="PodFailed" if outcome.code else "PodCompleted"),
        "initContainerStatuses": _init_containers(spec, started, _terminated(rest, started, now)),
        "containerStatuses": [
            _container(each, _terminated(rest if index else outcome, started, now))
            for index, each in enumerate(spec["containers"])
        ],
    }


def _init_containers(spec: Json, started: float, sidecar_state: Json) -> list[Json]:
    done = _terminated(Exit.of(0), started, started)
    return [
        _container(each, sidecar_state if is_sidecar(each) else done)
        for each in spec.get("initContainers", [])
    ]


def _terminated(outcome: Exit, started: float, now: float) -> Json:
    times = (
        {} if outcome == NEVER_RAN else {"startedAt": format_time(started), "finishedAt": format_time(now)}
    )
    details = {"exitCode": outcome.code, "reason": outcome.reason, "message": outcome.message}
    return {"terminated": details | times}


def _container(container: Json, state: Json) -> Json:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": "running" in state,
        "started": "running" in state,
        "restartCount": 0,
        "state": state,
    }


def _conditions(started: float, now: float, not_ready: str | None) -> list[Json]:
    readiness = {
        "status": "False" if not_ready else "True",
        "reason": not_ready,
        "lastTransitionTime": format_time(now),
    }
    settled = {"status": "True", "lastTransitionTime": format_time(started)}
    return [
        {"type": "Initialized", **settled},
        {"type": "Ready", **readiness},
        {"type": "ContainersReady", **readiness},
        {"type": "PodScheduled", **settled},
    ]
