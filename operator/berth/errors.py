"""The base of every error that a user can cause and fix."""


class BerthError(Exception):
    """Its message is fit to show as it is; the command line prints it with no traceback."""

    exit_code = 1
