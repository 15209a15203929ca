"""What like jobs share: the tests that a node must pass, the keys that order nodes, and their results."""

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from berth.api import names
from berth.api.units import CPU, MEMORY
from berth.caches import passing_cache
from berth.core.ads import Author, Bound, Input, JobAd, ad_key, bind, bind_clauses, few_inputs, judge_job
from berth.core.cluster import NO_ROWS, Mask, Rows
from berth.core.demand import Demand
from berth.core.effort import Effort
from berth.core.formulas import Formula, formula_over
from berth.core.nodes import Node
from berth.core.pod_rules import PodRules, any_of
from berth.core.policy import Policy
from berth.core.request import Request, Submission, ad_with
from berth.core.terms import Term, Terms
from berth.expressions import is_true, rank_of

if TYPE_CHECKING:
    from berth.core.grants import Offer
    from berth.core.ranking import Criterion

_FEW_CHANGES = 12  # up to this many nodes, a look at each is quicker than NumPy over all
_MANY_TESTS = 16  # beyond this, even results that are known count as effort
_STEPS_TO_LOOK_UP = 30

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


def shape_key(request: Request, policy: Policy) -> Hashable:
    """Equal for jobs that no expression, and no rule about nodes, can tell apart."""
    submission = request.submission
    spec = submission.spec
    own = (bind(text, Author.JOB).job_names for text in (spec.requirements, spec.rank) if text is not None)
    read = policy.job_names.intersection(request.ad).union(*own)
    return (
        *(request.owner.queue, spec.requirements, spec.rank, submission.rules, submission.situation),
        *(request.demand, *request.counters.items(), ad_key(request.ad, read), _as_a_pod(submission)),
    )


def _as_a_pod(submission: Submission) -> Hashable:
    """What the job's rules about other pods, and its claims, read of it."""
    if not (submission.rules.pod_terms or submission.rules.claims):
        return None
    terms = submission.identity().resolve(submission.rules.pod_terms)
    keys = {each.key for term in terms for each in term.selector}
    labels = frozenset(item for item in submission.labels.items() if item[0] in keys)
    return submission.namespace, labels, submission.name if names.JOB_LABEL in keys else None


