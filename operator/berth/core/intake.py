"""Reads a Job, or a plain pod that names Berth as its scheduler, into the core's Job."""

import json
from typing import Any

from berth.api import names
from berth.api.fields import InvalidError, Manifest
from berth.api.job import JobSpec, parse_job
from berth.api.status import Reason
from berth.api.units import shorten
from berth.core.demand import PodSize, Refused
from berth.core.jobs import Job
from berth.core.pod_rules import PodRules
from berth.core.request import Submission

PLAIN_POD_FIELDS = ("requirements", "rank", "attributes", "exclusive", "queue", "walltime")
_ANY_TEMPLATE = {"spec": {"containers": [{"name": "main"}]}}


def submission_of(manifest: Manifest) -> Submission:
    """Raises InvalidError."""
    metadata = manifest["metadata"]
    plain = manifest.get("kind") == "Pod"
    spec = _plain_spec(manifest) if plain else parse_job(manifest)
    pod = manifest["spec"] if plain else spec.template["spec"]
    name = metadata.get("name") or metadata.get("generateName") or ""
    try:
        return Submission(
            name, metadata.get("namespace") or "default", spec, PodSize.of(pod), PodRules.of(pod), plain
        )
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InvalidError(f"{'spec' if plain else 'spec.template'}: is not a valid pod: {error}") from None


def _plain_spec(pod: Manifest) -> JobSpec:
    annotations = pod["metadata"].get("annotations") or {}
    written: dict[str, Any] = {
        field: annotations[names.PREFIX + field]
        for field in PLAIN_POD_FIELDS
        if names.PREFIX + field in annotations
    }
    for field, wanted in (("attributes", "a JSON object"), ("exclusive", "true or false")):
        try:
            if field in written:
                written[field] = json.loads(
                    written[field].lower() if field == "exclusive" else written[field]
                )
        except (ValueError, RecursionError):
            raise InvalidError(
                f"annotation {names.PREFIX}{field}: {shorten(written[field])} is not {wanted}"
            ) from None
    deadline = {"activeDeadlineSeconds": pod["spec"].get("activeDeadlineSeconds")}
    try:
        return JobSpec.parse(written | {"template": {"spec": _ANY_TEMPLATE["spec"] | deadline}}, "")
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
