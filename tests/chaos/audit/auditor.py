"""Replays a history that ends at rest, and lists every promise that it breaks."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple

from tests.chaos.audit import placements, records
from tests.chaos.audit.facts import ENDED, Job, Pod, World
from tests.chaos.audit.placements import EXCLUSIVE_TAINT

# A repair is due within this many seconds in which Berth placed something, so that an outage does not count.
# One hung request takes 30.
PATIENCE = 40
HOT_SECONDS = 10
HOT_WRITES = 150  # to one object
HOT_PODS = 15  # made for one task, or for one member of its gang

_DEDICATED_TAINT = "berth.dev/dedicated"


class Violation(NamedTuple):
    check: str
    revision: int
    message: str

    def __str__(self):
        return f"{self.check} at revision {self.revision}: {self.message}"


class Verdict(NamedTuple):
    violations: list
    seen: Counter  # what the history held, which shows that the checks had something to judge


def audit(writes):
    auditor = _Auditor()
    for write in writes:
        auditor.judge(write)
    return auditor.conclude()


class _Auditor:
    def __init__(self):
        self._world = World()
        self._violations = []
        self._seen = Counter()
        self._revision = 0
        self._working_seconds = self._last_working_second = 0
        self._repairs = {}  # (check, subject): (when it is due, whether it is still needed, message)
        self._recent = defaultdict(deque)

    def judge(self, write):
        world, self._revision = self._world, write.revision
        job_before, pod_before = world.named.get(write.key), world.pods.get(write.key)
        status = job_before.status if job_before and not job_before.gone else {}
        was_finalized = pod_before is not None and pod_before.finalized
        taints = world.taints.get(write.key, ())
        subject = world.apply(write)
        if isinstance(subject, Pod):
            self._on_pod(subject, was_finalized)
        elif isinstance(subject, Job) and not subject.gone and subject.status != status:
            world.write_off()
            for rule in records.RULES:
                self._flag_all(rule.__name__, subject.key, rule(world, subject, status))
        elif write.kind == "Node" and write.value and EXCLUSIVE_TAINT in taints:
            self._on_tainted_node(write.key)
        if write.kind in ("Job", "Node", "Pod"):
            self._count_writes((write.kind, write.key), HOT_WRITES)

    def conclude(self):
        self._check_repairs(at_rest=True)
        self._flag_all("left_over", "at rest", self._left_over())
        for job in self._world.jobs.values():
            if not job.gone and job.state not in ENDED:
                self._flag("end_state", f"{job.key} never ended: {job.status.get('message')}")
            attempts = [each for task in job.tasks.values() for each in task.values()]
            self._seen.update(
                {
                    "jobs": 1,
                    "tasks finished": len(job.finished),
                    "attempts": len(attempts),
                    "attempts that failed by themselves": sum(each.failed_by_itself for each in attempts),
                    "attempts cut short": sum(
                        not (each.succeeded or each.failed_by_itself) for each in attempts
                    ),
                    "gangs bound in part": sum(not each.whole for each in attempts),
                }
            )
        return Verdict(self._violations, self._seen)

    def _on_pod(self, pod, was_finalized):
        if pod.job and pod.created_revision == self._revision:
            rank = pod.annotations["berth.dev/member"]
            self._count_writes((pod.job.key, "task", pod.index, "rank", rank), HOT_PODS, pod.job)
        if pod.bound_revision == self._revision:
            self._world.write_off()
            if pod.ours:
                self._on_placement(pod)
            if self._is_crowded(pod.node):
                self._seen["races"] += 1
                self._expect("race", pod.node, lambda: self._is_crowded(pod.node), "is crowded, unreported")
        if (attempt := pod.attempt) is None:
            return
        if self._is_broken(attempt):
            self._expect("gang", attempt, lambda: self._is_broken(attempt), "runs without all its members")
        if (
            was_finalized
            and not pod.finalized
            and not (pod.job.gone or pod.late or records.is_recorded(attempt))
        ):
            self._flag("outcome_lost", f"{pod.key} was let go before its Job recorded its outcome")

    def _on_placement(self, pod):
        world = self._world
        self._seen["placements"] += 1
        if pod.late:
            # An earlier leader's write cannot always be stopped. Then it must be undone.
            def conflicts():
                broken = (any(rule(world, pod, world.live)) for rule in placements.RULES)
                return pod.job and pod.live and not pod.deleting and any(broken)

            self._seen["late writes"] += 1
            self._expect("late_write", pod.key, conflicts, "was placed by an earlier leader, and conflicts")
            return
        live = [each for each in world.live if not each.late]
        for rule in placements.RULES:
            self._flag_all(rule.__name__, pod.key, rule(world, pod, live))
        if int(world.now) != self._last_working_second:
            self._last_working_second = int(world.now)
            self._working_seconds += 1
            self._check_repairs()

    def _on_tainted_node(self, name):
        self._world.write_off()
        for pod in self._world.on(name) if EXCLUSIVE_TAINT not in self._world.taints[name] else ():
            if pod.exclusive and not pod.late:
                self._flag("exclusive", f"{name} lost its taint under {pod.key}")

    def _is_crowded(self, node):
        """Whether a pod of Berth's lacks its room or solitude, and Berth has neither acted nor said so."""
        world = self._world
        pods, machine = [pod for pod in world.on(node) if not pod.deleting], world.machines[node].latest
        ours = [pod for pod in pods if pod.ours]
        if not (ours and machine) or any(map(self._is_reported, ours)):
            return False
        used = sum((pod.requests for pod in pods), Counter())
        waiting = any(not pod.started for pod in pods)  # a node that shrinks under running pods is no race
        shared = any(pod.exclusive for pod in ours) and sum(not pod.daemon for pod in pods) > 1
        return shared or (waiting and bool(used - machine.allocatable))

    def _is_reported(self, pod):
        in_status = pod.job and pod.job.status.get("disruption", "").startswith("LostRace")
        return in_status or (pod.job or pod).key in self._world.reported

    def _is_broken(self, attempt):
        lacking = not attempt.whole or any(not pod.live and pod.phase != "Succeeded" for pod in attempt.pods)
        return lacking and any(pod.live and not pod.deleting for pod in attempt.pods)

    def _expect(self, check, subject, is_needed, message):
        self._repairs.setdefault((check, subject), (self._working_seconds + PATIENCE, is_needed, message))

    def _check_repairs(self, at_rest=False):
        for (check, subject), (due, is_needed, message) in list(self._repairs.items()):
            needed = is_needed()
            if needed and (at_rest or self._working_seconds > due):
                self._flag(check, f"{subject} {message}")
            elif needed:
                continue
            del self._repairs[check, subject]

    def _count_writes(self, subject, most, job=None):
        times = self._recent[subject, job]  # a Job made again under its name has other tasks
        times.append(self._world.now)
        while times[0] < self._world.now - HOT_SECONDS:
            times.popleft()
        if len(times) > most:
            self._flag("hot_loop", f"{subject} was written {len(times)} times in {HOT_SECONDS} s")
            times.clear()

    def _left_over(self):
        world = self._world
        for node, taints in world.taints.items():
            labels = world.machines[node].latest.labels
            dedicated = any(
                policy.get("dedicated") and policy["nodeSelector"]["matchLabels"].items() <= labels.items()
                for policy in world.policies.values()
            )
            ours = {key for key in taints if "berth" in key}
            if ours != ({_DEDICATED_TAINT} if dedicated else set()):
                yield f"{node} has the taints {sorted(ours)}"
        for hold in world.holds:
            yield f"job {hold['job']} holds {hold['nodes']}"
        for pod in world.pods.values():
            if pod.finalized:
                yield f"{pod.key} has its finalizer"
            elif pod.ours and pod.phase not in ("Succeeded", "Failed"):
                yield f"{pod.key} is {pod.phase}"
            elif pod.job and pod.job.gone:
                yield f"{pod.key} has outlived its Job"

    def _flag_all(self, check, subject, messages):
        for message in messages:
            self._flag(check, f"{subject}: {message}")

    def _flag(self, check, message):
        self._violations.append(Violation(check, self._revision, message))
