"""The options that kubectl's users expect, declared once. Importing this loads nothing but click."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def cluster_options(command: F) -> F:
    """Passes `kubeconfig` and `context`, for `berth.kube.client.connect`."""
    context = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    kubeconfig = click.option(
        "--kubeconfig",
        type=click.Path(),
        metavar="FILE",
        help="The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config.",
    )
    return kubeconfig(context(command))


def namespace_option(command: F) -> F:
    """Passes `namespace`, which is None for the context's own."""
    return click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        callback=lambda _context, _option, value: _value(value),
        help="The namespace, if not the context's.",
    )(command)


def all_namespaces_option(command: F) -> F:
    """Passes `all_namespaces`."""
    return click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")(command)


def output_option(command: F) -> F:
    """Passes `output`: "json", "yaml", or None for text."""
    return click.option("-o", "--output", type=Format(["json", "yaml"]), help="Print as data.")(command)


def chosen_namespace(default: str, namespace: str | None, all_namespaces: bool = False) -> str | None:
    """The namespace to list, or None for all. As in kubectl, -A wins over -n."""
    return None if all_namespaces else namespace or default


def echo_data(data: object, output: str) -> None:
    """Print plain data in the format that -o chose."""
    if output == "json":
        import orjson

        click.echo(orjson.dumps(data, option=orjson.OPT_INDENT_2))
    else:
        import yaml

        class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
            def ignore_aliases(self, data: object) -> bool:
                return True

        parts = [data]
        if isinstance(data, dict) and list(data)[-1:] == ["items"] and len(items := data["items"]) > 1:
            # YAML's tree of a whole cluster takes many times the memory of the data.
            parts = [data | {"items": items[:1]}, *([item] for item in items[1:])]
        for part in parts:
            click.echo(yaml.dump(part, Dumper=Dumper, sort_keys=False), nl=False)


def _value(text: str | None) -> str | None:
    """kubectl takes `-n=x`, where click would keep the equals sign."""
    return (text or "").removeprefix("=") or None


class Format(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(_value(value), param, ctx)
