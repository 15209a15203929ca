"""What a pod's spec, and other pods' specs, say about where it may go."""

from collections import Counter

import pytest

from tests.support.world import container, template

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


@pytest.fixture
def zones(world):
    for name in ("a1", "a2", "b1", "b2", "c1"):
        world.node(name, labels={"zone": name[0]})
    return world


def term(app, key="zone", **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, skew=1, **more):
    constraint = term(app) | {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", **more}
    return template(labels={"app": app}, topologySpreadConstraints=[constraint])


def zones_of(nodes):
    return Counter(name[0] for name in nodes)


def selecting(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"nodeSelector": {"zone": "b"}}, "b1"),
        (
            {
                "affinity": {
                    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [selecting("zone", "NotIn", "a", "b")]}}
                }
            },
            "c1",
        ),
        ({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}}}}, None),
        ({"os": {"name": "windows"}}, None),
    ],
)
def test_node_selectors(zones, spec, expected):
    assert zones.place("job", template=template(**spec)) == expected


def test_taints_cordons_and_readiness(world):
    world.node("a", unschedulable=True)
    world.node("b", ready=False)
    world.node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert world.place("plain") is None
    refusals = {each["text"] for each in world.why("plain")["refusals"]}
    assert refusals == {"cordoned", "not ready", "taint gpu:NoSchedule"}
    assert (
        world.place("tolerant", template=template(tolerations=[{"key": "gpu", "operator": "Exists"}])) == "c"
    )
    world.node("d", 1, taints=[{"key": "old", "effect": "PreferNoSchedule"}])
    world.node("e", 2)
    assert world.where("plain") == "e"


def test_host_ports_and_the_count_of_pods(world):
    world.node("a", allocatable={"pods": 2}, daemon={})
    world.node("b")
    listening = {"spec": {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}}
    assert world.place("web", template=listening, array="1-3") == ["a", "b"]
    assert world.place("more", "1m", array="1-2") == ["b", "b"]


def test_a_pods_request_counts_init_containers_overhead_and_a_resize(world):
    world.node("n", 8)
    sidecar, setup = container("side", {"cpu": 1}, restartPolicy="Always"), container("setup", {"cpu": 3})
    world.pod("a", "n", {"cpu": 1}, initContainers=[sidecar, setup], overhead={"cpu": "500m"})
    world.pod(
        "b",
        "n",
        {"cpu": 1},
        status={"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": 2}}]},
    )
    world.pod("ended", "n", {"cpu": 1}, status={"phase": "Succeeded"})
    world.job("rest", "1+")
    assert world.granted("rest")[0] == 1.5


def test_a_node_whose_kubelet_refused_a_pod_is_a_passing_wait(world):
    world.node("n")
    world.scheduler.cluster.set_resting("n", True)
    world.job("job")
    assert world.waits("job").startswith("Resources: is kept from the nodes that would do: its kubelet")
    world.scheduler.cluster.set_resting("n", False)
    assert world.where("job") == "n"


def test_affinity_waits_for_its_pod_and_follows_it(zones):
    zones.job("client", template=template(affinity=near(term("db"))))
    assert zones.waits("client").startswith(
        "Resources: waits for podAffinity: a zone that has a pod with app=db"
    )
    assert not zones.scheduler.holds.all
    zones.pod("elsewhere", "a1", labels={"app": "db"}, metadata={"namespace": "other"})
    assert zones.where("client") is None
    zones.pod("db", "b2", {"cpu": 4}, labels={"app": "db"})
    assert zones.where("client") == "b1"


def test_affinity_to_a_job_that_starts_later_in_the_same_pass(zones):
    zones.job("client", template=template(affinity=near(term("db"))))
    zones.job("db", template=template(labels={"app": "db"}, nodeSelector={"zone": "c"}))
    assert zones.where("client") == "c1"


def test_namespace_selectors_follow_the_namespaces_labels(zones):
    zones.pod("db", "c1", labels={"app": "db"}, metadata={"namespace": "data"})
    wanted = term("db", namespaceSelector={"matchLabels": {"team": "x"}})
    assert zones.place("client", template=template(affinity=near(wanted))) is None
    zones.scheduler.set_object({"kind": "Namespace", "metadata": {"name": "data", "labels": {"team": "x"}}})
    assert zones.where("client") == "c1"


def test_each_task_of_an_array_of_gangs_keeps_to_one_zone(zones):
    together = term("mpi", matchLabelKeys=["berth.dev/index"])
    pod = template(labels={"app": "mpi"}, affinity=near(together))
    assert zones.place("mpi", 4, nodes=2, array="1-3", template=pod, rank='zone == "c"') == [
        "a1",
        "a2",
        "b1",
        "b2",
    ]


