"""The rules of placement read the slow, plain way: every node, afresh, each time.

It shares no code with Berth. Each expression comes with its meaning in Python, for a node `n` and a job `j`.
Cores are in thousandths and memory in MiB.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace

REQUIREMENTS = {
    None: lambda n, j: True,
    "TARGET.Mips >= 2": lambda n, j: n.mips is not None and n.mips >= 2,
    'zone != "b" && TotalCpus > 2': lambda n, j: n.zone != "b" and n.cores > 2,
    "TARGET.Memory >= 2 * RequestMemory + 512": lambda n, j: n.memory >= 2 * j.memory + 512,
    "host.processors.used eq 0": lambda n, j: n.pods == 0,
    "TARGET.Fast =?= true || MY.Small": lambda n, j: n.fast is True or j.small,
    "TARGET.Rank == 0": lambda n, j: n.rank == 0,
    "RequestCpus <= 3": lambda n, j: j.cpu <= 3000,
}
RANKS = {
    None: lambda n, j: 0,
    "TARGET.Mips": lambda n, j: n.mips or 0,
    "-Memory": lambda n, j: -n.memory,
    "RequestCpus": lambda n, j: j.cpu,
    "-TARGET.Rank": lambda n, j: -n.rank,
    "RunningPods % 2": lambda n, j: n.pods % 2,
}
STARTS = {
    None: lambda n, j: True,
    "TARGET.Small": lambda n, j: j.small,
    'User != "bob"': lambda n, j: j.user != "bob",
    "MY.Cpus - TARGET.RequestCpus >= MY.GPUs - TARGET.RequestGPUs": lambda n, j: (
        n.cpu - j.cpu >= 1000 * (n.gpus - j.gpus)
    ),
    "RunningPods < 2": lambda n, j: n.pods < 2,
}
NODE_RANKS = {
    None: lambda n, j: 0,
    "TARGET.Small * 10": lambda n, j: 10 * j.small,
    "-Mips": lambda n, j: -(n.mips or 0),
    "RunningPods": lambda n, j: n.pods,
}
TIERS = {'TARGET.zone == "c"': lambda n, j: n.zone == "c", "TARGET.GPUs > 0": lambda n, j: n.gpus > 0}


@dataclass
class Machine:
    name: str
    cores: int
    kept: int  # by the kubelet
    memory: int
    gpus: int
    zone: str
    mips: int | None
    cordoned: bool


@dataclass
class Pod:
    node: str
    cpu: int
    memory: int
    gpus: int = 0
    daemon: bool = False
    exclusive: bool = False
    app: str = ""
    avoids: str | None = None  # the app that it will not share a zone with
    user: str | None = None


@dataclass
class Rule:
    zone: str | None
    fast: bool | None
    start: str | None
    rank: str | None


@dataclass
class Wish:
    user: str
    least: int
    most: int | None  # None for an open range
    memory: int
    gpus: int
    exclusive: bool
    size: int
    small: bool
    requirements: str | None
    rank: str | None
    likes_zone: str | None
    app: str
    avoids: str | None
    spreads: bool


@dataclass
class Site:
    packing: str
    machines: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    rules: dict = field(default_factory=dict)
    tiers: list = field(default_factory=list)
    quota: int | None = None  # of cores, for each user

    def pods_on(self, name):
        return [pod for pod in self.pods.values() if pod.node == name]

    def pods_in(self, zone):
        return [
            pod for each in self.machines.values() if each.zone == zone for pod in self.pods_on(each.name)
        ]

    def view(self, machine):
        pods, rules = self.pods_on(machine.name), self.rules_of(machine)
        return SimpleNamespace(
            cores=machine.cores,
            zone=machine.zone,
            mips=machine.mips,
            fast=next((rule.fast for rule in reversed(rules) if rule.fast is not None), None),
            cpu=machine.cores * 1000 - machine.kept - sum(pod.cpu for pod in pods),
            memory=machine.memory - sum(pod.memory for pod in pods),
            gpus=machine.gpus - sum(pod.gpus for pod in pods),
            pods=sum(not pod.daemon for pod in pods),
        )

    def rules_of(self, machine):
        return [rule for _, rule in sorted(self.rules.items()) if rule.zone in (None, machine.zone)]

    def gets_on_with_neighbours(self, wish, machine):
        if any(wish.avoids == pod.app or pod.avoids == wish.app for pod in self.pods_in(machine.zone)):
            return False
        if not wish.spreads:
            return True
        zones = {each.zone for each in self.machines.values()}
        alike = {zone: sum(pod.app == wish.app for pod in self.pods_in(zone)) for zone in zones}
        return alike[machine.zone] == min(alike.values())

    def offer(self, wish, machine):
        """Its sort key, lowest first, and the pod that it would run; or None."""
        n, rules = self.view(machine), self.rules_of(machine)
        if machine.cordoned or any(pod.exclusive for pod in self.pods_on(machine.name)):
            return None
        if n.cpu < wish.least or 0 < wish.memory > n.memory or 0 < wish.gpus > n.gpus:
            return None
        if not self.gets_on_with_neighbours(wish, machine):
            return None
        free_memory, n.memory = n.memory, max(n.memory, 0)
        for cpu, whole in self.core_choices(wish, n):
            memory = wish.memory or (n.memory if whole else 0)
            j = SimpleNamespace(cpu=cpu, memory=memory, gpus=wish.gpus, user=wish.user, small=wish.small)
            n.rank = sum(NODE_RANKS[rule.rank](n, j) for rule in rules)
            if REQUIREMENTS[wish.requirements](n, j) and all(STARTS[rule.start](n, j) for rule in rules):
                tier = next((at for at, text in enumerate(self.tiers) if TIERS[text](n, j)), len(self.tiers))
                fit = [n.gpus if wish.gpus else 0, n.cpu, free_memory]
                key = (
                    *(
                        tier,
                        -RANKS[wish.rank](n, j),
                        -n.rank,
                        machine.zone != wish.likes_zone,
                        machine.gpus > 0,
                    ),
                    *(fit if self.packing == "pack" else [-each for each in fit]),
                    machine.name,
                )
                return key, Pod(machine.name, cpu, memory, wish.gpus, False, whole, wish.app, wish.avoids)
        return None

    def core_choices(self, wish, n):
        used = sum(pod.cpu for pod in self.pods.values() if pod.user == wish.user)
        left = n.cpu if self.quota is None else (self.quota - used) // wish.size
        if not n.pods and (wish.exclusive or wish.most is None) and n.cpu <= left:
            yield n.cpu, True
        if not wish.exclusive and wish.least <= left:
            top = min(wish.most or n.cpu, n.cpu, left)
            whole_cores = [cpu for cpu in range(0, top, 1000) if cpu > wish.least]
            yield from ((cpu, False) for cpu in [top, *reversed(whole_cores), wish.least])

    def choose(self, wish):
        """The pods of its next task, best node first; none if it cannot start."""
        offers = filter(None, (self.offer(wish, machine) for machine in self.machines.values()))
        best = [pod for _, pod in sorted(offers, key=lambda offer: offer[0])[: wish.size]]
        return best if len(best) == wish.size else []
