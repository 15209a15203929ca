"""`berth submit`: a command or a batch script becomes one or more Jobs."""

from typing import Any

import click

from berth.cli.options import cluster_options, echo_data, namespace_option, output_option

_COMMAND = "berth.submit.command"


class _SubmitCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click forgets where `--` stood, and that is what tells a command from a script."""
        at = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[at + 1 :]
        return super().parse_args(ctx, args[:at])


@click.command(cls=_SubmitCommand)
@click.argument("words", nargs=-1, metavar="SCRIPT [ARG]... | -- COMMAND [ARG]...")
@click.option("--image", help="The container image, if not the site file's.")
@click.option("--name", help="The Job's exact name. Otherwise it is made up, with a random suffix.")
@click.option("--cpu", "--cpus", "cpu", metavar="CORES", help="For each pod: 4, 500m, 2+, 2-8 or all.")
@click.option("--memory", metavar="SIZE", help="For each pod: 8Gi, or all.")
@click.option("--gpus", metavar="N", help="For each pod.")
@click.option("--disk", metavar="SIZE", help="Scratch space for each pod.")
@click.option("--reserve", multiple=True, metavar="NAME=AMOUNT", help="Any resource, consumable or counter.")
@click.option(
    "-reserv",
    "--reservations",
    "reserv",
    multiple=True,
    metavar="LIST",
    help="Qube!'s host.processors=1+,...",
)
@click.option(
    "-req", "--requirements", "requirements", multiple=True, metavar="EXPR", help="A node must meet it."
)
@click.option("--rank", metavar="EXPR", help="Orders the nodes; higher is better.")
@click.option("--attribute", multiple=True, metavar="NAME=VALUE", help="For expressions to read.")
@click.option("--exclusive/--no-exclusive", default=None, help="Run alone on the node.")
@click.option("-q", "--queue", metavar="NAME", help="The Queue.")
@click.option("--walltime", metavar="TIME", help="How long an attempt may run, such as 1h30m.")
@click.option("--nodes", type=click.IntRange(1, 10**6), metavar="N", help="One pod on each, all or none.")
@click.option("--array", metavar="INDEXES", help="One task for each, such as 1-100:2.")
@click.option("--max-parallel", type=int, metavar="N", help="The most tasks that run at once.")
@click.option(
    "--after", multiple=True, metavar="JOB[:STATE]", help="Succeeded (default), Failed or Finished."
)
@click.option("--retries", type=int, metavar="N", help="For a task's own failures.")
@click.option("--rerunnable/--no-rerunnable", default=None, help="Whether to requeue after a node's loss.")
@click.option(
    "--memory-growth", type=float, metavar="FACTOR", help="For a retry after running out of memory."
)
@click.option("--priority", type=int, metavar="N", help="Orders your own jobs; higher goes first.")
@click.option("--suspend/--no-suspend", default=None, help="Start nothing until `berth resume`.")
@click.option("--ttl-seconds-after-finished", type=int, metavar="N", help="Then delete the Job.")
@click.option("--user", metavar="NAME", help="For a cluster without the admission webhook, or for simulate.")
@click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass on your own.")
@click.option("--template", metavar="FILE", help="A pod template, in place of the site file's.")
@click.option("--site", metavar="FILE", help="The site file, if not $BERTH_SITE or the usual one.")
@click.option(
    "--dialect",
    type=click.Choice(["htcondor", "slurm", "pbs", "grid-engine", "plain"]),
    help="The script's kind, if its content does not tell.",
)
@click.option(
    "--ignore", multiple=True, metavar="DIRECTIVE", help="Go without one of the script's directives."
)
@click.option("--wait", is_flag=True, help="Print the job's logs, and exit with its status.")
@click.option("--dry-run", is_flag=True, help="Print the Jobs as a List. Needs no cluster.")
@output_option
@namespace_option
@cluster_options
@click.pass_context
def command(ctx: click.Context, /, output: str | None, dry_run: bool, wait: bool, **given: Any) -> None:
    """Submit a command, or a script for HTCondor, Slurm, PBS, Torque or Grid Engine.

    Prints each Job's name. Flags win over a script's directives.

    \b
        berth submit --image busybox --cpu 2 --memory 4Gi -- echo hello
        berth submit --wait analysis.sbatch
        berth submit --dry-run -o yaml sweep.sub
    """
    if wait and dry_run:
        raise click.UsageError("--dry-run submits nothing for --wait to wait for.")
    if not (given["words"] or ctx.meta[_COMMAND] or given["template"]):
        raise click.UsageError("Give a script, or a command after --.")
    jobs = _build(ctx.meta[_COMMAND], given)
    if not dry_run:
        jobs = _create(jobs, given)
    elif given["namespace"]:
        for job in jobs:
            job["metadata"]["namespace"] = given["namespace"]
    names = [job["metadata"]["name"] for job in jobs]
    if output or dry_run:
        echo_data({"apiVersion": "v1", "kind": "List", "items": jobs}, output or "yaml")
    else:
        click.echo("\n".join(names), err=wait)
    if wait:
        from berth.cli.wait import follow

        namespace = jobs[0]["metadata"]["namespace"]
        ctx.exit(follow(given["kubeconfig"], given["context"], namespace, names, logs=not output))


def _build(command: list[str], given: dict[str, Any]) -> list[dict[str, Any]]:
    import os

    from berth.api.units import shorten
    from berth.importers import flags, jobs
    from berth.importers.errors import SubmitError
    from berth.importers.reading import Reading, Submitter
    from berth.importers.site import load_site, read_file, read_mapping

    site = load_site(given["site"])
    if given["template"]:
        site = site.model_copy(update={"template": read_mapping(given["template"])})
    reading = Reading(site, Submitter.current(), ignore=given["ignore"])
    reading.flags = flags.read(given, reading)
    if given["words"]:
        from berth.importers import scripts
        from berth.importers.directives import Script

        path, *arguments = given["words"]
        if path != "-" and not os.path.exists(path):
            raise SubmitError(f"there is no script {shorten(path, 200)}; to run a command, put -- before it")
        requests = scripts.parse(
            Script(path, read_file(path), [*arguments, *command]), reading, given["dialect"]
        )
    else:
        requests = [flags.for_command(command, reading)]
    built = jobs.build(requests, reading)
    for note in reading.notes:
        _tell(note)
    return built


def _create(jobs: list[dict[str, Any]], given: dict[str, Any]) -> list[dict[str, Any]]:
    import asyncio
    import functools

    from berth.importers.create import create
    from berth.kube.client import connect

    @functools.cache  # the server repeats a warning for each Job
    def warn(text: str) -> None:
        _tell(f"warning: {text}")

    async def send() -> list[dict[str, Any]]:
        async with connect(given["context"], given["kubeconfig"], on_warning=warn) as client:
            namespace = given["namespace"] or client.namespace
            return await create(client, namespace, jobs, exact_names=bool(given["name"]), tell=_tell)

    return asyncio.run(send())


def _tell(line: str) -> None:
    click.echo(line, err=True)
