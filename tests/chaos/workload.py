"""A cluster, its policy, and a seeded stream of work that uses every feature."""

import itertools

from berth.sandbox.nodes import node_manifest
from tests.support.cluster import pod_manifest
from tests.support.objects import manifest

NAMESPACES = ("default", "physics", "biology")
USERS = (*("ann", "bo", "lean") * 2, "capped")
DISPOSABLE = "chaos/disposable"  # no job depends on one with this label
LICENCES = 6
CAPPED_CORES = 16


def nodes():
    pools = [("a", 12, 8, {}), ("b", 8, 4, {}), ("dedicated", 4, 8, {}), ("gpu", 2, 4, {"nvidia.com/gpu": 2})]
    return [
        node_manifest(f"{pool}-{number}", cores, f"{4 * cores}Gi", {"pool": pool}, extended)
        for pool, count, cores, extended in pools
        for number in range(count)
    ]


def policies():
    agent = pod_manifest("agent", requests={"cpu": "100m"}, command=["sleep", "infinity"])["spec"]
    agent |= {"restartPolicy": "Always", "tolerations": [{"operator": "Exists"}]}
    labels = {"app": "agent"}
    daemons = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": agent},
    }
    return [
        manifest("DaemonSet", "agent", **daemons) | {"apiVersion": "apps/v1"},
        manifest(
            "NodePolicy", "dedicated", nodeSelector={"matchLabels": {"pool": "dedicated"}}, dedicated=True
        ),
        manifest(
            "NodePolicy", "disks", nodeSelector={"matchLabels": {"pool": "a"}}, consumables={"scratch": 4}
        ),
        manifest("Queue", "urgent", priority=10, prefer=['TARGET.pool == "gpu"']),
        manifest("Queue", "scavenger", priority=-10, preemptible=True),
        manifest("JobLimit", "capped", when='MY.User == "capped"', per="user", max={"cpu": CAPPED_CORES}),
        manifest("JobLimit", "lean", when='MY.User == "lean"', memoryPerCore={"max": "2Gi"}),
        manifest("JobLimit", "namespaces", per="namespace", max={"tasks": 80}),
        manifest("JobLimit", "licences", counters={"license.solver": LICENCES}),
    ]


def job(name, seconds, namespace="default", image="busybox", simulate=None, **spec):
    """`simulate` has the sandbox's annotations, less their prefix."""
    annotations = {f"berth.dev/sim-{key}": value for key, value in (simulate or {}).items()}
    container = {"name": "main", "image": image, "command": ["sleep", str(seconds)]}
    template = {"metadata": {"annotations": annotations}, "spec": {"containers": [container]}}
    written = manifest("Job", name, template=template, **spec)
    written["metadata"]["namespace"] = namespace
    return written


def pod(name, seconds, namespace="default", **keywords):
    written = pod_manifest(name, command=["sleep", str(seconds)], **keywords)
    written["metadata"]["namespace"] = namespace
    return written


def tasks_in(written):
    if written["kind"] == "Pod":
        return int(written["spec"].get("schedulerName") == "berth")
    return int(str(written["spec"].get("array", 1)).removeprefix("1-"))


