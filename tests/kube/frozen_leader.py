"""A leader that freezes itself with a write past the fence's check and not yet sent."""

import asyncio
import os
import signal
import sys

import aiohttp.http_writer
import uvloop

from berth.kube.client import ApiError, connect
from berth.kube.lease import Lease
from tests.kube.helpers import MAPS, config_map


def freeze_with_next_write(moment):
    """`queued` is after the bytes are handed to the transport, which under uvloop sends them later."""
    writer = aiohttp.http_writer.StreamWriter
    original = writer._send_headers_with_payload

    def send(self, chunk, *rest):
        late = b"late" in bytes(chunk)
        if late and moment == "checked":
            os.kill(os.getpid(), signal.SIGSTOP)
        original(self, chunk, *rest)
        if late and moment == "queued":
            os.kill(os.getpid(), signal.SIGSTOP)

    writer._send_headers_with_payload = send


async def main(kubeconfig, name, moment):
    terms = []

    async def term(client):
        terms.append(client)
        await client.post(MAPS, config_map(f"{name}-term-{len(terms)}"))
        if len(terms) == 1:
            freeze_with_next_write(moment)
            try:
                await client.post(MAPS, config_map(f"{name}-late"))
            except ApiError:
                await asyncio.Future()

    async with connect(kubeconfig=kubeconfig) as client:
        await Lease(client, name, duration=2).lead(term)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
