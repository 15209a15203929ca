"""Builds Jobs from requests. Every dialect, and a plain command, comes through here."""

import copy
import json
import re
from collections.abc import Iterator, Sequence

from berth.api import names, units
from berth.api.fields import InvalidError, Manifest
from berth.api.job import MAX_NAME, JobSpec, job_manifest
from berth.importers import launcher
from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_ARGUMENT_BYTES, MAX_JOBS, MAX_TABLE_BYTES
from berth.importers.reading import Reading
from berth.importers.request import JOB_ID, Request
from berth.kube.errors import one_line

# Batch systems let many jobs share a name, and Kubernetes does not. This label keeps the shared one.
NAME_LABEL = names.PREFIX + "name"
SUFFIX_LENGTH = 5
_ROOM_FOR_NUMBERS = len(f"-{MAX_JOBS}-") + SUFFIX_LENGTH
_ROW_OVERHEAD = 100
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def short_name(name: str) -> str:
    """The nearest name that Kubernetes takes, with room left for a suffix."""
    return (
        re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[: MAX_NAME - _ROOM_FOR_NUMBERS].strip("-") or "job"
    )


def build(requests: Sequence[Request], reading: Reading) -> list[Manifest]:
    """Raises SubmitError, and nothing else."""
    groups = list(_groups(requests))
    if len(groups) > 1:
        _split(requests, len(groups), reading)
    jobs = []
    for number, tasks in enumerate(groups, 1):
        exact = reading.flags.name
        name = (exact or short_name(tasks[0].name)) + (f"-{number}" if len(groups) > 1 else "")
        if len(name) > MAX_NAME or not _DNS_LABEL.fullmatch(name):
            rule = f"at most {MAX_NAME} small letters, digits and dashes"
            raise SubmitError(f"{units.shorten(name)} cannot name a Job: use {rule}")
        labels = {NAME_LABEL: short_name(tasks[0].name)}
        jobs.append(job_manifest(_spec(tasks, reading), name=name, labels=labels))
    return jobs


