"""`berth jobs`: the queue, as a table."""

import time
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from berth.api.units import parse_time
from berth.cli import options
from berth.cli.talk import JobName, keep_everything, note, talk
from berth.cli.text import Table, age, count, is_fancy

if TYPE_CHECKING:
    from berth.kube.client import Client

Json = dict[str, Any]

_ESTIMATE = "starts in "
_STATES = ("Waiting", "Running", "Suspended", "Succeeded", "Failed", "Cancelled")


class _Row(NamedTuple):
    name: str
    user: str
    queue: str
    state: str
    reason: str
    done: str
    running: str
    cores: str
    time: str
    age: str
    where: str

    def news(self) -> "_Row":
        """Without what changes by the clock alone."""
        return self._replace(time="", age="", where="" if self.where.startswith(_ESTIMATE) else self.where)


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
@click.option("-o", "--output", type=options.Format(["json", "yaml", "name"]), help="Print as data.")
@options.all_namespaces_option
@options.namespace_option
@options.cluster_options
def command(watch: bool, kubeconfig: str | None, context: str | None, **given: Any) -> None:
    """List jobs, oldest first.

    CORES is for each task, and TIME is since the first began. WHERE has the nodes, or the estimated start.

    \b
        berth jobs --watch
        berth jobs -u ada -s waiting -o name | xargs berth cancel
    """
    if given["output"] == "name" and given["all_namespaces"]:
        raise click.UsageError("-o name cannot tell namespaces apart: choose one with -n.")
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
        columns = {"name": names, "user": users, "queue": queues, "state": states}
        self._filters = {column: set(wanted) for column, wanted in columns.items() if wanted}
        self._table = Table(*("NAMESPACE",) * all_namespaces, *map(str.upper, _Row._fields), coloured="STATE")

    async def show(self, client: "Client") -> None:
        from berth.client import jobs
        from berth.client.cluster import list_all
        from berth.kube.resources import JOBS

        namespace = options.chosen_namespace(client.namespace, self._namespace, self._everywhere)
        selectors = {"labelSelector": self._selector, "fieldSelector": jobs.name_selector(self._names)}
        found = await list_all(client, JOBS, namespace, **selectors)
        missing = set(self._names) - {job["metadata"]["name"] for job in found}
        chosen = self._choose(found)
        if self._output in ("json", "yaml"):
            items = [job for job, _ in chosen]
            options.echo_data({"apiVersion": "v1", "kind": "List", "items": items}, self._output)
        elif not chosen and not missing:
            note("No jobs found" + (f" in namespace {namespace}." if namespace else "."))
        else:
            self._print(chosen)
            if is_fancy() and len(chosen) > 1 and not self._output:
                states = Counter(row.state for _, row in chosen)
                tally = ", ".join(f"{states[state]:,} {state.lower()}" for state in _STATES if states[state])
                click.echo(f"\n{count(len(chosen), 'job')}: {tally}")
        if missing:
            raise jobs.NoSuchJob(namespace, min(missing))

    async def watch(self, client: "Client") -> None:
        from berth.client import jobs

        namespace = options.chosen_namespace(client.namespace, self._namespace, self._everywhere)
        first: list[Json] | None = []
        shown: dict[str, _Row] = {}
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

    def _print_change(self, job: Json, shown: dict[str, _Row], *, deleted: bool) -> None:
        """A job that leaves the filters gets one last line, so that it does not seem to stay."""
        uid = job["metadata"]["uid"]
        before = shown.pop(uid, None)
        if deleted:
            if before:
                self._print([(job, before._replace(state="Deleted", reason="-"))])
            return
        row = _row(job, time.time())
        if self._takes(row):
            shown[uid] = row
        is_news = before is None or before.news() != row.news()
        if (before or uid in shown) and (is_news or self._output in ("json", "yaml")):
            self._print([(job, row)])

    def _choose(self, found: list[Json]) -> list[tuple[Json, _Row]]:
        now = time.time()
        found.sort(key=lambda job: job["metadata"]["creationTimestamp"])
        return [(job, row) for job in found if self._takes(row := _row(job, now))]

    def _takes(self, row: _Row) -> bool:
        return all(getattr(row, column) in wanted for column, wanted in self._filters.items())

    def _print(self, chosen: list[tuple[Json, _Row]]) -> None:
        if not self._output:
            self._table.echo(
                [(job["metadata"]["namespace"],) * self._everywhere + row for job, row in chosen]
            )
            return
        for job, row in chosen:
            if self._output == "name":
                click.echo(row.name)
                continue
            job["metadata"].pop("managedFields", None)
            if self._output == "yaml":
                click.echo("---")
            options.echo_data(job, self._output)


def _row(job: Json, now: float) -> _Row:
    metadata, spec, status = job["metadata"], job["spec"], job.get("status") or {}
    tasks = status.get("tasks")
    return _Row(
        name=metadata["name"],
        user=spec.get("user") or f"namespace:{metadata['namespace']}",
        queue=status.get("queue") or spec.get("queue") or "default",
        state=status.get("state") or "Waiting",
        reason=status.get("reason") or "-",
        done=f"{tasks['succeeded'] + tasks['failed']}/{tasks['total']}" if tasks else "-",
        running=str(tasks["running"]) if tasks else "-",
        cores=_cores(spec, status),
        time=_run_time(status, now),
        age=age(now - parse_time(metadata["creationTimestamp"])),
        where=_where(status, now),
    )


def _cores(spec: Json, status: Json) -> str:
    """For each task: as granted, or until then as reserved."""
    reserved = "all" if spec.get("exclusive") else (spec.get("reservations") or {}).get("cpu")
    cores, nodes = (status.get("granted") or {}).get("cpu") or reserved, spec.get("nodes", 1)
    return "-" if not cores else f"{nodes}x{cores}" if nodes > 1 else str(cores)


def _run_time(status: Json, now: float) -> str:
    try:
        end = parse_time(status["completionTime"]) if "completionTime" in status else now
        return age(end - parse_time(status["startTime"]))
    except (KeyError, ValueError):
        return "-"


def _where(status: Json, now: float) -> str:
    if status.get("state") in ("Waiting", "Suspended"):
        try:
            return _ESTIMATE + age(parse_time(status["estimatedStart"]) - now)
        except (KeyError, ValueError):
            return "-"
    nodes = status.get("nodes") or ["-"]
    return ",".join(nodes[:2]) + (",..." if len(nodes) > 2 else "")
