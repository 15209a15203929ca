"""Every metric. Labels are bounded by what admins define, and never name a job, a user or a node."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from berth.api.policies import POLICY_SPECS
from berth.api.units import CORE, CPU
from berth.core.demand import job_demand
from berth.core.jobs import Job, Outcome
from berth.core.scheduler import Scheduler

ERRORS = ("api", "launch", "kubelet", "start", "race", "status", "taint")
_WAIT_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)
_SHORT_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

Samples = dict[tuple[str, ...], float]


class Metrics(Collector):
    def __init__(self) -> None:
        self.scheduler: Scheduler | None = None  # while this replica leads
        self.registry = registry = CollectorRegistry()
        self.wait = Histogram(
            "berth_wait_seconds",
            "From a job's submission, or its last dependency's end, to a task's first placement.",
            ["queue"],
            buckets=_WAIT_BUCKETS,
            registry=registry,
        )
        self.placements = Counter(
            "berth_placements", "Attempts whose pods were all bound.", ["queue"], registry=registry
        )
        self.ended = Counter(
            "berth_attempts_ended", "Attempts that ended, by how.", ["outcome"], registry=registry
        )
        self.preemptions = Counter(
            "berth_preemptions",
            "Attempts evicted for a higher queue or a node reservation.",
            registry=registry,
        )
        self.cycle = Histogram(
            "berth_cycle_seconds", "One pass of the deciding loop.", buckets=_SHORT_BUCKETS, registry=registry
        )
        self.requests = Histogram(
            "berth_api_request_seconds",
            "Requests to the API server, by HTTP method.",
            ["verb"],
            buckets=_SHORT_BUCKETS,
            registry=registry,
        )
        self.errors = Counter(
            "berth_errors",
            "Faults, by kind: api (no reply, 429 or 5xx), launch (a pod was refused), "
            "kubelet (a bound pod was refused), start (an image or its configuration), "
            "race (lost to another scheduler), status, taint.",
            ["kind"],
            registry=registry,
        )
        for kind in ERRORS:
            self.errors.labels(kind)
        for outcome in Outcome:
            self.ended.labels(outcome.value)
        self._request_times: dict[str, Histogram] = {}
        registry.register(self)

    def observe_request(self, verb: str, status: int, seconds: float) -> None:
        if verb not in self._request_times:
            self._request_times[verb] = self.requests.labels(verb)
        self._request_times[verb].observe(seconds)
        if status in (0, 429) or status >= 500:
            self.errors.labels("api").inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("berth_leader", "1 on the replica that decides.", self.scheduler is not None)
        for name, (meaning, labels, read) in _GAUGES.items():
            family = GaugeMetricFamily(name, meaning, labels=labels)
            for values, value in read(self.scheduler).items() if self.scheduler else ():
                family.add_metric(values, value)
            yield family


def _in_base_units(resource: str, amount: float) -> float:
    return amount / CORE if resource == CPU else amount


def _per_queue(scheduler: Scheduler, *more: str) -> Samples:
    return {(queue, *more): 0 for queue in scheduler.backlog.policy.queues}


def _waiting(scheduler: Scheduler) -> Samples:
    def reason(job: Job) -> str:
        return "Suspended" if job.suspended else scheduler.reason(job) or "Throttled"

    waiting = Tally(_per_queue(scheduler, "Resources"))
    for job in scheduler.jobs.values():
        if job.batches and not job.state:
            waiting[job.latest.get("queue", ""), str(reason(job))] += job.waiting
    return dict(waiting)


def _running(scheduler: Scheduler) -> Samples:
    return _per_queue(scheduler) | {
        (queue,): count for queue, count in scheduler.running.by_queue.items() if count
    }


def _allocatable(scheduler: Scheduler) -> Samples:
    return {
        (name,): _in_base_units(name, room.sum(dtype=float)) for name, room in scheduler.cluster.room.items()
    }


def _allocated(scheduler: Scheduler) -> Samples:
    cluster = scheduler.cluster
    return {
        (name,): _in_base_units(name, (room - cluster.free[name]).sum(dtype=float))
        for name, room in cluster.room.items()
    }


def _idle(scheduler: Scheduler) -> Samples:
    cluster = scheduler.cluster
    held = sum(max(cluster.nodes[row].free(CPU), 0) for row in cluster.rows_of(scheduler.holds.by_node))
    exclusive = 0
    for node in (node for node in cluster.nodes if node.exclusives):
        for occupant in cluster.timeline(node.name):
            if occupant.exclusive and occupant.attempt and (submission := occupant.attempt.job.submission):
                asked = job_demand(submission.size, submission.spec.reservations, {}, exclusive=False).cpu.low
                exclusive += max(occupant.amounts.get(CPU, 0) - max(asked, CORE), 0)
    return {("held",): held / CORE, ("exclusive",): exclusive / CORE}


def _limit_max(scheduler: Scheduler) -> Samples:
    policy = scheduler.backlog.policy
    return {
        (limit.name, name): _in_base_units(name, most)
        for limit in (*policy.limits, *policy.counters.values())
        for name, most in limit.most.items()
    }


def _limit_used(scheduler: Scheduler) -> Samples:
    used: Samples = dict.fromkeys(_limit_max(scheduler), 0)
    for account, amounts in scheduler.running.ledger.used.items():
        for name, amount in amounts.items():
            key = account.limit.name, name
            used[key] = max(used.get(key, 0), _in_base_units(name, amount))
    return used


def _invalid(scheduler: Scheduler) -> Samples:
    invalid = Tally(kind for kind, _ in scheduler.backlog.policy.problems)
    return {(kind,): invalid[kind] for kind in POLICY_SPECS}


_GAUGES: dict[str, tuple[str, list[str], Callable[[Scheduler], Samples]]] = {
    "berth_waiting_tasks": (
        "Tasks that wait. Beside the diagnosis's reasons there are Suspended, and Throttled for maxParallel.",
        ["queue", "reason"],
        _waiting,
    ),
    "berth_running_tasks": ("Tasks that are placed and have not ended.", ["queue"], _running),
    "berth_allocatable": (
        "What nodes offer beyond their daemons, in cores, bytes or counts.",
        ["resource"],
        _allocatable,
    ),
    "berth_allocated": ("How much of that is taken, by any scheduler's pods.", ["resource"], _allocated),
    "berth_idle_cores": (
        "Cores free on held nodes (held), and granted to exclusive jobs beyond what they asked (exclusive).",
        ["cause"],
        _idle,
    ),
    "berth_limit_max": ("Each cap and counter of each JobLimit.", ["limit", "resource"], _limit_max),
    "berth_limit_used": (
        "Its use by the user, namespace or queue that has most.",
        ["limit", "resource"],
        _limit_used,
    ),
    "berth_holds": ("Waiting jobs that hold nodes.", [], lambda scheduler: {(): len(scheduler.holds.all)}),
    "berth_invalid_policies": ("Policy objects that are invalid, and fail closed.", ["kind"], _invalid),
}
