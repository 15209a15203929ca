"""The one error that parsing raises. It says where, why and what to write instead."""

from berth.errors import BerthError

_POINTER_REACH = 60  # characters shown on each side of the caret


class ExpressionError(BerthError):
    """`line` and `column` count from 1. The message is always one line."""

    def __init__(self, text: str, offset: int, reason: str, suggestion: str | None = None) -> None:
        super().__init__(text, offset, reason, suggestion)
        self.text = text
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)
        self.reason = _printable(reason)
        self.suggestion = suggestion and _printable(suggestion)

    def __str__(self) -> str:
        line = f"line {self.line}, " if self.line > 1 else ""
        return f"{line}column {self.column}: {self.explanation}"

    @property
    def explanation(self) -> str:
        return f"{self.reason}; {self.suggestion}" if self.suggestion else self.reason

    def pointer(self) -> str:
        """The source around the fault, and under it a caret."""
        line = self.text.split("\n", self.line)[self.line - 1].rstrip("\r")
        at = self.column - 1
        start, end = max(0, at - _POINTER_REACH), at + _POINTER_REACH
        before = ("..." if start else "") + line[start:at]
        after = line[at:end] + ("..." if len(line) > end else "")
        return f"{_printable(before + after)}\n{' ' * len(before)}^"


class UnsupportedFunctionError(ExpressionError):
    """The expression is good HTCondor, but calls a function that Berth leaves out."""


def excerpt(text: str) -> str:
    """Source text, cut short enough for a message."""
    return _printable(text if len(text) <= 40 else text[:37] + "...")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
