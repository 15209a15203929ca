"""What the operator knows of an attempt's pods, beyond what the core does."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from berth.api.fields import Manifest
from berth.core.jobs import Attempt, Ending, Job
from berth.core.request import Submission
from berth.kube.resources import PODS


@dataclass(slots=True, eq=False)
class Pod:
    run: "Run"
    name: str
    uid: str | None = None  # once it is known to exist
    created_at: float = 0.0  # on the monotonic clock
    seen: bool = False  # by the watch
    bound: bool = False
    started: bool = False
    deleting: bool = False
    forced: bool = False  # deleted with no grace
    unschedulable: str | None = None  # kube-scheduler's word on a pod that was left to it
    ending: Ending | None = None
    timer: asyncio.TimerHandle | None = None

    @property
    def namespace(self) -> str:
        return self.run.attempt.job.namespace

    @property
    def path(self) -> str:
        return PODS.path(self.namespace, self.name)


@dataclass(slots=True, eq=False)
class Run:
    attempt: Attempt
    token: str = field(default_factory=lambda: random.randbytes(4).hex())
    pods: list[Pod] = field(default_factory=list)  # by rank
    launching: bool = True
    whole: bool = True  # no member of its gang is missing
    over: bool = False
    after_launch: list[Callable[[], None]] = field(default_factory=list)
    news: asyncio.Event | None = None  # for a launch that waits on the watch

    @property
    def task(self) -> tuple[str, int]:
        return self.attempt.job.uid, self.attempt.index

    @property
    def started(self) -> bool:
        return any(pod.started for pod in self.pods)

    @property
    def may_have_run(self) -> bool:
        """Nothing is known of a missing member, or of one whose kubelet had no last word."""
        return self.started or not self.whole or any(pod.forced for pod in self.pods)


@dataclass(slots=True, eq=False)
class JobNotes:
    """What launches have shown about a job's current spec."""

    written: Submission | None = None  # before admission's additions were learnt
    annotations: dict[str, str] = field(default_factory=dict)  # passed on to its pods
    added: dict[str, int] = field(default_factory=dict)
    learnt_at: float = 0.0
    form: int | None = None  # equal for jobs whose pods admission should treat alike
    setbacks: int = 0  # in a row
    has_service: bool = False


def is_rerunnable(job: Job) -> bool:
    return job.submission is not None and job.submission.spec.rerunnable


def annotation(pod: Manifest, key: str) -> str | None:
    value: str | None = (pod["metadata"].get("annotations") or {}).get(key)
    return value
