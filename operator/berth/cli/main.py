"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import importlib
from typing import Any

import click

from berth.errors import BerthError

# Each name is a module of this package that defines `command`.
SUMMARIES = {
    "submit": "Submit a command or a batch script.",
    "jobs": "List jobs.",
    "why": "Explain why a job waits, or why it got its node.",
    "nodes": "List nodes with their use and holds.",
    "usage": "Show each user's decayed usage.",
    "logs": "Print a job's output.",
    "wait": "Wait for a job to end.",
    "suspend": "Start no more tasks of a job.",
    "resume": "Undo a suspend.",
    "cancel": "Stop a job and keep its record.",
    "eval": "Evaluate a ClassAd expression.",
    "snapshot": "Write the cluster as input for simulate.",
    "simulate": "Run manifests or an SWF trace on a virtual clock.",
    "sandbox": "Start a local control plane with simulated nodes.",
    "run": "Run the operator.",
    "admission": "Serve the admission webhook.",
    "extender": "Serve the kube-scheduler extender.",
    "release": "Remove Berth's taints and finalizers, for an uninstall.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"berth.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BerthError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_code)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="berth")
def main() -> None:
    """Batch-system placement for Kubernetes."""
