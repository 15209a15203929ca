"""The one error that the sandbox raises."""

from berth.errors import BerthError


class SandboxError(BerthError):
    """A program could not be fetched, did not start, or died."""
