"""One form for every test and score of a node, so that all are memoised and vectorised alike."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from berth.core.ads import GRANT_ATTRIBUTES, Bound, Input, JobAd
from berth.core.nodes import Node


@dataclass(frozen=True, eq=False)
class Formula:
    """A number for a node and a job, or for a test a boolean."""

    identity: Hashable  # equal identities compute the same thing
    compute: Callable[[Node, JobAd, float], float]
    inputs: frozenset[Input]
    job_names: frozenset[str] = frozenset()
    timed: bool = False
    test: bool = False

    @cached_property
    def changing(self) -> bool:
        """Whether its result can change while the node and the policy stay the same."""
        return self.timed or any(each.changing for each in self.inputs)

    @cached_property
    def reads_grant(self) -> bool:
        return not GRANT_ATTRIBUTES.isdisjoint(self.job_names)


def formula_over(
    identity: Hashable,
    compute: Callable[[Node, JobAd, float], float],
    expressions: Iterable[Bound],
    node_rank: Formula | None = None,
    inputs: frozenset[Input] | None = None,
    *,
    test: bool = False,
) -> Formula:
    """A formula that reads what these expressions do, and what the node's rank does if they read that."""
    parts = list(expressions)
    borrowed = [node_rank] if node_rank and any(part.reads_rank for part in parts) else []
    own = frozenset().union(*(part.inputs for part in parts)) if inputs is None else inputs
    read: list[Bound | Formula] = [*parts, *borrowed]
    return Formula(
        (identity, *borrowed),
        compute,
        own.union(*(each.inputs for each in borrowed)),
        frozenset().union(*(each.job_names for each in read)),
        any(each.timed for each in read),
        test,
    )
