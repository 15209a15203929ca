"""How Berth's processes run under kopf: with Berth's own login, and none of kopf's bookkeeping on objects."""

import logging
import os
from typing import Any

import aiohttp
import kopf

from berth.kube.client import Client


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


def logged_in_registry(client: Client) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        config = client.config
        connector = aiohttp.TCPConnector(ssl=config.tls)
        session = aiohttp.ClientSession(connector=connector, headers=config.headers, proxy=config.proxy)
        return kopf.AiohttpSession(server=config.server, aiohttp_session=session)

    return registry
