"""The placement policies that people bring from other batch systems, each from end to end in the core."""

from collections import Counter

import pytest

from berth.core.jobs import Outcome
from tests.support.world import GI, GPU, World, container, template

ALONE = "(host.processors.used eq 0) and (host.processors.total gt 1)"


@pytest.fixture(params=[0, 170], ids=["whole", "fractional"])
def reserved(request):
    """Millicores that each kubelet keeps for itself."""
    return request.param


def add_workers(world, reserved):
    for cores in (1, 2, 4, 8):
        world.node(
            f"n{cores}", cores, allocatable={"cpu": f"{cores * 1000 - reserved}m"}, daemon={"cpu": "100m"}
        )


def test_an_open_range_takes_all_of_an_empty_node_of_any_size(world, reserved):
    add_workers(world, reserved)
    for name, cores in (("a", 2), ("b", 4), ("c", 8)):
        assert world.place(name, "1+", requirements=ALONE) == f"n{cores}"
        assert world.granted(name) == ((cores * 1000 - reserved - 100) / 1000, 16)
    assert world.place("fourth", "1+", requirements=ALONE) is None
    assert world.waits("fourth").startswith("Resources")
    assert world.place("small", "100m", array="1-3") == ["n1"] * 3
    world.finish("b")
    assert world.where("fourth") == "n4"


def test_a_pod_that_requests_nothing_makes_a_node_used(world):
    world.node("n", daemon={})
    world.pod("idle", "n", restartPolicy="Never")
    world.job("qube", "1+", requirements=ALONE)
    world.job("exclusive", exclusive=True)
    assert world.run() == []
    world.scheduler.remove_pod("idle")
    assert world.where("qube") == "n"


def test_nothing_joins_an_exclusive_job_and_other_nodes_are_still_shared(world, reserved):
    add_workers(world, reserved)
    assert world.place("any", exclusive=True) == "n1"
    assert world.place("three", 3, "1Gi", exclusive=True) == "n4"
    world.plain_pod("requests-nothing")
    assert world.where("requests-nothing") == "n2"
    assert Counter(world.place("ordinary", 1, array="1-20")) == {"n2": 1, "n8": 7}


def test_the_special_machine_is_used_last_by_jobs_that_never_mention_it(world):
    for name in "abc":
        world.node(name, 2, labels={"kind": "special" if name == "a" else "plain"})
    world.node_policy(
        "special",
        {"kind": "special"},
        attributes={"HasSpecialSoft": True},
        rank="TARGET.NeedsSpecialSoft * 10",
    )
    world.node_policy("plain", {"kind": "plain"}, rank=1)
    needs = {"requirements": "TARGET.HasSpecialSoft", "attributes": {"NeedsSpecialSoft": True}}
    assert world.place("needs", **needs) == "a"
    assert world.place("ranked", rank="TARGET.Rank", array="1-2") == ["b", "b"]
    assert world.place("unranked", array="1-3") == ["c", "c", "a"]
    world.finish("ranked")
    assert world.place("needs-too", **needs) is None


@pytest.fixture
def des(world):
    world.node("des", 2, labels={"pool": "des"})
    world.node("other", 2)
    world.node_policy(
        "des", {"pool": "des"}, attributes={"IsDESNode": True}, start="TARGET.IsDESJob =?= true"
    )
    return world


def test_these_jobs_only_there_and_only_these_jobs(des):
    assert des.place("others", array="1-3") == ["other"] * 2
    assert des.why("others")["refusals"] == [
        {"text": "NodePolicy des starts only TARGET.IsDESJob =?= true", "nodes": 1}
    ]
    des.job("others", array="1-3", suspend=True)
    des.finish("others")
    spec = {"requirements": "IsDESNode =?= True", "attributes": {"IsDESJob": True}}
    assert des.place("survey", array="1-3", **spec) == ["des"] * 2


def test_a_bare_name_that_both_sides_define_runs_nowhere(des):
    attributes = {"IsDESJob": True, "IsDESNode": True}
    assert des.place("slip", requirements="IsDESNode =?= True", attributes=attributes) is None
    verdict = des.waits("slip")
    assert verdict.startswith("Ambiguous") and "TARGET.IsDESNode" in verdict and "MY.IsDESNode" in verdict
    assert des.place("slip", requirements="TARGET.IsDESNode =?= True", attributes=attributes) == "des"


@pytest.fixture
def grid(world, reserved):
    world.node("n1", 64, "512Gi", allocatable={"cpu": f"{64_000 - reserved}m"})
    world.policy("JobLimit", "heavy", when='MY.User == "heavy"', memoryPerCore={"max": "8Gi"})
    return world


