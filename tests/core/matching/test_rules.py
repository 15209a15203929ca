"""Each rule of matching on its own: names and units, the order of nodes, grants, queues and bad policies."""

import pytest

from berth.core.jobs import Outcome
from tests.support.world import GI, GPU, World, container, template


@pytest.mark.parametrize(
    "text",
    [
        'TARGET.Name == "n" && Machine == "N" && Arch == "X86_64" && OpSys == "LINUX"',
        "TotalCpus == 4 && TotalMemory == 8192 && TotalDisk == 1048576 && TotalGPUs == 2",
        "Cpus == 2.25 && Memory == 6144 && Disk == 1048576 && GPUs == 1 && RunningPods == 1",
        "host.processors.total eq 4 and host.processors.used eq 1 and host.processors.avail eq 2.25",
        "host.memory.total eq 8192 and host.memory.used eq 1024 and host.memory.avail eq 6144",
        'Labels["example.com/rack"] =?= "7" && Labels["count"] =?= "4" && isUndefined(Labels["none"])',
        'count =?= 4 && fast =?= true && ratio =?= 1.5 && version =?= "12.10" && padded =?= "007"',
        'tier == "policy" && TARGET.Rank == 3',
        'Name == "job" && Namespace == "lab" && User == "alice" && Owner == "alice" && member("hpc", Groups)',
        'Queue == "default" && Nodes == 1 && Walltime == 5400 && Attempt == 1 && !Exclusive && !PlainPod',
        "RequestCpus == 0.5 && RequestMemory == 2048 && RequestDisk == 1024 && RequestGPUs == 1",
        'MY.Tags[1] == "b" && Own == 2 && isUndefined(TARGET.Own) && isUndefined(MY.count)',
    ],
)
def test_attributes_have_htcondors_names_and_units(world, text):
    labels = {
        "count": "4",
        "fast": "true",
        "ratio": "1.5",
        "version": "12.10",
        "padded": "007",
        "tier": "label",
    }
    labels |= {"example.com/rack": "7", "TotalCpus": "99"}
    more, allocatable = {GPU: 2, "ephemeral-storage": "1Gi"}, {"cpu": "3500m", "memory": "7Gi"}
    world.node("n", 4, "8Gi", labels, more, allocatable, daemon={"cpu": "250m"})
    world.pod("other", "n", {"cpu": 1, "memory": "1Gi", GPU: 1})
    world.node_policy("one", attributes={"Tier": "policy", "Cpus": 99, "Machine": "x"}, rank=1)
    world.node_policy("two", rank=2)
    world.node_policy("three", rank="TARGET.Missing * 10")
    spec = {
        "user": "alice",
        "groups": ["hpc"],
        "walltime": "1h30m",
        "attributes": {"Tags": ["a", "b"], "Own": 2},
    }
    amounts = "500m", "2Gi", {GPU: 1, "ephemeral-storage": "1Mi"}
    assert world.place("job", *amounts, "lab", requirements=text, **spec) == "n", world.waits("job")


def test_a_job_with_only_a_template_runs_as_its_namespace_on_one_core(world):
    world.node("n")
    world.job("job", requirements='User == "namespace:default"')
    assert world.granted("job") == (1, 0)


def test_a_static_pod_takes_room_but_leaves_the_node_empty(world):
    world.node("n")
    world.pod("static", "n", {"cpu": 1}, metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})
    world.job("job", exclusive=True, requirements="host.processors.used == 0")
    assert world.granted("job") == (3, 16)


def test_a_name_that_a_policy_declares_is_ambiguous_even_while_it_selects_no_node(world):
    world.node("n")
    world.node_policy("none", {"pool": "empty"}, attributes={"Licensed": True})
    world.job("job", requirements="Licensed", attributes={"Licensed": True})
    assert world.waits("job").startswith("Ambiguous")
    world.scheduler.remove_policy("NodePolicy", "none")
    assert world.where("job") == "n"


