"""The extender under the chart's service account, asked by the real kube-scheduler and directly."""

import http.client
import json
import sys

import pytest
import yaml

from berth.api import names
from berth.controller.extender import EXEMPT_LABEL, MAX_NODES, MAX_REQUEST_BYTES
from berth.sandbox.processes import free_port
from tests.support.cluster import ROOT, SYSTEM_NAMESPACE, pod_manifest
from tests.support.helm import render
from tests.support.objects import manifest
from tests.support.shared import shared_cluster  # noqa: F401

# kube-scheduler by itself takes the emptiest node, which is `vast`.
NODES = {"des": 64, "fast": 2, "vast": 32}
DES = {"berth.dev/attributes": '{"IsDESJob": true}'}


class Extender:
    def __init__(self, cluster):
        self.cluster, self.port = cluster, free_port()
        chart = render(extender={"enabled": True})
        kinds = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding")
        cluster.api.create_all([chart[kind, "berth-extender"] for kind in kinds], SYSTEM_NAMESPACE)
        kubeconfig = cluster.plane.service_account_kubeconfig(SYSTEM_NAMESPACE, "berth-extender")
        command = [sys.executable, "-m", "berth", "extender", f"--port={self.port}"]
        self.process = cluster.plane.spawn("extender", command, {"KUBECONFIG": str(kubeconfig)})
        cluster.wait_for(lambda: "serving the extender" in self.process.output(), "the extender")

    def request(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def ask(self, verb, namespace="default", nodes=None, **pod):
        body = pod_manifest("asked", **pod)
        body["metadata"]["namespace"] = namespace
        status, reply = self.request(
            f"/{verb}", json.dumps({"Pod": body, **(nodes or {"NodeNames": [*NODES]})})
        )
        assert status == 200, reply
        return json.loads(reply)

    def refusals(self, **pod):
        reply = self.ask("filter", **pod)
        assert sorted([*reply["NodeNames"], *reply["FailedAndUnresolvableNodes"]]) == sorted(NODES)
        return reply["FailedAndUnresolvableNodes"]

    def node_of(self, name, **pod):
        self.cluster.add_pod(name, **pod)
        return self.cluster.wait_for(lambda: self.cluster.get("pod", name)["spec"]["nodeName"], name)


def policy(node, **spec):
    return manifest(
        "NodePolicy", node, nodeSelector={"matchLabels": {"kubernetes.io/hostname": node}}, **spec
    )


@pytest.fixture(scope="module")
def extender(shared_cluster):  # noqa: F811
    cluster = shared_cluster
    for name, cores in NODES.items():
        cluster.add_node(name, cores, f"{4 * cores}Gi")
    cluster.create(policy("des", start="TARGET.IsDESJob =?= true", rank="5"), policy("fast", rank="1"))
    extender = Extender(cluster)
    sample = (ROOT / "examples/extender/kube-scheduler.yaml").read_text()
    cluster.start_scheduler(yaml.safe_load(sample.replace(":8888", f":{extender.port}")))
    yield extender
    assert extender.process.stop() == 0
    assert "Traceback" not in extender.process.output()


def test_kube_scheduler_honours_a_start_policy(extender):
    assert extender.node_of("welcome", annotations=DES, requests={"cpu": "40"}) == "des"
    cluster = extender.cluster
    cluster.add_pod("unwelcome", nodeSelector={"kubernetes.io/hostname": "des"})
    (condition,) = cluster.wait_for(lambda: cluster.status("pod", "unwelcome")["conditions"])
    assert (condition["reason"], "NodePolicy des" in condition["message"]) == ("Unschedulable", True)


def test_a_rank_outweighs_kube_schedulers_own_scores(extender):
    on_vast = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["vast"]}]}
    liking = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_vast}]}
    pod = {"requests": {"cpu": "1500m"}, "affinity": {"nodeAffinity": liking}}
    assert extender.node_of("ranked", **pod) == "fast"
    assert extender.node_of("overflow", **pod) == "vast"
    assert extender.node_of("own-rank", annotations={"berth.dev/rank": "TARGET.TotalCpus"}) == "vast"


