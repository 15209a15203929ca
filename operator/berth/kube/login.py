"""Keeps credentials fresh for as long as a process runs, for all the clients that share them."""

import asyncio
import logging
import math
import os
import time

from berth.errors import BerthError
from berth.kube import config

MIN_RELOAD_SECONDS = 1.0  # however many requests are refused, a credential plugin runs no more often

log = logging.getLogger(__name__)


class Login:
    stale_at: float  # on the monotonic clock

    def __init__(self, context: str | None, kubeconfig: str | os.PathLike[str] | None) -> None:
        self.cut_off_at = -math.inf  # when a client with this login last got no reply
        self.config = config.load(context, kubeconfig)
        self._kubeconfig = kubeconfig
        self._reloading: asyncio.Task[None] | None = None
        self._keep_for(self.config.fresh_for)

    def refused(self) -> None:
        """The server answered 401, so the credentials have lapsed early."""
        self.stale_at = min(self.stale_at, self._loaded_at + MIN_RELOAD_SECONDS)

    async def refresh(self) -> None:
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._reload())
        await asyncio.shield(self._reloading)

    async def _reload(self) -> None:
        try:
            fresh = await asyncio.to_thread(config.load, self.config.context, self._kubeconfig)
            if fresh.server != self.config.server:
                raise BerthError("the kubeconfig now names another server")
        except BerthError as error:
            log.warning("keeping the credentials in use: %s", error)
            self._keep_for(config.REREAD_SECONDS)
        else:
            self.config = fresh
            self._keep_for(fresh.fresh_for)

    def _keep_for(self, seconds: float) -> None:
        self._loaded_at = time.monotonic()
        self.stale_at = self._loaded_at + max(seconds, MIN_RELOAD_SECONDS)
