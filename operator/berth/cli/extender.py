"""`berth extender`: Berth's matching for kube-scheduler's pods, as a process of its own."""

import click

from berth.cli.options import cluster_options


@click.command("extender")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=8888, show_default=True, help="Its port.")
@cluster_options
def command(host: str, port: int, kubeconfig: str | None, context: str | None) -> None:
    """Serve the kube-scheduler extender over HTTP: /filter, /prioritize and /healthz.

    It only reads the cluster. The port opens once it has listed it.
    """
    import logging

    import uvloop

    from berth.controller.extender import serve
    from berth.kube.client import connect

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    async def main() -> None:
        async with connect(context, kubeconfig) as client:
            await serve(client, host, port)

    uvloop.run(main())
