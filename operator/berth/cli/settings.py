"""The options that choose the scheduler's `Settings`, shared by `berth run` and `berth simulate`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from berth.core.settings import Settings

_Command = TypeVar("_Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option(
        "--order",
        type=click.Choice(["fair", "fifo"]),
        default=Settings.order,
        show_default=True,
        help="Which job goes next: by recent use, length and age, or by arrival.",
    ),
    click.option(
        "--holds",
        type=click.IntRange(min=0),
        default=Settings.holds,
        show_default=True,
        help="How many waiting jobs may hold nodes at a time. With 0, large jobs can starve.",
    ),
    click.option(
        "--packing",
        type=click.Choice(["pack", "spread"]),
        default=Settings.packing,
        show_default=True,
        help="Among equally ranked nodes, take the fullest or the emptiest.",
    ),
]


def settings_options(command: _Command) -> _Command:
    """Passes `order`, `holds` and `packing`, which are the fields of `Settings`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
