"""The chart, rendered by Helm and judged by a real API server. `make test-node` runs its pods."""

import importlib.metadata
import json

import pytest
import yaml

from berth.api import crds
from berth.cli.main import main
from tests.support.cluster import SYSTEM_NAMESPACE
from tests.support.helm import CHART, helm, render
from tests.support.users import may

EVERYTHING = {
    "operator": {"order": "fifo", "holds": 0, "packing": "spread"},
    "extender": {"enabled": True},
    "metrics": {name: {"enabled": True} for name in ("serviceMonitor", "alerts", "dashboard")},
}


@pytest.fixture(scope="module")
def everything():
    return render(**EVERYTHING)


def container(workload):
    (only,) = workload["spec"]["template"]["spec"]["containers"]
    return only


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == importlib.metadata.version("berth")


def test_every_container_has_arguments_that_its_command_takes(everything, tmp_path):
    parsed = {}
    for (kind, _), workload in everything.items():
        if kind in ("Deployment", "Job"):
            name, *words = [
                word.replace("/etc/berth/tls", str(tmp_path)) for word in container(workload)["args"]
            ]
            parsed[name] = main.get_command(None, name).make_context(name, words).params
    assert parsed.keys() == {"run", "admission", "extender", "release"}
    assert EVERYTHING["operator"].items() <= parsed["run"].items()
    assert parsed["run"]["state_namespace"] == parsed["release"]["state_namespace"] == SYSTEM_NAMESPACE


def test_the_defaults_need_no_other_software_and_repeat_no_default():
    objects = render()
    assert not [
        key for key, each in objects.items() if "coreos" in each["apiVersion"] or "extender" in key[1]
    ]
    flags = {word.split("=")[0] for word in container(objects["Deployment", "berth"])["args"]}
    assert not flags & {"--order", "--holds", "--packing"}


def test_the_crds_are_the_models_and_outlive_the_release(everything):
    for crd in crds.manifests():
        rendered = everything[crd["kind"], crd["metadata"]["name"]]
        assert rendered["spec"] == crd["spec"]
        assert rendered["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}


def test_the_monitoring_objects_carry_the_files_and_find_the_operator(everything):
    assert everything["PrometheusRule", "berth"]["spec"] == yaml.safe_load(
        (CHART / "files/alerts.yaml").read_text()
    )
    assert json.loads(everything["ConfigMap", "berth-dashboard"]["data"]["berth.json"])["panels"]
    wanted = everything["ServiceMonitor", "berth"]["spec"]["selector"]["matchLabels"].items()
    services = {name: each for (kind, name), each in everything.items() if kind == "Service"}
    assert [name for name, each in services.items() if wanted <= each["metadata"]["labels"].items()] == [
        "berth"
    ]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"operator": {"replica": 3}}, "replica"),
        ({"operator": {"order": "lifo"}}, "order"),
        ({"admission": {"existingSecret": "mine"}}, "caBundle"),
    ],
)
def test_a_bad_value_is_named(values, named):
    result = helm("template", "berth", CHART, values=values, check=False)
    assert result.returncode
    assert named in result.stderr


def test_a_certificate_of_ones_own_is_used():
    objects = render(admission={"existingSecret": "mine", "caBundle": "pem"})
    assert ("Secret", "berth-admission") not in objects
    (volume,) = objects["Deployment", "berth-admission"]["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"] == {"secretName": "mine"}
    assert (
        objects["MutatingWebhookConfiguration", "berth"]["webhooks"][0]["clientConfig"]["caBundle"] == "cGVt"
    )


def test_helm_installs_and_upgrades_it_under_the_restricted_standard(cluster):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("namespace", SYSTEM_NAMESPACE, {"metadata": {"labels": restricted}})
    people = {role: [{"kind": "User", "name": role}] for role in ("admins", "viewers", "usageReaders")}
    values = {"crds": {"install": False}, "extender": {"enabled": True}, "rbac": people}
    helm("install", "berth", CHART, values=values, kubeconfig=cluster.kubeconfig)
    cluster.wait_for(lambda: len(cluster.list("pods", SYSTEM_NAMESPACE)) == 6, "two pods of each component")

    def certificate_and_its_users():
        webhooks = cluster.get("mutatingwebhookconfiguration", "berth")["webhooks"]
        data = cluster.get("secret", "berth-admission", SYSTEM_NAMESPACE)["data"]
        assert {each["clientConfig"]["caBundle"] for each in webhooks} == {data["ca.crt"]}
        return data, cluster.get("deployment", "berth-admission", SYSTEM_NAMESPACE)["spec"]["template"]

    first = certificate_and_its_users()
    helm("upgrade", "berth", CHART, values=values, kubeconfig=cluster.kubeconfig)
    assert certificate_and_its_users() == first
    cluster.delete("secret", "berth-admission", SYSTEM_NAMESPACE)
    helm("upgrade", "berth", CHART, values=values, kubeconfig=cluster.kubeconfig)
    assert all(new != old for new, old in zip(certificate_and_its_users(), first, strict=True))

    accounts = {
        name: f"system:serviceaccount:{SYSTEM_NAMESPACE}:{name}" for name in ("berth", "berth-extender")
    }
    everyone = [*people, "stranger", *accounts]

    def who_may(*action):
        return {user for user in everyone if may(cluster, accounts.get(user, user), *action)}

    cluster.wait_for(lambda: who_may("create", "queues.berth.dev") == {"admins"})
    cluster.wait_for(lambda: who_may("list", "nodes") == {"admins", "viewers", *accounts})
    assert who_may("get", "configmaps", SYSTEM_NAMESPACE, "berth") == {*people, "berth"}
    assert who_may("get", "configmaps", SYSTEM_NAMESPACE, "other") == set()
    assert who_may("get", "secrets", SYSTEM_NAMESPACE) == set()
    assert who_may("patch", "jobs.berth.dev/status", "default") == {"berth"}
    assert who_may("create", "pods", "default") == {"berth"}
