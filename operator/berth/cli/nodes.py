"""`berth nodes`: every node's use and claims, or one node's ad."""

from collections.abc import Mapping
from typing import Any

import click

from berth.cli.options import cluster_options, echo_data, output_option
from berth.cli.talk import keep_everything, note, talk
from berth.cli.text import Table, bar, is_fancy, plain

Json = dict[str, Any]

_GIB = 2**30


@click.command()
@click.argument("name", required=False, metavar="[NODE]")
@click.option("--where", metavar="EXPR", help="Only nodes on which this is true, such as 'Cpus >= 8'.")
@click.option("-l", "--selector", metavar="LABELS", help="Only nodes with these labels.")
@output_option
@cluster_options
def command(
    name: str | None,
    where: str | None,
    selector: str | None,
    output: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """List nodes with what is reserved on them, and who has or awaits them.

    With NODE, print that node's ad, in a form that `berth eval --target` reads.
    """
    if name and (where is not None or selector):
        raise click.UsageError("Name one node, or choose several with --where and -l.")
    keep_everything()
    from berth.client.nodes import read_farm
    from berth.expressions import literal, parse
    from berth.expressions.values import quote_name

    expression = None if where is None else parse(where)

    async def read(client: Any) -> tuple[list[Json], Json | None]:
        farm = await read_farm(client, name, selector)
        nodes = farm.where(expression) if expression else farm.nodes
        return [farm.summary(node) for node in nodes], farm.ad(nodes[0]) if name and nodes else None

    summaries, ad = talk(kubeconfig, context, read)
    if output:
        echo_data(summaries if ad is None else {key: _as_data(value) for key, value in ad.items()}, output)
    elif ad is not None:
        lines = [f"  {quote_name(key)} = {literal(ad[key])};" for key in sorted(ad, key=str.lower)]
        click.echo("\n".join(map(plain, ["[", *lines, "]"])))
    elif not summaries:
        note("No nodes found.")
    else:
        _print_table(summaries)


def _as_data(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    return [_as_data(item) for item in value] if isinstance(value, tuple) else value


def _print_table(nodes: list[Json]) -> None:
    with_bars, with_gpus = is_fancy(), any(node["gpus"]["total"] for node in nodes)

    def use(amounts: Json, scale: int = 1, unit: str = "") -> str:
        used, total = amounts["used"], amounts["total"]
        text = f"{round(used / scale, 2):g}/{round(total / scale, 2):g}{unit}"
        return "-" if not total else f"{bar(used, total)} {text}" if with_bars else text

    rows = [
        [
            *(node["name"], node["state"], use(node["cpu"]), use(node["memoryBytes"], _GIB, "Gi")),
            *([use(node["gpus"])] if with_gpus else []),
            *(node["pods"], "; ".join(_notes(node)) or "-"),
        ]
        for node in nodes
    ]
    Table("NAME", "STATE", "CORES", "MEMORY", *("GPUS",) * with_gpus, "PODS", "NOTES", coloured="STATE").echo(
        rows
    )


def _notes(node: Json) -> list[str]:
    owner, hold = node["exclusive"], node["hold"]
    return [
        *([f"exclusive to {owner['namespace']}/{owner['job']}"] if owner else []),
        *([f"held for {hold['namespace']}/{hold['job']}, due {hold['start']}"] if hold else []),
        *(
            f"reserved by {each['name']}" + (f" from {each['opens']}" if each["opens"] else "")
            for each in node["reservations"]
        ),
        *(["dedicated"] if node["dedicated"] else []),
        *(f"taint {each}" for each in node["taints"]),
    ]
