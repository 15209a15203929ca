"""`berth wait`, and the waiting that `submit --wait` and `logs --follow` do."""

import sys
from typing import TYPE_CHECKING, Any

import click

from berth.cli.options import cluster_options, namespace_option
from berth.cli.talk import JobName, note, talk
from berth.cli.text import bar
from berth.errors import BerthError

if TYPE_CHECKING:
    from berth.kube.client import Client

EXIT_TIMEOUT = 124  # as timeout(1)
UNSEEN = "Berth has not looked at this job yet. If that lasts, the operator is not running."
_SILENCE_SECONDS = 10
_CLEAR_LINE = "\r\x1b[K"


class _Timeout(BerthError):
    exit_code = EXIT_TIMEOUT


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from berth.api.units import parse_duration

    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds == 0:
        raise click.BadParameter("give more than 0, or leave it out to wait without end")
    return seconds


@click.command()
@click.argument("names", nargs=-1, required=True, type=JobName(), metavar="JOB...")
@click.option("--timeout", metavar="TIME", callback=_seconds, help="Give up after this long, such as 10m.")
@click.option("--logs", is_flag=True, help="Print the jobs' output meanwhile.")
@namespace_option
@cluster_options
def command(
    names: tuple[str, ...], kubeconfig: str | None, context: str | None, namespace: str | None, **given: Any
) -> None:
    """Wait for jobs to end, and exit with the status of the first that did not succeed.

    That is its failed task's exit status, or 1 if it has none, as after a cancel. A timeout exits with 124,
    and neither that nor Ctrl-C stops the job.
    """
    click.get_current_context().exit(follow(kubeconfig, context, namespace, list(names), **given))


def follow(
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    names: list[str],
    *,
    logs: bool,
    timeout: float | None = None,
) -> int:
    """The exit status of the first job that did not succeed, or 0."""
    import asyncio

    from berth.cli.logs import Printer
    from berth.client import jobs
    from berth.client.changes import together
    from berth.client.logs import Logs, Selection

    names = list(dict.fromkeys(names))
    progress = _Progress(with_bar=sys.stderr.isatty() and not logs)

    async def wait(client: "Client") -> list[dict[str, Any]]:
        where = namespace or client.namespace
        asyncio.get_running_loop().call_later(_SILENCE_SECONDS, progress.tell_of_silence)
        async with asyncio.timeout(timeout):
            if not logs:
                return await jobs.wait(client, where, names, progress.update)
            owners = await together(*(jobs.get(client, where, name) for name in names))
            printer = Printer(several_jobs=len(names) > 1)
            return await Logs(client, where, owners, Selection(), printer.write).follow(progress.update)

    try:
        ended = talk(kubeconfig, context, wait)
    except TimeoutError:
        raise _Timeout(f"timed out; {progress.unfinished(names)} not ended") from None
    except KeyboardInterrupt:
        progress.clear()
        note(f"{progress.unfinished(names)} not ended, and only `berth cancel` stops a job")
        raise
    finally:
        progress.clear()
    return next(filter(None, map(jobs.exit_status, ended)), 0)


class _Progress:
    """A line on standard error when a job's state or reason changes; on a terminal, a bar of tasks too."""

    def __init__(self, *, with_bar: bool) -> None:
        self._with_bar = with_bar
        self._statuses: dict[str, dict[str, Any]] = {}
        self._told: dict[str, tuple[str, str | None]] = {}
        self._tasks = dict.fromkeys(("total", "running", "succeeded", "failed"), 0)

    def update(self, job: dict[str, Any]) -> None:
        name, status = job["metadata"]["name"], job.get("status") or {}
        before = self._statuses.get(name, {}).get("tasks", {})
        self._statuses[name] = status
        for kind in self._tasks:
            self._tasks[kind] += status.get("tasks", {}).get(kind, 0) - before.get(kind, 0)
        self.clear()
        if state := status.get("state"):
            reason = None if state == "Running" else status.get("reason")
            if self._told.get(name) != (state, reason):
                self._told[name] = state, reason
                note(f"{name}: {headline(status)}")
        if self._with_bar and self._tasks["total"] > 1:
            total, running, succeeded, failed = self._tasks.values()
            done = succeeded + failed
            line = f"{bar(done, total, 24)} {done:,}/{total:,} done, {running:,} running"
            click.echo(line + (f", {failed:,} failed" if failed else ""), err=True, nl=False)

    def tell_of_silence(self) -> None:
        if self._statuses and not self._told:
            note(f"{next(iter(self._statuses))}: {UNSEEN}")

    def clear(self) -> None:
        if self._with_bar:
            click.echo(_CLEAR_LINE, err=True, nl=False)

    def unfinished(self, names: list[str]) -> str:
        from berth.client.jobs import ENDED

        left = [name for name in names if self._statuses.get(name, {}).get("state") not in ENDED] or names
        return f"{left[0]} has" if len(left) == 1 else f"{left[0]} and {len(left) - 1} more have"


def headline(status: dict[str, Any]) -> str:
    state, message = status["state"], status.get("message", "")
    reason = f" ({status['reason']})" if status.get("reason") and state != "Running" else ""
    return f"{state}{reason}" + (f": {message}" if message not in ("", state.lower()) else "")
