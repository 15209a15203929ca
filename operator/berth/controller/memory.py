"""Keeps Python's collector out of the leader's way, and the process no larger than what it uses."""

import asyncio
import ctypes
import gc

from berth.core.scheduler import Scheduler

# Fewer young collections than by default, for bursts of watch events, and as many full ones, since ended
# attempts are cycles.
_THRESHOLDS = (5000, 1, 1)
_TIDY_SECONDS = 30.0


def start_loading() -> None:
    gc.disable()  # searching a list's objects for cycles would cost more than reading them


def end_loading() -> None:
    gc.freeze()  # what was just loaded is mostly here to stay, and need not be searched for cycles
    gc.set_threshold(*_THRESHOLDS)
    gc.enable()


def end_term() -> None:
    gc.unfreeze()
    gc.enable()


async def give_back(scheduler: Scheduler) -> None:
    # glibc keeps the gaps that buffers and resized tables leave in its heap, and they add up.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        scheduler.forget_the_unused()
        trim(0)
