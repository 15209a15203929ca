"""What the commands that talk to a cluster share: the connection, warnings, and jobs' names."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from berth.cli.text import plain

if TYPE_CHECKING:
    from berth.kube.client import Client

COMPLETION_SECONDS = 3.0
MAX_WARNINGS = 20
_KINDS = ("job", "jobs", "bjob", "bjobs", "job.berth.dev", "jobs.berth.dev")

T = TypeVar("T")


def talk(kubeconfig: str | None, context: str | None, work: Callable[["Client"], Awaitable[T]]) -> T:
    """Run `work` with a client. What `berth.client` logs is printed as warnings, each once."""
    import asyncio
    import logging

    from berth.kube.client import connect

    told: set[str] = set()

    def warn(text: str) -> None:
        if text not in told and len(told) < MAX_WARNINGS:
            told.add(text)
            note(f"warning: {text}")

    class Warnings(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith("berth.client") or record.levelno >= logging.ERROR:
                warn(record.getMessage())

    async def main() -> T:
        async with connect(context, kubeconfig, on_warning=warn) as client:
            return await work(client)

    logger, handler = logging.getLogger("berth"), Warnings()
    logger.addHandler(handler)
    try:
        return asyncio.run(main())
    finally:
        logger.removeHandler(handler)


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def keep_everything() -> None:
    """For a command that reads long lists and then exits: the collector would scan them over and over."""
    import gc

    gc.disable()
    click.get_current_context().call_on_close(gc.enable)


class JobName(click.ParamType[str]):
    """`NAME`, or `job.berth.dev/NAME` as `kubectl get -o name` prints it."""

    name = "job"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        kind, _, name = str(value).partition("/")
        return name if name and kind.lower() in _KINDS else str(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        import asyncio

        from click.shell_completion import CompletionItem

        from berth.errors import BerthError
        from berth.kube.resources import JOBS

        async def names(client: "Client") -> list[str]:
            async with asyncio.timeout(COMPLETION_SECONDS):
                pages = client.pages(
                    JOBS, ctx.params.get("namespace") or client.namespace, metadata_only=True
                )
                return [job["metadata"]["name"] async for page in pages for job in page]

        try:
            found = talk(ctx.params.get("kubeconfig"), ctx.params.get("context"), names)
        except (BerthError, TimeoutError):
            return []
        return [CompletionItem(name) for name in found if name.startswith(incomplete)]
