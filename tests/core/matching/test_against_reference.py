"""Random histories, in which nodes, pods and policies keep changing under jobs that wait.

Every placement must be the reference's, and no job may wait that the reference could place.
"""

import random
from collections import Counter

import pytest

from berth.core.jobs import Ending, Outcome
from tests.core.matching import reference
from tests.core.matching.reference import Machine, Pod, Rule, Site, Wish
from tests.support.world import GPU, World, template

ZONES = "abc"
APPS = ("red", "green", "blue", "grey")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def term(app):
    return {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}}


def affinity(avoids, likes_zone=None):
    liked = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [likes_zone]}]}
    preferences = [{"weight": 1, "preference": liked}] if likes_zone else []
    return {
        "podAntiAffinity": {REQUIRED: [term(avoids)] if avoids else []},
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences},
    }


class History:
    def __init__(self, seed, holds):
        self.draw = random.Random(seed)
        packing = self.draw.choice(["pack", "spread"])
        self.world = World(holds=holds, packing=packing, order=self.draw.choice(["fair", "fifo"]))
        self.site, self.wishes, self.holds = Site(packing), {}, holds
        self.seen = Counter()

    def rarely(self, options, chance=0.1):
        return self.draw.choice(options) if self.draw.random() < chance else None

    def change_node(self):
        choice, name = self.draw.choice, f"n{self.draw.randrange(14):02}"
        if name in self.site.machines and self.draw.random() < 0.3:
            del self.site.machines[name]
            return self.world.scheduler.remove_node(name)
        size = choice([2, 4, 4, 8]), choice([0, 250]), choice([4096, 8192]), choice([0, 0, 0, 2])
        new = Machine(name, *size, choice(ZONES), choice([None, 1, 2, 3]), bool(self.rarely([True])))
        self.site.machines[name] = new
        labels = {"zone": new.zone} | ({"Mips": str(new.mips)} if new.mips else {})
        more, allocatable = {GPU: new.gpus} if new.gpus else {}, {"cpu": f"{new.cores * 1000 - new.kept}m"}
        return self.world.node(
            name, new.cores, f"{new.memory}Mi", labels, more, allocatable, unschedulable=new.cordoned
        )

    def change_policy(self):
        choice, name = self.draw.choice, self.draw.choice("pq")
        if self.draw.random() < 0.2:
            self.site.quota = quota = choice([None, None, 7000, 12_000])
            self.world.policy("JobLimit", "quota", per="user", max={"cpu": f"{quota}m"} if quota else {})
        elif self.draw.random() < 0.3:
            self.site.tiers = self.draw.sample(list(reference.TIERS), self.draw.randrange(3))
            self.world.policy("Queue", "default", prefer=self.site.tiers)
        elif self.site.rules.pop(name, None):
            self.world.scheduler.remove_policy("NodePolicy", name)
        else:
            expressions = choice(list(reference.STARTS)), choice(list(reference.NODE_RANKS))
            self.site.rules[name] = rule = Rule(
                choice([None, *ZONES]), choice([None, True, False]), *expressions
            )
            attributes = {} if rule.fast is None else {"Fast": rule.fast}
            labels = rule.zone and {"zone": rule.zone}
            self.world.node_policy(name, labels, attributes=attributes, start=rule.start, rank=rule.rank)

    def change_pod(self):
        choice, name = self.draw.choice, f"pod{self.draw.randrange(6)}"
        self.world.scheduler.remove_pod(name)
        if not self.site.pods.pop(name, None):
            pod = Pod(f"n{self.draw.randrange(14):02}", choice([0, 250, 1000]), choice([0, 512]))
            pod.daemon, pod.app, pod.avoids = self.draw.random() < 0.4, choice(APPS), self.rarely(APPS, 0.2)
            self.site.pods[name] = pod
            requests, owner = {"cpu": f"{pod.cpu}m", "memory": f"{pod.memory}Mi"}, pod.daemon and "DaemonSet"
            self.world.pod(name, pod.node, requests, {"app": pod.app}, owner, affinity=affinity(pod.avoids))

    def submit(self):
        if sum(job.waiting > 0 for job in self.world.jobs.values()) > 8:
            name = self.draw.choice([name for name, job in self.world.jobs.items() if job.waiting])
            self.world.scheduler.remove_job(self.world.jobs.pop(name).uid)
        choice, name = self.draw.choice, f"job{len(self.wishes)}"
        like = self.rarely(list(self.wishes.values()), 0.3 if self.wishes else 0)
        self.wishes[name] = wish = Wish(**vars(like) | {"app": choice(APPS)}) if like else self.new_wish()
        cpu = f"{wish.least}m" + ("+" if wish.most is None else f"-{wish.most}m")
        spread = term(wish.app) | {
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeAffinityPolicy": "Ignore",
        }
        pod = template(
            labels={"app": wish.app},
            affinity=affinity(wish.avoids, wish.likes_zone),
            topologySpreadConstraints=[spread] * wish.spreads,
        )
        self.world.job(
            *(name, cpu, f"{wish.memory}Mi" if wish.memory else None, {GPU: wish.gpus or None}),
            template=pod,
            user=wish.user,
            exclusive=wish.exclusive,
            nodes=wish.size,
            requirements=wish.requirements,
            rank=wish.rank,
            attributes={"Small": wish.small},
            array=f"1-{choice([1, 1, 3])}",
            walltime=choice([None, "10m", "2h"]),
        )

    def new_wish(self):
        choice, form = (
            self.draw.choice,
            self.draw.choice(["fixed"] * 4 + ["open", "range", "exclusive", "gang"]),
        )
        least, single = choice([500, 1000, 1000, 2000, 3000]), form != "gang"
        return Wish(
            user=choice(["alice", "bob"]),
            least=least,
            most={"open": None, "range": least + 3000}.get(form, least),
            memory=choice([256, 1024, 3072] + ([0] if form in ("fixed", "gang", "range") else [])),
            gpus=self.rarely([1, 2]) or 0,
            exclusive=form == "exclusive",
            size=1 if single else choice([2, 3]),
            small=self.draw.random() < 0.6,
            requirements=self.rarely(list(reference.REQUIREMENTS), 0.7),
            rank=self.rarely(list(reference.RANKS), 0.7),
            likes_zone=self.rarely(ZONES, 0.3),
            app=choice(APPS),
            avoids=self.rarely(APPS) if single else None,
            spreads=single and bool(self.rarely([True])),
        )

    def end_tasks(self):
        attempts = list(self.world.scheduler.running.attempts)
        for attempt in self.draw.sample(attempts, min(len(attempts), self.draw.randint(1, 4))):
            self.world.scheduler.finish(attempt, Ending(Outcome.SUCCEEDED), self.world.now)
            for node in attempt.nodes:
                del self.site.pods[attempt, node]

    def step(self):
        changes = [self.change_node, self.change_policy, self.change_pod, self.submit, self.end_tasks]
        for change in self.draw.choices(changes, [3, 1, 2, 5, 4], k=self.draw.randint(1, 3)):
            change()
        self.world.now += 30
        for attempt in self.world.run():
            self.check(attempt)
        # A job that waits at a limit keeps its user's other jobs behind it.
        at_limit = {
            job.submission.user
            for job in self.world.jobs.values()
            if self.world.scheduler.reason(job) == "Limit"
        }
        self.seen["at a limit"] += len(at_limit)
        for name, job in self.world.jobs.items():
            if job.waiting and job.submission.user not in at_limit:
                assert self.holds or not self.site.choose(self.wishes[name]), self.world.waits(name)
                self.seen["waits"] += 1
                if self.draw.random() < 0.1:
                    self.check_diagnosis(name)

    def check_diagnosis(self, name):
        wish, diagnosis = self.wishes[name], self.world.scheduler.diagnose(self.world.jobs[name])
        counts = dict(diagnosis["nodes"])
        assert counts.pop("total") == sum(counts.values()) == len(self.site.machines)
        assert diagnosis["reason"] in ("Resources", "Unsatisfiable")
        if not (self.holds or self.site.quota):
            offers = [self.site.offer(wish, machine) for machine in self.site.machines.values()]
            assert diagnosis["nodes"]["available"] == sum(map(bool, offers))

    def check(self, attempt):
        wish, grant, site = self.wishes[attempt.job.name], attempt.grant, self.site
        got = grant.cpu, grant.memory // 2**20, grant.exclusive
        if not self.holds:
            expected = [(pod.node, (pod.cpu, pod.memory, pod.exclusive)) for pod in site.choose(wish)]
            assert [(node, got) for node in attempt.nodes] == expected, wish
        for node in attempt.nodes:
            assert site.offer(wish, site.machines[node]), wish
        for node in attempt.nodes:
            site.pods[attempt, node] = Pod(
                node, *got[:2], wish.gpus, False, grant.exclusive, wish.app, wish.avoids, wish.user
            )
            left = site.view(site.machines[node])
            assert (
                left.cpu >= 0 and (left.memory >= 0 or not grant.memory) and (left.gpus >= 0 or not wish.gpus)
            )
            assert left.pods == 1 or not any(pod.exclusive for pod in site.pods_on(node))
        self.seen.update(placements=1, exclusive=grant.exclusive, gangs=wish.size > 1)


@pytest.mark.parametrize("holds", [0, 3], ids=["the node is the reference's", "holds break no promise"])
@pytest.mark.parametrize("seeds", [range(6), range(6, 12)], ids=str)
def test_random_histories(seeds, holds):
    seen = Counter()
    for seed in seeds:
        history = History(seed, holds)
        for _ in range(150):
            history.step()
        seen += history.seen
    assert (
        seen["placements"] > 500
        and min(seen["exclusive"], seen["gangs"], seen["waits"], seen["at a limit"]) > 30
    ), seen
