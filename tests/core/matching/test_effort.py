"""One user's expressions, however costly or many, take a bounded share of each pass, by counted work."""

import pytest

from berth.core import effort, scheduler
from berth.expressions import Expression
from tests.support.world import World

NODES = 120
ALLOWANCE = 20_000
# Reads a name, so that no two nodes share a result, and takes thousands of steps to be true.
COSTLY = "!member(Machine, MY.Excluded)"
EXCLUDED = {"Excluded": [f"x{number}" for number in range(1000)]}


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr(effort, "STEPS_PER_PASS", ALLOWANCE)
    monkeypatch.setattr(scheduler, "STEPS_PER_DIAGNOSIS", ALLOWANCE)
    world = World(order="fifo")
    for number in range(NODES):
        world.node(f"n{number:03}", 2)
    return world


@pytest.fixture
def steps(monkeypatch):
    """Of each evaluation of a user's expression, whether or not the scheduler counted it."""
    taken, measure = [], Expression.measure

    def counted(self, values):
        value, cost = measure(self, values)
        taken.append(cost)
        return value, cost

    monkeypatch.setattr(Expression, "measure", counted)
    return taken


def one_pass(world, steps):
    steps.clear()
    plan = world.scheduler.schedule(world.now)
    assert sum(steps) < 2 * ALLOWANCE
    world.now += 0.1
    return plan


@pytest.mark.parametrize(
    "spec",
    [
        {"requirements": COSTLY},
        {"rank": COSTLY},
        {"requirements": f"{COSTLY} || Memory < 0"},
        {"requirements": f"{COSTLY} || time() < 0"},
        {"requirements": f"{COSTLY} || RequestCpus < 0", "cpu": "1+"},
        {"rank": f"{COSTLY} + RequestCpus", "cpu": "1-2"},
    ],
    ids=["requirements", "rank", "of free memory", "of the time", "of the grant", "rank of the grant"],
)
def test_a_costly_job_delays_nobody_and_starts_in_the_end(world, steps, spec):
    world.job("costly", user="heavy", attributes=EXCLUDED, **spec)
    world.job("other", user="light", rank="Memory")
    plan = one_pass(world, steps)
    assert [attempt.job.name for attempt in plan.starts] == ["other"] and plan.more
    evaluations = len(steps)
    while not plan.starts or plan.starts[0].job.name == "other":
        assert plan.more
        plan = one_pass(world, steps)
        evaluations += len(steps)
    assert NODES - 1 <= evaluations < 1.1 * NODES


def test_a_costly_diagnosis_is_bounded_and_is_finished_by_asking_again(world, steps):
    job = world.job("costly", attributes=EXCLUDED, requirements="member(Machine, MY.Excluded)")
    world.run()
    verdicts = []
    while not verdicts or "Berth has not finished" in verdicts[-1]:
        one_pass(world, steps)
        verdicts.append(world.scheduler.diagnose(job)["verdict"])
        assert sum(steps) < 2 * ALLOWANCE and len(verdicts) < NODES
    assert len(verdicts) > 1 and verdicts[-1].startswith("no node satisfies member(")


def test_a_costly_job_holds_no_nodes_since_others_would_pay_to_spare_it(world):
    world.job("filler", 1, array=f"1-{NODES}", rank="Cpus", walltime="1h")
    world.job("costly", 2, user="heavy", attributes=EXCLUDED, requirements=f"{COSTLY} || Memory < 0")
    world.job("cheap", 2, user="light", requirements="Memory > 0")
    world.run()
    estimates = [world.scheduler.estimated_start(world.jobs[name]) for name in ("costly", "cheap")]
    assert estimates == [None, world.now + 3600]


def test_many_jobs_that_can_never_run_delay_nobody(world, steps):
    for number in range(300):
        world.job(f"never-{number}", user="heavy", requirements=f'Machine == "gone-{number}"')
    world.job("other", user="light")
    assert [attempt.job.name for attempt in one_pass(world, steps).starts] == ["other"]
    world.job("large", 8, user="light")
    one_pass(world, steps)
    world.node("large", 8)
    assert [attempt.job.name for attempt in one_pass(world, steps).starts] == ["large"]
    world.run()
    assert one_pass(world, steps) == ([], [], False) and not steps


@pytest.mark.parametrize("joint", ["&&", "||"], ids=["a clause for each", "all in one"])
def test_reading_very_many_attributes_counts_as_effort(world, joint):
    text = joint.join(f"a{number} =?= undefined" for number in range(300))
    world.job("wide", user="heavy", requirements=text)
    world.job("other", user="light")
    plan = world.scheduler.schedule(world.now)
    assert [attempt.job.name for attempt in plan.starts] == ["other"]
    assert world.where("wide")


def test_a_new_node_costs_a_job_that_can_never_run_one_evaluation(world, steps):
    for number in range(20):
        world.job(f"never-{number}", requirements=f'Machine == "new-{number}"')
    world.run()
    steps.clear()
    world.node("new-7")
    assert [attempt.job.name for attempt in world.run()] == ["never-7"]
    assert len(steps) <= 21


def test_a_change_of_policy_does_not_wait_for_the_jobs_that_can_never_run(world, steps):
    for number in range(2 * scheduler._JOBS_PER_PASS):
        world.job(f"never-{number}", user="heavy", requirements="TARGET.Licensed")
    world.run()
    world.policy("Queue", "default", maxWalltime="1h")
    world.job("other", user="light")
    assert [attempt.job.name for attempt in one_pass(world, steps).starts] == ["other"]
    world.node_policy("licences", attributes={"Licensed": True})
    starts = world.run()
    assert len(starts) == 2 * NODES - 1 and {attempt.walltime for attempt in starts} == {3600}
