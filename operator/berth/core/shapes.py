"""What like jobs share: the tests that a node must pass, the keys that order nodes, and their results."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from berth.api.units import CPU, MEMORY
from berth.core.ads import Author, Bound, Input, JobAd, ad_key, bind, bind_clauses
from berth.core.cluster import NO_ROWS, Mask, Rows
from berth.core.demand import Demand
from berth.core.formulas import Formula, formula_over
from berth.core.nodes import Node
from berth.core.policy import Policy
from berth.core.request import Request, ad_with
from berth.core.terms import RowCache, Term, Terms
from berth.expressions import rank_of

_FEW_CHANGES = 12  # up to this many nodes, a look at each is quicker than NumPy over all

_CORES_LEFT = Input(lambda node: node.free(CPU) if node.pods else (*node.host.room.items(),), changing=True)
_MEMORY_LEFT = Input(lambda node: (node.free(MEMORY), bool(node.used.get(MEMORY))), changing=True)


class Test(NamedTuple):
    formula: Formula
    text: str = ""
    source: str | None = None  # the job, its template or its queue; None on the node's side
    clause: Bound | None = None


class Key(NamedTuple):
    """Higher is better."""

    name: str
    formula: Formula


def _own_expressions(request: Request) -> list[Bound]:
    spec = request.submission.spec
    return [bind(text, Author.JOB) for text in (spec.requirements, spec.rank) if text is not None]


def shape_key(request: Request, policy: Policy) -> Hashable:
    """Equal for jobs that no expression, and no rule about nodes, can tell apart."""
    own = _own_expressions(request)
    spec = request.submission.spec
    read = policy.job_names.union(*(each.job_names for each in own))
    return (
        *(request.owner.queue, spec.requirements, spec.rank, request.submission.rules),
        *(request.demand, *request.counters.items(), ad_key(request.ad, read)),
    )


class Shape:
    def __init__(
        self, request: Request, policy: Policy, terms: Terms, tests: list[Test] | None = None
    ) -> None:
        self._request = request
        self.policy, self.terms, self.cluster = policy, terms, terms.cluster
        self.queue, self.ad, self.rules = request.queue, request.ad, request.submission.rules
        self.demand, self.counters, self.limits = request.demand, request.counters, request.limits
        self.least = self.demand.least
        self.elastic = self.demand.elastic
        self.share = min((limit.share for limit in self.limits if limit.share), default=1.0)
        self.reservations = [
            each for each in policy.reservations if not each.admits(self.ad, self.cluster.now)
        ]
        self.own_expressions = _own_expressions(request)
        self.tests = _tests(request, policy) if tests is None else tests
        self.soft_taints = self.rules.soft_taints()
        self.keys = _keys(request, policy)
        self.scarce = [resource for resource in self.least.amounts if is_scarce(resource)]
        own = {name.lower() for name in request.submission.spec.attributes}
        self._bare_own_names = [
            reference
            for test in self.tests
            if test.source == "job" and test.clause
            for reference in test.clause.node_references
            if reference.scope is None and reference.name in own
        ]
        formulas = [test.formula for test in self.tests]
        # Where the grant depends on the node, what reads the grant is judged along with it.
        self.grant_tests = [each for each in formulas if self.elastic and each.reads_grant]
        self.changing_tests = [each for each in formulas if each.changing and each not in self.grant_tests]
        self._fixed_tests = [each for each in formulas if not each.changing and each not in self.grant_tests]
        self.timed = any(each.timed for each in formulas)
        self._terms: dict[tuple[Formula, bool], Term] = {}
        self._matching: Mask | None = None
        self._matched_at = -1
        self._full_at = -1
        self.caches: dict[Hashable, RowCache] = {}

    @property
    def grant_inputs(self) -> frozenset[Input]:
        """What a grant, and everything that judges it, reads of a node."""
        demand = self.demand
        room = (
            {_CORES_LEFT, _MEMORY_LEFT} if demand.all_memory or demand.memory_follows_cores else {_CORES_LEFT}
        )
        judges = (*self.grant_tests, *(key.formula for key in self.keys if key.formula.reads_grant))
        return frozenset(room).union(*(each.inputs for each in judges))

    def variant(self, demand: Demand | None = None, without: Test | None = None) -> "Shape":
        """This shape with one change, to see what that would do."""
        demand = demand or self.demand
        request = self._request._replace(demand=demand, ad=ad_with(self.ad, demand.least))
        return Shape(request, self.policy, self.terms, [test for test in self.tests if test is not without])

    def term(self, formula: Formula, *, when_empty: bool = False) -> Term:
        if (formula, when_empty) not in self._terms:
            self._terms[formula, when_empty] = self.terms.term(formula, self.ad, when_empty=when_empty)
        return self._terms[formula, when_empty]

    def ambiguity(self) -> str | None:
        """The complaint, if both the job and some node define a bare name in the requirements."""
        for reference in self._bare_own_names:
            if reference.name in self.cluster.attribute_names():
                name = reference.spelling
                return (
                    f"both the job and nodes define {name}; in the requirements write TARGET.{name} "
                    f"for the node's, or MY.{name} for the job's"
                )
        return None

    def matching(self) -> Mask | None:
        """The nodes, if any, that are big enough and pass every test that pods cannot change."""
        cluster = self.cluster
        if self._matched_at != cluster.host_changes.end:
            mask = cluster.with_room(self.least.amounts, np.ones(len(cluster.nodes), bool), when_empty=True)
            for formula in self._fixed_tests:
                if not mask.any():
                    break
                mask &= self.term(formula).values() > 0
            self._matching = mask if mask.any() and not self.ambiguity() else None
            self._matched_at = cluster.host_changes.end
        return self._matching

    def possible_rows(self) -> Rows:
        """The nodes that would take a pod if they were empty."""
        matching = self.matching()
        return NO_ROWS if matching is None else self._passing(matching.nonzero()[0], when_empty=True)

    def open_rows(self) -> Rows:
        """The nodes that would take a pod now."""
        cluster, matching = self.cluster, self.matching()
        if matching is None:
            return NO_ROWS
        freed = cluster.releases.since(self._full_at)
        if freed is not None and len(freed) <= _FEW_CHANGES and not self._has_room_on(freed, matching):
            self._full_at = cluster.releases.end
            return NO_ROWS
        among = matching & cluster.empty if self.demand.exclusive else matching
        rows = cluster.with_room(self.least.amounts, among).nonzero()[0]
        self._full_at = -1 if len(rows) else cluster.releases.end
        return self._passing(rows, when_empty=False)

    def has_room(self, node: Node) -> bool:
        return node.has_room(self.least.amounts) and not (self.demand.exclusive and node.pods)

    def _has_room_on(self, rows: list[int], matching: Mask) -> bool:
        return any(matching[row] and self.has_room(self.cluster.nodes[row]) for row in rows)

    def _passing(self, rows: Rows, *, when_empty: bool) -> Rows:
        for formula in self.changing_tests:
            if len(rows):
                rows = rows[self.term(formula, when_empty=when_empty).values(rows) > 0]
        return rows


def is_scarce(resource: str) -> bool:
    """An extended resource, such as a GPU."""
    return "/" in resource and "kubernetes.io/" not in resource


def _tests(request: Request, policy: Policy) -> list[Test]:
    def clauses(text: str | None, author: Author, source: str) -> list[Test]:
        return [
            Test(
                formula_over(("holds", each), each.holds, [each], policy.nodes.rank),
                each.expression.text,
                source,
                each,
            )
            for each in bind_clauses(text, author)
        ]

    rules = request.submission.rules
    return [
        *clauses(request.queue.requirements, Author.ADMIN, f"Queue {request.owner.queue}"),
        *(Test(formula, text, "template") for text, formula in rules.tests()),
        *clauses(request.submission.spec.requirements, Author.JOB, "job"),
        Test(rules.welcome()),
        *map(Test, policy.nodes.starts),
    ]


def _keys(request: Request, policy: Policy) -> list[Key]:
    submission, node_rank = request.submission, policy.nodes.rank
    formulas = {
        "queue's tier": _tier(request.queue.prefer, node_rank),
        "job's rank": _rank(submission.spec.rank, node_rank),
        "node's rank": node_rank,
        "node affinity": submission.rules.affinity(),
    }
    return [Key(name, formula) for name, formula in formulas.items() if formula]


def _tier(prefer: list[str], node_rank: Formula | None) -> Formula | None:
    tiers = [bind(text, Author.ADMIN) for text in prefer]

    def tier(node: Node, ad: JobAd, now: float) -> float:
        return -next((at for at, each in enumerate(tiers, 1) if each.holds(node, ad, now)), math.inf)

    return formula_over(("tier", *tiers), tier, tiers, node_rank) if tiers else None


def _rank(text: str | None, node_rank: Formula | None) -> Formula | None:
    if text is None:
        return None
    rank = bind(text, Author.JOB)
    return formula_over(
        ("rank", rank), lambda node, ad, now: rank_of(rank.value(node, ad, now)), [rank], node_rank
    )
