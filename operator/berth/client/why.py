"""What would happen to Jobs if they were submitted now. Admission and the real scheduler give the answer."""

import logging
import time
from dataclasses import dataclass, field

from berth.api.job import MAX_NAME
from berth.api.status import JobStatus, Reason, State
from berth.client.cluster import read_cluster, without_history
from berth.core import record
from berth.core.restore import restore
from berth.core.scheduler import Scheduler
from berth.core.settings import Settings
from berth.kube.client import ApiError, Client, Json
from berth.kube.errors import one_line
from berth.kube.resources import JOBS

_SUFFIX_LENGTH = 6  # that the server adds to a generateName, with its dash
_DENIAL = "denied the request: "

log = logging.getLogger(__name__)


@dataclass
class Forecast:
    name: str
    namespace: str
    status: JobStatus = field(default_factory=JobStatus)  # after one pass; its state is None if not known
    notes: list[str] = field(default_factory=list)  # what could not be seen or checked


async def forecast(client: Client, namespace: str, jobs: list[Json], settings: Settings) -> list[Forecast]:
    """Changes nothing in the cluster. Admission's warnings go to the client's `on_warning`."""
    forecasts = [
        Forecast(job["metadata"]["name"], job["metadata"].get("namespace") or namespace) for job in jobs
    ]
    tried = [(each, await _admit(client, job, each)) for each, job in zip(forecasts, jobs, strict=True)]
    if admitted := [(each, job) for each, job in tried if job]:
        try:
            manifests = await read_cluster(client)
        except ApiError as error:
            if error.status != 403 or all(each.notes for each, _ in admitted):  # nothing could be learnt
                raise
            for each, _ in admitted:
                each.notes.append(f"where and when it would run cannot be seen from here: {error}")
        else:
            _run_pass(without_history(manifests, [job for _, job in admitted]), admitted, settings)
    return forecasts


async def _admit(client: Client, job: Json, forecast: Forecast) -> Json | None:
    """The Job as it would be stored, with its submitter; None if it would be refused."""
    metadata = {key: job["metadata"][key] for key in ("labels", "annotations") if key in job["metadata"]}
    identity = {"name": forecast.name, "namespace": forecast.namespace}
    body = {key: job.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata | identity}
    try:
        body["spec"] = (await _dry_run(client, forecast.namespace, body))["spec"]
    except ApiError as error:
        if error.status == 403 and "cannot create resource" in error.message:
            forecast.notes.append(f"admission was not asked, so the job's user is as written: {error}")
        elif error.status in (400, 403, 422) and "system:anonymous" not in error.message:
            reason = Reason.REJECTED if error.status == 403 else Reason.INVALID
            message = one_line(error.message.split(_DENIAL, 1)[-1])
            forecast.status = JobStatus(state=State.FAILED, reason=reason, message=message)
            return None
        else:
            raise
    return body


async def _dry_run(client: Client, namespace: str, job: Json) -> Json:
    path, query = JOBS.path(namespace), {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        return await client.post(path, job, metadata_only=False, **query)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
    name = job["metadata"]["name"]
    log.warning("job %s exists already; this is about another one like it", name)
    renamed = job["metadata"] | {"name": None, "generateName": name[: MAX_NAME - _SUFFIX_LENGTH] + "-"}
    return await client.post(path, job | {"metadata": renamed}, metadata_only=False, **query)


def _run_pass(manifests: list[Json], admitted: list[tuple[Forecast, Json]], settings: Settings) -> None:
    scheduler, now = Scheduler(settings), time.time()
    for problem in restore(scheduler, manifests, now).problems:
        log.warning("%s", problem)
    jobs = [(each, scheduler.set_job(job, now)) for each, job in admitted]
    while scheduler.schedule(now).more:
        pass
    for each, job in jobs:
        status = record.status_of(job, scheduler.diagnose(job), scheduler.estimated_start(job), [], now)
        each.status = JobStatus.parse(
            status | {"conditions": [], "startTime": None, "completionTime": None}, "status"
        )
