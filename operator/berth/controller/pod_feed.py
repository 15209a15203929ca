"""Sorts every pod event: one of an attempt, a plain pod to place, a stray of some Job's, or someone else's.

Rebuilding after a restart is no special case: every pod of a Job's is a stray until it is adopted.
"""

import time
from collections.abc import Hashable
from functools import partial

from berth.api import names
from berth.api.fields import Manifest
from berth.controller.attempts import Attempts
from berth.controller.context import Context
from berth.controller.reports import Reports
from berth.controller.runs import Run
from berth.controller.strays import Strays, has_finalizer
from berth.core import marks
from berth.core.intake import PLAIN_POD_FIELDS
from berth.core.pod_rules import has_ended


class PodFeed:
    def __init__(self, context: Context, attempts: Attempts, reports: Reports) -> None:
        self._context, self._attempts, self._reports = context, attempts, reports
        self._scheduler = context.scheduler
        self._strays = Strays(context, attempts, reports, self.on_change)
        self._listed = False
        self._put_off: dict[str, Manifest] = {}  # until a launch has shown whose they are
        self._plain: dict[str, Hashable] = {}  # what was last read of each plain pod that waits

    def on_change(self, pod: Manifest) -> None:
        uid = pod["metadata"]["uid"]
        self._put_off.pop(uid, None)
        if own := self._attempts.owner_of(pod):
            self._attempts.observe(own, pod)
            if own.run.attempt.job.plain and not own.bound:
                self._on_plain(pod)
            elif own.run.attempt.job.plain and own.run.launching:
                self._again_after(own.run, pod)  # the bind may have been someone else's
                if pod["spec"].get("nodeName") not in own.run.attempt.nodes:
                    self._count(uid, pod)
        elif member := marks.member_of(pod):
            self._on_stray(pod, member)
        elif pod["spec"].get("schedulerName") == names.SCHEDULER_NAME and not has_finalizer(pod):
            self._on_plain(pod)
        else:
            self._count(uid, pod)
            self._strays.release(pod)  # if its Job was deleted, and told to leave its pods

    def on_delete(self, uid: str, last: Manifest | None) -> None:
        if own := self._attempts.by_uid.get(uid):
            if last:
                self._attempts.observe(own, last)
            self._attempts.vanished(own)
        if last:
            self._attempts.remains.forget(last)
        self._put_off.pop(uid, None)
        self._scheduler.remove_pod(uid)
        self._drop_plain(uid)
        self._context.news.set()

    def on_listed(self, started: float) -> None:
        if not self._listed:
            self._listed = True
            self._strays.listed()
            self._attempts.find_intruders()
        self._attempts.relisted(started)

    async def settled(self) -> None:
        """Until no bind of an earlier leader's can still land."""
        await self._strays.settled()
        self._attempts.deciding = True

    def _count(self, uid: str, pod: Manifest) -> None:
        cluster = self._scheduler.cluster
        before = cluster.changes.end
        occupant = self._scheduler.set_pod(uid, pod, time.time())
        if cluster.changes.end != before or (occupant and occupant.daemon):
            self._context.news.set()
            if occupant and self._listed:
                self._attempts.repair(occupant.node)

    def _on_plain(self, pod: Manifest) -> None:
        metadata, spec, uid = pod["metadata"], pod["spec"], pod["metadata"]["uid"]
        if spec.get("nodeName") and not has_ended(pod) and marks.mark_of(pod):
            job = self._scheduler.set_job(pod | {"kind": "Pod"}, time.time())
            if attempt := marks.attempt_of(job, [pod], time.time()):
                run = self._attempts.adopt(attempt, [pod])
                self._attempts.catch_up(run, [pod])
                self._attempts.give_way(run)
                return
        if (
            spec.get("nodeName")
            or spec.get("schedulingGates")
            or "deletionTimestamp" in metadata
            or has_ended(pod)
        ):
            self._drop_plain(uid)
            self._count(uid, pod)
            return
        annotations = metadata.get("annotations") or {}
        read = (
            metadata.get("generation"),
            *(metadata.get("labels") or {}).items(),
            *(annotations.get(names.PREFIX + field) for field in PLAIN_POD_FIELDS),
        )
        if self._plain.get(uid) != read:
            self._plain[uid] = read
            self._scheduler.set_job(pod | {"kind": "Pod"}, time.time())
            self._context.news.set()
        self._reports.seen(self._scheduler.jobs[uid], pod)

    def _drop_plain(self, uid: str) -> None:
        self._plain.pop(uid, None)
        if job := self._scheduler.jobs.get(uid):
            self._scheduler.remove_job(uid)
            self._attempts.forget(job)

    def _on_stray(self, pod: Manifest, member: marks.Member) -> None:
        namesake = self._attempts.by_name.get((pod["metadata"]["namespace"], pod["metadata"]["name"]))
        if namesake and namesake.run.launching and pod["spec"].get("nodeName"):
            # It has the name that this launch needs. The launch will give way, and then it can be adopted.
            self._count(pod["metadata"]["uid"], pod)
            self._again_after(namesake.run, pod)
        else:
            self._strays.found(pod, member)

    def _again_after(self, run: Run, pod: Manifest) -> None:
        self._put_off[pod["metadata"]["uid"]] = pod
        run.after_launch.append(partial(self._take_up, pod["metadata"]["uid"]))

    def _take_up(self, uid: str) -> None:
        if pod := self._put_off.get(uid):
            self.on_change(pod)
