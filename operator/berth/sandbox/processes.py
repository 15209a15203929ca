"""Child processes that have a log each and never outlive this process."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from berth.sandbox.errors import SandboxError

START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 30
COMMAND_GRACE_SECONDS = 3
_TAIL_LINES = 25
_TAIL_BYTES = 16_000

T = TypeVar("T")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


class Child:
    """One program. It can be stopped and started again, and its log goes on."""

    def __init__(self, name: str, command: Sequence[str], env: Mapping[str, str], folder: Path, group: int):
        self.name = name
        self.command = list(command)
        self.log = folder / f"{name}.log"
        self._env = {**os.environ, **env}
        self._folder = folder
        self._group = group
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._env,
                process_group=self._group,
            )
        self._stopped = False

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def died(self) -> bool:
        """It ended, and not through `stop`, `kill` or `wait`."""
        return not self._stopped and not self.running

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int:
        """Signals it, waits for its end and returns its status. One that lingers is killed."""
        self._stopped = True
        self.process.send_signal(number)
        self.resume()
        try:
            return self.process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def wait(self, timeout: float = START_TIMEOUT_SECONDS) -> int:
        """Waits for an end that is expected, and returns its status."""
        self._stopped = True
        return self.process.wait(timeout)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def tail(self, lines: int = _TAIL_LINES) -> str:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - _TAIL_BYTES))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])

    def report(self) -> str:
        status = self.process.poll()
        if status is None:
            state = "is running"
        else:
            state = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"{self.name} {state}. Its log ends:\n{self.tail()}"


class Supervisor:
    """A private folder and the children that work in it. `close`, or this process's end, removes both."""

    def __init__(self) -> None:
        self.children: dict[str, Child] = {}
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("guardian.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,
        )
        assert self._guardian.stdout and self._guardian.stdin
        self._lifeline = self._guardian.stdin
        self.group = self._guardian.pid  # of the processes that end with this one
        folder = self._guardian.stdout.readline().rstrip(b"\n")
        if not folder:
            raise SandboxError("could not make a temporary folder; check TMPDIR")
        self.folder = Path(os.fsdecode(folder))

    def spawn(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Child:
        if name in self.children and self.children[name].running:
            raise SandboxError(f"{name} is already running")
        child = Child(name, [str(word) for word in command], env or {}, self.folder, self.group)
        self.children[name] = child
        return child

    @contextlib.contextmanager
    def foreground(self, command: Sequence[str], env: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a user's command with this process's input and output."""
        # A member of the children's group could not read from the terminal.
        group = None if any(os.isatty(stream) for stream in range(3)) else self.group
        try:
            process = subprocess.Popen(command, env={**os.environ, **env}, process_group=group)
        except OSError as error:
            raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            self._lifeline.write(b"%d\n" % process.pid)
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(COMMAND_GRACE_SECONDS)
            process.kill()
            process.wait()
            self._lifeline.write(b"\n")

    def check(self) -> None:
        """Raises if a child has died."""
        reports = [child.report() for child in self.children.values() if child.died]
        if reports:
            raise SandboxError("\n\n".join(reports))

    def wait_until(self, condition: Callable[[], T | None], what: str, child: Child | None = None) -> T:
        """Polls for a true value, and gives up at once if a child dies. A time-out shows `child`'s log."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not (value := condition()):
            self.check()
            if time.monotonic() > deadline:
                log = f". {child.report()}" if child else ""
                raise SandboxError(f"waited {START_TIMEOUT_SECONDS} s for {what}{log}")
            time.sleep(0.03)
        return value

    def close(self) -> None:
        # The guardian does the work, so that a second Ctrl-C cannot leave it half done.
        if not self._lifeline.closed:
            self._guardian.communicate()
        for child in self.children.values():
            child.kill()
