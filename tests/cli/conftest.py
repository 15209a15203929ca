import pytest

from tests.cli.helpers import LogServer, Shell
from tests.support.shared import shared_cluster  # noqa: F401

NODES = {"small": 4, "medium": 8, "large": 16}
NAMESPACE = "team"


@pytest.fixture(scope="module")
def farm(shared_cluster):  # noqa: F811
    """Three nodes with 4Gi a core, the operator, and the webhook."""
    cluster = shared_cluster
    cluster.add_namespace(NAMESPACE)
    with LogServer(cluster.plane) as logs:
        for name, cores in NODES.items():
            cluster.add_node(name, cores, f"{4 * cores}Gi", {"size": name})
            cluster.patch("node", name, {"status": logs.node_status}, subresource="status")
        cluster.start_operator()
        cluster.start_admission()
        yield cluster


@pytest.fixture
def shell(farm, tmp_path, monkeypatch):
    """An admin's shell, whose context has a namespace. Its jobs and policies are gone afterwards."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.yaml").write_text("image: busybox\n")
    monkeypatch.setenv("BERTH_SITE", str(tmp_path / "site.yaml"))
    yield Shell(farm, NAMESPACE, farm.plane.user_kubeconfig("root", ["system:masters"], NAMESPACE))
    for kind in ("bjob", "pod", "nodepolicy", "joblimit", "nodereservation"):
        for each in farm.list(kind):
            if "ownerReferences" not in each["metadata"]:
                farm.delete(kind, each["metadata"]["name"], each["metadata"].get("namespace"))
    farm.wait_for(lambda: not farm.list("pod"), "the pods to go")
