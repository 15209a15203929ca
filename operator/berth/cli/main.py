"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import importlib
import os
import sys
from typing import Any

import click

from berth.cli.text import plain
from berth.errors import BerthError

COMPLETE_VARIABLE = "_BERTH_COMPLETE"
EXIT_INTERRUPTED = 130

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
    "completion": "Print the completion script for a shell.",
}


class _LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if os.path.basename(sys.argv[0]) == "kubectl-berth":
            options.setdefault("prog_name", "kubectl berth")
        return super().main(*arguments, **{"complete_var": COMPLETE_VARIABLE, **options})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"berth.cli.{cmd_name}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in SUMMARIES and not (ctx.resilient_parsing or args[0].startswith("-")):
            from difflib import get_close_matches

            close = get_close_matches(args[0][:100], SUMMARIES, n=1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [name for name in SUMMARIES if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=SUMMARIES[name]) for name in names), *options]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BerthError as error:
            click.echo("error: " + "\n".join(map(plain, str(error).split("\n"))), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(EXIT_INTERRUPTED)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="berth")
def main() -> None:
    """Batch-system placement for Kubernetes."""
