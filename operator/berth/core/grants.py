"""What a pod gets on a node, where that depends on the node: open ranges, `all`, and exclusive jobs."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from berth.api.units import CORE, CPU, DISK, MEMORY, MIB, PODS, UNBOUNDED, Amounts, shared
from berth.core.demand import Grant
from berth.core.formulas import Formula
from berth.core.limits import WHOLE_BUDGET, Account, Budget, Overrun, accounts_of, task_charge
from berth.core.lines import Line
from berth.core.nodes import Node, Occupant
from berth.core.request import ad_with, limits_for
from berth.core.terms import SLOW_CLOCK

Harmless = Callable[[Occupant], bool]

_BUDGETS_KEPT = 4  # for each shape


class Offer(NamedTuple):
    """What a class of nodes would grant."""

    node: Node
    grant: Grant | None
    overrun: Overrun | None  # the limit for want of which there is no grant
    scores: dict[Formula, float]  # of the keys that read the grant, as they are worked out


def pod_charge(grant: Grant, node: Node) -> Amounts:
    """An exclusive pod pays for all of its node's cores and devices, and for the memory and disk it gets."""
    if not grant.exclusive:
        return grant.amounts
    whole = {
        name: amount
        for name, amount in node.host.room.items()
        if amount > 0 and name not in (MEMORY, DISK, PODS)
    }
    return shared(grant.amounts | whole)


def occupant_for(line: Line, grant: Grant, node: Node) -> Occupant:
    return Occupant(
        node.name, pod_charge(grant, node), exclusive=grant.exclusive, ports=line.shape.rules.ports
    )


class Granter:
    """Finds grants for one line, under what its limits leave."""

    def __init__(self, line: Line, budget: Budget) -> None:
        self.overrun: Overrun | None = None  # the last limit that refused a grant
        self._line, self._shape, self._budget = line, line.shape, budget
        self._now = line.shape.cluster.now

    def offers(self, examples: list[Node]) -> list[Offer]:
        """For some classes of nodes. They are kept for as long as the limits leave the same."""
        cluster, kept, state = self._shape.cluster, self._shape.offers, self._state()
        known = kept.pop(state, {})
        kept[state] = known = known if len(known) <= 4 * len(cluster.nodes) else {}
        if len(kept) > _BUDGETS_KEPT:
            del kept[next(iter(kept))]
        for node in examples:
            if node not in known:
                known[node] = self.offer(node)
        offers = [known[node] for node in examples]
        self.overrun = next((offer.overrun for offer in offers if offer.overrun), None)
        return offers

    def offer(self, node: Node, harmless: Harmless | None = None) -> Offer:
        before, self.overrun = self.overrun, None
        self._shape.cluster.effort.step()
        grant = self.best(node, harmless)
        overrun = None if grant else self.overrun
        self.overrun = overrun or before
        return Offer(node, grant, overrun, {})

    def _state(self) -> Hashable:
        """All that an offer depends on besides its node. More left than the largest grant is all one."""
        line, shape, accounts = self._line, self._shape, self._line.accounts
        if shape.policy.limits_read_grant:
            limits = (each for each in shape.policy.limits if each.reads_grant)
            accounts = [*accounts, *accounts_of(limits, line.owner)]
        left = [
            (account, min(self._budget.left(account, name), self._largest(name)))
            for account in accounts
            for name in account.limit.most
        ]
        timed = shape.timed or any(key.formula.timed for key in shape.keys)
        clock = self._now // (SLOW_CLOCK if shape.costly else 1) if timed else None
        return line.size, clock, *left

    def _largest(self, resource: str) -> int:
        line = self._line
        return max(self._shape.cluster.largest(resource) * line.size, line.least_charge.get(resource, 0))

    def best(self, node: Node, harmless: Harmless | None = None) -> Grant | None:
        """The largest grant that every policy and limit accepts, on a node with room for the least."""
        if self._shape.demand.all_memory and node.used.get(MEMORY):
            return None
        for cpu, exclusive in self._core_choices(node):
            if grant := self._with_most_memory(node, cpu, exclusive, harmless):
                return grant
        return None

    def accepts(self, node: Node, grant: Grant, harmless: Harmless | None = None) -> bool:
        line, shape = self._line, self._shape
        accounts = line.accounts
        if shape.grant_tests or shape.policy.limits_read_grant:
            ad = ad_with(shape.ad, grant)
            if not all(test.compute(node, ad, self._now) for test in shape.grant_tests):
                return False
            limits = limits_for(shape.policy, ad, shape.counters, self._now)
            for limit in limits:
                most = limit.ratio and limit.ratio.most
                if limit.invalid or (most and not 0 < grant.memory * CORE <= most * grant.cpu):
                    return False
            accounts = accounts_of(limits, line.owner)
        if accounts:
            charge = task_charge([pod_charge(grant, node)], shape.counters, line.size)
            if overrun := self._budget.overrun(accounts, charge):
                self.overrun = overrun
                return False
        return not harmless or harmless(occupant_for(line, grant, node))

    def _core_choices(self, node: Node) -> Iterator[tuple[int, bool]]:
        demand = self._shape.demand
        low, top = demand.cpu.low, min(demand.cpu.high, node.free(CPU))
        if demand.cpu.high == UNBOUNDED and not node.pods:
            yield top, True
        if demand.exclusive:
            return
        top = max(min([top, *(self._cores_left(account) for account in self._line.accounts)]), low)
        for cpu in dict.fromkeys((top, *range(top // CORE * CORE, low, -CORE), low)):
            yield cpu, False

    def _cores_left(self, account: Account) -> int:
        if CPU not in account.limit.most or account.limit.reads_grant:
            return UNBOUNDED
        return self._budget.left(account, CPU) // self._line.size

    def _with_most_memory(
        self, node: Node, cpu: int, exclusive: bool, harmless: Harmless | None
    ) -> Grant | None:
        demand = self._shape.demand
        low, high = demand.memory_span(cpu, node.free(MEMORY), exclusive)

        def refused(memory: int) -> bool:
            return not self.accepts(node, demand.grant(cpu, memory, exclusive), harmless)

        if not refused(high):
            return demand.grant(cpu, high, exclusive)
        if low == high or refused(low):
            return None
        sizes = range(low // MIB * MIB + MIB, high, MIB)
        accepted = bisect_left(sizes, True, key=refused)
        return demand.grant(cpu, sizes[accepted - 1] if accepted else low, exclusive)


def fits(line: Line, node: Node) -> bool:
    """Whether a pod of the line could start on a matching node in this state, limits aside."""
    shape = line.shape
    if not shape.has_room(node):
        return False
    if not all(test.compute(node, shape.ad, shape.cluster.now) for test in shape.changing_tests):
        return False
    return (
        not (shape.grant_tests or shape.demand.all_memory)
        or Granter(line, WHOLE_BUDGET).best(node) is not None
    )
