"""What Berth's policy says of a pod that another scheduler places.

Room, taints, affinity and volumes are that scheduler's to judge, so the pod is read without them.
"""

import numpy as np

from berth.api import names
from berth.api.fields import InvalidError, Manifest
from berth.api.status import Reason
from berth.core import intake
from berth.core.ads import Input
from berth.core.cluster import Numbers, Rows
from berth.core.demand import Refused
from berth.core.formulas import Formula
from berth.core.request import resolve
from berth.core.scheduler import Scheduler

TOP_SCORE = 10
_READ = ("containers", "initContainers", "overhead", "resources", "activeDeadlineSeconds")
_POLICY_KEYS = ("queue's tier", "job's rank", "node's rank")
_CRITICAL = ("system-cluster-critical", "system-node-critical")
_MAX_TEXT = 200

_POLICIES = Input(lambda node: node.host.side)
_SOUND = Formula(
    "sound policy", lambda node, *_: not node.host.side.broken, frozenset({_POLICIES}), test=True
)
_SHARED = Formula(
    "not taken",
    lambda node, *_: not node.exclusives,
    frozenset({Input(lambda node: bool(node.exclusives), changing=True)}),
    test=True,
)


def is_exempt(pod: Manifest) -> bool:
    """The cluster's own pods, which no batch policy may lock out, and those that Berth has placed already."""
    metadata = pod["metadata"]
    return (
        metadata.get("namespace") == "kube-system"
        or pod["spec"].get("priorityClassName") in _CRITICAL
        or any(owner.get("kind") == "DaemonSet" for owner in metadata.get("ownerReferences") or ())
        or names.PLACEMENT_ANNOTATION in (metadata.get("annotations") or ())
    )


class ForeignPod:
    """Raises Refused if no node may have it, and Deferred if its own expressions cost too much for now."""

    def __init__(self, scheduler: Scheduler, pod: Manifest, now: float) -> None:
        scheduler.schedule(now)  # with no jobs, this only brings nodes and policies up to date
        spec = {field: pod["spec"][field] for field in _READ if field in pod["spec"]}
        spec["containers"] = [each | {"ports": None} for each in spec["containers"]]
        try:
            submission = intake.submission_of({"kind": "Pod", "metadata": pod["metadata"], "spec": spec})
        except InvalidError as error:
            raise Refused(Reason.INVALID, str(error)) from None
        if submission.spec.exclusive:  # only whoever binds a pod can keep the next one away
            needs = f"{names.PREFIX}exclusive needs schedulerName: {names.SCHEDULER_NAME}"
            raise Refused(Reason.UNSUPPORTED, needs)
        request = resolve(submission, scheduler.backlog.policy, now)
        self._shape, self._cluster = scheduler.backlog.line_key(request).shape, scheduler.cluster
        self._deadline = spec.get("activeDeadlineSeconds")  # nobody would enforce any other walltime
        if ambiguity := self._shape.ambiguity():
            raise Refused(Reason.AMBIGUOUS, ambiguity)
        self._cluster.effort.renew()
        self._cluster.effort.begin(submission.user, self._shape.own_expressions)

    def refusals(self, rows: Rows) -> dict[int, str]:
        """The first thing that keeps it off each of these nodes, where something does."""
        shape, cluster = self._shape, self._cluster
        found: dict[int, str] = {}

        def failing(formula: Formula) -> list[int]:
            nonlocal rows
            passes = shape.term(formula).values(rows)
            failed, rows = rows[~passes], rows[passes]
            return [int(row) for row in failed.tolist()]

        for test in shape.tests:
            if test.clause:
                origin = "" if test.source == "job" else f" (from the {test.source})"
                words = f"does not satisfy {' '.join(test.text[:_MAX_TEXT].split())}{origin}"
                found |= dict.fromkeys(failing(test.formula), words)
        for row in failing(_SOUND):
            found[row] = f"NodePolicy {cluster.nodes[row].host.side.broken} is invalid"
        for start in shape.policy.nodes.starts:
            found |= self._start_refusals(failing(start))
        found |= dict.fromkeys(failing(_SHARED), "an exclusive job has the node")
        for reservation in shape.reservations:
            if reservation.blocks(cluster.now, self._deadline):
                kept = reservation.nodes(cluster)[rows]
                found |= dict.fromkeys(
                    rows[kept].tolist(), f"NodeReservation {reservation.name} keeps the node"
                )
                rows = rows[~kept]
        return found

    def _start_refusals(self, rows: list[int]) -> dict[int, str]:
        """Worded once for each class of like nodes."""
        if not rows:
            return {}
        shape = self._shape
        inputs = frozenset({_POLICIES}).union(*(start.inputs for start in shape.policy.nodes.starts))
        classes = shape.terms.classes(inputs)
        numbers = classes.of_rows()[rows].tolist()
        examples = {number: classes.examples[number] for number in numbers}
        words = {
            number: node.host.side.refusal(node, shape.ad, self._cluster.now) or "a start policy refuses it"
            for number, node in examples.items()
        }
        return {row: words[number] for row, number in zip(rows, numbers, strict=True)}

    def scores(self, rows: Rows) -> list[int]:
        """TOP_SCORE for the best nodes, and one less for each step down, to 0. All 0 if they are alike."""
        keys = [key for key in self._shape.keys if key.name in _POLICY_KEYS]
        if not keys or not len(rows):
            return [0] * len(rows)
        columns: list[Numbers] = [self._shape.term(key.formula).values(rows) for key in keys]
        order = np.lexsort([-column for column in reversed(columns)])
        ranked = np.array(columns)[:, order]
        steps = np.concatenate([[0], (ranked[:, 1:] != ranked[:, :-1]).any(axis=0).cumsum()])
        scores = np.zeros(len(rows), int)
        scores[order] = np.maximum(TOP_SCORE - steps, 0) if steps[-1] else 0
        return [int(score) for score in scores.tolist()]
