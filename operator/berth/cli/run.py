"""`berth run`: the operator."""

from typing import Any

import click

from berth.cli.options import cluster_options
from berth.cli.settings import settings_options


@click.command("run", context_settings={"show_default": True})
@settings_options
@click.option(
    "--state-namespace",
    metavar="NAME",
    help="Where the Lease and the usage history are kept.  [default: where they are, else kube-system]",
)
@click.option("--metrics-host", default="127.0.0.1", help="The address of /metrics, /healthz and /readyz.")
@click.option("--metrics-port", type=click.IntRange(0, 65535), default=9464, help="Their port; 0 is off.")
@click.option(
    "--keep-pods",
    type=click.IntRange(min=0),
    default=1000,
    help="How many ended pods of each job are kept for their logs. Older ones are deleted.",
)
@click.option(
    "--start-patience",
    type=click.FloatRange(min=1),
    default=120,
    metavar="SECONDS",
    help="How long a pod may fail to pull its image before it gives its node back for a while.",
)
@click.option(
    "--lease-seconds",
    type=click.IntRange(2, 600),
    default=10,
    help="How long a standby waits after the leader's last sign of life.",
)
@cluster_options
def command(kubeconfig: str | None, context: str | None, state_namespace: str | None, **flags: Any) -> None:
    """Run the operator. It needs only the CRDs and a kubeconfig; further copies stand by."""
    import logging

    import uvloop

    from berth.controller.app import Operator, find_state_namespace
    from berth.controller.context import Options
    from berth.controller.metrics import Metrics
    from berth.core.settings import Settings
    from berth.kube.client import connect

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    settings = Settings(flags["order"], flags["holds"], flags["packing"])

    async def main() -> None:
        metrics = Metrics()
        async with connect(context, kubeconfig, observe=metrics.observe_request) as client:
            namespace = state_namespace or await find_state_namespace(client)
            options = Options(settings, namespace, flags["keep_pods"], flags["start_patience"])
            operator = Operator(client, options, metrics, flags["lease_seconds"])
            await operator.run(flags["metrics_host"], flags["metrics_port"])

    uvloop.run(main())
