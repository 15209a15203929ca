"""What every part of one term of leadership shares."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakSet

from berth.controller.metrics import Metrics
from berth.controller.rush import Rush
from berth.core.scheduler import Scheduler
from berth.core.settings import Settings
from berth.kube.client import Client
from berth.kube.writer import Writer


@dataclass(frozen=True)
class Options:
    settings: Settings
    state_namespace: str
    keep_pods: int  # ended pods of each job, for their logs
    start_patience: float  # how long a bound pod may fail to pull or configure its containers


@dataclass
class Context:
    options: Options
    client: Client
    scheduler: Scheduler
    metrics: Metrics
    writer: Writer = field(default_factory=Writer)
    rush: Rush = field(default_factory=Rush)
    news: asyncio.Event = field(default_factory=asyncio.Event)  # the core has facts that it has not acted on
    _timers: WeakSet[asyncio.TimerHandle] = field(default_factory=WeakSet)
    _over: bool = False

    def later(self, seconds: float, action: Callable[[], object]) -> asyncio.TimerHandle:
        """Unless the term is over by then."""
        timer = asyncio.get_running_loop().call_later(seconds, action)
        self._timers.add(timer)
        if self._over:
            timer.cancel()
        return timer

    async def close(self) -> None:
        self._over, self.metrics.scheduler = True, None
        for timer in list(self._timers):  # each would keep the whole term in memory
            timer.cancel()
        await self.writer.close()


def doubling(failures: int, most: float) -> float:
    """1, 2, 4 and so on."""
    return float(min(2 ** min(failures - 1, 20), most))
