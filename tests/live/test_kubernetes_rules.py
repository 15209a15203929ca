"""Pod affinity, spread, volumes and device claims, with the real API server and kube-scheduler."""

import pytest

from tests.support.live import endless
from tests.support.objects import TEMPLATE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


@pytest.fixture
def zones(live):
    for name in ("a1", "a2", "b1"):
        live.add_node(name, labels={"zone": name[0]})
    return live


def pod(app=None, **spec):
    return {"metadata": {"labels": {"app": app} if app else {}}, "spec": TEMPLATE["spec"] | spec}


def term(app, **more):
    return {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}, **more}


def manifest(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def test_rules_about_other_pods(zones):
    zones.add_pod(
        "shy", "a1", labels={"app": "db"}, affinity={"podAntiAffinity": {REQUIRED: [term("noisy")]}}
    )
    zones.start()
    assert zones.submit(endless("noisy", template=pod("noisy"))) == ["b1"]
    # The API server writes each pod's own value for these keys into its selector.
    own = {"matchLabelKeys": ["berth.dev/job"]}
    even = term("even", maxSkew=1, whenUnsatisfiable="DoNotSchedule", **own)
    spread = endless("even", array="1-4", template=pod("even", topologySpreadConstraints=[even]))
    assert [name[0] for name in zones.submit(spread, 4)] == list("aabb")
    apart = pod("apart", affinity={"podAntiAffinity": {REQUIRED: [term("apart", **own)]}})
    assert [name[0] for name in zones.submit(endless("apart", array="1-3", template=apart), 2)] == list("ab")
    zones.create(endless("client", template=pod(affinity={"podAffinity": {REQUIRED: [term("cache")]}})))
    assert "podAffinity" in zones.waits("client", "Resources")["message"]
    zones.patch("pod", "shy", {"metadata": {"labels": {"app": "cache"}}})
    assert zones.nodes_of("client")[0].startswith("a")
    assert len(zones.pods("apart")) == 2


def add_claim(live, name):
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    live.create(manifest("v1", "PersistentVolumeClaim", name, spec=spec))


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def provision(live, name):
    """Does the part of a provisioner and of the volume controller. Returns the node that was selected."""
    node = live.wait_for(lambda: live.get("pvc", name)["metadata"]["annotations"][SELECTED_NODE], "a node")
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [node[0]]}]}
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}},
        "claimRef": {"namespace": "default", "name": name},
    }
    live.create(manifest("v1", "PersistentVolume", name, spec=spec))
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    live.patch("pvc", name, {"metadata": completed, "spec": {"volumeName": name}})
    live.patch("pvc", name, {"status": {"phase": "Bound"}}, subresource="status")
    return node


def test_volumes_that_wait_for_their_first_consumer(zones):
    late = {"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}
    zones.create(manifest("storage.k8s.io/v1", "StorageClass", "late", **late))
    zones.start_scheduler()
    zones.start()
    zones.create(endless("first", rank='zone == "b"', template=pod(**mounting("data"))))
    assert "claim data does not exist" in zones.waits("first", "Unsatisfiable")["message"]
    add_claim(zones, "data")
    assert provision(zones, "data") == "b1"
    assert zones.submit(endless("second", rank='zone == "a"', template=pod(**mounting("data")))) == ["b1"]
    binders = [zones.runs(name)[0]["spec"]["schedulerName"] for name in ("first", "second")]
    assert binders == ["default-scheduler", "berth"]

    add_claim(zones, "own")
    annotations = {"berth.dev/requirements": 'Machine == "a2"'}
    zones.add_pod("plain", annotations=annotations, schedulerName="berth", **mounting("own"))
    assert provision(zones, "own") == zones.node_of_pod("plain") == "a2"


def test_a_device_claim_moves_on_from_a_node_that_kube_scheduler_refuses(live):
    version = "resource.k8s.io/v1"
    devices = {"driver": "example.com", "nodeName": "b", "devices": [{"name": "one"}]}
    pool = {"name": "b", "generation": 1, "resourceSliceCount": 1}
    request = {"name": "any", "exactly": {"deviceClassName": "widgets"}}
    live.add_node("a")
    live.add_node("b")
    live.create(
        manifest(version, "DeviceClass", "widgets", spec={}),
        manifest(version, "ResourceSlice", "b", spec=devices | {"pool": pool}),
        manifest(version, "ResourceClaim", "widget", spec={"devices": {"requests": [request]}}),
    )
    live.start_scheduler()
    live.start()
    claims = [{"name": "widget", "resourceClaimName": "widget"}]
    assert live.submit(endless("job", exclusive=True, template=pod(resourceClaims=claims))) == ["b"]
    assert live.status("resourceclaim", "widget")["allocation"]["devices"]["results"][0]["device"] == "one"
    live.has_taints("a")