def test_scores_step_down_in_berths_order(extender):
    scores = {each["Host"]: each["Score"] for each in extender.ask("prioritize", annotations=DES)}
    assert scores == {"des": 10, "fast": 9, "vast": 8}


@pytest.mark.parametrize(
    ("annotations", "refused", "cause"),
    [
        (DES, [], ""),
        (DES | {"berth.dev/requirements": "TARGET.TotalCpus > 2"}, ["fast"], "TARGET.TotalCpus > 2"),
        ({"berth.dev/requirements": "Cpus = 2"}, NODES, "requirements"),
        ({"berth.dev/attributes": "{"}, NODES, "attributes"),
        ({"berth.dev/queue": "absent"}, NODES, "absent"),
        ({"berth.dev/exclusive": "true"}, NODES, "schedulerName: berth"),
    ],
)
def test_a_pods_own_annotations(extender, annotations, refused, cause):
    refusals = extender.refusals(annotations=annotations)
    assert sorted(refusals) == sorted(refused)
    assert all(cause in text for text in refusals.values())


def test_the_clusters_own_pods_are_never_locked_out(extender):
    assert list(extender.refusals()) == ["des"]
    assert extender.refusals(namespace="kube-system") == {}
    assert extender.refusals(annotations={names.PLACEMENT_ANNOTATION: "{}"}) == {}
    extender.cluster.add_namespace("tools", {EXEMPT_LABEL: "ignore"})
    extender.cluster.wait_for(lambda: not extender.refusals(namespace="tools"), "the exemption")


def test_it_follows_the_cluster(extender):
    cluster = extender.cluster
    cluster.create(manifest("NodeReservation", "repair", allNodes=True))
    cluster.wait_for(lambda: "repair" in extender.refusals()["fast"], "the reservation")
    cluster.delete("nodereservation", "repair")
    cluster.wait_for(lambda: "fast" not in extender.refusals(), "its end")
    reply = extender.ask("filter", nodes={"NodeNames": ["fast", "unheard-of"]})
    assert (reply["NodeNames"], list(reply["FailedAndUnresolvableNodes"])) == (["fast"], ["unheard-of"])


def test_whole_nodes_come_back_whole(extender):
    nodes = extender.cluster.list("node")
    reply = extender.ask("filter", nodes={"Nodes": {"items": nodes}, "NodeNames": None})
    assert reply["Nodes"]["items"] == [node for node in nodes if node["metadata"]["name"] != "des"]


def test_bad_requests_are_refused_and_harm_nothing(extender):
    pod = pod_manifest("a") | {"metadata": {"name": "a", "namespace": "default"}}
    bodies = [b"", b"\xff", b"[]", b"null", b"[" * 100_000, {"Pod": pod}, {"Pod": pod, "NodeNames": [1]}]
    bodies += [{"Pod": {}, "NodeNames": []}, {"Pod": pod, "NodeNames": ["n"] * (MAX_NODES + 1)}]
    bodies += [{"Pod": pod | {"spec": {"containers": 3}}, "NodeNames": ["fast"]}]
    for path in ("/filter", "/prioritize"):
        for body in bodies:
            status, reply = extender.request(path, body if isinstance(body, bytes) else json.dumps(body))
            assert (status, "not ExtenderArgs" in json.loads(reply)["Error"]) == (400, True), str(body)[:80]
        assert extender.request(path, b"", {"Content-Length": MAX_REQUEST_BYTES + 1})[0] == 413
        assert extender.request(path, (b" " * 2**20 for _ in range(MAX_REQUEST_BYTES // 2**20 + 1)))[0] == 413
    assert extender.request("/healthz") == (200, b"ok")
    assert list(extender.refusals()) == ["des"]
