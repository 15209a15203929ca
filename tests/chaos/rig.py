"""A recorded control plane, with operators that reach it through a fault proxy each."""

import contextlib
import re
import shutil
import time
import urllib.request
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from berth.api import crds
from berth.kube import errors
from berth.kube.errors import ApiError
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import free_port
from tests.chaos.audit.auditor import Violation, audit
from tests.chaos.audit.facts import ENDED
from tests.chaos.history import APISERVER_FLAGS, Recorder
from tests.chaos.workload import tasks_in
from tests.support.cluster import SYSTEM_NAMESPACE, Cluster
from tests.support.proxy import FaultProxy

LEASE = f"{SYSTEM_NAMESPACE}/berth"  # and the ConfigMap beside it
_CONTROLLERS = ("garbagecollector", "namespace", "daemonset", "resourcequota", "serviceaccount", "podgc")
_CALL_SECONDS = 180
# An exception, a request that was given up, or a term that has outlived its lease.
_TROUBLE = re.compile(
    r"Traceback .*| ERROR \S+ failed: .*|a request has failed 10 times: .*no longer the leader"
)


class Replica:
    def __init__(self, cluster, proxy, flags):
        self.proxy, self._port = proxy, free_port()
        environment = {"KUBECONFIG": str(proxy.kubeconfig)} if proxy else {}
        self.child = cluster.start_operator("--metrics-port", str(self._port), *flags, env=environment)

    def is_named(self, identity):
        return f"leading as {identity}\n" in self.child.output()

    def gave_up_starting(self):
        statuses = (errors.EXIT_UNREACHABLE, errors.EXIT_FORBIDDEN, errors.EXIT_NO_CRDS)
        return self.child.died and self.child.process.returncode in statuses

    def metrics(self):
        """By name and label values, such as `("berth_errors_total", "api")`. Empty if it does not answer."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self._port}/metrics", timeout=10) as reply:
                families = text_string_to_metric_families(reply.read().decode())
        except OSError:
            return Counter()
        samples = (sample for family in families for sample in family.samples)
        return Counter({(each.name, *each.labels.values()): each.value for each in samples})


class Rig:
    """A context manager. The history and the operators' logs are left in `folder`."""

    def __init__(self, folder, seed=0):
        self.folder, self.replicas, self._seed = folder, [], seed

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.plane = stack.enter_context(
                ControlPlane(controllers=_CONTROLLERS, crds=crds.manifests(), apiserver_flags=APISERVER_FLAGS)
            )
            self.history = stack.enter_context(
                contextlib.closing(Recorder(self.plane, self.folder / "history.jsonl"))
            )
            self.cluster = Cluster(self.plane)
            self.cluster.add_namespace(SYSTEM_NAMESPACE)
            self.plane.api.discover()
            stack.callback(self._keep_logs)
            self.exits = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.exits.close()

    def add_replica(self, *flags):
        proxy = FaultProxy(self.cluster.operator_kubeconfig, self.plane.folder, self._seed)
        self.exits.enter_context(proxy)
        replica = Replica(self.cluster, proxy, flags)
        self.exits.callback(replica.child.kill)
        self.replicas.append(replica)
        return replica

    def leader(self):
        """The replica that the Lease names, whether or not it is still alive."""
        lease = self.history.get("Lease", LEASE)
        holder = lease and lease["spec"].get("holderIdentity")
        return next((each for each in self.replicas if holder and each.is_named(holder)), None)

    def call(self, method, kind, key, body=None, subresource=None):
        """Goes on through an outage. None if the server refuses, as when another fault got there first."""
        namespace, _, name = key.rpartition("/")
        path = self.plane.api.resource(kind).path(namespace or None, name or None, subresource)
        deadline = time.monotonic() + _CALL_SECONDS
        while True:
            try:
                return self.plane.api.request(method, path, body)
            except ApiError as error:
                # An API server that is starting has yet to learn of its CRDs.
                if not (error.transient or error.reason == "MissingCRDs"):
                    if error.status in (400, 422):
                        raise
                    return None
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.3)

    def create(self, manifest):
        return self.call(
            "POST", manifest["kind"], manifest["metadata"].get("namespace", "default") + "/", manifest
        )

    def patch(self, kind, key, patch, subresource=None):
        return self.call("PATCH", kind, key, patch, subresource)

    def delete(self, kind, key, **options):
        return self.call("DELETE", kind, key, {"propagationPolicy": "Background", **options})

    def unfinished_tasks(self):
        jobs = [job for job in self.history.all("Job") if job.get("status", {}).get("state") not in ENDED]
        return sum(
            max(tasks_in(job) - self.history.tasks_finished[job["metadata"]["uid"]], 1) for job in jobs
        )

    def settle(self, patience):
        """Waits for rest, until nothing has moved toward it for `patience` seconds."""
        least, since = float("inf"), time.monotonic()
        while time.monotonic() - since < patience:
            self.history.catch_up()
            if not (left := self.unfinished_tasks() + self._left_to_tidy()):
                return
            if left < least:
                least, since = left, time.monotonic()
            time.sleep(0.3)

    def audit(self):
        verdict = audit(self.history.writes())
        for replica in self.replicas:
            for line in dict.fromkeys(_TROUBLE.findall(replica.child.output())):
                verdict.violations.append(Violation("crash", 0, f"{replica.child.name} logged: {line}"))
        for child in self.plane.children.values():
            if child.died:
                verdict.violations.append(Violation("crash", 0, child.report()))
        return verdict

    def _left_to_tidy(self):
        jobs = {job["metadata"]["uid"] for job in self.history.all("Job")}
        pods = [
            pod
            for pod in self.history.all("Pod")
            if pod["spec"]["schedulerName"] == "berth"
            if pod["metadata"].get("finalizers")
            or pod["status"]["phase"] not in ENDED
            or any(owner["uid"] not in jobs for owner in pod["metadata"].get("ownerReferences", ()))
        ]
        taints = [each["key"] for node in self.history.all("Node") for each in node["spec"].get("taints", ())]
        state = self.history.get("ConfigMap", LEASE)
        return (
            len(pods)
            + sum("/berth-" in key for key in taints)
            + bool(state and state["data"]["holds"] != "[]")
        )

    def _keep_logs(self):
        for name, child in self.plane.children.items():
            shutil.copy(child.log, self.folder / f"{name}.log")


def key_of(manifest):
    return "/".join(filter(None, [manifest["metadata"].get("namespace"), manifest["metadata"]["name"]]))
