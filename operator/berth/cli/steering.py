"""`suspend`, `resume` and `cancel` differ only in the field that they set."""

from typing import TYPE_CHECKING

import click

from berth.cli.options import cluster_options, namespace_option
from berth.cli.talk import JobName, note, talk
from berth.errors import BerthError

if TYPE_CHECKING:
    from berth.kube.client import Client


def steering_command(help: str, done: str, **spec: bool) -> click.Command:
    @click.command(help=help)
    @click.argument("names", nargs=-1, type=JobName(), metavar="JOB...")
    @click.option("-l", "--selector", metavar="LABELS", help="The unfinished jobs with these labels.")
    @namespace_option
    @cluster_options
    def command(
        names: tuple[str, ...],
        selector: str | None,
        namespace: str | None,
        kubeconfig: str | None,
        context: str | None,
    ) -> None:
        from berth.client import jobs
        from berth.client.cluster import list_all
        from berth.kube.resources import JOBS

        # An empty selector, as from an unset shell variable, would mean every job.
        if bool(names) == bool(selector and selector.strip()):
            raise click.UsageError("Name the jobs, or select them with -l.")

        async def steer(client: "Client") -> int:
            where, chosen = namespace or client.namespace, list(dict.fromkeys(names))
            if not chosen:
                found = await list_all(client, JOBS, where, labelSelector=selector)
                chosen = [job["metadata"]["name"] for job in found if not jobs.has_ended(job)]
            if not chosen:
                note(f"No unfinished job in namespace {where} has these labels.")
            codes = [await _steer(client, where, name, done, spec) for name in chosen]
            return next(filter(None, codes), 0)

        click.get_current_context().exit(talk(kubeconfig, context, steer))

    return command


async def _steer(client: "Client", namespace: str, name: str, done: str, spec: dict[str, bool]) -> int:
    """One job's refusal does not stop the others; a fault of the cluster or the login does."""
    from berth.client import jobs
    from berth.kube.errors import EXIT_FORBIDDEN

    try:
        job = await jobs.steer(client, namespace, name, **spec)
    except BerthError as error:
        if error.exit_code not in (BerthError.exit_code, EXIT_FORBIDDEN):
            raise
        note(f"error: {error}")
        return error.exit_code
    click.echo(f"{name} has already ended: {jobs.state_of(job)}" if jobs.has_ended(job) else f"{name} {done}")
    return 0
