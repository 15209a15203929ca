"""Caches keyed by what users write. Most such keys never come again, so a long-lived process empties them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def passing_cache(size: int) -> Callable[[F], F]:
    """An `lru_cache` that `clear` empties."""

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)
        _clearers.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def clear() -> None:
    for each in _clearers:
        each()
