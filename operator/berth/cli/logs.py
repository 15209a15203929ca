"""`berth logs`: a job's output, from all of its pods."""

import sys
from typing import TYPE_CHECKING, Any

import click

from berth.cli.options import cluster_options, namespace_option
from berth.cli.talk import JobName, note, talk
from berth.errors import BerthError

if TYPE_CHECKING:
    from berth.client.logs import Source
    from berth.kube.client import Client


@click.command()
@click.argument("name", type=JobName(), metavar="JOB")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends, waiting for pods to start.")
@click.option(
    "-i", "--index", "task", type=click.IntRange(0), metavar="N", help="Only this task of an array."
)
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt; the first is 1.")
@click.option("--rank", type=click.IntRange(0), metavar="N", help="Only this pod of a gang; the first is 0.")
@click.option("-c", "--container", metavar="NAME", help="If not the template's first.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last lines of each pod.")
@click.option("--prefix/--no-prefix", default=None, help="Start each line with its task and rank.")
@namespace_option
@cluster_options
def command(
    name: str,
    follow: bool,
    prefix: bool | None,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    **chosen: Any,
) -> None:
    """Print a job's output, in the order of task, attempt and rank.

    Where several pods may print, each line starts with its task and rank.
    """
    from berth.client import jobs
    from berth.client.logs import Logs, Selection

    selection = Selection(**chosen)
    printer = Printer(prefix=prefix, one_task=selection.task is not None, one_rank=selection.rank is not None)

    async def read(client: "Client") -> None:
        where = namespace or client.namespace
        job = await jobs.get(client, where, name)
        logs = Logs(client, where, [job], selection, printer.write)
        if follow:
            await logs.follow()
        if not (logs.followed if follow else await logs.read()):
            if any(value is not None for option, value in chosen.items() if option != "tail"):
                cause = "none that these options select has started"
            elif jobs.has_ended(job) or follow:
                cause = "they have been deleted, or never started"
            else:
                cause = "none has started; --follow waits for them"
            raise BerthError(f"no output from the pods of job {name}: {cause}")

    talk(kubeconfig, context, read)


class Printer:
    """Writes the pods' bytes as they are, and keeps the lines of different pods apart."""

    def __init__(
        self,
        *,
        prefix: bool | None = None,
        several_jobs: bool = False,
        one_task: bool = False,
        one_rank: bool = False,
    ) -> None:
        self._prefix, self._several_jobs = prefix, several_jobs
        self._one_task, self._one_rank = one_task, one_rank
        self._open_line: Source | None = None
        self._last: Source | None = None

    def write(self, job: dict[str, Any], source: "Source", text: bytes) -> None:
        label, out = self._label(job["spec"], source), sys.stdout.buffer
        if self._open_line not in (None, source):
            out.write(b"\n")
            self._open_line = None
        if not label and source != self._last and source.attempt > 1:
            out.flush()
            note(f"{source.job}: attempt {source.attempt}")
        lines = text.removesuffix(b"\n").replace(b"\n", b"\n" + label) if label else text.removesuffix(b"\n")
        ending = b"\n" if text.endswith(b"\n") else b""
        out.write((b"" if self._open_line else label) + lines + ending)
        out.flush()
        self._open_line, self._last = None if ending else source, source

    def _label(self, spec: dict[str, Any], source: "Source") -> bytes:
        parts = {
            source.job: self._several_jobs,
            f"task {source.task}": self._prefix or ("array" in spec and not self._one_task),
            f"rank {source.rank}": spec.get("nodes", 1) > 1 and (self._prefix or not self._one_rank),
        }
        shown = [part for part, wanted in parts.items() if wanted]
        if self._prefix is False or not shown:
            return b""
        return f"[{' '.join(shown)}{f' attempt {source.attempt}' if source.attempt > 1 else ''}] ".encode()