def _groups(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Neighbours that differ only in their launch share a Job, for as long as its table stays small."""
    group, first, size, count = [requests[0]], launcher.settings(requests[0]), 0, 1
    for request in requests[1:]:
        settings = launcher.settings(request)
        row = launcher.table_row(settings, first)
        size += len(row.encode(errors="replace")) + (_ROW_OVERHEAD if len(request.indexes or ()) > 1 else 12)
        if request != group[0] or size > MAX_TABLE_BYTES or settings.keys() != first.keys():
            yield group
            group, first, size, count = [], settings, 0, count + 1
        if count > MAX_JOBS:
            raise SubmitError(
                f"this would make more than {MAX_JOBS} Jobs; put items that ask for the same together"
            )
        group.append(request)
    yield group


def _split(requests: Sequence[Request], jobs: int, reading: Reading) -> None:
    """What held for the whole file must now hold for several Jobs."""
    tasks = sum(len(request.indexes or ()) for request in requests)
    if (most := min(request.spec.get("maxParallel", tasks) for request in requests)) < tasks:
        if most < jobs:
            raise SubmitError(
                f"this makes {jobs} Jobs, which cannot share a max_materialize or --max-parallel of {most}; "
                "use concurrency_limits with a JobLimit's counter"
            )
        reading.warn(
            f"this makes {jobs} Jobs, so to stay within {most} tasks at once each runs {most // jobs}"
        )
        for request in requests:
            request.set(maxParallel=most // jobs)
    if any(repr(JOB_ID)[1:-1] in repr(request.launch) for request in requests):
        reading.warn(f"this makes {jobs} Jobs, and each has its own $(Cluster)")


def _spec(tasks: Sequence[Request], reading: Reading) -> JobSpec:
    request, last = tasks[0], tasks[-1].indexes
    spec = {
        **request.spec,
        "template": _template(tasks, reading),
        "requirements": _joined(request.requirements, " && "),
        "rank": _joined(request.ranks, " + "),
        "reservations": request.reservations,
        "attributes": request.attributes,
        "after": [{"job": job, "state": state} for job, state in dict.fromkeys(request.after)],
    }
    if request.indexes and last and last[-1] > 0:
        spec["array"] = f"{request.indexes[0]}-{last[-1]}"
    try:
        json.dumps(spec, ensure_ascii=False, allow_nan=False).encode()
        return JobSpec.parse(spec)
    except InvalidError as error:
        raise SubmitError(one_line(str(error))) from None
    except (TypeError, ValueError):
        raise SubmitError("an argument, a variable or a value is not UTF-8 text or a finite number") from None


def _joined(parts: list[str], operator: str) -> str | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    # A newline ends any // comment, which would swallow the parenthesis.
    return operator.join(f"({part}\n)" if "//" in part else f"({part})" for part in parts)


def _template(tasks: Sequence[Request], reading: Reading) -> Manifest:
    site, request = reading.site, tasks[0]
    template = copy.deepcopy(site.template)
    try:
        pod = template.setdefault("spec", {})
        first = pod.setdefault("containers", [{}])[0]
        first.setdefault("name", "main")
        first["image"] = request.image or first.get("image") or site.image
        if request.script is not None or request.launch.arguments:
            _add_launch(first, launcher.container(tasks, _spool_folder(request, reading)))
        else:
            _add_launch(first, {"env": launcher.container(tasks, None)["env"]})
        _add_volumes(pod, first, reading)
        if request.script is not None or site.volumes:
            _add_login(first, reading)
    except (AttributeError, LookupError, TypeError):
        raise SubmitError("the template is not a pod template: see `kubectl explain podtemplate`") from None
    if not first["image"]:
        raise SubmitError("no image: give --image, or name one in the site file")
    return template


def _add_launch(container: Manifest, launch: Manifest) -> None:
    variables = launch.pop("env")
    for text in (*launch.get("command", ()), *launch.get("args", ()), *(each["value"] for each in variables)):
        if len(text.replace("$$", "$").encode(errors="replace")) > MAX_ARGUMENT_BYTES:
            raise SubmitError(
                f"a script, argument or variable is larger than {MAX_ARGUMENT_BYTES // 1024} KiB"
            )
    if "command" in launch:
        container.pop("args", None)
    container.update({key: value for key, value in launch.items() if value})
    given = {each["name"] for each in variables}
    if variables:
        container["env"] = [
            each for each in container.get("env", []) if each["name"] not in given
        ] + variables


def _spool_folder(request: Request, reading: Reading) -> str | None:
    """Through which the first node of a script's gang reaches the others."""
    if request.script is None or request.nodes == 1:
        return None
    places = (request.launch.directory, reading.submitter.folder, reading.submitter.home)
    folder = next((place for place in places if place and reading.site.can_write(place)), None)
    reading.warn(
        f"the script runs once, on the first of its {request.nodes} nodes; "
        + (
            "srun and berth-rsh reach the others"
            if folder
            else "with no writable shared volume it cannot reach the others, whose pods end at once"
        )
    )
    return folder


def _add_volumes(pod: Manifest, container: Manifest, reading: Reading) -> None:
    site, submitter = reading.site, reading.submitter
    for number, volume in enumerate(site.volumes, 1):
        name = f"shared-{number}"
        pod.setdefault("volumes", []).append({**volume.source, "name": name})
        mount = {"name": name, "mountPath": volume.path, **({"readOnly": True} if volume.read_only else {})}
        container.setdefault("volumeMounts", []).append(mount)
    if site.volumes and site.run_as_submitter:
        identity: Manifest = {"runAsUser": submitter.uid, "runAsGroup": submitter.gid}
        if submitter.groups:
            identity["supplementalGroups"] = list(submitter.groups)
        pod["securityContext"] = identity | pod.get("securityContext", {})


def _add_login(container: Manifest, reading: Reading) -> None:
    """Scripts build paths from these."""
    submitter = reading.submitter
    login = {"USER": submitter.user, "LOGNAME": submitter.user, "HOME": reading.shared(submitter.home)}
    given = {each["name"] for each in container.setdefault("env", [])}
    container["env"][:0] = [
        {"name": name, "value": launcher.for_kubernetes(value)}
        for name, value in login.items()
        if value and name not in given
    ]
