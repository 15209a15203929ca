"""How Berth's processes run under kopf: with Berth's own login, and none of kopf's bookkeeping on objects."""

import asyncio
import logging
import os
from typing import Any

import aiohttp
import kopf

from berth.kube.client import ApiError, Client

_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


def kopf_settings() -> kopf.OperatorSettings:
    # Or kopf names itself from DNS and the password file, where a container's user has no entry.
    os.environ.setdefault("POD_ID", "berth")
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.finalizer = "berth.dev/kopf"  # unused, but kopf strips its name from what it watches
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    logging.getLogger("kopf").setLevel(logging.WARNING)
    return settings


async def run_kopf(
    registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, stop: asyncio.Event | None = None
) -> None:
    """Until SIGTERM, SIGINT or `stop`. Raises ApiError if kopf gives up on the connection."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_network_tracebacks)
    try:
        await kopf.operator(
            registry=registry, settings=settings, standalone=True, clusterwide=True, stop_flag=stop
        )
    except _NETWORK_ERRORS as error:
        raise ApiError(0, "Disconnected", f"lost the connection to the cluster: {error}") from None


def _without_network_tracebacks(record: logging.LogRecord) -> bool:
    """kopf logs a broken connection as a fault in the program, and asyncio does so for kopf's tasks."""
    is_kopfs = record.name.startswith("kopf") or (record.name == "asyncio" and "/kopf/" in str(record.msg))
    if is_kopfs and record.exc_info and isinstance(record.exc_info[1], _NETWORK_ERRORS):
        record.exc_info = None
    return True


def logged_in_registry(client: Client) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        config = client.config
        connector = aiohttp.TCPConnector(ssl=config.tls)
        session = aiohttp.ClientSession(connector=connector, headers=config.headers, proxy=config.proxy)
        return kopf.AiohttpSession(server=config.server, aiohttp_session=session)

    return registry