def test_anti_affinity_to_its_own_pods(zones):
    pod = template(labels={"app": "x"}, affinity=apart(term("x")))
    assert zones.place("array", array="1-4", template=pod) == ["a1", "b1", "c1"]
    zones.finish("array")
    assert zones.where("array") == "a1"
    zones.finish("array")
    assert zones.place("gang", nodes=3, template=pod) == ["a1", "b1", "c1"]


def test_a_gang_that_its_own_anti_affinity_rules_out_holds_nothing(zones):
    zones.job("gang", nodes=4, template=template(labels={"app": "x"}, affinity=apart(term("x"))))
    assert "waits for podAntiAffinity" in zones.waits("gang")
    assert zones.why("gang")["suggestion"] == "it would start now with nodes: 3"
    assert len(zones.place("others", 4, array="1-5")) == 5


def test_another_pods_anti_affinity_keeps_a_job_away_but_not_the_like_job_behind_it(world):
    world.node("n", 1)
    world.job("first")
    world.job("noisy", template=template(labels={"app": "noisy"}))
    world.job("quiet", template=template(labels={"app": "quiet"}))
    world.run()
    world.pod("shy", "n", affinity=apart(term("noisy", HOST)))
    world.finish("first")
    assert (world.where("noisy"), world.where("quiet")) == (None, "n")
    world.finish("quiet")
    assert "has an anti-affinity to this job's pods" in world.waits("noisy")
    world.scheduler.remove_pod("shy")
    assert world.where("noisy") == "n"


def test_a_change_of_a_pods_labels_is_followed(zones):
    zones.pod("p", "c1", labels={"app": "x"})
    assert (
        zones.place("job", template=template(nodeSelector={"zone": "c"}, affinity=apart(term("x")))) is None
    )
    zones.pod("p", "c1", labels={"app": "y"})
    assert zones.where("job") == "c1"


def test_spread_keeps_the_skew_and_waits_for_the_smallest_zone(zones):
    assert zones_of(zones.place("job", 2, array="1-10", template=spread("x"))) == {"a": 3, "b": 3, "c": 2}
    assert "waits for topologySpread" in zones.waits("job")


def test_spread_of_a_gang(zones):
    assert zones_of(zones.place("gang", nodes=3, template=spread("x"))) == {"a": 1, "b": 1, "c": 1}


def test_spread_counts_only_the_zones_that_the_job_may_use(zones):
    nodes = zones.place("job", array="1-6", template=spread("x"), requirements='zone != "c"')
    assert zones_of(nodes) == {"a": 3, "b": 3}
    assert len(zones.place("few", array="1-6", template=spread("y", minDomains=4))) == 3


def test_a_soft_spread_orders_nodes_and_closes_none(zones):
    zones.node("no-zone", 2)
    nodes = zones.place("job", 2, array="1-11", template=spread("x", whenUnsatisfiable="ScheduleAnyway"))
    assert "".join(name[0] for name in nodes) == "abcabcababn"


def test_preferred_affinity_and_anti_affinity_are_weighed_after_the_jobs_rank(zones):
    zones.pod("db", "b2", labels={"app": "db"})
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    affinity = {
        "podAffinity": {preferred: [{"weight": 10, "podAffinityTerm": term("db")}]},
        "podAntiAffinity": {preferred: [{"weight": 20, "podAffinityTerm": term("x", HOST)}]},
    }
    pod = template(labels={"app": "x"}, affinity=affinity)
    assert zones.place("job", array="1-3", template=pod) == ["b1", "b2", "a1"]
    assert zones.place("ranked", template=pod, rank='Machine == "a1"') == "a1"


def test_the_terms_about_other_pods_are_limited(zones):
    zones.plain_pod("pod", affinity=apart(*(term(f"app{number}") for number in range(17))))
    assert zones.waits("pod").endswith("it has more than 16 terms about other pods")


def test_a_topology_key_that_no_node_has_is_unsatisfiable(zones):
    zones.job("job", template=spread("x", topologyKey="rack"))
    assert zones.waits("job").startswith("Unsatisfiable: no node satisfies has the label rack")


def claim(world, name, storage_class="", volume=None, modes=("ReadWriteOnce",), **metadata):
    spec = {"storageClassName": storage_class, "volumeName": volume, "accessModes": list(modes)}
    spec["resources"] = {"requests": {"storage": "1Gi"}}
    metadata |= {"name": name, "namespace": "default"}
    world.scheduler.set_object({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})


