"""A small process that cleans up after its parent, however the parent ends.

It makes a private folder, prints its path, and leads the process group that the sandbox's children join.
The kernel closes its standard input when the parent ends, even by `kill -9`. It then kills the group and
removes the folder. A line of input names one more process to kill; an empty line takes that back.

It runs as a script and imports nothing of Berth's, so that it starts at once.
"""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time

FOLDER_PREFIX = "berth-sandbox-"
_REMOVAL_TRIES = 50


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    folder = tempfile.mkdtemp(prefix=FOLDER_PREFIX)
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), os.fsencode(folder) + b"\n")
    outsider = ["", *sys.stdin][-1].strip()
    if outsider:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(outsider), signal.SIGKILL)
    group = os.getpid()
    if os.fork():
        os.wait()  # never returns: a leader cannot leave its group, so the fork does the work
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(_REMOVAL_TRIES):  # a dying child may still finish a write
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main()
