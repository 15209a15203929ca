"""`berth jobs`: the queue, as a table."""

import time
from typing import TYPE_CHECKING, Any

import click

from berth.api.units import parse_time
from berth.cli import options
from berth.cli.talk import JobName, keep_everything, note, talk
from berth.cli.text import Table, age

if TYPE_CHECKING:
    from berth.kube.client import Client

Json = dict[str, Any]

_STATES = ("Waiting", "Running", "Suspended", "Succeeded", "Failed", "Cancelled")
_HEADINGS = ("NAME", "USER", "QUEUE", "STATE", "REASON", "DONE", "RUNNING", "AGE", "WHERE")


@click.command()
@click.argument("names", nargs=-1, type=JobName(), metavar="[JOB]...")
@click.option("-u", "--user", "users", multiple=True, metavar="NAME", help="Only this user's.")
@click.option("-q", "--queue", "queues", multiple=True, metavar="NAME", help="Only those in this queue.")
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    type=click.Choice(_STATES, False),
    help="Only those in this state.",
)
@click.option("-l", "--selector", metavar="LABELS", help="Only those with these labels.")
@click.option("-w", "--watch", is_flag=True, help="Then print a line for each change.")
@options.output_option
@options.all_namespaces_option
@options.namespace_option
@options.cluster_options
def command(watch: bool, kubeconfig: str | None, context: str | None, **given: Any) -> None:
    """List jobs, oldest first. WHERE has a job's nodes, or the estimate of its start."""
    listing = _Listing(**given)
    if not watch:
        keep_everything()
    talk(kubeconfig, context, listing.watch if watch else listing.show)


class _Listing:
    def __init__(
        self,
        names: tuple[str, ...],
        users: tuple[str, ...],
        queues: tuple[str, ...],
        states: tuple[str, ...],
        selector: str | None,
        output: str | None,
        all_namespaces: bool,
        namespace: str | None,
    ) -> None:
        self._names, self._selector, self._output = names, selector, output
        self._namespace, self._everywhere = namespace, all_namespaces
        columns = {"NAME": names, "USER": users, "QUEUE": queues, "STATE": states}
        self._filters = [(_HEADINGS.index(name), set(wanted)) for name, wanted in columns.items() if wanted]
        self._table = Table(*("NAMESPACE",) * all_namespaces, *_HEADINGS, coloured="STATE")

    async def show(self, client: "Client") -> None:
        from berth.client import jobs
        from berth.client.cluster import list_all
        from berth.kube.resources import JOBS

        namespace = options.chosen_namespace(client.namespace, self._namespace, self._everywhere)
        selectors = {"labelSelector": self._selector, "fieldSelector": jobs.name_selector(self._names)}
        found = await list_all(client, JOBS, namespace, **selectors)
        missing = set(self._names) - {job["metadata"]["name"] for job in found}
        chosen = self._choose(found)
        if self._output:
            items = [job for job, _ in chosen]
            options.echo_data({"apiVersion": "v1", "kind": "List", "items": items}, self._output)
        elif not chosen and not missing:
            note("No jobs found" + (f" in namespace {namespace}." if namespace else "."))
        else:
            self._print(chosen)
        if missing:
            raise jobs.NoSuchJob(namespace, min(missing))

    async def watch(self, client: "Client") -> None:
        from berth.client import jobs

        namespace = options.chosen_namespace(client.namespace, self._namespace, self._everywhere)
        first: list[Json] | None = []
        shown: dict[str, list[str]] = {}
        async with jobs.watch(client, namespace, self._names, self._selector) as changes:
            async for kind, job in changes:
                if kind == "listed":
                    chosen, first = self._choose(first or []), None
                    shown.update((each["metadata"]["uid"], row) for each, row in chosen)
                    self._print(chosen)
                elif first is not None:
                    first.append(job)
                else:
                    self._print_change(job, shown, deleted=kind == "deleted")

    def _print_change(self, job: Json, shown: dict[str, list[str]], *, deleted: bool) -> None:
        """A job that leaves the filters gets one last line, so that it does not seem to stay."""
        uid = job["metadata"]["uid"]
        before = shown.pop(uid, None)
        if deleted:
            if before:
                self._print([(job, [*before[:3], "Deleted", "-", *before[5:]])])
            return
        row = _row(job, time.time())
        if self._takes(row):
            shown[uid] = row
        is_news = before is None or before[:-2] != row[:-2] or (row[3] != "Waiting" and before[-1] != row[-1])
        if (before or uid in shown) and (is_news or self._output):
            self._print([(job, row)])

    def _choose(self, found: list[Json]) -> list[tuple[Json, list[str]]]:
        now = time.time()
        found.sort(key=lambda job: job["metadata"]["creationTimestamp"])
        return [(job, row) for job in found if self._takes(row := _row(job, now))]

    def _takes(self, row: list[str]) -> bool:
        return all(row[at] in wanted for at, wanted in self._filters)

    def _print(self, chosen: list[tuple[Json, list[str]]]) -> None:
        if not self._output:
            self._table.echo([[job["metadata"]["namespace"]] * self._everywhere + row for job, row in chosen])
            return
        for job, _ in chosen:
            job["metadata"].pop("managedFields", None)
            if self._output == "yaml":
                click.echo("---")
            options.echo_data(job, self._output)


def _row(job: Json, now: float) -> list[str]:
    metadata, spec, status = job["metadata"], job["spec"], job.get("status") or {}
    tasks = status.get("tasks")
    return [
        metadata["name"],
        spec.get("user") or f"namespace:{metadata['namespace']}",
        status.get("queue") or spec.get("queue") or "default",
        status.get("state") or "Waiting",
        status.get("reason") or "-",
        f"{tasks['succeeded'] + tasks['failed']}/{tasks['total']}" if tasks else "-",
        str(tasks["running"]) if tasks else "-",
        age(now - parse_time(metadata["creationTimestamp"])),
        _where(status, now),
    ]


def _where(status: Json, now: float) -> str:
    if status.get("state") in ("Waiting", "Suspended"):
        try:
            return f"starts in {age(parse_time(status['estimatedStart']) - now)}"
        except (KeyError, ValueError):
            return "-"
    nodes = status.get("nodes") or ["-"]
    return ",".join(nodes[:2]) + (",..." if len(nodes) > 2 else "")
