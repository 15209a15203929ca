"""Installs one conda package: `python -m berth.sandbox.fetch CHANNEL SPEC PREFIX ERROR_FILE`.

It has a process to itself because rattler's threads panic when Python shuts down around them, as at Ctrl-C.
"""

import asyncio
import os
import shutil
import signal
import sys
from pathlib import Path

import rattler


async def install(channel: str, spec: str, prefix: Path) -> None:
    downloads = prefix / ".downloads"
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=prefix.parent / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, execute_link_scripts=False)
    shutil.rmtree(downloads)


def main(channel: str, spec: str, prefix: str, error_file: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(install(channel, spec, Path(prefix)))
    except Exception as error:  # rattler's errors share no base class
        Path(error_file).write_text(str(error).strip())
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