def test_a_job_becomes_ambiguous_when_a_node_gains_the_name(world):
    world.node("n", 1)
    world.job("job", array="1-2", requirements="Licensed", attributes={"Licensed": True})
    world.run()
    world.node("m", labels={"licensed": "false"})
    assert world.waits("job").startswith("Ambiguous")


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Queue", {"requirements": "Trusted"}),
        ("NodePolicy", {"allNodes": True, "start": "Trusted"}),
        ("Queue", {"accepts": "Trusted"}),
    ],
)
def test_a_jobs_attribute_cannot_stand_in_for_a_nodes_in_an_admins_expression(world, kind, spec):
    world.node("n")
    world.policy(kind, "default", **spec)
    assert world.place("job", attributes={"Trusted": True}) is None


def test_starts_are_anded_and_only_true_admits(world):
    world.node("n")
    world.node_policy("one", start="TARGET.A")
    world.node_policy("two", start="TARGET.B")
    assert world.place("undefined", attributes={"A": True}) is None
    assert world.place("text", attributes={"A": True, "B": "yes"}) is None
    assert world.place("both", attributes={"A": True, "B": True}) == "n"


@pytest.mark.parametrize(
    ("when", "applies"), [("MY.Missing > 1", False), ("MY.User > 1", True), ("false", False)]
)
def test_a_when_that_is_undefined_does_not_apply_and_an_error_does(world, when, applies):
    world.node("n")
    world.policy("JobLimit", "ratio", when=when, memoryPerCore={"max": "1Gi"})
    world.job("job", 1, "2Gi")
    assert world.granted("job") == (2 if applies else 1, 2)


KEYS = ["tier", "mine", "theirs", "liked"]


@pytest.mark.parametrize("decider", range(len(KEYS)), ids=KEYS)
def test_each_key_outweighs_all_later_ones_together(world, decider):
    world.node("a", 1, labels=dict.fromkeys(KEYS[decider + 1 :], "1000000"))
    world.node("b", 64, labels={KEYS[decider]: "1"}, more={GPU: 1})
    world.policy("Queue", "default", prefer=["tier > 0"])
    world.node_policy("rank", rank="theirs")
    liked = {"weight": 100, "preference": {"matchExpressions": [{"key": "liked", "operator": "Exists"}]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [liked]}}
    assert world.place("job", rank="mine", template=template(affinity=affinity)) == "b"
    choice = world.status("job")["choice"]
    assert choice["runnerUp"] == "a" and len(choice["keys"]) == decider + 1


@pytest.mark.parametrize(("packing", "expected"), [("pack", "aabb"), ("spread", "bbab")])
def test_each_placement_sees_those_before_it(packing, expected):
    world = World(packing=packing)
    world.node("a", 2)
    world.node("b", 4)
    assert world.place("job", array="1-4") == list(expected)


def test_a_rank_that_is_not_a_number_counts_as_zero(world):
    for name, score in (("a", "-1"), ("b", "text"), ("c", None), ("d", "1")):
        world.node(name, 1, labels={"score": score} if score else {})
    assert world.place("job", array="1-4", rank="score * 2") == list("dbca")


def test_every_node_is_considered(world):
    for number in range(3000):
        world.node(f"n{number:04}", labels={"speed": "2" if number == 2999 else "1"})
    assert world.place("job", rank="speed") == "n2999"


def test_a_job_that_reads_the_nodes_rank_sees_a_policy_go(world):
    world.node("n")
    world.node_policy("rank", rank=5)
    world.job("constant", requirements="1 == 1")
    assert world.place("job", requirements="TARGET.Rank == 0") is None
    world.scheduler.remove_policy("NodePolicy", "rank")
    assert world.where("job") == "n"


def test_an_expression_that_reads_the_time_waits_for_it(world):
    world.node("n")
    world.job("job", requirements=f"time() >= {world.now + 100:.0f}")
    assert world.waits("job").startswith("Resources")
    world.now += 100
    assert world.where("job") == "n"


@pytest.mark.parametrize(
    ("cpu", "memory", "beside", "expected", "exclusive"),
    [
        ("2-8", None, 0, (7.83, 0), False),
        ("2-4", None, 0, (4, 0), False),
        ("2+", "1Gi", 1, (6.83, 1), False),
        ("2+", None, 0, (7.83, 15), True),
        ("all", "2Gi", 0, (7.83, 2), True),
        (1, "all", 0, (1, 15), False),
    ],
)
def test_forms_of_reservation(world, cpu, memory, beside, expected, exclusive):
    world.node("n", 8, allocatable={"cpu": "7830m", "memory": "15Gi"})
    if beside:
        world.pod("other", "n", {"cpu": beside})
    world.job("job", cpu, memory)
    assert (world.granted("job"), world.attempt("job").grant.exclusive) == (expected, exclusive)