class Shape:
    # There may be one for each of 100,000 waiting jobs.
    __slots__ = (
        *("__weakref__", "_request", "policy", "terms", "cluster", "queue", "ad", "rules", "demand"),
        *("limits", "submission", "situation", "gated", "least", "elastic", "share", "reservations", "tests"),
        *("keys", "own_expressions", "scarce", "_bare_own_names", "grant_tests", "changing_tests", "timed"),
        *("_fixed_tests", "_terms", "_mask", "_matching", "_matched_at", "_layout", "_full_at", "offers"),
        *("_grant_inputs", "criteria", "counters"),
    )

    def __init__(
        self, request: Request, policy: Policy, terms: Terms, tests: list[Test] | None = None
    ) -> None:
        self._request = request
        self.policy, self.terms, self.cluster = policy, terms, terms.cluster
        self.queue, self.ad, self.rules = request.queue, request.ad, request.submission.rules
        self.demand, self.counters, self.limits = request.demand, request.counters, request.limits
        self.submission, self.situation = request.submission, request.submission.situation
        self.gated = bool(
            self.rules.pod_terms or self.situation.storage.one_at_a_time or self.situation.closed
        )
        self.least = self.demand.least
        self.elastic = self.demand.elastic
        self.share = min((limit.share for limit in self.limits if limit.share), default=1.0)
        self.reservations = [
            each for each in policy.reservations if not each.admits(self.ad, self.cluster.now)
        ]
        self.tests = _tests(request, policy, self.cluster.effort) if tests is None else tests
        self.keys = _keys(request, policy, self.cluster.effort)
        rank = request.submission.spec.rank
        self.own_expressions = [test.clause for test in self.tests if test.clause and test.source == "job"]
        self.own_expressions += [bind(rank, Author.JOB)] if rank is not None else []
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
        others = [each for each in formulas if not (self.elastic and each.reads_grant)]
        self.changing_tests = [each for each in others if each.changing]
        self._fixed_tests = [each for each in others if not each.changing]
        self.timed = any(each.timed for each in formulas)
        self._terms: dict[tuple[Formula, bool], Term] = {}
        self._mask: Mask | None = None  # None where no node passes
        self._matching: Mask | None = None
        self._matched_at = self._layout = self._full_at = -1
        self._grant_inputs: frozenset[Input] | None = None
        self.offers: dict[Hashable, dict[Node, Offer]] = {}  # by what the limits leave
        self.criteria: tuple[Hashable, list[Criterion]] | None = None

    @property
    def costly(self) -> bool:
        """Whether what must be judged again as pods come and go is too slow to judge on others' turns."""
        slow = self.cluster.effort.costly
        again = {*self.changing_tests, *self.grant_tests}
        if len(again) > _MANY_TESTS:
            return True
        return bool(slow) and any(test.clause in slow for test in self.tests if test.formula in again)

    @property
    def grant_inputs(self) -> frozenset[Input]:
        """What a grant, and everything that judges it, reads of a node."""
        if self._grant_inputs is None:
            room = {_CORES_LEFT}
            if self.demand.all_memory or self.demand.memory_follows_cores:
                room.add(_MEMORY_LEFT)
            judges = (*self.grant_tests, *(key.formula for key in self.keys if key.formula.reads_grant))
            self._grant_inputs = few_inputs(room.union(*(each.inputs for each in judges)))
        return self._grant_inputs

    def variant(self, demand: Demand | None = None, without: Test | None = None) -> "Shape":
        """This shape with one change, to see what that would do."""
        demand = demand or self.demand
        request = self._request._replace(demand=demand, ad=ad_with(self.ad, demand.least))
        return Shape(request, self.policy, self.terms, [test for test in self.tests if test is not without])

    def term(self, formula: Formula, *, when_empty: bool = False) -> Term:
        if (formula, when_empty) not in self._terms:
            self._terms[formula, when_empty] = self.terms.term(formula, self.ad, when_empty=when_empty)
        return self._terms[formula, when_empty]

    def release(self) -> None:
        """A shape that no node matches keeps no results, since there may be very many such."""
        if self._matching is None:
            self._terms.clear()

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
        if self.policy.superseded:
            return None
        if self._matched_at != self.cluster.changed_hosts.end:
            self._mask = self._match()
            self._matching = None if self._mask is None or self.ambiguity() else self._mask
            self._matched_at, self._layout = self.cluster.changed_hosts.end, self.cluster.layout
            self.release()
        return self._matching

    def _match(self) -> Mask | None:
        """Looks only at the nodes that have changed, where it can."""
        cluster = self.cluster
        changed = cluster.changed_hosts.since(self._matched_at)
        doubtful = np.zeros(len(cluster.nodes), bool)
        if changed is None or (self._mask is not None and self._layout != cluster.layout):
            doubtful[:], mask = True, np.zeros_like(doubtful)
        else:
            doubtful[cluster.rows_of(changed)] = True
            mask = np.zeros_like(doubtful) if self._mask is None else self._mask & ~doubtful
        rows = cluster.with_room(self.least.amounts, doubtful, when_empty=True).nonzero()[0]
        mask[self._passing(self._fixed_tests, rows)] = True
        return self.terms.shared_mask(mask) if mask.any() else None

    def possible_rows(self) -> Rows:
        """The nodes that would take a pod if they were empty."""
        matching = self.matching()
        return (
            NO_ROWS
            if matching is None
            else self._passing(self.changing_tests, matching.nonzero()[0], when_empty=True)
        )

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
        return self._passing(self.changing_tests, rows)

    def has_room(self, node: Node) -> bool:
        return node.has_room(self.least.amounts) and not (self.demand.exclusive and node.pods)

    def fits_any(self, rows: list[int]) -> bool:
        """Short of what it would be granted there. A costly shape is not put to the test."""
        if self._matching is None or self.costly:
            return False
        nodes, now = self.cluster.nodes, self.cluster.now
        roomy = (nodes[row] for row in rows if self._matching[row] and self.has_room(nodes[row]))
        return any(all(test.compute(node, self.ad, now) for test in self.changing_tests) for node in roomy)

    def _has_room_on(self, rows: list[int], matching: Mask) -> bool:
        return any(matching[row] and self.has_room(self.cluster.nodes[row]) for row in rows)

    def _passing(self, tests: list[Formula], rows: Rows, *, when_empty: bool = False) -> Rows:
        if len(tests) > _MANY_TESTS:
            self.cluster.effort.step(len(tests) * (_STEPS_TO_LOOK_UP + min(len(rows), 5000) // 32))
        for formula in tests:
            if len(rows):
                rows = rows.compress(self.term(formula, when_empty=when_empty).values(rows))
        return rows


def is_scarce(resource: str) -> bool:
    """An extended resource, such as a GPU."""
    return "/" in resource and "kubernetes.io/" not in resource


def _tests(request: Request, policy: Policy, effort: Effort) -> list[Test]:
    submission, queue, node_rank = request.submission, f"Queue {request.owner.queue}", policy.nodes.rank
    of_template, welcome, _ = _pod_formulas(submission.rules)
    return [
        *(
            _admin_test(each, queue, node_rank)
            for each in bind_clauses(request.queue.requirements, Author.ADMIN)
        ),
        *_accepts_test(request.queue.accepts if request.demand.elastic else None, queue),
        *of_template,
        *(Test(any_of(terms), text, "template") for text, terms in submission.situation.storage.reach),
        *(
            _own_test(each, node_rank, effort)
            for each in bind_clauses(submission.spec.requirements, Author.JOB)
        ),
        welcome,
        *map(Test, policy.nodes.starts),
    ]


def _keys(request: Request, policy: Policy, effort: Effort) -> list[Key]:
    submission, node_rank = request.submission, policy.nodes.rank
    rank, prefer = submission.spec.rank, tuple(request.queue.prefer)
    formulas = {
        "queue's tier": _tier(prefer, node_rank) if prefer else None,
        "job's rank": _rank(bind(rank, Author.JOB), node_rank, effort) if rank is not None else None,
        "node's rank": node_rank,
        "node affinity": _pod_formulas(submission.rules)[2],
    }
    return [Key(name, formula) for name, formula in formulas.items() if formula]


# Most shapes are new mixtures of the same few parts, so the parts are made once.


@lru_cache(maxsize=256)
def _pod_formulas(rules: PodRules) -> tuple[list[Test], Test, Formula | None]:
    tests = [Test(formula, text, "template") for text, formula in rules.tests()]
    return tests, Test(rules.welcome()), rules.affinity()


@lru_cache(maxsize=256)
def _admin_test(clause: Bound, source: str, node_rank: Formula | None) -> Test:
    formula = formula_over(("holds", clause), clause.holds, [clause], node_rank, test=True)
    return Test(formula, clause.expression.text, source, clause)


def _accepts_test(text: str | None, source: str) -> list[Test]:
    """An open range is no way round what a queue accepts."""
    if text is None:
        return []
    read = bind(text, Author.ADMIN).job_names
    formula = Formula(
        ("accepts", text), lambda _, ad, now: is_true(judge_job(text, ad, now)), frozenset(), read, test=True
    )
    return [Test(formula, text, source)] if formula.reads_grant else []


@passing_cache(1024)
def _own_test(clause: Bound, node_rank: Formula | None, effort: Effort) -> Test:
    def holds(node: Node, ad: JobAd, now: float) -> bool:
        return is_true(effort.evaluate(clause, node, ad, now))

    formula = formula_over(("holds", clause), holds, [clause], node_rank, test=True)
    return Test(formula, clause.expression.text, "job", clause)


@lru_cache(maxsize=256)
def _tier(prefer: tuple[str, ...], node_rank: Formula | None) -> Formula:
    tiers = [bind(text, Author.ADMIN) for text in prefer]

    def tier(node: Node, ad: JobAd, now: float) -> float:
        return -next((at for at, each in enumerate(tiers, 1) if each.holds(node, ad, now)), math.inf)

    return formula_over(("tier", *tiers), tier, tiers, node_rank)


@passing_cache(1024)
def _rank(rank: Bound, node_rank: Formula | None, effort: Effort) -> Formula:
    return formula_over(
        ("rank", rank), lambda node, ad, now: rank_of(effort.evaluate(rank, node, ad, now)), [rank], node_rank
    )
