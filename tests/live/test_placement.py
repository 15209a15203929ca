"""Placement beside the rest of Kubernetes: other schedulers, admission, the kubelet, and bad objects."""

from berth.api import names
from tests.support.cluster import pod_manifest
from tests.support.live import endless, environment, resources, timed
from tests.support.objects import TEMPLATE, job, manifest


def with_spec(**fields):
    return {"spec": TEMPLATE["spec"] | fields}


def test_a_job_runs_to_its_end_and_kubectl_can_wait_for_it(live):
    live.add_node("n1")
    live.start()
    live.apply(timed("a", 0.2, reservations={"cpu": 2, "memory": "1Gi"}))
    live.kubectl("wait", "bjob/a", "--for=condition=Complete", "--timeout=60s")
    (pod,) = live.pods("a")
    assert environment(pod).items() >= {"BERTH_CPUS": "2", "BERTH_MEMORY_MB": "1024"}.items()
    live.wait_for(lambda: {each["reason"] for each in live.list("event")} >= {"Scheduled", "Succeeded"})
    live.delete("job", "a")
    live.wait_for(lambda: not live.pods("a"), "garbage collection")


def test_never_and_not_now(live):
    live.add_node("small", cpu=4, memory="8Gi")
    live.start()
    live.create(endless("never", requirements="TARGET.TotalCpus >= 16"))
    message = live.waits("never", "Unsatisfiable")["message"]
    assert "TotalCpus >= 16" in message
    assert "4" in message
    assert live.submit(endless("first", reservations={"memory": "6Gi"})) == ["small"]
    live.create(endless("second", reservations={"memory": "5Gi"}))
    message = live.waits("second", "Resources")["message"]
    assert "needs 5Gi" in message
    assert "2Gi" in message
    live.add_node("large", cpu=16)
    assert live.nodes_of("never") == live.nodes_of("second") == ["large"]


def test_a_pod_that_requests_nothing_stays_off_an_exclusive_node(live):
    live.add_node("n1")
    live.start_scheduler()
    live.start()
    live.submit(endless("alone", exclusive=True))
    assert live.taints("n1") == {names.EXCLUSIVE_TAINT}
    live.add_pod("free-rider")
    live.is_refused_by_kube_scheduler("free-rider")
    live.finish("alone")
    # kube-scheduler's own retry, without the taint's removal to wake it, would take five minutes.
    assert live.node_of_pod("free-rider") == "n1"


def test_another_schedulers_pod_counts_and_a_refused_pod_costs_no_retry(live):
    live.add_node("n1", cpu=8, memory="10Gi")
    live.add_pod("theirs", "n1", {"memory": "3Gi"}, command=["sleep", "3600"])
    live.wait_for(lambda: live.status("pod", "theirs")["phase"] == "Running")
    live.patch("node", "n1", {"metadata": {"annotations": {"berth.dev/sim-reject": "1"}}})
    jobs = [f"j{number}" for number in range(5)]
    live.create(*(endless(name, reservations={"memory": "2Gi"}) for name in jobs))
    live.start()

    def phases():
        return sorted(pod["status"]["phase"] for pod in live.list("pod", labels=names.JOB_LABEL))

    def states():
        return sorted(live.status("job", name)["state"] for name in jobs)

    live.wait_for(lambda: phases() == ["Failed", "Running", "Running", "Running"])
    live.wait_for(lambda: states() == ["Running"] * 3 + ["Waiting"] * 2)


def test_a_gang_is_whole_or_absent(live):
    for number in range(4):
        live.add_node(f"n{number}", cpu=1)
    quota = {"metadata": {"name": "two"}, "spec": {"hard": {"pods": "2"}}}
    live.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    live.wait_for(lambda: live.status("resourcequota", "two")["hard"])
    live.start()
    live.create(endless("a", nodes=3))
    assert "quota" in live.waits("a", "Limit")["message"]
    assert not any(pod["spec"].get("nodeName") for pod in live.pods("a"))

    live.delete("resourcequota", "two")
    members = sorted(live.runs("a", 3), key=lambda pod: environment(pod)["BERTH_RANK"])
    hosts = [f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}" for pod in members]
    assert {environment(pod)["BERTH_HOSTS"] for pod in members} == {",".join(hosts)}
    assert live.get("service", members[0]["spec"]["subdomain"])["spec"]["clusterIP"] == "None"

    live.create(endless("b", nodes=3), endless("five", nodes=5))
    live.waits("b", "Resources")
    assert "5 nodes" in live.waits("five", "Unsatisfiable")["message"]
    assert not live.pods("b")
    live.finish("a")
    live.runs("b", 3)


