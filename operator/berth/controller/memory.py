"""Keeps Python's collector out of the leader's way, and the process no larger than what it uses."""

import asyncio
import ctypes
import gc

# Fewer young collections than by default, for bursts of watch events, and as many full ones, since ended
# attempts are cycles.
_THRESHOLDS = (5000, 1, 1)
_TRIM_SECONDS = 20.0


def start_loading() -> None:
    gc.disable()  # searching a list's objects for cycles would cost more than reading them


def end_loading() -> None:
    gc.freeze()  # what was just loaded is mostly here to stay, and need not be searched for cycles
    gc.set_threshold(*_THRESHOLDS)
    gc.enable()


def end_term() -> None:
    gc.unfreeze()
    gc.enable()


async def give_back() -> None:
    """glibc keeps the gaps that buffers and resized tables leave in its heap, and they add up."""
    while trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)
