"""The five founding policies, through kubectl, from the files in examples/."""

from berth.api import names
from tests.support.live import endless, resources


def test_alone_on_a_worker(live):
    live.start_scheduler()
    live.apply("examples/alone/nodes.yaml")
    live.wait_for(lambda: live.status("daemonset", "agent")["numberReady"] == 4)
    live.start()
    live.apply("examples/alone/jobs.yaml")
    (render,), (whole,) = live.runs("render"), live.runs("whole-node")
    assert (render["spec"]["nodeName"], resources(render)["requests"]["cpu"]) == ("cores-2", "1900m")
    assert (whole["spec"]["nodeName"], resources(whole)["requests"]["cpu"]) == ("cores-4", "3900m")
    assert live.nodes_of("shared", 7) == ["cores-8"] * 7

    live.apply("examples/alone/later.yaml")
    live.waits("next-render", "Resources")
    live.finish("whole-node")
    assert live.nodes_of("next-render") == ["cores-4"]


def test_the_special_machine_is_used_last(live):
    live.apply("examples/special-machine/nodes.yaml", "examples/special-machine/policy.yaml")
    live.start()
    live.apply("examples/special-machine/jobs.yaml")
    assert live.nodes_of("needs-special") == ["licensed"]
    assert live.nodes_of("ordinary", 3) == ["plain-1", "plain-1", "plain-2"]
    assert live.submit(endless("unranked")) == ["plain-2"]
    assert live.submit(endless("overflow", rank="TARGET.Rank")) == ["licensed"]


def test_these_jobs_only_there_and_only_these_jobs(live):
    live.start_scheduler()
    live.apply("examples/dedicated-nodes/nodes.yaml", "examples/dedicated-nodes/policy.yaml")
    live.start()
    live.apply("examples/dedicated-nodes/jobs.yaml")
    assert live.nodes_of("des") == ["des-1"]
    assert live.nodes_of("other", 4) == ["general-1"] * 4
    assert "TARGET.IsDESNode" in live.waits("slip", "Ambiguous")["message"]
    assert live.wait_for(lambda: live.status("job", "other")["diagnosis"])["nodes"]["nodeRefuses"] == 1
    assert not live.pods("slip")

    live.has_taints("des-1", names.DEDICATED_TAINT)
    live.add_pod("outsider", nodeSelector={"owner": "des"})
    live.is_refused_by_kube_scheduler("outsider")
    live.delete("nodepolicy", "des")
    assert live.node_of_pod("outsider") == "des-1"


def test_memory_per_core(live):
    live.start_admission()
    live.apply("examples/memory-per-core/nodes.yaml", "examples/memory-per-core/policy.yaml")
    live.start()
    as_heavy = ("--as=heavy", "--as-group=system:masters")
    live.kubectl("apply", "--filename=examples/memory-per-core/heavy-jobs.yaml", *as_heavy)
    (large,) = live.runs("heavy-500g")
    assert resources(large) == {"requests": {"cpu": "63", "memory": "500Gi"}, "limits": {"memory": "500Gi"}}
    assert "63 cores" in live.reaches("heavy-500g", "Running")["message"]
    live.waits("heavy-next", "Limit")

    live.apply("examples/memory-per-core/jobs.yaml")
    assert live.nodes_of("app-500g") + live.nodes_of("app-cores", 2) == ["big-2"] * 3
    assert resources(live.runs("app-500g")[0])["requests"]["cpu"] == "1"

    live.finish("heavy-500g")
    assert resources(live.runs("heavy-next")[0])["limits"] == {"memory": "16Gi"}


def test_node_types_in_order(live):
    live.apply("examples/node-types/nodes.yaml", "examples/node-types/policy.yaml")
    live.start("--order=fifo")
    live.apply("examples/node-types/jobs.yaml")
    assert live.nodes_of("io") == ["type1-a"]
    assert live.nodes_of("wide") == ["type3-a"]
    assert live.nodes_of("mpi", 3) == ["type2-a", "type2-b", "type3-b"]
    by_index = {pod["metadata"]["labels"][names.INDEX_LABEL]: pod for pod in live.runs("small", 6)}
    types = [by_index[index]["spec"]["nodeName"][:5] for index in "123456"]
    assert types == ["type2", "type2", "type3", "type3", "type3", "type1"]
    assert live.reaches("mpi", "Running")["queue"] == "parallel"

    live.create(endless("second-gang", nodes=2))
    live.waits("second-gang", "Resources")  # though both type1 nodes have a core
