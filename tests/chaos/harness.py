"""Runs a workload under faults, lets it come to rest, and audits it: `make chaos`.

The seed fixes the work and the order of the faults. What each fault hits depends on timing too.
"""

import contextlib
import signal
import tempfile
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import click

from tests.chaos import workload
from tests.chaos.audit.auditor import HOT_SECONDS, Violation
from tests.chaos.audit.facts import ENDED
from tests.chaos.faults import FAULTS, Missed, Stage
from tests.chaos.injector import sidecar_injector
from tests.chaos.rig import Rig, key_of

LEASE_SECONDS = 10
_LEAD = 7  # faults by which they may run ahead of the work
_PATIENCE = 150  # seconds without progress
_HOT_REFUSALS = 100  # of one request, in HOT_SECONDS
_COUNTS = ("berth_running_tasks", "berth_waiting_tasks", "berth_limit_used", "berth_holds")


class Run:
    def __init__(self, rig, seed, longest, lease=LEASE_SECONDS, only=()):
        self._rig, self._random = rig, Random(seed)
        self._workload = workload.Workload(Random(seed), longest)
        injector = rig.exits.enter_context(sidecar_injector(rig.plane, workload.NAMESPACES[-1]))
        self._stage = Stage(rig, injector, longest, lease)
        self._weights = {name: weight for name, (_, weight) in FAULTS.items() if name in only or not only}
        self._deck = []
        self._hot_loops = []
        self._looked_at = 0
        self.struck = Counter()

    def prepare(self):
        rig = self._rig
        for _ in range(2):
            rig.add_replica(f"--lease-seconds={self._stage.lease}", "--start-patience=2", "--keep-pods=10")
        for namespace in workload.NAMESPACES[1:]:
            rig.cluster.add_namespace(namespace)
        rig.cluster.create(*workload.nodes(), *workload.policies())
        rig.cluster.start_scheduler()
        rig.cluster.wait_for(rig.leader, "a leader")

    def torment(self, tasks, faults, pace, progress=lambda line: None):
        """One fault each `pace` seconds at most, and in step with the work, however slow the machine."""
        futures, step = [], tasks / faults
        with ThreadPoolExecutor(64) as pool:
            try:
                while self.struck.total() < faults or self._tasks_done() < tasks:
                    due = time.monotonic() + pace
                    self._stir()
                    if not self._work_until((min(len(futures), faults) - _LEAD) * step, _LEAD * step):
                        break
                    random = Random(self._random.getrandbits(64))
                    futures.append(pool.submit(self._inject, self._draw(), random))
                    if len(futures) % 25 == 0:
                        progress(f"{self.struck.total()} faults, {self._tasks_done()} tasks")
                    self._watch_for_hot_loops()
                    time.sleep(max(due - time.monotonic(), 0))
            finally:
                self._stage.ending.set()
        for future in futures:
            future.result()

    def conclude(self):
        rig = self._rig
        for pod in rig.history.all("Pod"):
            if pod["metadata"]["name"].startswith(("rival", "intruder")):
                rig.delete("Pod", key_of(pod))
        self._revive()
        rig.settle(_PATIENCE)
        left_over = self._counts_left_over()
        verdict = rig.audit()
        verdict.violations.extend([*left_over, *self._hot_loops])
        return verdict

    def _tasks_done(self):
        return self._rig.history.tasks_finished.total()

    def _work_until(self, wanted, backlog):
        """Keeps that many tasks unfinished until `wanted` are done. False if they stop getting done."""
        rig, done, since = self._rig, None, None
        while True:
            missing = backlog - rig.unfinished_tasks()
            while missing > 0:
                for written in self._workload.draw():
                    rig.create(written)
                    missing -= workload.tasks_in(written)
            if done != (done := self._tasks_done()):
                since = time.monotonic()
            if done >= wanted or time.monotonic() - since > _PATIENCE:
                return done >= wanted
            self._revive()
            time.sleep(0.5)

    def _stir(self):
        """Gives kube-scheduler work, and removes the ended pods that nothing owns."""
        self._revive()
        for written in self._workload.rivals():
            self._rig.create(written)
        for pod in self._rig.history.all("Pod"):
            if pod["status"]["phase"] in ENDED and "ownerReferences" not in pod["metadata"]:
                self._rig.delete("Pod", key_of(pod))

    def _revive(self):
        """An operator that starts during an outage of the API server exits, for its kubelet to restart it."""
        for replica in self._rig.replicas:
            with contextlib.suppress(Missed), self._stage.claim(replica):
                if replica.gave_up_starting():
                    replica.child.start()

    def _draw(self):
        if not self._deck:
            self._deck = [name for name, weight in self._weights.items() for _ in range(weight)]
            self._random.shuffle(self._deck)
        return self._deck.pop()

    def _inject(self, name, random):
        """A fault with nothing to hit tries again for a while."""
        for _ in range(10):
            started = time.strftime("%H:%M:%S")
            try:
                FAULTS[name][0](self._stage, random)
            except Missed:
                if self._stage.ending.wait(1.5):
                    return
                continue
            self.struck[name] += 1
            with (self._rig.folder / "faults.log").open("a") as log:
                print(started, time.strftime("%H:%M:%S"), name, file=log)
            return

    def _watch_for_hot_loops(self):
        """A refused request leaves nothing in the history, so only the proxies see it."""
        since, self._looked_at = self._looked_at, time.monotonic()
        for replica in self._rig.replicas:
            refused = replica.proxy.requests(
                lambda each: each.arrived > since - HOT_SECONDS and _failed(each)
            )
            times = defaultdict(deque)
            for request in refused:
                recent = times[request.method, request.path, _name_in(request)]
                recent.append(request.arrived)
                while recent[0] < request.arrived - HOT_SECONDS:
                    recent.popleft()
                if len(recent) == _HOT_REFUSALS:
                    self._hot_loops.append(Violation("hot_loop", 0, f"{request} keeps failing"))

    def _counts_left_over(self):
        for _ in range(30):
            metrics = sum((replica.metrics() for replica in self._rig.replicas), Counter())
            left = {key: value for key, value in metrics.items() if key[0] in _COUNTS}
            if metrics["berth_leader",] == 1 and not left:
                return []
            time.sleep(1)
        return [Violation("left_over", 0, f"{metrics['berth_leader',]} leaders, and the counts {left}")]