def test_amounts_come_from_the_job_then_the_template_then_the_queue(world):
    world.node("n", 16, more={GPU: 4})
    world.policy("Queue", "default", defaults={"reservations": {"cpu": 5, "memory": "5Gi", GPU: 1}})
    world.job("job", 2, template=template({"cpu": 3, "memory": "3Gi"}))
    assert world.attempt("job").requests == {"cpu": 2000, "memory": 3 * GI, GPU: 1}


def test_other_containers_come_on_top_of_the_grant(world):
    world.node("n", 4)
    second = template(beside=[container("second", {"cpu": "500m", "memory": "1Gi"})])
    world.job("fixed", 2, "2Gi", template=second)
    assert world.granted("fixed") == (2.5, 3)
    assert world.attempt("fixed").requests == {"cpu": 2000, "memory": 2 * GI}
    world.finish("fixed")
    world.job("whole", exclusive=True, template=second)
    assert world.attempt("whole").requests == {"cpu": 3500, "memory": 15 * GI}


def test_a_templates_memory_limit_stands_unless_the_job_reserves_memory(world):
    world.node("n")
    burstable = template({"memory": "1Gi"}, {"memory": "4Gi"})
    world.job("own", template=burstable)
    world.job("reserved", memory="2Gi", template=burstable)
    assert [world.attempt(name).limits_memory for name in ("own", "reserved")] == [False, True]


def test_open_ranges_and_unasked_memory_shrink_to_a_quota(world):
    world.node("a", 8)
    world.node("b", 8)
    world.policy("JobLimit", "quota", per="user", max={"cpu": 11, "memory": "4Gi"})
    world.job("range", "1+", array="1-3")
    world.run()
    grants = [attempt.grant[:3] for attempt in world.jobs["range"].running.values()]
    assert grants == [(8000, 4 * GI, True), (3000, 0, False)]


def test_a_limit_judges_the_amount_granted(world):
    world.node("n", 8)
    world.policy("JobLimit", "wide", when="MY.RequestCpus > 4", max={"tasks": 0})
    world.job("range", "1+")
    assert world.granted("range")[0] == 4


def test_an_open_range_is_no_way_round_what_a_queue_accepts(world):
    world.node("n", 8)
    world.policy("Queue", "default", accepts="MY.RequestCpus <= 2")
    world.job("whole", exclusive=True)
    world.job("range", "1+")
    assert world.granted("range")[0] == 2
    assert world.waits("whole").startswith("Unsatisfiable")
    assert world.why("whole")["nodes"]["jobRefuses"] == 1


def test_an_open_range_shrinks_to_spare_a_hold(world):
    world.node("n", 8)
    world.job("running", 4, walltime="10m")
    world.job("holder", 6)
    world.job("range", "1+")
    assert world.granted("range")[0] == 2


def test_a_gangs_pods_get_equal_grants(world):
    world.node("a", 4, "8Gi")
    world.node("b", 8, "4Gi")
    world.job("gang", nodes=2, exclusive=True)
    assert world.granted("gang") == (4, 4) and world.attempt("gang").charge["cpu"] == 12_000


def test_consumables_are_counted_for_each_node_and_not_put_in_the_pod(world):
    world.node("a")
    world.node("b")
    world.node_policy("disks", consumables={"scratch": "500Gi"})
    assert world.place("job", more={"scratch": "300Gi"}, array="1-3") == ["a", "b"]
    assert world.attempt("job").requests == {"cpu": 1000}
    world.job("slip", more={"scrach": "1Gi"})
    assert world.waits("slip").startswith(
        "Unsatisfiable: no node, consumable or counter declares scrach; did you mean scratch?"
    )


