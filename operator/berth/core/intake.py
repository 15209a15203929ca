"""Reads a Job, or a plain pod that names Berth as its scheduler, into the core's Job."""

import json
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from berth.api import names
from berth.api.fields import InvalidError, Manifest
from berth.api.job import JobSpec, check_name
from berth.api.status import Reason
from berth.api.units import shorten
from berth.caches import passing_cache
from berth.core.demand import PodSize, Refused
from berth.core.jobs import Job
from berth.core.pod_rules import PodRules
from berth.core.request import Submission

PLAIN_POD_FIELDS = ("requirements", "rank", "attributes", "exclusive", "queue", "walltime")
_NO_LABELS: dict[str, str] = {}
_MAX_ALL_POD_TERMS = 16  # every one is counted over all nodes, for each task
_MAX_SHARED_SPEC = 32 * 1024  # characters

T = TypeVar("T", PodSize, PodRules)


class _Parts(NamedTuple):
    """What like jobs share of a Submission."""

    spec: JobSpec
    size: PodSize
    rules: PodRules
    labels: dict[str, str]


@dataclass(frozen=True)
class _Written:
    """A spec, compared by its text, which tells true from 1."""

    text: str
    spec: Manifest = field(compare=False)


def submission_of(manifest: Manifest) -> Submission:
    """Raises InvalidError."""
    metadata = manifest["metadata"]
    plain = manifest.get("kind") == "Pod"
    if plain:
        parts = _parts(_plain_spec(manifest), manifest, "spec")
    else:
        check_name(manifest)
        spec = manifest.get("spec") or {}
        written = _Written(repr(spec), spec)
        parts = (_shared_job_parts if len(written.text) <= _MAX_SHARED_SPEC else _job_parts)(written)
    name = metadata.get("name") or metadata.get("generateName") or ""
    namespace = sys.intern(metadata.get("namespace") or "default")
    return Submission(name, namespace, parts.spec, parts.size, parts.rules, plain, parts.labels)


def _job_parts(written: _Written) -> _Parts:
    spec = JobSpec.parse(written.spec)
    return _parts(spec, spec.template, "spec.template")


_shared_job_parts = passing_cache(1024)(_job_parts)


def _parts(spec: JobSpec, pod: Manifest, path: str) -> _Parts:
    labels = (pod.get("metadata") or {}).get("labels") or _NO_LABELS
    try:
        rules = PodRules.of(pod["spec"])
        if len(rules.pod_terms + rules.leanings + rules.soft_spreads) > _MAX_ALL_POD_TERMS:
            raise ValueError(f"it has more than {_MAX_ALL_POD_TERMS} terms about other pods")
        return _Parts(spec, _shared(PodSize.of(pod["spec"])), _shared(rules), labels)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidError(f"{path}: is not a valid pod: {cause}") from None


@lru_cache(maxsize=1024, typed=True)
def _shared(value: T) -> T:
    return value


def _plain_spec(pod: Manifest) -> JobSpec:
    annotations = pod["metadata"].get("annotations") or {}
    texts = tuple(annotations.get(names.PREFIX + name) for name in PLAIN_POD_FIELDS)
    if not all(text is None or isinstance(text, str) for text in texts):
        raise InvalidError("metadata.annotations: values must be text; put them in quotes")
    return _annotated_spec(texts, pod["spec"].get("activeDeadlineSeconds"))


@lru_cache(maxsize=256)
def _annotated_spec(texts: tuple[str | None, ...], deadline: int | None) -> JobSpec:
    written: dict[str, Any] = dict(zip(PLAIN_POD_FIELDS, texts, strict=True))
    for name, wanted in (("attributes", "a JSON object"), ("exclusive", "true or false")):
        try:
            if (text := written[name]) is not None:
                written[name] = json.loads(text.lower() if name == "exclusive" else text)
        except (ValueError, RecursionError):
            raise InvalidError(f"annotation {names.PREFIX}{name}: {shorten(text)} is not {wanted}") from None
    template = {"spec": {"containers": [{"name": "main"}], "activeDeadlineSeconds": deadline}}
    try:
        return JobSpec.parse(written | {"template": template}, "")
    except InvalidError as error:
        raise InvalidError(f"annotation {names.PREFIX}{error}") from None


def read_spec(job: Job, manifest: Manifest) -> None:
    """An invalid spec starts nothing more, but can still suspend, cancel and expire the job."""
    written = manifest.get("spec") or {}
    job.generation = manifest["metadata"].get("generation")
    job.suspended = written.get("suspend") is True
    job.cancelled = job.cancelled or written.get("cancel") is True
    ttl = written.get("ttlSecondsAfterFinished")
    job.ttl = ttl if isinstance(ttl, int) and ttl >= 0 else None
    try:
        job.submission, job.problem = submission_of(manifest), None
    except InvalidError as error:
        job.problem = Refused(Reason.INVALID, str(error))
        return
    array = None if job.submission.spec.array is None else str(job.submission.spec.array)
    if array == job.written_array:
        return
    if job.running or job.histories or len(job.finished):
        was = job.written_array or "absent"
        job.problem = Refused(
            Reason.INVALID, f"spec.array: cannot change once a task has started; it was {was}"
        )
    else:
        job.set_tasks(array)
        job.queue_unfinished()
