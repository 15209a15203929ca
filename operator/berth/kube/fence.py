"""Stops a leader's writes at its deadline, even if the process was frozen across it.

A Lease does not fence: the API server takes a write from anyone. So three things hold writes back. Each is
checked against the deadline. Each tells the server to give up before a successor can start. And as a process
can be frozen between the check and the send, a timer signal shuts the sockets down. Its handler runs
ahead of any other Python code after a thaw, which a callback on the event loop would not.

One gap remains: a freeze in native code on its way into the send, after the last chance to run a handler.
Only a precondition in the write itself, which the server checks, closes that.
"""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from typing import Any

from berth.kube.errors import ApiError

log = logging.getLogger(__name__)


class Fence:
    """Open until `deadline` on the monotonic clock, and once shut, shut for good.

    The server is told to abandon a write `grace` seconds after the deadline.
    """

    def __init__(self, deadline: float, grace: float) -> None:
        self.deadline = deadline
        self.grace = grace
        self.writes_in_doubt = 0  # sent, and not answered
        self._shut = False
        # Descriptor to inode. An event loop may take a descriptor over from its socket object,
        # and the inode tells whether the number has been used again since.
        self._sockets: dict[int, int] = {}
        _alarm.add(self)

    @property
    def open(self) -> bool:
        return not self._shut and time.monotonic() < self.deadline

    def extend(self, deadline: float) -> None:
        if self.open:
            self.deadline = deadline
            _alarm.arm()

    def check(self) -> float:
        """The seconds that the server may spend on a write sent now."""
        left = self.deadline - time.monotonic()
        if self._shut or left <= 0:
            raise ApiError(0, "Fenced", "this process is no longer the leader")
        return left + self.grace

    def new_socket(self, address: tuple[Any, ...]) -> socket.socket:
        sock = socket.socket(*address[:3])
        self._sockets[sock.fileno()] = os.fstat(sock.fileno()).st_ino
        if not self.open:
            sock.close()
            raise ConnectionAbortedError("this process is no longer the leader")
        return sock

    def shut(self) -> None:
        """Safe in a signal handler: it touches no event loop and takes no lock."""
        self._shut = True
        for descriptor, inode in list(self._sockets.items()):
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    _shut_down(descriptor)

    def close(self) -> None:
        self.shut()
        _alarm.remove(self)


def _shut_down(descriptor: int) -> None:
    sock = socket.socket(fileno=descriptor)
    try:
        sock.shutdown(socket.SHUT_RDWR)
    finally:
        sock.detach()


class _Alarm:
    """Shares the process's one real-time timer between fences, and hands it back after the last."""

    def __init__(self) -> None:
        self._fences: list[Fence] = []
        self._previous: tuple[Any, float | None] = (signal.SIG_DFL, None)

    def add(self, fence: Fence) -> None:
        if threading.current_thread() is not threading.main_thread():
            log.warning("off the main thread, writes are not fenced against a freeze of the process")
            return
        if not self._fences:
            left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
            handler = signal.signal(signal.SIGALRM, self._ring)
            self._previous = (handler, time.monotonic() + left if left else None)
        self._fences.append(fence)
        self.arm()

    def remove(self, fence: Fence) -> None:
        if fence not in self._fences:
            return
        self._fences.remove(fence)
        if not self._fences:
            handler, due = self._previous
            _set_timer(None)
            signal.signal(signal.SIGALRM, handler)
            _set_timer(due)

    def arm(self) -> None:
        if self._fences:
            _set_timer(min((fence.deadline for fence in self._fences if not fence._shut), default=None))

    def _ring(self, *_: object) -> None:
        for fence in self._fences:
            if not fence.open:
                fence.shut()
        self.arm()


def _set_timer(due: float | None) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0 if due is None else max(due - time.monotonic(), 1e-6))


_alarm = _Alarm()