def test_a_retry_takes_the_node_that_it_failed_on_only_if_no_other_could_ever_run_it(world):
    world.node("a", 2)
    world.node("b", 2)
    world.job("job", 2, retries=2)
    world.job("other", 2)
    world.run()
    world.finish("job", outcome=Outcome.FAILED)
    assert world.where("job") is None
    world.scheduler.remove_node("b")
    assert world.where("job") == "a"


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ({"default": {"accepts": 'MY.Namespace == "physics"'}}, "Rejected: Queue default accepts only"),
        ({"default": {"maxWalltime": "1h"}}, "Rejected: spec.walltime: 2h is above the 1h"),
        (
            {"default": {"routes": [{"to": "lnog"}]}, "long": {}},
            "Invalid: spec.queue: there is no Queue 'lnog'",
        ),
        (
            {"default": {"routes": [{"to": "a"}]}, "a": {"routes": [{"to": "default"}]}},
            "Invalid: spec.queue: the routes",
        ),
        ({"default": {"prefer": ["1 +"]}}, "Invalid: spec.queue: Queue default is invalid: spec.prefer[0]"),
        ({"default": {"routes": [{"when": "MY.Missing", "to": "none"}]}}, "None: runs on n"),
    ],
)
def test_queues(world, queues, expected):
    world.node("n")
    for name, spec in queues.items():
        world.policy("Queue", name, **spec)
    world.job("job", walltime="2h")
    status = world.status("job")
    assert f"{status.get('reason')}: {status['message']}".startswith(expected)


def test_a_bad_node_policy_closes_its_own_nodes_and_no_others(world):
    world.node("a", labels={"pool": "x"})
    world.node("b", 1)
    world.node_policy("bad", {"pool": "x"}, start="TARGET.User = 1")
    assert world.place("job", array="1-2") == "b"
    assert world.why("job")["refusals"] == [{"text": "NodePolicy bad is invalid", "nodes": 1}]
    assert world.scheduler.backlog.policy.problems["NodePolicy", "bad"].startswith("spec.start: ")


def test_a_bad_job_names_its_field_and_the_others_go_on(world):
    world.node("n")
    world.job("bad", memory="8GB")
    assert world.waits("bad").startswith("Invalid: spec.reservations.memory: '8GB'")
    assert world.place("good") == "n"


def test_amounts_beyond_all_reason_stop_nobody(world):
    world.node("a")
    world.node("b")
    world.policy("JobLimit", "ratio", when="MY.Nodes == 2", memoryPerCore={"max": "1Ei"})
    vast = {"cpu": "1e999", "memory": "8Ei"}
    for number in range(60):
        world.pod(f"vast-{number}", "a", vast, owner="DaemonSet" if number % 2 else None)
        world.job(f"wide-{number}", f"{10**12 + number}", nodes=2)
    world.plain_pod("plain", vast, beside=[container(f"c{number}", vast) for number in range(10)])
    assert world.place("good", 4, array="1-2") == "b"
    assert {world.why(name)["reason"] for name in ("plain", "wide-0")} == {"Unsatisfiable"}


def test_a_plain_pod_takes_the_same_rules_from_annotations(world):
    world.node("a", labels={"speed": "1"})
    world.node("b", labels={"speed": "2"})
    annotations = {"rank": "speed", "requirements": "PlainPod && MY.X == 1", "attributes": '{"X": 1}'}
    world.plain_pod("pod", {"cpu": 1}, annotations=annotations | {"exclusive": "True"})
    assert world.where("pod") == "b" and world.place("job", rank="speed") == "a"
    world.plain_pod("bad", annotations={"walltime": "90"})
    assert world.waits("bad").startswith("Invalid: annotation berth.dev/walltime: '90' is not a duration")


def test_a_plain_pod_under_a_ratio_needs_limits_and_is_charged_the_extra_cores(world):
    world.node("n", 8)
    world.policy("JobLimit", "ratio", memoryPerCore={"max": "1Gi"})
    small = {"cpu": 1, "memory": "1Gi"}
    world.plain_pod("unlimited", small)
    world.plain_pod("unlimited-init", small, small, initContainers=[container("first")])
    world.plain_pod("limited", small, {"memory": "5Gi"})
    for name in ("unlimited", "unlimited-init"):
        assert world.waits(name) == "Rejected: JobLimit ratio needs a memory limit on every container"
    assert world.granted("limited") == (5, 5)
