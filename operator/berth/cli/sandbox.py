"""`berth sandbox`: a throwaway cluster to point kubectl at."""

import signal
import sys
from pathlib import Path

import click

MAX_NODES = 20_000
_COMMAND = "berth.sandbox.command"


class _TakesACommand(click.Command):
    """click drops `--`, so it could not tell the files from the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[split + 1 :]
        if args[split:] == ["--"]:
            raise click.UsageError("a command must follow `--`", ctx)
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command("sandbox", cls=_TakesACommand)
@click.argument("files", nargs=-1, metavar="[FILE...]", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--nodes",
    type=click.IntRange(0, MAX_NODES),
    help="How many simulated nodes to add.  [default: 3, or none if the files hold Nodes]",
)
@click.option("--no-operator", is_flag=True, help="Leave out the operator and its webhook, to run your own.")
@click.option("--scheduler", is_flag=True, help="Run kube-scheduler too, for ordinary and DaemonSet pods.")
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    help="Also offer the kubeconfig at this path, which must not exist.",
)
@click.pass_context
def command(
    ctx: click.Context,
    files: tuple[Path, ...],
    nodes: int | None,
    no_operator: bool,
    scheduler: bool,
    kubeconfig: Path | None,
) -> None:
    """Start a local control plane with simulated nodes, and apply each FILE.

    It prints the lines that point kubectl at it, and runs until Ctrl-C. Given a COMMAND, it runs that
    against the cluster instead, and exits with its status. Nothing of the cluster is kept.
    """
    from berth.sandbox.programs import require_support

    require_support()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))

    from berth.sandbox import session

    options = session.Options(files, nodes, not no_operator, scheduler, kubeconfig)
    ctx.exit(session.run(options, ctx.meta[_COMMAND]))
