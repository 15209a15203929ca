"""What holds for every workload, tried on seeded random ones."""

import random
from collections import defaultdict

import pytest

from berth.core import cycle, holds, sieve
from tests.support.rehearsal import START, Rehearsal, moment, peak
from tests.support.world import GI, GPU, World

USER_CORES, LICENCES = 16, 3


def workload(seed, *, jobs=60, nodes=5, orderly=False, limited=True, **settings):
    """Every job could run. An `orderly` one has walltimes, and nothing that changes a job's place."""
    dice, site = random.Random(seed), Rehearsal(**settings)
    for number in range(nodes):
        cores = 8 if number < 3 else dice.choice([2, 4, "7800m"])
        labels = {"fast": str(number % 3 > 0).lower()}
        site.node(f"n{number:02}", cores, "32Gi", labels, more={GPU: 2} if number == 1 else None)
    site.service("web", "n03", 1)
    if limited and seed % 2:
        site.policy("JobLimit", "cores", per="user", max={"cpu": USER_CORES})
    site.policy("JobLimit", "licences", counters={"license.x": LICENCES if limited else 1000})
    site.policy("Queue", "low", priority=-1, preemptible=True)
    if seed % 3 == 0:
        fast = {"matchLabels": {"fast": "true"}}
        site.policy("NodeReservation", "repair", nodeSelector=fast, startTime=moment(90), duration="30m")
    for number in range(jobs):
        limit = dice.randint(5, 60)
        spec = {"cpu": dice.choice([1, 1, 2, 4, 8]), "limit": limit, "runs": dice.randint(1, limit)}
        spec |= {"at": number // 4, "user": f"user-{dice.randrange(3)}"}
        needs = {"memory": f"{dice.choice([1, 4, 20])}Gi"} | dice.choice([{}, {}, {}, {"license.x": 1}])
        kinds = [{}, {}, {}, {"nodes": 2}, {"exclusive": True}, {"cpu": "2-6"}, {"array": "1-3"}]
        fast = f"fast && TARGET.TotalMemory > {number % 3}"  # the same nodes, by different tests
        kinds += [{"requirements": fast}, {"requirements": "RunningPods == 0"}, {"needs": {GPU: 1}}]
        if not orderly:
            kinds += [{"limit": None}, {"queue": "low"}, {"queue": "low", "array": "1-4", "maxParallel": 2}]
            kinds += [{"retries": 1, "sim": {"exit-code": "1,0"}}]
        site.job(f"job-{number}", **{"needs": needs} | spec | dice.choice(kinds))
    return site


@pytest.mark.parametrize("order", ["fifo", "fair"])
@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_overspent_gangs_are_whole_and_every_job_runs(monkeypatch, seed, order):
    monkeypatch.setattr(cycle, "SIEVE_FROM", 30)
    site = workload(seed, order=order, holds=1 + seed % 3)
    specs = {each["metadata"]["name"]: each["spec"] for each in site.manifests}
    runs, on_node, of_user = site.results.runs, defaultdict(list), defaultdict(list)
    assert {job.state for job in site.results.jobs} == {"Succeeded"}

    def reserved(run, name):
        return specs[run.job.name]["reservations"].get(name, 0)

    for run in runs:
        assert len(set(run.nodes)) == specs[run.job.name].get("nodes", 1)
        of_user[run.job.user].append(run)
        for node in run.nodes:
            on_node[node].append(run)
    for node, here in on_node.items():
        assert peak(here, lambda run: run.millicores) <= site.results.nodes[node] - 1000 * (node == "n03")
        assert peak(here, lambda run: run.memory) <= 32 * GI
        assert peak(here, lambda run: reserved(run, GPU)) <= 2 * (node == "n01")
        if seed % 3 == 0 and int(node[1:]) % 3:
            assert not any(run.start < 120 * 60 and run.end > 90 * 60 for run in here)
    assert peak(runs, lambda run: reserved(run, "license.x") * len(run.nodes)) <= LICENCES
    for own in of_user.values() if seed % 2 else ():
        assert peak(own, lambda run: run.all_millicores) <= USER_CORES * 1000
    done = [(run.job, run.task) for run in runs if run.outcome == "Succeeded"]
    assert len(done) == len(set(done))


@pytest.mark.parametrize("seed", range(22))
def test_in_fifo_order_backfill_never_delays_the_first_holder(seed):
    """Later holders may yield to jobs that came before them, which is not backfill."""
    site = workload(seed, orderly=True, order="fifo", holds=1 + seed % 3)
    simulation, promised = site.simulation, {}
    while simulation.step():
        waiting = [job for job in simulation.scheduler.jobs.values() if job.waiting]
        if waiting and (estimate := simulation.scheduler.estimated_start(waiting[0])):
            task = waiting[0].name, len(waiting[0].array) - waiting[0].waiting
            promised[task] = min(estimate - START, promised.get(task, estimate))
    assert promised
    for (name, task), estimate in promised.items():
        assert site.runs(name)[task].start <= estimate, name


@pytest.mark.parametrize("seed", range(8))
def test_the_sieve_changes_no_decision(monkeypatch, seed):
    """Not quite so where limits bind: a line that a start puts over one may take its turn a pass later."""

    def schedule():
        site = workload(seed, jobs=90, nodes=6, limited=False, order="fifo", holds=seed % 4)
        return [(run.job.name, *run[1:]) for run in site.results.runs]

    monkeypatch.setattr(cycle, "SIEVE_FROM", 10**9)
    plain = schedule()
    monkeypatch.setattr(cycle, "SIEVE_FROM", 0)
    monkeypatch.setattr(cycle, "SIEVE_AFTER", 1)
    monkeypatch.setattr(sieve, "_SMALLEST_FAMILY", 1)
    assert schedule() == plain


@pytest.mark.parametrize("seed", range(3))
def test_a_hold_is_due_as_soon_as_a_look_at_every_node_would_have_it(monkeypatch, seed):
    checked, soonest = [], holds._soonest

    def both_ways(*arguments):
        monkeypatch.setattr(holds, "_FIRST_LOOK", 10**6)
        thorough = soonest(*arguments)
        monkeypatch.setattr(holds, "_FIRST_LOOK", 1)
        quick = soonest(*arguments)
        checked.append((thorough and thorough.start, quick and quick.start))
        return quick

    monkeypatch.setattr(holds, "_soonest", both_ways)
    workload(seed + 1, jobs=80, nodes=12, holds=3).until(80)
    assert len(checked) > 50
    assert all(thorough == quick for thorough, quick in checked)


@pytest.mark.parametrize("order", ["fifo", "fair"])
@pytest.mark.parametrize(
    "why", ["full", "at a quota", "only two nodes match", "each its own way to match two"]
)
def test_a_pass_gives_few_turns_however_long_the_queue(monkeypatch, order, why):
    dice, world, turns = random.Random(0), World(order=order), []
    for number in range(20):
        world.node(f"n{number:02}", 8, labels={"pool": "b" if number < 18 else "a"})
    wants = {"requirements": 'pool == "a"'} if "match" in why else {}
    if why == "at a quota":
        world.policy("JobLimit", "cap", per="user", max={"cpu": 8})
    for number in range(1000):
        size = {"cpu": dice.randint(1, 4), "memory": f"{dice.randint(1, 16)}Gi"}
        if "own" in why:
            wants = {"requirements": f'pool == "a" && TARGET.TotalMemory > {number}'}
        world.job(f"job-{number}", walltime=f"{100 + number}m", user=f"user-{number % 5}", **size, **wants)
    first = world.run()[0]
    turn = cycle.Cycle._turn
    monkeypatch.setattr(cycle.Cycle, "_turn", lambda self, line: turns.append(line) or turn(self, line))
    world.finish(first.job.name)
    world.run()
    assert 0 < len(turns) < 60


def test_a_line_is_not_sifted_with_others_once_a_node_tells_them_apart():
    world = World(order="fifo")
    world.node("busy", 1, labels={"pool": "a"})
    world.node("idle", 1, labels={"pool": "b"})
    for number in range(100):
        world.job(f"job-{number}", requirements=f'pool == "a" && TARGET.TotalMemory > {number}')
    assert world.place("last", requirements='pool != "b"') is None
    world.node("idle", 1, labels={"pool": "c"})
    assert world.where("last") == "idle"
