"""`berth release`: the last step of an uninstall."""

import click

from berth.cli.options import cluster_options


@click.command("release")
@click.option(
    "--state-namespace",
    metavar="NAME",
    help="Where the operator kept its Lease.  [default: as for `berth run`]",
)
@click.option(
    "--wait",
    type=click.FloatRange(1, 86400),
    default=90,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the operator to stop.",
)
@cluster_options
def command(state_namespace: str | None, wait: float, kubeconfig: str | None, context: str | None) -> None:
    """Remove Berth's taints from nodes and its finalizer from pods.

    `helm uninstall` runs this for you. Jobs, policies, running pods and the usage history stay.
    """
    import asyncio

    from berth.controller.app import find_state_namespace
    from berth.controller.release import Released, release
    from berth.kube.client import connect

    async def main() -> Released:
        async with connect(context, kubeconfig) as client:
            return await release(client, state_namespace or await find_state_namespace(client), wait)

    released = asyncio.run(main())
    click.echo(f"nodes released: {released.nodes}\npods released: {released.pods}")