def test_gpus_are_kept_for_the_jobs_that_need_them(live):
    gpus = {"nvidia.com/gpu": 8}
    live.add_node("cpu", cpu=4)
    live.add_node("gpu-16", cpu=16, extended=gpus, labels={"gpu": "yes"})
    live.add_node("gpu-32", cpu=32, extended=gpus, labels={"gpu": "yes"})
    start = "Cpus - TARGET.RequestCpus >= GPUs - TARGET.RequestGPUs"
    live.create(manifest("NodePolicy", "cores", nodeSelector={"matchLabels": {"gpu": "yes"}}, start=start))
    live.start()
    assert live.submit(endless("no-gpu", array="1-2", reservations={"cpu": 2}), 2) == ["cpu", "cpu"]
    assert live.submit(endless("large", reservations={"cpu": 12, "nvidia.com/gpu": 1})) == ["gpu-32"]
    live.submit(endless("small", array="1-15", reservations={"nvidia.com/gpu": 1}), 15)
    assert resources(live.runs("large")[0])["limits"] == {"nvidia.com/gpu": "1"}


def test_the_admitted_pod_is_what_counts(live):
    live.add_node("a-small", cpu=2)
    live.add_node("b-large", cpu=4)
    runtime = {"metadata": {"name": "heavy"}, "handler": "runc", "overhead": {"podFixed": {"cpu": "1"}}}
    live.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})
    live.start()
    template = with_spec(runtimeClassName="heavy")
    assert live.submit(endless("a", template=template, reservations={"cpu": 2})) == ["b-large"]
    assert [pod["spec"].get("nodeName") for pod in live.pods("a")] == ["b-large"]


def test_bad_jobs_say_why_and_stop_nobody(live):
    live.add_node("n1")
    live.start()
    tolerant = with_spec(tolerations=[{"key": names.EXCLUSIVE_TAINT, "operator": "Exists"}])
    bad = {
        "spec.requirements": {"requirements": "Cpus = 2"},
        "spec.reservations.memory": {"reservations": {"memory": "lots"}},
        "spec.template.spec.nodeName": {"template": with_spec(nodeName="n1")},
        "spec.template.spec.tolerations": {"template": tolerant},
        "spec.template.spec.containers": {"template": {"spec": {"containers": []}}},
        "spec.dnsPolicy": {"template": with_spec(dnsPolicy="Sometimes")},  # only the API server knows this
    }
    live.create(*(job(f"bad-{number}", **spec) for number, spec in enumerate(bad.values())))
    assert live.submit(endless("good")) == ["n1"]
    for number, field in enumerate(bad):
        assert field in live.waits(f"bad-{number}", "Invalid")["message"]
    live.edit("bad-0", requirements="Cpus >= 2")
    live.runs("bad-0")
    assert len(live.list("pod")) == 2


def test_a_bad_node_policy_says_so_and_closes_its_nodes(live):
    live.add_node("a-closed", labels={"pool": "x"})
    live.add_node("b-open", cpu=1)
    live.create(manifest("NodePolicy", "p", nodeSelector={"matchLabels": {"pool": "x"}}, start="Cpus >"))
    live.start()
    (ready,) = live.wait_for(lambda: live.status("nodepolicy", "p")["conditions"])
    assert (ready["status"], ready["reason"]) == ("False", "Invalid")
    assert "spec.start" in ready["message"]
    assert live.submit(endless("a")) == ["b-open"]
    live.create(endless("b"))
    live.waits("b", "Resources")
    live.patch("nodepolicy", "p", {"spec": {"start": "Cpus > 0"}})
    assert live.nodes_of("b") == ["a-closed"]
    live.wait_for(lambda: live.status("nodepolicy", "p")["conditions"][0]["status"] == "True")


def test_an_unchanged_batch_job_gets_rank_exclusivity_and_limits(live):
    for cores in (2, 4, 8):
        live.add_node(f"n{cores}", cpu=cores)
    live.create(manifest("JobLimit", "two", per="namespace", max={"tasks": 2}))
    live.start()
    annotations = {"berth.dev/rank": "TotalCpus", "berth.dev/exclusive": "true"}
    pod = pod_manifest(None, annotations=annotations, labels={"app": "b"}, schedulerName="berth")
    spec = {"parallelism": 3, "completions": 3, "template": {key: pod[key] for key in ("metadata", "spec")}}
    live.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "b"}, "spec": spec})

    def placements():
        return sorted(
            pod["spec"].get("nodeName") or pod["status"]["conditions"][0]["reason"]
            for pod in live.list("pod", labels="app=b")
        )

    live.wait_for(lambda: placements() == ["Limit", "n4", "n8"])
    assert live.taints("n8") == {names.EXCLUSIVE_TAINT}
    live.restart()
    (first,) = [pod for pod in live.list("pod") if pod["spec"].get("nodeName") == "n8"]
    assert placements() == ["Limit", "n4", "n8"]
    live.set_phase(first["metadata"]["name"], "Succeeded")
    live.wait_for(lambda: placements() == ["n4", "n8", "n8"])


def test_a_gated_pod_waits_for_its_gate(live):
    live.add_node("n1")
    live.start()
    live.add_pod("gated", schedulerName="berth", schedulingGates=[{"name": "example.com/gate"}])
    live.add_pod("open", schedulerName="berth")
    live.node_of_pod("open")
    assert "nodeName" not in live.get("pod", "gated")["spec"]
    live.patch("pod", "gated", {"spec": {"schedulingGates": None}})
    assert live.node_of_pod("gated") == "n1"