class Workload:
    """A few jobs run for `longest` seconds, so that Berth must repair them and cannot wait them out."""

    def __init__(self, random, longest):
        self._random, self._longest = random, longest
        self._numbers = itertools.count(1)
        self._deck = []
        self._weights = {
            self._array: 8,
            self._throttled: 2,
            self._single: 3,
            self._gang: 4,
            self._exclusive: 3,
            self._open_ended: 1,
            self._licensed: 2,
            self._retried: 2,
            self._growing: 1,
            self._overrunning: 1,
            self._once_only: 2,
            self._pipeline: 2,
            self._preempting: 1,
            self._plain: 2,
        }

    def draw(self):
        """Some manifests, to be created in order. Each kind of work comes up before any comes too often."""
        if not self._deck:
            self._deck = [make for make, weight in self._weights.items() for _ in range(weight)]
            self._random.shuffle(self._deck)
        return self._deck.pop()()

    def rivals(self):
        """For kube-scheduler. Those that ask for nothing fit even beside an exclusive job."""
        requests = [{"cpu": self._random.choice(["0", "1", "2"])} for _ in range(3)]
        return [pod(self.name("rival"), self._seconds(3), requests=each) for each in requests]

    def name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def _seconds(self, most=1.5):
        return round(self._random.uniform(0.1, most), 2)

    def _sometimes_long(self):
        return self._longest if self._random.random() < 0.06 else self._seconds(3)

    def _job(self, kind, seconds, **spec):
        pick = self._random.choice
        usual = {"namespace": pick(NAMESPACES), "user": pick(USERS), "priority": pick([0, 0, 1])}
        expiry = {"ttlSecondsAfterFinished": pick([0, 5, 30])} if self._random.random() < 0.9 else {}
        written = job(self.name(kind), seconds, **usual | expiry | spec)
        written["metadata"]["labels"] = {} if kind == "stage" else {DISPOSABLE: ""}
        return written

    def _tasks(self, least, most):
        return f"1-{self._random.randint(least, most)}"

    def _array(self):
        reservations = self._random.choice([{}, {}, {"cpu": "500m"}, {"cpu": 2, "memory": "3Gi"}])
        return [self._job("array", self._seconds(), array=self._tasks(20, 80), reservations=reservations)]

    def _throttled(self):
        spec = {"array": self._tasks(10, 30), "maxParallel": 4, "reservations": {"scratch": 1}}
        return [self._job("throttled", self._seconds(0.6), **spec)]

    def _single(self):
        spec = {"requirements": f'TARGET.pool == "{self._random.choice("ab")}"', "rank": "TARGET.Cpus"}
        return [self._job("single", self._seconds(6), walltime="5m", **spec) for _ in range(3)]

    def _gang(self):
        spec = {"nodes": self._random.randint(2, 4), "array": self._tasks(1, 3), "retries": 1}
        failing = {"fail-ranks": "1", "exit-code": "1,0"} if self._random.random() < 0.3 else {}
        if self._random.random() < 0.15:
            spec |= {"exclusive": True, "nodes": 2, "array": 1}
        return [self._job("gang", self._sometimes_long(), simulate=failing, **spec)]

    def _exclusive(self):
        seconds = self._sometimes_long()
        tasks = 1 if seconds == self._longest else self._tasks(1, 3)
        return [self._job("exclusive", seconds, exclusive=True, array=tasks, user="ann")]

    def _open_ended(self):
        reservations = {"cpu": self._random.choice(["1+", "2-4"])}
        return [self._job("open", self._seconds(), array=self._tasks(1, 4), reservations=reservations)]

    def _licensed(self):
        reservations = {"license.solver": self._random.randint(1, 2)}
        return [self._job("licensed", self._seconds(1), array=self._tasks(3, 10), reservations=reservations)]

    def _retried(self):
        failing = {"fail-indexes": "2-4", "exit-code": self._random.choice(["1,0", "1,1,0", "3"])}
        spec = {"array": self._tasks(5, 20), "retries": self._random.randint(0, 2)}
        return [self._job("retried", self._seconds(), simulate=failing, **spec)]

    def _growing(self):
        spec = {"reservations": {"memory": "1Gi"}, "memoryGrowth": 2, "retries": self._random.randint(1, 2)}
        return [self._job("growing", 1.2, simulate={"memory": "3Gi"}, array="1-3", **spec)]

    def _overrunning(self):
        return [self._job("overrunning", 600, walltime="2s", array="1-2", retries=self._random.randint(0, 1))]

    def _once_only(self):
        return [self._job("once", self._seconds(4), array=self._tasks(5, 20), rerunnable=False)]

    def _pipeline(self):
        """Dependents come first, since what they wait for may expire as soon as it ends."""
        namespace, code = self._random.choice(NAMESPACES), self._random.choice("001")
        first = self._job("stage", self._seconds(), namespace=namespace, simulate={"exit-code": code})

        def following(earlier, state):
            after = [{"job": earlier["metadata"]["name"], "state": state}]
            return self._job("stage", self._seconds(), namespace=namespace, after=after, array="1-4")

        second = following(first, "Succeeded")
        return [following(second, "Succeeded"), following(first, "Finished"), second, first]

    def _preempting(self):
        gpu = {"reservations": {"nvidia.com/gpu": 1}, "user": "bo"}
        urgent = self._job("urgent", 1, queue="urgent", array="1-2", **gpu)
        starter = self._job("stage", 2, namespace=urgent["metadata"]["namespace"])
        urgent["spec"]["after"] = [{"job": starter["metadata"]["name"], "state": "Finished"}]
        return [self._job("scavenger", 5, queue="scavenger", array="1-4", **gpu), urgent, starter]

    def _plain(self):
        wishes = [{}, {"berth.dev/requirements": 'TARGET.pool == "a"'}, {"berth.dev/walltime": "1m"}]
        wishes.append({"berth.dev/exclusive": "true"})
        spec = {"schedulerName": "berth", "requests": {"cpu": "1"}}
        return [pod(self.name("plain"), self._seconds(3), annotations=each, **spec) for each in wishes]