def test_memory_above_the_ratio_takes_cores_that_count_against_the_quota(grid):
    grid.node("n2", 64, "512Gi")
    grid.policy("JobLimit", "quota", per="user", max={"cpu": 64})
    grid.job("big", 1, "500Gi", user="heavy")
    assert grid.granted("big") == (63, 500) and grid.attempt("big").limits_memory
    assert "takes 63 cores" in grid.status("big")["message"]
    assert grid.place("next", 2, user="heavy") is None
    assert grid.waits("next").startswith("Limit")


def test_the_note_about_the_ratio_is_given_once(grid):
    grid.job("big", 1, "500Gi", user="heavy", array="1-2")
    assert grid.status("big")["message"].count("takes 63 cores") == 1


def test_a_ratio_may_reject_instead_and_says_what_to_ask_for(grid):
    grid.policy("JobLimit", "heavy", memoryPerCore={"max": "8Gi", "onExcess": "Reject"})
    grid.job("big", 1, "500Gi")
    status = grid.status("big")
    assert (status["state"], status["reason"]) == ("Failed", "Rejected")
    assert "ask for cpu 63" in status["message"]
    assert grid.place("right", 63, "500Gi") == "n1"


def test_no_memory_request_gets_the_ratio_as_a_limit(grid):
    grid.job("quiet", 3, user="heavy")
    assert grid.granted("quiet") == (3, 24) and grid.attempt("quiet").limits_memory


def test_another_account_on_the_same_nodes_is_not_held_to_the_ratio(grid):
    grid.job("application", 1, "500Gi", user="app")
    assert grid.place("beside", 30, "6Gi", user="app", array="1-2") == ["n1", "n1"]
    assert grid.granted("application") == (1, 500)


@pytest.mark.parametrize(
    "written",
    [
        template({"cpu": 1, "memory": "500Gi"}),
        template({"cpu": 1}, {"memory": "500Gi"}),
        template({"memory": "1Gi"}, beside=[container("second", {"memory": "499Gi"})]),
        template(initContainers=[container("first", {"memory": "500Gi"})]),
        template(
            {"memory": "1Gi"}, initContainers=[container("side", {"memory": "499Gi"}, restartPolicy="Always")]
        ),
    ],
    ids=["request", "limit", "second container", "init container", "sidecar"],
)
def test_the_templates_own_resources_are_no_way_round_the_ratio(grid, written):
    grid.job("big", user="heavy", template=written)
    assert grid.granted("big") == (63, 500)


@pytest.mark.parametrize("name", ["User", "requestmemory", "OWNER"])
def test_a_forged_attribute_is_no_way_round_the_ratio(grid, name):
    assert grid.place("forged", 1, "500Gi", user="heavy", attributes={name: "app"}) is None
    assert grid.waits("forged").startswith(f"Invalid: spec.attributes.{name}: is a built-in")


def test_all_memory_and_exclusive_jobs_shrink_to_the_ratio(grid):
    grid.job("all", 2, "all", user="heavy")
    assert grid.granted("all") == (2, 16)
    grid.finish("all")
    grid.policy("JobLimit", "heavy", memoryPerCore={"max": "2Gi"})
    grid.job("whole", exclusive=True)
    grant = grid.attempt("whole").grant
    assert grant.cpu > 63_000 and grant.memory == 2 * GI * grant.cpu // 1000


@pytest.fixture
def types(world, reserved):
    for name, cores in (("type1", 2), ("type2", 2), ("type3", 4)):
        for copy in "ab":
            world.node(
                name + copy,
                cores + 1,
                labels={"type": name},
                allocatable={"cpu": f"{cores * 1000 + reserved}m"},
            )
    tiers = ['TARGET.type == "type2"', 'TARGET.type == "type3"']
    routes = [{"when": "MY.Nodes == 1", "to": "single"}, {"to": "multi"}]
    world.policy("Queue", "default", routes=routes)
    world.policy("Queue", "serial-io", requirements='TARGET.type == "type1"')
    world.policy("Queue", "single", prefer=tiers)
    world.policy("Queue", "multi", prefer=tiers, requirements='TARGET.type != "type1"')
    return world


def kinds(nodes):
    return [name[:-1] for name in nodes]


def test_one_node_jobs_fill_the_types_in_order(types):
    assert kinds(types.place("many", array="1-17")) == ["type2"] * 4 + ["type3"] * 8 + ["type1"] * 4
    assert types.status("many")["queue"] == "single"


def test_wide_jobs_and_the_disk_queue_keep_to_their_types(types):
    assert kinds(types.place("wide", 3, array="1-3")) == ["type3"] * 2
    assert kinds(types.place("disk", queue="serial-io", array="1-5")) == ["type1"] * 4


