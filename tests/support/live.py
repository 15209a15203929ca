"""A running operator, and what it has done with jobs, in a line each."""

from berth.api import names
from tests.support.objects import job


def timed(name, seconds, annotations=None, **spec):
    """A Job whose simulated pods end after that long. Annotations go without `berth.dev/sim-`."""
    written = {"runtime": f"{seconds}s", **(annotations or {})}
    manifest = job(name, **spec)
    manifest["metadata"]["annotations"] = {names.SIMULATION_PREFIX + k: v for k, v in written.items()}
    return manifest


def endless(name, **spec):
    return timed(name, 3600, **spec)


class Live:
    """Wraps the `cluster` fixture, and passes on whatever it does not have itself."""

    def __init__(self, cluster):
        self.cluster = cluster

    def __getattr__(self, name):
        return getattr(self.cluster, name)

    def start(self, *flags):
        """Returns once the operator is deciding."""
        operator = self.cluster.start_operator(*flags)
        self.wait_for(lambda: "deciding" in operator.output(), "the operator to decide")

    def restart(self, *flags):
        assert self.stop_operator() == 0
        self.start(*flags)

    def edit(self, name, **spec):
        self.patch("job", name, {"spec": spec})

    def reaches(self, name, state, reason=None):
        """Returns the job's status, once it has that state and reason."""

        def matching():
            status = self.status("job", name)
            return status["state"] == state and reason in (None, status.get("reason")) and status

        return self.wait_for(matching, f"{name} to be {state} {reason or ''}")

    def waits(self, name, reason):
        return self.reaches(name, "Waiting", reason)

    def pods(self, name):
        return self.list("pod", labels=f"{names.JOB_LABEL}={name}")

    def running(self, name):
        return [pod for pod in self.pods(name) if pod["status"]["phase"] == "Running"]

    def runs(self, name, count=1):
        """The job's running pods, once there are that many."""
        return self.wait_for(
            lambda: len(pods := self.running(name)) == count and pods, f"{count} running pods of {name}"
        )

    def nodes_of(self, name, count=1):
        return sorted(pod["spec"]["nodeName"] for pod in self.runs(name, count))

    def submit(self, manifest, count=1):
        """Create a Job, and return the nodes of its pods once that many run."""
        self.create(manifest)
        return self.nodes_of(manifest["metadata"]["name"], count)

    def finish(self, name, phase="Succeeded", **details):
        """End the job's running pods."""
        for pod in self.running(name):
            self.set_phase(pod["metadata"]["name"], phase, **details)

    def taints(self, node):
        return {taint["key"] for taint in self.get("node", node)["spec"].get("taints", [])}

    def has_taints(self, node, *keys):
        self.wait_for(lambda: self.taints(node) == set(keys), f"{node} to have the taints {keys}")

    def node_of_pod(self, name):
        return self.wait_for(lambda: self.get("pod", name)["spec"]["nodeName"], f"pod {name} to be bound")

    def is_refused_by_kube_scheduler(self, name):
        def refused():
            pod = self.get("pod", name)
            assert "nodeName" not in pod["spec"]
            return pod["status"]["conditions"][0]["reason"] == "Unschedulable"

        self.wait_for(refused, f"kube-scheduler to refuse {name}")


def resources(pod):
    return pod["spec"]["containers"][0]["resources"]


def environment(pod):
    return {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
