"""Makes a placement real: create the pods, check what admission made of them, and bind them.

Once admission has been seen to leave a template's pods as they were counted, the next are created on their
node, which saves a write. They are checked all the same.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterable

import orjson

from berth.api import pods as pod_specs
from berth.api.fields import Manifest
from berth.api.units import Amounts
from berth.controller import pod_builder, pod_writes
from berth.controller.context import Context
from berth.controller.reports import Reports
from berth.controller.runs import JobNotes, Pod, Run, annotation, is_rerunnable
from berth.controller.setbacks import Setback
from berth.controller.taints import Taints
from berth.core import marks
from berth.core.jobs import Attempt, Job
from berth.core.nodes import Node, Occupant
from berth.core.pod_rules import PodRules
from berth.core.volumes import SELECTED_NODE
from berth.kube.client import ApiError
from berth.kube.resources import JOBS, PODS, PVCS, SERVICES
from berth.kube.writer import Priority

FORM_TRUSTED_FOR = 10.0  # seconds since admission last treated such a pod as expected
UNSCHEDULABLE_PATIENCE = 15.0  # kube-scheduler says so in passing, while a pod's claims are being made
BIND_PATIENCE = 600.0  # for volumes to be provisioned
_TRIES = 5  # of one write, before the placement is given up
_MAX_FORMS = 10_000
_CLAIM_POLL = 1.0


class Launcher:
    def __init__(self, context: Context, reports: Reports, taints: Taints) -> None:
        self._context, self._reports, self._taints = context, reports, taints
        self._client, self._writer, self._cluster = context.client, context.writer, context.scheduler.cluster
        self._forms: dict[int, float] = {}

    async def launch(self, run: Run, notes: JobNotes) -> None:
        """Raises Setback, leaving each pod's `uid` and `bound` to say how far it got."""
        attempt = run.attempt
        try:
            if attempt.number > 1 and not attempt.job.plain:
                await self._reports.recorded(attempt.job)  # or a restart could forget the attempt before
                await self._check_job_exists(attempt.job)
            if attempt.grant.exclusive:
                await self._taints.applied(attempt.nodes)
            await (self._launch_plain(run) if attempt.job.plain else self._launch_own(run, notes))
        except ApiError as error:
            raise Setback(
                f"its pod was refused: {error.message}", invalid=error.status in (400, 403, 422)
            ) from None
        except orjson.JSONEncodeError as error:
            raise Setback(f"cannot be sent to the API server: {error}", invalid=True) from None

    async def _check_job_exists(self, job: Job) -> None:
        """The garbage collector may know before the watch does, and would take each new pod as it came."""
        found = await pod_writes.read(self._context, JOBS.path(job.namespace, job.name))
        if found is None or found["metadata"]["uid"] != job.uid or "deletionTimestamp" in found["metadata"]:
            raise Setback("its Job has been deleted")

    async def _launch_own(self, run: Run, notes: JobNotes) -> None:
        attempt, job = run.attempt, run.attempt.job
        assert job.submission is not None
        template = job.submission.spec.template
        if notes.form is None:
            notes.form = hash(
                (job.namespace, orjson.dumps([template, notes.added], option=orjson.OPT_SORT_KEYS))
            )
        if len(run.pods) > 1 and not notes.has_service:
            await self._create_service(attempt)
            notes.has_service = True
        annotations = notes.annotations | {
            pod_builder.LAUNCH_ANNOTATION: run.token,
            pod_builder.USER_ANNOTATION: attempt.owner.user,
        }
        plain_sailing = len(run.pods) == 1 and not (attempt.grant.exclusive or attempt.delegated)
        # A pod that is created on its node may have to be stopped, which only a rerunnable task survives.
        form = notes.form if plain_sailing and is_rerunnable(job) else None

        async def create(rank: int, pod: Pod) -> None:
            wanted = pod_builder.build_pod(attempt, rank, template, annotations)
            admitted = await self._create(pod, wanted, attempt.occupants[rank], form)
            self._check_admitted(pod, attempt.occupants[rank], wanted, admitted, notes)

        await _all(create(rank, pod) for rank, pod in enumerate(run.pods))
        if attempt.delegated:
            await self._await_delegate(run)
            return
        if attempt.grant.exclusive:
            # The watch is in order, so once it shows these pods it has shown any that beat the taint.
            await _until(run, lambda: all(pod.seen for pod in run.pods), BIND_PATIENCE)
        if not run.pods[0].bound:
            self._check(attempt, attempt.occupants)
            await _all(
                self._bind(pod, occupant) for pod, occupant in zip(run.pods, attempt.occupants, strict=True)
            )

    async def _launch_plain(self, run: Run) -> None:
        attempt, (pod,), (occupant,) = run.attempt, run.pods, run.attempt.occupants
        if attempt.walltime:
            patch = {
                "metadata": {"uid": pod.uid},
                "spec": {"activeDeadlineSeconds": math.ceil(attempt.walltime)},
            }
            await self._send(lambda: self._client.patch(pod.path, patch, metadata_only=True))
        if attempt.provision:
            await self._provision(run, occupant.node)
        if attempt.grant.exclusive:
            # As for a Job's pod, wait for the watch to pass the moment of the taint.
            pod.seen = False
            touch = {"metadata": {"uid": pod.uid, "annotations": {pod_builder.LAUNCH_ANNOTATION: run.token}}}
            await self._send(lambda: self._client.patch(pod.path, touch, metadata_only=True))
            await _until(run, lambda: pod.seen, BIND_PATIENCE)
        await self._bind(pod, occupant, marks.annotations_for(attempt, 0))

    def _send(self, request: Callable[[], Awaitable[Manifest]]) -> Awaitable[Manifest]:
        return self._writer.send(Priority.PLACE, request, _TRIES)

    async def _create(self, pod: Pod, wanted: Manifest, occupant: Occupant, form: int | None) -> Manifest:
        def request() -> Awaitable[Manifest]:
            # Decided only now, with the slot in hand, since much may have changed in the wait for it.
            if not pod.created_at:
                self._check(pod.run.attempt, [occupant])
                if form is not None and time.monotonic() < self._forms.get(form, 0):
                    wanted["spec"]["nodeName"] = occupant.node
            pod.created_at = time.monotonic()
            return self._client.post(PODS.path(pod.namespace), wanted)

        try:
            admitted = await self._send(request)
        except ApiError as error:
            # A conflict, or no reply, may hide this very request's success.
            found = await pod_writes.read(self._context, pod.path)
            if found is None or annotation(found, pod_builder.LAUNCH_ANNOTATION) != pod.run.token:
                raise Setback("an earlier pod of the same name is in its way") if found else error from None
            admitted = found
        pod.uid, pod.created_at = admitted["metadata"]["uid"], time.monotonic()
        pod.bound = pod.bound or bool(admitted["spec"].get("nodeName"))
        return admitted

    def _check_admitted(
        self, pod: Pod, occupant: Occupant, wanted: Manifest, admitted: Manifest, notes: JobNotes
    ) -> None:
        """A template is not a pod. What admission adds is learnt, and the task is placed again with it."""
        attempt, job, spec = pod.run.attempt, pod.run.attempt.job, admitted["spec"]
        assert job.submission is not None and notes.form is not None
        requests = pod_specs.requests_of(spec)
        known = job.submission.rules
        rules = known if attempt.delegated else PodRules.of(spec)
        # Every pod gains tolerations, which can only open nodes to it.
        same_rules = rules._replace(tolerations=known.tolerations) == known
        if spec.get("schedulingGates") or spec.get("nodeName", occupant.node) != occupant.node:
            raise Setback("admission gates its pod, or picks its node", invalid=True)
        if same_rules and all(amount <= occupant.amounts.get(name, 0) for name, amount in requests.items()):
            if len(self._forms) > _MAX_FORMS:
                self._forms.clear()
            self._forms[notes.form] = time.monotonic() + FORM_TRUSTED_FOR
            return
        self._forms.pop(notes.form, None)
        added = _excess(requests, pod_specs.requests_of(wanted["spec"]))
        notes.written = notes.written or job.submission
        notes.added = pod_specs.largest(notes.added, added)
        learnt = notes.written.as_admitted(notes.added, rules)
        if learnt != job.submission:
            job.submission, notes.learnt_at = learnt, time.time()
            notes.form = hash((notes.form, *added.items()))
            self._context.scheduler.rejudge(job)
        # A placement made with all that there is to learn would only go the same way again.
        raise Setback("admission keeps changing its pods" if attempt.started > notes.learnt_at else None)

    def _check(self, attempt: Attempt, occupants: Iterable[Occupant]) -> None:
        """Whether the placement still stands, given all that has been heard since it was made."""
        if attempt.stopping or attempt.job.submission is None:
            raise Setback
        for occupant in occupants:
            node = self._cluster.node(occupant.node)
            if node is None or is_crowded(node, occupant) or not attempt.job.submission.rules.allow(node):
                raise Setback

    async def _bind(self, pod: Pod, occupant: Occupant, annotations: dict[str, str] | None = None) -> None:
        metadata = {"name": pod.name, "uid": pod.uid, "annotations": annotations}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": occupant.node}}
        alone, tried = len(pod.run.pods) == 1, False

        def request() -> Awaitable[Manifest]:
            nonlocal tried
            if alone and not tried:
                self._check(pod.run.attempt, [occupant])
            tried = True
            return self._client.post(f"{pod.path}/binding", binding)

        try:
            await self._send(request)
        except ApiError as error:
            found = await pod_writes.read(self._context, pod.path)
            if not (
                found
                and found["metadata"]["uid"] == pod.uid
                and found["spec"].get("nodeName") == occupant.node
            ):
                raise Setback if error.status in (404, 409) else error from None
        pod.bound = True

    async def _create_service(self, attempt: Attempt) -> None:
        service = pod_builder.gang_service(attempt.job)
        try:
            await self._send(lambda: self._client.post(SERVICES.path(attempt.job.namespace), service))
        except ApiError as error:
            if error.status != 409:
                raise Setback(f"its gang's Service was refused: {error.message}") from None

    async def _await_delegate(self, run: Run) -> None:
        def refused() -> Pod | None:
            return next((pod for pod in run.pods if pod.unschedulable and not pod.bound), None)

        def bound() -> bool:
            return all(pod.bound for pod in run.pods)

        while not bound():
            await _until(run, lambda: bound() or refused() is not None, BIND_PATIENCE)
            with contextlib.suppress(Setback):
                await _until(run, lambda: refused() is None, UNSCHEDULABLE_PATIENCE)
            if (pod := refused()) and not run.attempt.stopping:
                node = run.attempt.occupants[run.pods.index(pod)].node
                raise Setback(f"kube-scheduler refused to bind it: {pod.unschedulable}", node=node)

    async def _provision(self, run: Run, node: str) -> None:
        """Do kube-scheduler's part for claims that wait for their first consumer."""
        patch = {"metadata": {"annotations": {SELECTED_NODE: node}}}
        deadline = time.monotonic() + BIND_PATIENCE
        for name in run.attempt.provision:
            path = PVCS.path(run.attempt.job.namespace, name)
            claim = await self._send(lambda path=path: self._client.patch(path, patch))  # type: ignore[misc]
            while claim.get("status", {}).get("phase") != "Bound":
                self._check(run.attempt, ())
                if annotation(claim, SELECTED_NODE) != node or time.monotonic() > deadline:
                    raise Setback(f"claim {name} could not be provisioned there", node=node)
                await asyncio.sleep(_CLAIM_POLL)
                claim = await pod_writes.read(self._context, path) or {"metadata": {}}


def is_crowded(node: Node, occupant: Occupant) -> bool:
    """Whether the node, with this occupant on it, breaks a promise that concerns the occupant."""
    room, used = node.host.room, node.used
    overcommitted = any(used.get(name, 0) > room.get(name, 0) for name in occupant.amounts)
    return overcommitted or (node.exclusives > 0 and node.pods > 1)


def _excess(amounts: Amounts, over: Amounts) -> Amounts:
    return {
        name: amount - over.get(name, 0) for name, amount in amounts.items() if amount > over.get(name, 0)
    }


async def _all(steps: Iterable[Awaitable[None]]) -> None:
    """Let every step end before raising, so that no write is in flight when a gang is rolled back."""
    first, *others = steps
    if not others:
        await first
        return
    for result in await asyncio.gather(first, *others, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _until(run: Run, holds: Callable[[], bool], patience: float) -> None:
    run.news = run.news or asyncio.Event()
    try:
        async with asyncio.timeout(patience):
            while not holds():
                if run.attempt.stopping or any(pod.ending and not pod.bound for pod in run.pods):
                    raise Setback
                run.news.clear()
                await run.news.wait()
    except TimeoutError:
        raise Setback("its pod was not bound in time") from None
