"""`berth usage`: the history by which the fair order judges users."""

import time
from typing import TYPE_CHECKING, Any

import click

from berth.api.units import format_time
from berth.cli.options import cluster_options, echo_data, output_option
from berth.cli.talk import note, talk
from berth.cli.text import Table, age, bar, is_fancy
from berth.errors import BerthError

if TYPE_CHECKING:
    from berth.kube.client import Client


@click.command()
@output_option
@cluster_options
def command(output: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Show each user's recent use, as cores averaged with a half-life of a day.

    In fair order, the less a user has used, the sooner their jobs go.
    """
    from berth.client.cluster import find_state, require_crds
    from berth.core.saved_state import read_state

    async def read(client: "Client") -> dict[str, Any] | None:
        if (found := await find_state(client)) is None:
            await require_crds(client)
        return found

    config_map = talk(kubeconfig, context, read)
    try:
        state = read_state(config_map or {})
    except ValueError as error:
        raise BerthError(f"the ConfigMap berth cannot be read: {error}") from None
    total = sum(state.users.values())
    users = sorted(state.users.items(), key=lambda item: (-item[1], item[0]))
    if output:
        recorded = format_time(state.time) if state.time else None
        echo_data({"time": recorded, "users": dict(users)}, output)
    elif not total:
        note("No usage is recorded" + ("." if config_map else ": the operator's ConfigMap was not found."))
    else:
        Table("USER", "CORES", "SHARE").echo(
            [
                (
                    user,
                    f"{cores:.3f}",
                    (f"{bar(cores, total)} " if is_fancy() else "") + f"{cores / total:.0%}",
                )
                for user, cores in users
            ]
        )
        note(f"Recorded {age(time.time() - state.time)} ago.")
