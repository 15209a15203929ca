"""JobLimits, and the ledger of what running jobs hold against them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.api.policies import TASKS
from berth.api.units import Amounts
from berth.core.ads import GRANT_ATTRIBUTES, Author, JobAd, bind, judge_job
from berth.expressions import UNDEFINED, is_true


class Ratio(NamedTuple):
    """Memory for each core."""

    limit: str
    most: int | None
    default: int
    rejects: bool


@dataclass(eq=False)
class Limit:
    name: str
    when: str | None = None
    per: str = "cluster"
    most: Amounts = field(default_factory=dict)
    ratio: Ratio | None = None
    share: float | None = None
    invalid: bool = False

    @property
    def reads_grant(self) -> bool:
        return self.when is not None and not GRANT_ATTRIBUTES.isdisjoint(
            bind(self.when, Author.ADMIN).job_names
        )

    def applies(self, ad: JobAd, now: float) -> bool:
        """Undefined does not apply. An error does, so that a mistake cannot lift a limit."""
        if self.when is None:
            return True
        value = judge_job(self.when, ad, now)
        return is_true(value) if isinstance(value, bool | int | float) else value is not UNDEFINED


class Owner(NamedTuple):
    """The ways in which a limit can add jobs up; the fields are the values of `per`."""

    user: str
    namespace: str
    queue: str
    cluster: str = ""


class Account(NamedTuple):
    limit: Limit
    holder: str

    def __str__(self) -> str:
        return f"JobLimit {self.limit.name}" + (f" for {self.limit.per} {self.holder}" if self.holder else "")


def accounts_of(limits: Iterable[Limit], owner: Owner) -> list[Account]:
    return [Account(limit, getattr(owner, limit.per)) for limit in limits if limit.most]


def task_charge(pod_charges: Iterable[Amounts], counters: Amounts, times: int = 1) -> Amounts:
    """A task's pods added up, each taken so many `times`. Counters too are reserved for each pod."""
    charge = {TASKS: 1}
    for amounts in pod_charges:
        for resource, amount in (amounts | counters).items():
            charge[resource] = charge.get(resource, 0) + amount * times
    return charge


class Overrun(NamedTuple):
    account: Account
    resource: str


class Ledger:
    def __init__(self) -> None:
        self.used: dict[Account, Amounts] = {}

    def add(self, accounts: Iterable[Account], charge: Amounts, sign: int = 1) -> None:
        for account in accounts:
            used = self.used.get(account) or self.used.setdefault(
                account, dict.fromkeys(account.limit.most, 0)
            )
            for resource in used:
                used[resource] += sign * charge.get(resource, 0)
            if not any(used.values()):
                del self.used[account]


class Budget:
    """What the limits leave for one job. With no ledger it is the whole of each limit."""

    def __init__(self, *ledgers: Ledger, taken_turns: Collection[Overrun] = ()) -> None:
        self._ledgers = ledgers
        self._taken_turns = taken_turns

    def left(self, account: Account, resource: str) -> int:
        if self._taken_turns and (account, resource) in self._taken_turns:
            return 0
        left = account.limit.most[resource]
        for ledger in self._ledgers:
            if used := ledger.used.get(account):
                left -= used[resource]
        return left

    def overrun(self, accounts: Iterable[Account], charge: Amounts) -> Overrun | None:
        for account in accounts:
            for resource in account.limit.most:
                if charge.get(resource) and charge[resource] > self.left(account, resource):
                    return Overrun(account, resource)
        return None


WHOLE_BUDGET = Budget()
