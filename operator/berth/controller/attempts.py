"""Follows each attempt from its launch to its recorded end.

An attempt ends only when none of its pods can still run. Its outcome goes into the Job's status, and only
then do its pods lose the finalizer that has kept them.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from berth.api.fields import Manifest
from berth.controller import endings, pod_builder, pod_writes
from berth.controller.context import Context
from berth.controller.launcher import Launcher, is_crowded
from berth.controller.remains import Remains
from berth.controller.reports import Reports
from berth.controller.runs import JobNotes, Pod, Run, annotation, is_rerunnable
from berth.controller.setbacks import Setback, Setbacks
from berth.core.jobs import Attempt, Ending, Job, Outcome
from berth.core.limits import Budget

LAST_WORD_PATIENCE = 30.0  # for the kubelet to say how a force-deleted pod ended


class Attempts:
    def __init__(self, context: Context, launcher: Launcher, reports: Reports) -> None:
        self.launching = 0
        self.deciding = False  # until then, no placement of this term's can be in a stray's way
        self._setbacks = Setbacks(context)
        self.notes = self._setbacks.notes
        self.remains = Remains(context)
        self.by_name: dict[tuple[str, str], Pod] = {}
        self.by_uid: dict[str, Pod] = {}
        self._context, self._launcher, self._reports = context, launcher, reports
        self._scheduler, self._spawn = context.scheduler, context.writer.spawn
        self._runs: dict[Attempt, Run] = {}
        self._strays: dict[tuple[str, int], set[Run]] = {}  # that are being stopped, by task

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

    def adopt(self, attempt: Attempt, pods: list[Manifest], size: int = 1) -> Run:
        """Count pods that were bound before this term, or by a write that was thought to have failed."""
        run = Run(attempt, launching=False, whole=len(pods) >= size)
        for manifest in pods:
            name, uid = manifest["metadata"]["name"], manifest["metadata"]["uid"]
            run.pods.append(Pod(run, name, uid, seen=True, bound=True, started=endings.has_started(manifest)))
            self._scheduler.remove_pod(uid)
        self._track(run)
        if attempt.job.deleted:
            self._strays.setdefault(run.task, set()).add(run)
        self._scheduler.adopt(attempt)
        self._context.news.set()
        return run

    def catch_up(self, run: Run, pods: list[Manifest]) -> None:
        """Act on how an adopted attempt's pods stand."""
        if not run.whole:
            self._halt(run, Ending(Outcome.NOT_STARTED, "could not start (only part of its gang was bound)"))
        # Members that were stopped because another failed must not hide that failure.
        pairs = sorted(
            zip(run.pods, pods, strict=True), key=lambda pair: "deletionTimestamp" in pair[1]["metadata"]
        )
        for pod, manifest in pairs:
            self.observe(pod, manifest)

    def give_way(self, run: Run) -> None:
        """Stop an adopted attempt that has come so late that what it needs is taken."""
        attempt, job = run.attempt, run.attempt.job
        if run.over or attempt.stopping or not self.deciding:
            return
        budget, most = (
            Budget(self._scheduler.running.ledger),
            job.submission and job.submission.spec.max_parallel,
        )
        left = (budget.left(each, name) for each in attempt.accounts or () for name in each.limit.most)
        nodes = ((self._scheduler.cluster.node(each.node), each) for each in attempt.occupants)
        crowded = any(node and is_crowded(node, occupant) for node, occupant in nodes)
        if crowded or min(left, default=0) < 0 or (most and len(job.running) > most):
            self._context.metrics.errors.labels("race").inc()
            if job.plain:
                self._reports.disrupted(job, "LostRace: a delayed bind has taken room that was given away")
            else:
                self._halt(
                    run, Ending(Outcome.NOT_STARTED, "was placed by a delayed write, in room since taken")
                )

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
            pod.started = True
            self._setbacks.started(run.attempt.job, node)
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
        self._setbacks.forget_node(name)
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
            if attempt.job.plain or pod.run.started:
                self._reports.disrupted(
                    attempt.job, f"LostRace: another scheduler's pod is crowding it on {name}"
                )
                break
            self._halt(
                pod.run, Ending(Outcome.NOT_STARTED, "lost a race for its room to another scheduler", name)
            )

    def find_intruders(self) -> None:
        """Those that came while nobody was watching."""
        for name in {name for attempt in self._runs if attempt.grant.exclusive for name in attempt.nodes}:
            if (node := self._scheduler.cluster.node(name)) and node.pods > 1:
                self.repair(name)

    # An attempt's steps

    async def _launch(self, run: Run) -> None:
        attempt, metrics = run.attempt, self._context.metrics
        try:
            if run.task in self._strays:  # or two attempts would be live
                raise Setback("a pod of an earlier attempt is still stopping")
            await self._launcher.launch(
                run, self.notes[attempt.job] if not attempt.job.deleted else JobNotes()
            )
        except Setback as setback:
            self._setbacks.pause(attempt.job, setback)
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
        while run.after_launch:
            run.after_launch.pop()()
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
        if any(pod.bound for pod in run.pods) and not attempt.job.plain:
            detail = f"could not start ({setback.message or 'its placement no longer stood'})"
            self._scheduler.stop(attempt, Ending(Outcome.NOT_STARTED, detail))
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
        if ending.outcome is Outcome.NOT_STARTED and run.may_have_run and not is_rerunnable(job):
            ending = ending._replace(outcome=Outcome.EVICTED)
        run.over = True
        del self._runs[attempt]
        if run in self._strays.get(run.task, ()):
            self._strays[run.task].remove(run)
            if not self._strays[run.task]:
                del self._strays[run.task]
        self._scheduler.finish(attempt, ending, time.time())
        self._context.rush.count(len(run.pods))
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
                stays = pod.bound and not pod.deleting
                self.remains.release(pod.path, pod.uid, awaited=not stays)
                if stays:
                    self.remains.keep(job.namespace, job.name, job.uid, pod.path, pod.uid)
        self._untrack(run)

    def _end(self, pod: Pod, ending: Ending) -> None:
        pod.ending = ending
        if pod.timer:
            pod.timer.cancel()
        if ending.outcome is Outcome.NOT_STARTED and ending.node and not pod.deleting:
            self._setbacks.rest(ending.node)
        if ending.outcome is not Outcome.SUCCEEDED:
            self._halt(pod.run, ending)  # a gang fails as one
        self._advance(pod.run)

    def _halt(self, run: Run, ending: Ending) -> None:
        self._scheduler.stop(run.attempt, ending)
        self._context.news.set()

    def _lost(self, pod: Pod, detail: str) -> Ending:
        return Ending(Outcome.EVICTED, detail, pod.run.attempt.occupants[pod.run.pods.index(pod)].node)

    def _abandon(self, pod: Pod) -> None:
        """No kubelet will report on a pod whose node is gone. The watch then shows how it stood."""
        if pod.uid and not pod.run.attempt.job.plain:
            self._spawn(pod_writes.delete(self._context, pod.path, pod.uid, force=True))
        if pod.forced:
            self._end(pod, self._lost(pod, "lost its node"))

    # A pod's news

    def _on_deleting(self, pod: Pod, node: str | None, *, forced: bool) -> None:
        attempt = pod.run.attempt
        if not node:
            self._end(pod, Ending(Outcome.NOT_STARTED, "had its pod deleted before it was bound"))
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
                pod,
                self._context.options.start_patience,
                partial(self._give_up_start, pod, trouble, job.generation),
            )

    def _give_up_start(self, pod: Pod, trouble: str, generation: int | None) -> None:
        """Free the node for a while, rather than keep it for a pod that may never run."""
        pod.timer = None
        if not pod.started:
            self._halt(pod.run, Ending(Outcome.NOT_STARTED, f"could not start ({trouble})"))
            if pod.run.attempt.job.generation == generation:  # an edit may have mended it
                pause = Setback(f"its container cannot start: {trouble}", invalid=True)
                self._setbacks.pause(pod.run.attempt.job, pause, self._context.options.start_patience)

    def _set_timer(self, pod: Pod, seconds: float, action: Callable[[], None]) -> None:
        if pod.timer:
            pod.timer.cancel()
        pod.timer = self._context.later(seconds, action)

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
        run.pods = []  # leave no cycle