def _failed(request):
    return (request.status or 500) >= 400 and (request.status or request.fault)


def _name_in(request):
    return request.body.partition(b'"metadata":{')[2][:60] if request.method == "POST" else None


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--tasks", default=20_000, help="At least so many finish.")
@click.option("--faults", default=500, help="At least so many strike.")
@click.option("--pace", default=1.2, help="The least seconds between two faults.")
@click.option("--longest", default=60, help="The seconds that the longest tasks run.")
@click.option("--lease", default=LEASE_SECONDS, help="In seconds. A busy machine needs more.")
@click.option("--only", multiple=True, type=click.Choice(sorted(FAULTS)), help="Use only these faults.")
def main(seed, tasks, faults, pace, longest, lease, only):
    folder, started = Path(tempfile.mkdtemp(prefix="berth-chaos-")), time.monotonic()

    def say(line):
        click.echo(f"{time.monotonic() - started:5.0f} s  {line}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say(f"seed {seed}; the history and the logs go to {folder}")
    with Rig(folder, seed) as rig:
        run = Run(rig, seed, longest, lease, only)
        run.prepare()
        run.torment(tasks, faults, pace, say)
        say("coming to rest")
        violations, seen = run.conclude()
        requests = sum((replica.proxy.injected for replica in rig.replicas), Counter()).total()
    for name, count in [
        *sorted(run.struck.items()),
        ("requests and replies spoilt", requests),
        *seen.items(),
    ]:
        click.echo(f"{count:8} {name.replace('_', ' ')}")
    for violation in violations[:100]:
        click.echo(violation)
    say(f"{run.struck.total()} faults over {seen['tasks finished']} tasks: {len(violations)} violations")
    raise SystemExit(bool(violations) or run.struck.total() < faults or seen["tasks finished"] < tasks)


if __name__ == "__main__":
    main()
