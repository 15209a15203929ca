"""Qube!'s reservation strings. Its requirement strings are expressions as they stand."""

import re

from berth.api import units
from berth.importers import values
from berth.importers.request import Request
from berth.importers.site import Site


def reserve(text: str, request: Request, site: Site) -> None:
    """host.processors=1+,host.memory=2048,global.maya=1. Raises ValueError."""
    for entry in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(r"(host|global|license)\.([\w.-]+) *= *(\S+)", entry, re.ASCII)
        if not match:
            raise ValueError(
                f"{units.shorten(entry)} is not like host.NAME=N, global.NAME=N or license.NAME=N"
            )
        scope, name, amount = match.groups()
        if scope != "host":
            request.reserve(site.counter(name), values.amount(amount))
        elif name == "processors":
            _processors(amount, request)
        elif name == "memory":
            request.reserve(units.MEMORY, values.amount(amount) * units.MIB)
        else:
            request.reserve(site.resource(name) or name, values.amount(amount))


def _processors(amount: str, request: Request) -> None:
    if amount == "all" or amount.endswith("*"):
        request.set(exclusive=True)
        request.reserve(units.CPU, 1 if amount == "all" else values.count(amount[:-1]))
    elif match := re.fullmatch(r"(\d+)(?:\+|[-+](\d+))", amount, re.ASCII):
        request.reservations[units.CPU] = f"{match[1]}-{match[2]}" if match[2] else amount
    else:
        request.reserve(units.CPU, values.count(amount))
