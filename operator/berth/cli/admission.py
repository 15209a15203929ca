"""`berth admission`: the webhook, as a process of its own."""

from pathlib import Path

import click

from berth.cli.options import cluster_options


@click.command("admission")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=9443, show_default=True, help="Its port.")
@click.option(
    "--cert-dir",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with tls.crt and tls.key, which are loaded again when they change.",
)
@cluster_options
def command(host: str, port: int, cert_dir: Path, kubeconfig: str | None, context: str | None) -> None:
    """Serve the admission webhook over HTTPS: /review for the API server, and /healthz.

    It checks Berth's resources as they are written, and stamps each Job with its submitter. The Helm chart
    and the sandbox run it for you.
    """
    import logging

    import uvloop

    from berth.controller.admission.app import serve
    from berth.controller.admission.server import Certificate, Server
    from berth.kube.client import connect

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    server = Server(host, port, Certificate(cert_dir))

    async def main() -> None:
        async with connect(context, kubeconfig) as client:
            await serve(client, server)

    uvloop.run(main())
