"""Counts an attempt against its nodes, its limits and its user, from its placement to its end."""

from collections import Counter

from berth.api.units import CPU, shared
from berth.core.ads import JobAd
from berth.core.ageing import Ageing
from berth.core.cluster import UNKNOWN_RUNTIME, Cluster
from berth.core.jobs import Attempt
from berth.core.limits import Ledger, accounts_of, task_charge
from berth.core.outlook import Outlook
from berth.core.policy import Policy
from berth.core.request import ad_with, base_ad, limits_for
from berth.core.usage import Usage


class Running:
    def __init__(self, cluster: Cluster) -> None:
        self.attempts: dict[Attempt, None] = {}
        self.ledger = Ledger()
        self.usage = Usage()
        self.ageing = Ageing()
        self.outlook = Outlook(cluster)
        self.by_queue: Counter[str] = Counter()
        self._preemptible: Counter[int] = Counter()  # by queue priority
        self._cluster = cluster
        self._policy = Policy({})

    def preemptible_levels(self) -> list[int]:
        """The priorities of the queues whose running attempts may be evicted."""
        return [level for level, count in self._preemptible.items() if count]

    def add(self, attempt: Attempt) -> None:
        for occupant in attempt.occupants:
            occupant.attempt, occupant.started = attempt, attempt.started
            occupant.ends = attempt.started + (attempt.walltime or UNKNOWN_RUNTIME)
            occupant.ends_for_certain = attempt.walltime is not None
            self._cluster.add(occupant)
        if not attempt.charge:
            pods = [occupant.amounts for occupant in attempt.occupants]
            attempt.charge = shared(task_charge(pods, attempt.counters))
        self.attempts[attempt] = None
        self.by_queue[attempt.owner.queue] += 1
        self.usage.add(attempt.owner.user, attempt.charge.get(CPU, 0), attempt.started)
        attempt.peers = self.ageing.peers_of(attempt.job)
        attempt.peers.running += 1
        self.ageing.start(attempt.charge.get(CPU, 0))
        self._apply_policy(attempt)

    def remove(self, attempt: Attempt, now: float) -> None:
        for occupant in attempt.occupants:
            self._cluster.remove(occupant)
            occupant.attempt = None  # leave no cycle
        del self.attempts[attempt]
        self.by_queue[attempt.owner.queue] -= 1
        self.usage.add(attempt.owner.user, -attempt.charge.get(CPU, 0), now)
        for peers in filter(None, (attempt.peers, attempt.seniors)):
            peers.end(now)
        self.ageing.end(attempt.charge.get(CPU, 0), now)
        self.ledger.add(attempt.accounts or (), attempt.charge, -1)
        self._preemptible[attempt.priority] -= attempt.preemptible

    def set_policy(self, policy: Policy) -> None:
        """A new limit counts the work that already runs."""
        self._policy, self.ledger, self._preemptible = policy, Ledger(), Counter()
        for attempt in self.attempts:
            attempt.accounts = None
            self._apply_policy(attempt)
        self.outlook = Outlook(self._cluster)

    def _apply_policy(self, attempt: Attempt) -> None:
        policy = self._policy
        if attempt.accounts is None:
            limits = (
                limits_for(policy, ad_of(attempt), attempt.counters, self._cluster.now)
                if policy.limits
                else []
            )
            attempt.accounts = accounts_of(limits, attempt.owner)
        self.ledger.add(attempt.accounts, attempt.charge)
        queue = policy.queues.get(attempt.owner.queue)
        attempt.priority, attempt.preemptible = (queue.priority, queue.preemptible) if queue else (0, False)
        self._preemptible[attempt.priority] += attempt.preemptible


def ad_of(attempt: Attempt) -> JobAd:
    """The job as policy sees it, with the amounts granted."""
    submission, owner = attempt.job.submission, attempt.owner
    known: JobAd = {
        "user": owner.user,
        "owner": owner.user,
        "namespace": owner.namespace,
        "queue": owner.queue,
    }
    return ad_with(
        base_ad(submission, attempt.number, owner.queue, attempt.walltime) if submission else known,
        attempt.grant,
    )