def test_gangs_fill_the_tiers_node_by_node_and_never_use_the_last_type(types):
    assert kinds(types.place("three", 2, nodes=3)) == ["type2", "type2", "type3"]
    assert kinds(types.place("two", 2, nodes=2)) == ["type3", "type3"]
    assert types.place("more", 2, nodes=2) is None
    types.job("five", nodes=5)
    assert types.waits("five").startswith("Unsatisfiable: needs 5 nodes, and only 4 of 6")


def test_a_job_that_fits_no_node_blocks_nobody_and_starts_when_one_joins(world):
    world.node("a", 4)
    world.node("b", 8)
    world.job("never", requirements="TARGET.TotalCpus >= 32")
    assert world.waits("never").startswith(
        "Unsatisfiable: no node satisfies TARGET.TotalCpus >= 32; the nodes' TotalCpus runs from 4 to 8"
    )
    assert len(world.place("others", array="1-12")) == 12
    world.node("large", 32)
    assert world.where("never") == "large"


def test_a_job_that_waits_for_memory_says_how_much(world):
    world.node("n", 8, "16Gi")
    world.job("first", 1, "10Gi")
    world.job("second", 1, "8Gi")
    world.job("huge", 1, "20Gi")
    assert "Resources: needs 8Gi memory, but the most free on a matching node is 6Gi" in world.waits("second")
    assert "Unsatisfiable: needs 20Gi memory, but the largest matching node offers 16Gi" in world.waits(
        "huge"
    )


@pytest.mark.parametrize("packing", ["pack", "spread"])
@pytest.mark.parametrize("gpu_cores", [2, 8])
def test_nodes_with_scarce_resources_are_used_last(packing, gpu_cores):
    world = World(packing=packing)
    world.node("a-gpu", gpu_cores, more={GPU: 2})
    world.node("plain", 4, more={GPU: 0})
    assert [world.place(name, 2) for name in "abc"] == ["plain", "plain", "a-gpu"]


@pytest.fixture
def gpus(world):
    world.node("n16", 16, more={GPU: 8})
    world.node("n32", 32, more={GPU: 8})
    world.node_policy("cores", start="MY.Cpus - TARGET.RequestCpus >= MY.GPUs - TARGET.RequestGPUs")
    return world


def test_a_start_policy_keeps_a_core_for_each_free_gpu(gpus):
    assert gpus.place("wide", 12, more={GPU: 1}) == "n32"
    assert len(gpus.place("narrow", 1, more={GPU: 1}, array="1-15")) == 15


def test_a_start_that_takes_gpus_frees_the_cores_kept_for_them_at_once(gpus):
    gpus.job("cores", 30)
    gpus.job("devices", 1, more={GPU: 8}, rank="TotalCpus")
    assert gpus.where("cores") == "n32"


def test_an_open_range_shrinks_to_what_the_start_policy_accepts(gpus):
    gpus.job("greedy", "2+")
    assert (gpus.where("greedy"), gpus.granted("greedy")[0]) == ("n16", 8)
    assert not gpus.attempt("greedy").grant.exclusive


def test_an_exclusive_job_is_charged_its_node_and_skips_those_it_cannot_pay_for(world, reserved):
    world.node("gpu", 8, more={GPU: 4})
    world.node("plain", 16, allocatable={"cpu": f"{16_000 - reserved}m"})
    world.policy("JobLimit", "no-gpus", per="user", max={GPU: 0, "cpu": 20})
    assert world.place("alone", 1, exclusive=True) == "plain"
    assert world.attempt("alone").charge["cpu"] == 16_000 - reserved
    assert world.place("five", 5) is None
    assert world.waits("five").startswith("Limit")


def test_a_node_that_the_quota_cannot_pay_for_is_not_called_too_small(world):
    world.node("gpu", 8, more={GPU: 4})
    world.policy("JobLimit", "no-gpus", max={GPU: 0})
    world.job("alone", 1, exclusive=True)
    assert world.waits("alone").startswith(
        "Unsatisfiable: is charged for its whole node, but JobLimit no-gpus"
    )
    counts = world.why("alone")["nodes"]
    assert (counts["overLimit"], counts["tooSmall"]) == (1, 0)


def test_another_schedulers_pod_takes_room_and_a_refused_pod_spends_no_retry(world):
    world.node("n", 8, "10Gi")
    world.pod("theirs", "n", {"memory": "3Gi"})
    assert [world.place(name, 1, "2Gi") for name in "abcde"] == ["n", "n", "n", None, None]
    world.finish("a", outcome=Outcome.NOT_STARTED)
    assert (world.where("a"), world.attempt("a").number, world.where("d")) == ("n", 2, None)
