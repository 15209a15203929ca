"""`berth snapshot`: the cluster, as input for `berth simulate`."""

import time

import click

from berth.cli.options import cluster_options, echo_data, output_option
from berth.cli.talk import keep_everything, talk


@click.command()
@output_option
@cluster_options
def command(output: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Print the nodes, policies, unfinished jobs, pods and usage, without commands or variables.

    \b
        berth snapshot > now.yaml
        berth simulate now.yaml
        berth simulate now.yaml --change new-policy.yaml
    """
    keep_everything()
    from berth.client.cluster import read_cluster, without_history
    from berth.client.snapshot import snapshot

    manifests = without_history(talk(kubeconfig, context, read_cluster))
    echo_data(snapshot(manifests, time.time()), output or "yaml")
