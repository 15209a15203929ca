import json

import click
import yaml
from click.testing import CliRunner

from berth.cli import options


@click.command()
@options.cluster_options
@options.namespace_option
@options.all_namespaces_option
@options.output_option
def show(kubeconfig, context, namespace, all_namespaces, output):
    options.echo_data(
        [kubeconfig, context, options.chosen_namespace("own", namespace, all_namespaces)], output
    )


def test_kubectls_spellings():
    def run(line):
        return CliRunner().invoke(show, line.split()).output

    assert json.loads(run("-ojson")) == [None, None, "own"]
    assert json.loads(run("-o=json -n=x --context c --kubeconfig=k")) == ["k", "c", "x"]
    assert yaml.safe_load(run("-o yaml -n x -A")) == [None, None, None]
    assert "'wide' is not one of 'json', 'yaml'" in run("-o wide")
