"""Tables and lines for a terminal. Users' text passes through `plain`, so it can never act on one."""

import os
import sys
from collections.abc import Sequence

import click

_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}
_COLOURS = {
    **dict.fromkeys(("Running", "Ready"), "green"),
    **dict.fromkeys(("Waiting", "Suspended", "Cordoned"), "yellow"),
    **dict.fromkeys(("Failed", "NotReady"), "red"),
}
_WIDEST = 70  # one longer cell does not push the whole column apart
_GAP = "  "


def plain(text: object) -> str:
    """On one line, with control characters spelt out."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _ESCAPES.get(char) or ascii(char)[1:-1] for char in text)


def is_fancy() -> bool:
    return sys.stdout.isatty()


def bar(part: float, whole: float, width: int = 10) -> str:
    """Only nothing looks empty, and only all looks full."""
    filled = width if part >= whole > 0 else min(max(round(width * part / (whole or 1)), part > 0), width - 1)
    full, empty = "█░" if (sys.stdout.encoding or "").lower() == "utf-8" else "#."
    return full * filled + empty * (width - filled)


def age(seconds: float) -> str:
    seconds = max(int(seconds), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Table:
    """Aligned columns, as kubectl prints them. Rows may come later, and then widen their columns."""

    def __init__(self, *headings: str, indent: str = "", coloured: str | None = None) -> None:
        self._headings: Sequence[str] | None = headings
        self._widths = [0] * len(headings)
        self._indent = indent
        wants_colour = coloured and is_fancy() and not os.environ.get("NO_COLOR")
        self._coloured = headings.index(coloured) if coloured and wants_colour else None

    def lines(self, rows: Sequence[Sequence[object]]) -> list[str]:
        cells = [[plain(cell) for cell in row] for row in rows]
        if self._headings and cells:
            cells.insert(0, list(self._headings))
            self._headings = None
        for at, column in enumerate(zip(*cells, strict=True)):
            self._widths[at] = max(
                self._widths[at], *(size for size in map(len, column) if size <= _WIDEST), 0
            )
        return [self._line(row) for row in cells]

    def echo(self, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            click.echo("\n".join(self.lines(rows)))

    def _line(self, row: list[str]) -> str:
        padded = list(map(str.ljust, row, self._widths))
        if (at := self._coloured) is not None and row[at] in _COLOURS:
            padded[at] = click.style(padded[at], fg=_COLOURS[row[at]])
        return self._indent + _GAP.join(padded).rstrip()