def volume(world, name, zone=None, storage_class="", size="1Gi", labels=None):
    spec = {
        "storageClassName": storage_class,
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
    }
    if zone:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [selecting("zone", "In", zone)]}}
    metadata = {"name": name, "labels": labels}
    world.scheduler.set_object({"kind": "PersistentVolume", "metadata": metadata, "spec": spec})


def late_class(world, name, provisioner="example.com/disks", zone=None):
    topologies = [{"matchLabelExpressions": [{"key": "zone", "values": [zone]}]}] if zone else None
    fields = {
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": topologies,
    }
    world.scheduler.set_object({"kind": "StorageClass", "metadata": {"name": name}, **fields})


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def test_a_job_follows_its_claim_from_absent_to_bound(zones):
    zones.job("job", template=template(**mounting("data")))
    assert zones.waits("job") == "Unsatisfiable: claim data does not exist in namespace default"
    claim(zones, "data")
    assert zones.waits("job") == "Resources: waits for claim data to be bound to a volume"
    volume(zones, "disk", "b")
    claim(zones, "data", volume="disk")
    assert zones.where("job") == "b1" and not zones.attempt("job").delegated


def test_a_volumes_zone_label_binds_it(world):
    for zone in "ab":
        world.node(zone, labels={"topology.kubernetes.io/zone": zone})
    volume(world, "disk", labels={"topology.kubernetes.io/zone": "b"})
    claim(world, "data", volume="disk")
    assert world.place("job", template=template(**mounting("data"))) == "b"


def test_a_claim_for_one_pod_is_used_by_one_at_a_time(zones):
    volume(zones, "disk")
    claim(zones, "data", volume="disk", modes=["ReadWriteOncePod"])
    zones.pod("theirs", "c1", **mounting("data"))
    zones.job("job", array="1-2", template=template(**mounting("data")))
    assert "ReadWriteOncePod, and another pod uses it" in zones.waits("job")
    zones.scheduler.remove_pod("theirs")
    assert zones.where("job") == "a1"
    zones.finish("job")
    assert zones.attempt("job").index == 2


def test_the_first_consumer_is_delegated_and_the_rest_follow_the_volume(zones):
    late_class(zones, "late", zone="b")
    claim(zones, "data", "late")
    assert zones.place("job", array="1-2", template=template(**mounting("data"))) == "b1"
    assert zones.attempt("job").delegated
    volume(zones, "made", "b", "late")
    claim(zones, "data", "late", "made")
    assert zones.where("job") == ["b1", "b1"]
    assert [each.delegated for each in zones.jobs["job"].running.values()] == [True, False]


def test_a_local_volume_is_looked_for_among_the_free_ones(zones):
    late_class(zones, "local", "kubernetes.io/no-provisioner")
    claim(zones, "data", "local")
    volume(zones, "small", "a", "local", "100Mi")
    zones.job("job", template=template(**mounting("data")))
    assert "no free volume with StorageClass local fits claim data" in zones.waits("job")
    volume(zones, "large", "c", "local")
    assert zones.where("job") == "c1"


def test_berth_has_a_plain_pods_claim_provisioned_itself(zones):
    late_class(zones, "late", zone="c")
    claim(zones, "data", "late")
    zones.plain_pod("pod", **mounting("data"))
    attempt = zones.attempt("pod")
    assert (attempt.nodes, list(attempt.provision), attempt.delegated) == (["c1"], ["data"], False)


def test_an_ephemeral_volume_is_delegated_to_where_it_can_be_made(zones):
    late_class(zones, "late", zone="b")
    scratch = {
        "name": "scratch",
        "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "late"}}},
    }
    assert zones.place("job", array="1-2", template=template(volumes=[scratch])) == ["b1", "b1"]
    assert zones.attempt("job").delegated


def test_device_claims_are_delegated_and_a_refusing_node_is_ruled_out_for_a_time(world):
    devices = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}
    scheduler = world.scheduler
    world.node("a")
    world.node("b")
    job = world.job("job", template=template(**devices))
    for node in "ab":
        attempt = world.attempt("job")
        assert attempt.delegated and attempt.nodes == [node]
        scheduler.rule_out(job, node, "kube-scheduler refused: no device", world.now + 300)
        scheduler.withdraw(attempt, world.now)
    assert "kube-scheduler refused: no device" in world.waits("job")
    assert world.place("like", template=template(**devices)) == "a"
    world.finish("like")
    world.now = scheduler.next_deadline(world.now)
    assert world.where("job") == "a"
    world.plain_pod("pod", **devices)
    assert world.waits("pod").startswith("Unsupported: Berth cannot allocate resourceClaims for a plain pod")
