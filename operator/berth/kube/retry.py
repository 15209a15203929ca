"""How long to wait after a failure, so that no fault becomes a hot loop or a stampede."""

import asyncio
import itertools
import logging
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from berth.kube.errors import ApiError

FIRST_DELAY = 0.1
MAX_DELAY = 5.0
_LOG_EVERY = 10

T = TypeVar("T")
log = logging.getLogger(__name__)


def backoff(failures: int, retry_after: float | None = None) -> float:
    """Seconds to wait after this many failures in a row; never less than the server asked for."""
    ceiling = min(FIRST_DELAY * 2.0 ** min(failures - 1, 30), MAX_DELAY)
    return (retry_after or 0) + ceiling * random.uniform(0.5, 1)


async def retrying(request: Callable[[], Awaitable[T]], attempts: int | None = None) -> T:
    """Repeat a request until it gets a definite answer, or `attempts` are spent.

    An earlier attempt may have taken effect unseen, so a 409 or a 404 may be the request's own success.
    """
    for attempt in itertools.count(1):
        try:
            return await request()
        except ApiError as error:
            if not error.transient or (attempts is not None and attempt >= attempts):
                raise
            if attempt % _LOG_EVERY == 0:
                log.warning("a request has failed %d times: %s", attempt, error)
            delay = backoff(attempt, error.retry_after)
        await asyncio.sleep(delay)
    raise AssertionError("unreachable")
