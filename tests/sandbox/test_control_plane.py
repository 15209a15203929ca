import stat

import pytest

from berth.kube.errors import ApiError
from berth.sandbox.control_plane import UNTHROTTLED_QPS, ControlPlane
from berth.sandbox.errors import SandboxError
from tests.support.cluster import Cluster, pod_manifest


def manifest(api_version, kind, name, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_users_have_their_groups_and_only_the_rights_granted(cluster):
    alice = cluster.plane.user_kubeconfig("alice", ["physics"])
    assert "physics" in cluster.kubectl("auth", "whoami", kubeconfig=alice).stdout
    with pytest.raises(SandboxError, match='User "alice" cannot list'):
        cluster.kubectl("get", "nodes", kubeconfig=alice)
    for path in (cluster.plane.folder, alice, cluster.plane.folder / "token-auth-file"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_jobs_pods_are_collected_with_it(cluster):
    template = {"spec": {"containers": [{"name": "main", "image": "busybox"}]}}
    job = cluster.create(manifest("berth.dev/v1alpha1", "Job", "a", {"template": template}))
    pod = pod_manifest("a")
    owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": "a", "uid": job["metadata"]["uid"]}
    pod["metadata"]["ownerReferences"] = [owner]
    cluster.create(pod)
    cluster.delete("job", "a")
    cluster.wait_for(lambda: not cluster.list("pods"))


def test_quotas_limit_ranges_pod_security_and_service_accounts_apply(cluster):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1"}}]
    cluster.create(manifest("v1", "LimitRange", "defaults", {"limits": limits}))
    cluster.create(manifest("v1", "ResourceQuota", "cores", {"hard": {"requests.cpu": "1"}}))
    cluster.add_namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.wait_for(lambda: cluster.status("quota", "cores")["used"])

    assert cluster.add_pod("a")["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "1"}}
    with pytest.raises(ApiError, match="exceeded quota"):
        cluster.add_pod("b")
    with pytest.raises(ApiError, match='serviceaccount "absent" not found'):
        cluster.add_pod("c", serviceAccountName="absent")
    with pytest.raises(ApiError, match="violates PodSecurity"):
        cluster.api.create(pod_manifest("d"), "strict")


def test_kube_scheduler_places_a_daemon_sets_pods(cluster):
    cluster.start_scheduler({"percentageOfNodesToScore": 100}, UNTHROTTLED_QPS)
    cluster.add_node("n1")
    cluster.add_node("n2")
    labels = {"app": "agent"}
    template = {"metadata": {"labels": labels}, "spec": pod_manifest("", restartPolicy="Always")["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    cluster.create(manifest("apps/v1", "DaemonSet", "agent", spec))
    cluster.wait_for(lambda: cluster.status("daemonset", "agent")["numberReady"] == 2)


def test_restarts_and_compaction_keep_the_data_and_the_kubelet():
    with ControlPlane(controllers=()) as plane:
        cluster = Cluster(plane)
        version = cluster.add_node("n1")["metadata"]["resourceVersion"]
        cluster.add_node("n2")
        plane.compact()
        plane.restart("etcd", "kube-apiserver")
        with pytest.raises(ApiError) as refusal:
            plane.api.request("GET", "/api/v1/nodes", resourceVersion=version, resourceVersionMatch="Exact")
        assert refusal.value.status == 410
        cluster.add_pod("a", "n2")
        cluster.wait_for(lambda: cluster.status("pod", "a")["phase"] == "Running")
    assert not plane.folder.exists()
    assert not any(child.running for child in plane.children.values())


def test_a_child_that_dies_is_reported_with_its_log():
    plane = ControlPlane(apiserver_flags=["--no-such-flag"])
    with pytest.raises(SandboxError, match=r"(?s)kube-apiserver exited with status 1.*unknown flag"), plane:
        pass
    assert not plane.folder.exists()
