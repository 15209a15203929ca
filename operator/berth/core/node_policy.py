"""NodePolicies, merged into each node's side of the match.

However many policies there are, a decision sees a handful of formulas: each stands for one kind of clause,
and looks up the clauses of the node in hand.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from berth.api.units import Amounts
from berth.core.ads import Author, Bound, Input, JobAd, bind, bind_clauses, key_of
from berth.core.formulas import Formula, formula_over
from berth.core.nodes import Node, NodeFacts
from berth.core.selectors import Selector, SelectorIndex, selects
from berth.expressions import Value, rank_of, to_value


@dataclass(eq=False)
class NodePolicy:
    name: str
    selector: Selector
    start: str | None = None
    rank: str | None = None
    attributes: dict[str, object] = field(default_factory=dict)
    consumables: Amounts = field(default_factory=dict)
    dedicated: bool = False
    invalid: bool = False


class NodeSide:
    """The policies that select a node. Nodes with the same policies share one."""

    def __init__(self, policies: Sequence[NodePolicy]) -> None:
        self.policies = policies
        self.dedicated = any(policy.dedicated for policy in policies)
        self.broken = next((policy.name for policy in policies if policy.invalid), None)
        # Where two give one name, the policy that sorts last wins.
        self.attributes: dict[str, Value] = {
            name.lower(): to_value(value) for policy in policies for name, value in policy.attributes.items()
        }
        self.consumables = {
            name: amount for policy in policies for name, amount in policy.consumables.items()
        }
        self.starts = [clause for policy in policies for clause in bind_clauses(policy.start, Author.NODE)]
        self.ranks = [bind(policy.rank, Author.NODE_RANK) for policy in policies if policy.rank is not None]

    def refusal(self, node: Node, ad: JobAd, now: float) -> str | None:
        """The first clause of a start policy that the job fails."""
        for policy in self.policies:
            for clause in bind_clauses(policy.start, Author.NODE):
                if not clause.holds(node, ad, now):
                    return f"NodePolicy {policy.name} starts only {clause.expression.text[:200]}"
        return None

    def rank(self, node: Node, ad: JobAd, now: float) -> float:
        total = sum(rank_of(rank.value(node, ad, now)) for rank in self.ranks)
        return max(-sys.float_info.max, min(float(total), sys.float_info.max))


class NodePolicies:
    def __init__(self, policies: Iterable[NodePolicy]) -> None:
        self._policies = sorted(policies, key=lambda policy: policy.name)
        self._sides: dict[tuple[int, ...], NodeSide] = {}
        self._index: SelectorIndex[int] = SelectorIndex()
        for at, policy in enumerate(self._policies):
            self._index.add(policy.selector, at)
        everything = NodeSide(self._policies)
        self.declared = [name for policy in self._policies for name in policy.attributes]
        self.rank = _rank_formula(everything.ranks) if everything.ranks else None
        kinds: dict[tuple[bool, bool], set[Bound]] = {}
        for clause in everything.starts:
            alone = formula_over(None, clause.holds, [clause], self.rank)
            kinds.setdefault((alone.changing, alone.reads_grant), set()).add(clause)
        self.starts = [_start_formula(clauses, self.rank) for clauses in kinds.values()]

    def side_of(self, facts: NodeFacts) -> NodeSide:
        likely = sorted(self._index.likely(facts.labels))
        chosen = tuple(at for at in likely if selects(self._policies[at].selector, facts.labels))
        if chosen not in self._sides:
            self._sides[chosen] = NodeSide([self._policies[at] for at in chosen])
        return self._sides[chosen]


def _own_expressions_input(
    everyone: Iterable[Bound], own: Callable[[NodeSide], list[Bound]]
) -> frozenset[Input]:
    """Tells nodes apart by their own expressions and what those read, not by what other nodes' read."""
    known: dict[NodeSide, tuple[int, Callable[[Node], Hashable]]] = {}
    groups: dict[tuple[Bound, ...], int] = {}

    def key(node: Node) -> Hashable:
        side = node.host.side
        if side not in known:
            parts = tuple(own(side))
            inputs = sorted({each for part in parts for each in part.inputs}, key=id)
            known[side] = groups.setdefault(parts, len(groups)), key_of(inputs)
        group, read = known[side]
        return group, read(node)

    return frozenset({Input(key, changing=any(each.changing for part in everyone for each in part.inputs))})


def _rank_formula(ranks: list[Bound]) -> Formula:
    inputs = _own_expressions_input(ranks, lambda side: side.ranks)
    return formula_over(inputs, lambda node, ad, now: node.host.side.rank(node, ad, now), ranks, None, inputs)


def _start_formula(clauses: set[Bound], node_rank: Formula | None) -> Formula:
    texts = {clause.expression.text for clause in clauses}

    @cache
    def own(side: NodeSide) -> list[Bound]:
        return [clause for clause in side.starts if clause.expression.text in texts]

    def starts(node: Node, ad: JobAd, now: float) -> float:
        return all(clause.holds(node, ad, now) for clause in own(node.host.side))

    inputs = _own_expressions_input(clauses, own)
    return formula_over(inputs, starts, clauses, node_rank, inputs, test=True)
