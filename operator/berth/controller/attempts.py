"""Follows each attempt from its launch to its recorded end.

An attempt ends only when none of its pods can still run. Its outcome goes into the Job's status, and only
then do its pods lose the finalizer that has kept them.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from berth.api.fields import Manifest
from berth.api.status import Reason
from berth.controller import endings, pod_builder, pod_writes
from berth.controller.context import Context, backoff
from berth.controller.launcher import Launcher, Setback, is_crowded
from berth.controller.reports import Reports
from berth.controller.runs import JobNotes, Pod, Run, annotation
from berth.core.demand import Refused
from berth.core.jobs import Attempt, Ending, Job, Outcome
from berth.kube.resources import PODS

LAST_WORD_PATIENCE = 30.0  # for the kubelet to say how a force-deleted pod ended
MAX_PAUSE = 60.0  # of a job whose pods are refused
MAX_REST = 300.0  # of a node whose kubelet refuses pods
RULED_OUT_FOR = 300.0  # a node on which kube-scheduler would not bind a job's pod


class Attempts:
    def __init__(self, context: Context, launcher: Launcher, reports: Reports) -> None:
        self.launching = 0
        self.notes: defaultdict[Job, JobNotes] = defaultdict(JobNotes)
        self.by_name: dict[tuple[str, str], Pod] = {}
        self.by_uid: dict[str, Pod] = {}
        self._context, self._launcher, self._reports = context, launcher, reports
        self._scheduler, self._spawn = context.scheduler, context.writer.spawn
        self._runs: dict[Attempt, Run] = {}
        self._kept: WeakKeyDictionary[Job, deque[tuple[str, str]]] = WeakKeyDictionary()
        self._refusals: dict[str, int] = {}  # in a row, by node

    # From the deciding loop

    def start(self, attempt: Attempt) -> None:
        job, run = attempt.job, Run(attempt)
        if job.plain:
            run.pods = [Pod(run, job.name, job.uid, seen=True)]
        else:
            run.pods = [
                Pod(run, pod_builder.pod_name(attempt, rank)) for rank in range(len(attempt.occupants))
            ]
        self._track(run)
        self.launching += 1
        self._spawn(self._launch(run))

    def adopt(self, attempt: Attempt, members: list[Manifest], size: int = 1) -> None:
        """Take over pods that were bound before this term, or by a write that was thought to have failed."""
        run = Run(attempt, launching=False, whole=len(members) >= size)
        run.pods = [
            Pod(run, each["metadata"]["name"], each["metadata"]["uid"], bound=True) for each in members
        ]
        self._track(run)
        self._scheduler.adopt(attempt)
        if not run.whole:
            for pod, manifest in zip(run.pods, members, strict=True):
                pod.started = endings.has_started(manifest)
            self._halt(run, self._not_started(run, "could not start (only part of its gang was bound)"))
        # Members that were stopped because another failed must not hide that failure.
        for pod, manifest in sorted(
            zip(run.pods, members, strict=True), key=lambda pair: "deletionTimestamp" in pair[1]["metadata"]
        ):
            self.observe(pod, manifest)

    def stop(self, attempt: Attempt) -> None:
        if run := self._runs.get(attempt):
            self._advance(run)

    # From the watches

    def owner_of(self, manifest: Manifest) -> Pod | None:
        metadata = manifest["metadata"]
        if pod := self.by_uid.get(metadata["uid"]):
            return pod
        pod = self.by_name.get((metadata["namespace"], metadata["name"]))
        if pod is None or annotation(manifest, pod_builder.LAUNCH_ANNOTATION) != pod.run.token:
            return None
        pod.uid = metadata["uid"]
        self.by_uid[metadata["uid"]] = pod
        return pod

    def observe(self, pod: Pod, manifest: Manifest) -> None:
        run, metadata, node = pod.run, manifest["metadata"], manifest["spec"].get("nodeName")
        pod.seen = (
            not run.launching
            or not run.attempt.job.plain
            or annotation(manifest, pod_builder.LAUNCH_ANNOTATION) == run.token
        )
        pod.bound = pod.bound or bool(node)
        if run.over or pod.ending:
            return
        if not pod.started and endings.has_started(manifest):
            self._on_started(pod, node)
        if ending := endings.ending_of(manifest, told_to_stop=pod.deleting):
            self._end(pod, ending)
            return
        if "deletionTimestamp" in metadata:
            self._on_deleting(pod, node, forced=not metadata.get("deletionGracePeriodSeconds"))
        elif not pod.started:
            self._on_pending(pod, manifest)
        if node and not run.launching and node not in self._scheduler.cluster.facts and not pod.ending:
            self._abandon(pod)
        if run.news:
            run.news.set()

    def vanished(self, pod: Pod) -> None:
        if not pod.ending and not pod.run.over:
            self._end(pod, self._lost(pod, "had its pod removed"))

    def relisted(self, started: float) -> None:
        """A pod that came and went while the watch was down was never reported at all."""
        for pod in list(self.by_name.values()):
            if pod.uid and not pod.seen and not pod.run.attempt.job.plain and pod.created_at < started:
                self.vanished(pod)

    def node_removed(self, name: str) -> None:
        self._refusals.pop(name, None)
        for pod in self._pods_on(name):
            if pod.bound and not pod.ending:
                self._abandon(pod)

    def repair(self, name: str) -> None:
        """Give way where another scheduler, or the node itself, has taken room that Berth had counted on."""
        for pod in reversed(self._pods_on(name)):
            attempt, node = pod.run.attempt, self._scheduler.cluster.node(name)
            if node is None or pod.run.launching or pod.ending or attempt.stopping:
                continue
            leaving = [
                each
                for each in self._scheduler.cluster.timeline(name)
                if each.attempt and each.attempt.stopping
            ]
            if not is_crowded(node.minus(*leaving), attempt.occupants[pod.run.pods.index(pod)]):
                continue
            self._context.metrics.errors.labels("race").inc()
            if attempt.job.plain or any(each.started for each in pod.run.pods):
                self._reports.disrupted(
                    attempt.job, f"LostRace: another scheduler's pod is crowding it on {name}"
                )
                break
            self._halt(
                pod.run, Ending(Outcome.NOT_STARTED, "lost a race for its room to another scheduler", name)
            )

    def keep(self, job: Job, name: str, uid: str) -> None:
        """Leave an ended pod for its logs, and delete the oldest beyond the number kept."""
        kept = self._kept.setdefault(job, deque())
        kept.append((name, uid))
        if len(kept) > self._context.options.keep_pods:
            name, uid = kept.popleft()
            self._spawn(pod_writes.delete(self._context, PODS.path(job.namespace, name), uid))

    # An attempt's steps

    async def _launch(self, run: Run) -> None:
        attempt, metrics = run.attempt, self._context.metrics
        try:
            await self._launcher.launch(
                run, self.notes[attempt.job] if not attempt.job.deleted else JobNotes()
            )
        except Setback as setback:
            self._set_back(attempt.job, setback)
            await self._roll_back(run, setback)
        else:
            metrics.placements.labels(attempt.owner.queue).inc()
            if attempt.number == 1:
                metrics.wait.labels(attempt.owner.queue).observe(
                    max(attempt.started - attempt.job.ready_at, 0)
                )
            self._reports.placed(attempt)
        finally:
            run.launching = False
            self.launching -= 1
        if run.over:
            return
        for pod, occupant in zip(run.pods, attempt.occupants, strict=True):
            if pod.uid:
                self.by_uid[pod.uid] = pod
            node = self._scheduler.cluster.node(occupant.node)
            if node is None and not pod.ending:
                self._abandon(pod)
            elif node and is_crowded(node, occupant):
                self.repair(occupant.node)
        self._advance(run)

    async def _roll_back(self, run: Run, setback: Setback) -> None:
        attempt = run.attempt

        async def undo(pod: Pod) -> None:
            if pod.uid and not pod.bound and not attempt.job.plain:
                pod.bound = await pod_writes.discard(self._context, pod.path, pod.uid) is not None

        await asyncio.gather(*map(undo, run.pods))
        if any(pod.bound for pod in run.pods):
            detail = f"could not start ({setback.message or 'its placement no longer stood'})"
            self._scheduler.stop(attempt, self._not_started(run, detail))
            for pod in run.pods:
                pod.ending = pod.ending or (None if pod.bound else attempt.stopping)
        else:
            self._untrack(run)
            self._scheduler.withdraw(attempt, time.time())
        self._context.news.set()

    def _advance(self, run: Run) -> None:
        """Do whatever is due: stop the pods of an attempt that must stop, and finish one whose pods have."""
        attempt = run.attempt
        if run.news:
            run.news.set()
        if run.launching or run.over:
            return
        live = [pod for pod in run.pods if not pod.ending]
        for pod in live if attempt.stopping else ():
            if pod.uid and not pod.deleting:
                pod.deleting = True
                self._spawn(pod_writes.delete(self._context, pod.path, pod.uid))
        if not live:
            self._finish(run)

    def _finish(self, run: Run) -> None:
        attempt, job, metrics = run.attempt, run.attempt.job, self._context.metrics
        succeeded = run.whole and all(
            pod.ending and pod.ending.outcome is Outcome.SUCCEEDED for pod in run.pods
        )
        ending = Ending(Outcome.SUCCEEDED) if succeeded else attempt.stopping
        assert ending is not None
        run.over = True
        del self._runs[attempt]
        self._scheduler.finish(attempt, ending, time.time())
        metrics.ended.labels(ending.outcome.value).inc()
        metrics.preemptions.inc(ending.outcome is Outcome.PREEMPTED)
        self._context.news.set()
        if job.plain:
            self._untrack(run)
            self._scheduler.remove_job(job.uid)
            self.forget(job)
        else:
            self._spawn(self._release(run))

    async def _release(self, run: Run) -> None:
        job = run.attempt.job
        await self._reports.recorded(job)
        for pod in run.pods:
            if pod.uid:
                await pod_writes.release(self._context, pod.path, pod.uid)
                if pod.bound and not pod.deleting and not job.deleted:
                    self.keep(job, pod.name, pod.uid)
        self._untrack(run)

    def _end(self, pod: Pod, ending: Ending) -> None:
        pod.ending = ending
        if pod.timer:
            pod.timer.cancel()
        if ending.outcome is Outcome.NOT_STARTED and ending.node and not pod.deleting:
            self._rest(ending.node)
            ending = self._not_started(pod.run, ending.detail, ending.node)
        if ending.outcome is not Outcome.SUCCEEDED:
            self._halt(pod.run, ending)  # a gang fails as one
        self._advance(pod.run)

    def _halt(self, run: Run, ending: Ending) -> None:
        self._scheduler.stop(run.attempt, ending)
        self._context.news.set()

    def _not_started(self, run: Run, detail: str, node: str | None = None) -> Ending:
        """If other members of its gang have begun, the attempt has run after all."""
        submission = run.attempt.job.submission
        harmless = not any(pod.started for pod in run.pods) or (submission and submission.spec.rerunnable)
        return Ending(Outcome.NOT_STARTED if harmless else Outcome.EVICTED, detail, node)

    def _lost(self, pod: Pod, detail: str) -> Ending:
        return Ending(Outcome.EVICTED, detail, pod.run.attempt.occupants[pod.run.pods.index(pod)].node)

    def _abandon(self, pod: Pod) -> None:
        """No kubelet will report on a pod whose node is gone. The watch then shows how it stood."""
        if pod.uid and not pod.run.attempt.job.plain:
            self._spawn(pod_writes.delete(self._context, pod.path, pod.uid, force=True))
        if pod.forced:
            self._end(pod, self._lost(pod, "lost its node"))

    # A pod's news

    def _on_started(self, pod: Pod, node: str) -> None:
        pod.started = True
        self._refusals.pop(node, None)
        if notes := self.notes.get(pod.run.attempt.job):
            notes.setbacks = 0

    def _on_deleting(self, pod: Pod, node: str | None, *, forced: bool) -> None:
        attempt = pod.run.attempt
        if not node:
            self._end(pod, self._not_started(pod.run, "had its pod deleted before it was bound"))
            return
        if not pod.deleting and not attempt.stopping:
            self._reports.disrupted(attempt.job, f"Evicted: pod {pod.name} is being deleted from {node}")
        pod.deleting = True
        if forced and not pod.forced:
            pod.forced = True
            self._set_timer(pod, LAST_WORD_PATIENCE, partial(self.vanished, pod))

    def _on_pending(self, pod: Pod, manifest: Manifest) -> None:
        job, conditions = pod.run.attempt.job, (manifest.get("status") or {}).get("conditions") or ()
        refusals = (each.get("message", "") for each in conditions if each.get("reason") == "Unschedulable")
        pod.unschedulable = next(refusals, None)
        if not job.plain and not pod.timer and (trouble := endings.start_trouble(manifest)):
            self._context.metrics.errors.labels("start").inc()
            self._reports.disrupted(job, f"NotStarted: pod {pod.name}: {trouble}")
            self._set_timer(
                pod, self._context.options.start_patience, partial(self._give_up_start, pod, trouble)
            )

    def _give_up_start(self, pod: Pod, trouble: str) -> None:
        """Free the node for a while, rather than keep it for a pod that may never run."""
        pod.timer = None
        if not pod.started:
            self._halt(pod.run, self._not_started(pod.run, f"could not start ({trouble})"))
            pause = Setback(f"its container cannot start: {trouble}", invalid=True)
            self._set_back(pod.run.attempt.job, pause, self._context.options.start_patience)

    def _set_timer(self, pod: Pod, seconds: float, action: Callable[[], None]) -> None:
        if pod.timer:
            pod.timer.cancel()
        pod.timer = self._context.later(seconds, action)

    # Backing off

    def _set_back(self, job: Job, setback: Setback, unit: float = 1) -> None:
        """Keep a job back for a time that doubles, so that no refusal becomes a hot loop."""
        if setback.message is None or job.deleted:
            return
        self._context.metrics.errors.labels("launch").inc()
        if setback.node:
            self._scheduler.rule_out(job, setback.node, setback.message, time.time() + RULED_OUT_FOR)
            return
        if job.obstacle:
            return
        notes = self.notes[job]
        notes.setbacks += 1
        reason = (
            Reason.LIMIT
            if "exceeded quota" in setback.message
            else Reason.INVALID
            if setback.invalid
            else Reason.RESOURCES
        )
        field = "spec.template: " if reason is Reason.INVALID and not job.plain else ""
        job.obstacle = obstacle = Refused(reason, field + setback.message)
        self._scheduler.rejudge(job)
        self._context.later(unit * backoff(notes.setbacks, MAX_PAUSE), partial(self._lift, job, obstacle))

    def _lift(self, job: Job, obstacle: Refused) -> None:
        if job.obstacle is obstacle:
            job.obstacle = None
            self._scheduler.rejudge(job)
            self._context.news.set()

    def _rest(self, node: str) -> None:
        """A kubelet that refuses one pod would refuse the next, and so eat a whole queue."""
        self._context.metrics.errors.labels("kubelet").inc()
        self._refusals[node] = self._refusals.get(node, 0) + 1
        self._scheduler.cluster.set_resting(node, True)
        self._context.later(backoff(self._refusals[node], MAX_REST), partial(self._wake_node, node))

    def _wake_node(self, node: str) -> None:
        self._scheduler.cluster.set_resting(node, False)
        self._context.news.set()

    # Indexes

    def forget(self, job: Job) -> None:
        """Its spec has changed, or it is gone."""
        self.notes.pop(job, None)
        job.obstacle = None

    def _pods_on(self, node: str) -> list[Pod]:
        occupants = self._scheduler.cluster.occupants.get(node, ())
        ours = [(each, self._runs[each.attempt]) for each in occupants if each.attempt in self._runs]
        return [run.pods[run.attempt.occupants.index(occupant)] for occupant, run in ours]

    def _track(self, run: Run) -> None:
        self._runs[run.attempt] = run
        for pod in run.pods:
            self.by_name[pod.namespace, pod.name] = pod
            if pod.uid:
                self.by_uid[pod.uid] = pod

    def _untrack(self, run: Run) -> None:
        run.over = True
        self._runs.pop(run.attempt, None)
        for pod in run.pods:
            if self.by_name.get((pod.namespace, pod.name)) is pod:
                del self.by_name[pod.namespace, pod.name]
            if pod.uid and self.by_uid.get(pod.uid) is pod:
                del self.by_uid[pod.uid]
