"""`berth why`: the diagnosis of a job, after it was submitted or before."""

import re
import time
from typing import TYPE_CHECKING, Any

import click

from berth.cli.explanation import explanation
from berth.cli.options import cluster_options, echo_data, namespace_option, output_option
from berth.cli.settings import settings_options
from berth.cli.talk import JobName, keep_everything, note, talk
from berth.cli.text import plain
from berth.cli.wait import UNSEEN, headline
from berth.errors import BerthError

if TYPE_CHECKING:
    from berth.client.why import Forecast
    from berth.kube.client import Client

Json = dict[str, Any]

MAX_JOBS = 100  # in one file
_TALLY = re.compile(r" \(of \d+ nodes?: [\w, ]+\)")
_MANIFEST = re.compile(r"""\A\s*\{|^[ \t]*["']?(apiVersion|kind)["']?[ \t]*:""", re.MULTILINE)


@click.command()
@click.argument("name", required=False, type=JobName(), metavar="[JOB]")
@click.option(
    "-f",
    "--filename",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Job manifests or a batch script, to try without submitting.",
)
@settings_options
@output_option
@namespace_option
@cluster_options
def command(name: str | None, filename: str | None, **given: Any) -> None:
    """Explain why a job waits, or why it got its node.

    With -f, say what would happen if the file were submitted now, and exit with 1 if it would be refused.
    If the operator runs with --order, --holds or --packing, give the same here.

    \b
        berth why render
        berth why pod/spark-driver
        berth why -f job.yaml
        berth submit --dry-run --image busybox --cpu 64 -- true | berth why -f -
    """
    if (name is None) == (filename is None):
        raise click.UsageError("Name a job, or give a file with -f.")
    if filename is not None:
        click.get_current_context().exit(_before_submitting(_read_jobs(filename), given))
    kind, _, pod = str(name).partition("/")
    if pod and kind in ("pod", "pods", "po"):
        _about_pod(pod, given)
    else:
        _about_job(str(name), given)


def _about_pod(name: str, given: dict[str, Any]) -> None:
    """A plain pod has room for only the verdict."""
    from berth.kube.resources import PODS

    pod = talk(
        given["kubeconfig"],
        given["context"],
        lambda client: client.get(PODS.path(given["namespace"] or client.namespace, name)),
    )
    spec, conditions = pod["spec"], pod["status"].get("conditions", ())
    condition: Json = next((each for each in conditions if each["type"] == "PodScheduled"), {})
    if given["output"]:
        echo_data(condition, given["output"])
    elif spec.get("nodeName"):
        click.echo(f"pod/{name}: {pod['status']['phase']} on {spec['nodeName']}")
    else:
        verdict = (
            condition.get("message") or f"its scheduler, {spec['schedulerName']}, has not looked at it yet"
        )
        click.echo(plain(f"pod/{name}: Waiting: {verdict}"))


def _about_job(name: str, given: dict[str, Any]) -> None:
    from berth.client import jobs

    job = talk(
        given["kubeconfig"],
        given["context"],
        lambda client: jobs.get(client, given["namespace"] or client.namespace, name),
    )
    status = job.get("status") or {}
    if given["output"]:
        echo_data(status, given["output"])
    elif not status.get("state"):
        click.echo(f"{name}: {UNSEEN}")
    else:
        placed = "Its first task got" if "array" in status else "It got"
        click.echo(explanation(f"{name}: {_headline(status)}", status, time.time(), placed=placed))
        is_behind = status.get("observedGeneration", 0) < job["metadata"]["generation"]
        if is_behind and not jobs.has_ended(job):
            note("note: this is from before the latest change to the job")


def _headline(status: Json) -> str:
    """The suggestion and the counts of nodes get lines of their own."""
    suggestion = (status.get("diagnosis") or {}).get("suggestion")
    return _TALLY.sub("", headline(status).replace(f"; {suggestion}", ""))


def _before_submitting(jobs: list[Json], given: dict[str, Any]) -> int:
    keep_everything()
    from berth.client.why import forecast
    from berth.core.settings import Settings

    settings = Settings(given["order"], given["holds"], given["packing"])

    async def ask(client: "Client") -> "list[Forecast]":
        for job in jobs if given["namespace"] else ():
            if (own := job["metadata"].get("namespace")) not in (None, given["namespace"]):
                raise BerthError(f"the file names namespace {own!r}, but -n names {given['namespace']!r}")
        return await forecast(client, given["namespace"] or client.namespace, jobs, settings)

    forecasts = talk(given["kubeconfig"], given["context"], ask)
    if given["output"]:
        echo_data([vars(each) | {"status": each.status.dump()} for each in forecasts], given["output"])
    else:
        click.echo("\n\n".join(_worded(each.name, each.status.dump()) for each in forecasts))
        for line in dict.fromkeys(line for each in forecasts for line in each.notes):
            note(f"note: {line}")
    return any(each.status.state == "Failed" or each.status.reason == "Invalid" for each in forecasts)


def _worded(name: str, status: Json) -> str:
    outcomes = {
        None: "would be accepted",
        "Running": "would start now",
        "Waiting": "would wait",
        "Failed": "would be refused",
    }
    state = status.get("state")
    outcome = outcomes.get(state) or f"would be {str(state).lower()}"
    message = status.get("message", "") if state in ("Running", "Waiting", "Failed") else ""
    title = _headline(status | {"state": outcome, "message": message}).replace(": runs on ", " on ", 1)
    return explanation(f"{name} {title}", status, time.time(), placed="It would get")


def _read_jobs(path: str) -> list[Json]:
    from berth.api import names
    from berth.api.documents import load_text, read_text

    text = read_text(path)
    if text.startswith("#!") or not _MANIFEST.search(text):
        jobs = _from_script(path, text)
    else:
        jobs = []
        for document in load_text(text, path):
            body = document.body if isinstance(document.body, dict) else {}
            if (body.get("apiVersion"), body.get("kind")) != (names.API_VERSION, "Job"):
                note(f"warning: {document.where}: left out, as it is not a Job of {names.API_VERSION}")
                continue
            metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
            name = metadata.get("name") or str(metadata.get("generateName") or "").rstrip("-.")
            if not (name and isinstance(name, str) and isinstance(metadata.get("namespace") or "", str)):
                raise BerthError(f"{document.where}: metadata needs a name, and any namespace, as text")
            jobs.append(body | {"metadata": metadata | {"name": name}})
    if not 0 < len(jobs) <= MAX_JOBS:
        raise BerthError(f"{path}: has {len(jobs)} Jobs; give from 1 to {MAX_JOBS}")
    if len({(job["metadata"].get("namespace"), job["metadata"]["name"]) for job in jobs}) < len(jobs):
        raise BerthError(f"{path}: two of its Jobs have the same name")
    return jobs


def _from_script(path: str, text: str) -> list[Json]:
    from berth.importers import jobs, scripts
    from berth.importers.directives import Script
    from berth.importers.reading import Reading, Submitter
    from berth.importers.site import load_site

    site = load_site(None)
    # Placement does not depend on the image.
    reading = Reading(site.model_copy(update={"image": site.image or "none"}), Submitter.current())
    built = jobs.build(scripts.parse(Script(path, text, []), reading), reading)
    for line in reading.notes:
        note(line)
    return built
