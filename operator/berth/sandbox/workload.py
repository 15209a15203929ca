"""What a simulated pod would do if it really ran, read from its annotations and its command."""

import math
import re
from dataclasses import dataclass

from berth.api import names, simulation
from berth.api.simulation import Behaviour
from berth.kube.codec import Json
from berth.sandbox.pod_status import OUT_OF_MEMORY, Exit

UNPULLABLE = "unpullable"

_SLEEP = re.compile(r"\bsleep\s+(?:infinity|(\d{1,12}(?:\.\d{1,9})?)([smhd]?))\b")
_SLEEP_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True, slots=True)
class Workload:
    seconds: float  # infinite if it does not end by itself
    outcome: Exit
    starts: bool = True


def workload_of(pod: Json) -> Workload:
    """A pod with a bad annotation fails at once, and its status says why."""
    spec = pod["spec"]
    if any(_image_name(container["image"]) == UNPULLABLE for container in spec["containers"]):
        return Workload(math.inf, Exit.of(0), starts=False)
    try:
        behaviour = Behaviour.of(pod["metadata"].get("annotations", {}))
        seconds = _sleep_seconds(spec["containers"][0]) if behaviour.seconds is None else behaviour.seconds
        outcome = Exit.of(_exit_code(behaviour, pod["metadata"]))
        if behaviour.outgrows(simulation.memory_limit_of(spec)):
            seconds, outcome = min(seconds, simulation.OUT_OF_MEMORY_SECONDS), OUT_OF_MEMORY
    except ValueError as error:
        return Workload(0, Exit(128, "StartError", str(error)))
    policy = spec["restartPolicy"]
    restarts = policy == "Always" or (policy == "OnFailure" and outcome.code != 0)
    return Workload(math.inf if restarts else seconds, outcome)


def _image_name(image: str) -> str:
    return re.split("[:@]", image.rpartition("/")[2])[0]


def _sleep_seconds(container: Json) -> float:
    sleep = _SLEEP.search(" ".join([*container.get("command", ()), *container.get("args", ())]))
    if not sleep:
        return simulation.DEFAULT_RUNTIME_SECONDS
    return float(sleep[1]) * _SLEEP_UNITS[sleep[2]] if sleep[1] else math.inf


def _exit_code(behaviour: Behaviour, metadata: Json) -> int:
    index = int(metadata.get("labels", {}).get(names.INDEX_LABEL, 0)) if behaviour.fail_indexes else 0
    rank, attempt = (
        simulation.read_annotation(metadata.get("annotations", {}), name, int) or 0
        for name in (names.MEMBER_ANNOTATION, names.ATTEMPT_ANNOTATION)
    )
    return behaviour.exit_code(index, rank, attempt)
