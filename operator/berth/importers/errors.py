"""The one error that importing raises."""

from berth.errors import BerthError


class SubmitError(BerthError):
    """A submission that cannot be made. Each line of the message is one cause, with its file and line."""
