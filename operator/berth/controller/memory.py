"""Keeps Python's collector out of the leader's way, and the process no larger than what it uses.

To search 100,000 Jobs for cycles takes seconds, in which the Lease would run out. So objects that last are
frozen, and never searched again in that term. Whatever has gone must therefore be part of no cycle.
"""

import asyncio
import ctypes
import gc

from berth.core.scheduler import Scheduler

MAX_SEARCHED = 100_000  # objects, which take about 40 ms
_YOUNG_THRESHOLD = 5000  # fewer collections than by default, for bursts of watch events
_COUNT_SECONDS = 1.0
_TIDY_SECONDS = 30.0


def start_loading() -> None:
    gc.disable()  # searching a list's objects for cycles would cost more than reading them


def end_loading() -> None:
    gc.freeze()
    gc.set_threshold(_YOUNG_THRESHOLD)
    gc.enable()


def forget_the_term() -> None:
    """Slow, so only for a process that does not lead."""
    gc.unfreeze()
    gc.enable()
    gc.collect()


async def freeze_what_lasts() -> None:
    while True:
        await asyncio.sleep(_COUNT_SECONDS)
        if len(gc.get_objects()) > MAX_SEARCHED:
            gc.collect()
            gc.freeze()


async def give_back(scheduler: Scheduler) -> None:
    # glibc keeps the gaps that buffers and resized tables leave in its heap, and they add up.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        scheduler.forget_the_unused()
        trim(0)
