"""The `cluster` fixture's terse, synchronous view of a real control plane.

A `kind` is any name that kubectl knows (`pod`, `nodes`, `Queue`, `bjob`, `jobs.batch`), except that a bare
`job` means Berth's. Namespaces default to `default`.
"""

import functools
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from berth.kube.errors import ApiError
from berth.sandbox import admission, pod_status, programs
from berth.sandbox.nodes import node_manifest, ready_condition

ROOT = Path(__file__).parents[2]
SYSTEM_NAMESPACE = "berth-system"
SERVICE_ACCOUNT = "berth"
WAIT_SECONDS = 60

_ACCESS_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
_OPERATOR_FAULT = re.compile(
    rf'^.*(Traceback \(most recent call last\)|:{SYSTEM_NAMESPACE}:{SERVICE_ACCOUNT}\\*" cannot).*',
    re.MULTILINE,
)


@functools.cache
def chart_access():
    """The service accounts and roles that the chart installs."""
    helm = [
        programs.path("helm"),
        "template",
        "berth",
        ROOT / "charts/berth",
        "--namespace",
        SYSTEM_NAMESPACE,
    ]
    rendered = subprocess.run(helm, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [each for each in yaml.safe_load_all(rendered) if each and each["kind"] in _ACCESS_KINDS]


def operator_faults(log):
    """The lines that show a crash, or a permission that the chart does not grant."""
    return [match[0] for match in _OPERATOR_FAULT.finditer(log)]


def pod_manifest(name, node=None, requests=None, limits=None, annotations=None, labels=None, **spec):
    """A one-container pod that runs once. Other keywords go into its spec."""
    resources = {"requests": requests or {}, "limits": limits or {}}
    container = {"name": "main", "image": spec.pop("image", "busybox"), "resources": resources}
    if "command" in spec:
        container["command"] = spec.pop("command")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations or {}, "labels": labels or {}},
        "spec": {"restartPolicy": "Never", "nodeName": node, "containers": [container], **spec},
    }


class Cluster:
    def __init__(self, plane):
        self.plane = plane
        self.api = plane.api
        self.kubeconfig = plane.kubeconfig
        self.kubectl = plane.kubectl
        self.operators = []

    # Objects

    def apply(self, *sources, namespace=None, kubeconfig=None):
        """`kubectl apply` of dicts, and of paths from the repository's root."""
        words = ["apply", *(["--namespace", namespace] if namespace else [])]
        words += [f"--filename={ROOT / each}" for each in sources if not isinstance(each, dict)]
        objects = [json.dumps(each) for each in sources if isinstance(each, dict)]
        words += ["--filename=-"] if objects else []
        return self.kubectl(*words, input="\n".join(objects), kubeconfig=kubeconfig)

    def create(self, *objects):
        """Much quicker than `apply`. Creates them in order and returns the last as stored."""
        return [self.api.create(each) for each in objects][-1]

    def add_node(self, name, *arguments, **keywords):
        """Takes the arguments of `node_manifest`. With `simulated=False`, use `set_phase` on its pods."""
        return self.create(node_manifest(name, *arguments, **keywords))

    def add_pod(self, name, *arguments, **keywords):
        """Takes the arguments of `pod_manifest`."""
        return self.create(pod_manifest(name, *arguments, **keywords))

    def add_namespace(self, name, labels=None):
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        account = {"name": "default", "namespace": name}
        self.api.create_all(
            [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}], exist_ok=True
        )

    def get(self, kind, name, namespace="default"):
        """The object, or None."""
        try:
            return self.api.request("GET", self.api.resource(kind).path(namespace, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def status(self, kind, name, namespace="default"):
        """The object's status; empty if it has none or does not exist."""
        return (self.get(kind, name, namespace) or {}).get("status", {})

    def list(self, kind, namespace=None, labels=None):
        """From every namespace unless one is named. `labels` is a selector, such as `berth.dev/job=a`."""
        return self.api.request("GET", self.api.resource(kind).path(namespace), labelSelector=labels)["items"]

    def patch(self, kind, name, patch, namespace="default", subresource=None):
        """A JSON merge patch."""
        return self.api.request("PATCH", self.api.resource(kind).path(namespace, name, subresource), patch)

    def delete(self, kind, name, namespace="default", force=False):
        options = {"propagationPolicy": "Background", **({"gracePeriodSeconds": 0} if force else {})}
        self.api.request("DELETE", self.api.resource(kind).path(namespace, name), options)

    def set_phase(self, name, phase, namespace="default", exit_code=1, reason=None):
        """Does the kubelet's part. `exit_code` and `reason` are the container's, in a pod that Failed."""
        pod, now = self.get("pod", name, namespace), time.time()
        if phase == "Running":
            status = pod_status.running(pod["spec"], now)
        else:
            outcome = pod_status.Exit.of({"Succeeded": 0, "Failed": exit_code}[phase])
            status = pod_status.ended(
                pod["spec"], now, now, pod_status.Exit(outcome.code, reason or outcome.reason)
            )
        status["startTime"] = pod["status"].get("startTime", status["startTime"])
        return self.patch("pod", name, {"status": status}, namespace, "status")

    def set_ready(self, node, ready):
        self.patch("node", node, {"status": {"conditions": [ready_condition(ready)]}}, subresource="status")

    # Waiting

    def wait_for(self, condition, what="the condition", timeout=WAIT_SECONDS):
        """Returns the first true value of `condition()`. A KeyError or IndexError counts as not yet."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while True:
            try:
                if last := condition():
                    return last
            except LookupError as error:
                last = error
            if dead := [child.report() for child in self.plane.children.values() if child.died]:
                pytest.fail("\n\n".join([f"while waiting for {what}:", *dead]))
            if time.monotonic() > deadline:
                pytest.fail(f"waited {timeout} s for {what}; last saw {last!r}\n\n{self.describe()}")
            time.sleep(0.05)

    def describe(self):
        tables = self.kubectl("get", "jobs.berth.dev,pods,nodes", "-A", "-o", "wide", check=False)
        statuses = []
        if not tables.returncode:
            statuses = [f"{job['metadata']['name']}: {job.get('status')}" for job in self.list("bjob")[:20]]
        logs = [f"{child.name}'s log ends:\n{child.tail(60)}" for child in self.operators]
        return "\n".join([tables.stdout[:20_000], tables.stderr, *statuses, *logs])

    # Programs

    def chart_kubeconfig(self, account):
        """One of the chart's own service accounts, with the chart's own roles."""
        self.api.create_all(chart_access(), SYSTEM_NAMESPACE, exist_ok=True)
        return self.plane.service_account_kubeconfig(SYSTEM_NAMESPACE, account)

    @functools.cached_property
    def operator_kubeconfig(self):
        return self.chart_kubeconfig(SERVICE_ACCOUNT)

    def start_admission(self):
        """The webhook, until the test ends. Without it `user` is taken as written, and bad objects get in."""
        return admission.start(self.plane, self.chart_kubeconfig(f"{SERVICE_ACCOUNT}-admission"))

    def start_operator(self, *flags, env=None, prelude=None):
        """Starts `berth run` and returns its Child at once. Call it again for a second replica.

        `prelude` is Python for the process to run first.
        """
        program = ["-c", f"{prelude}\nimport berth.__main__"] if prelude else ["-m", "berth"]
        command = [sys.executable, *program, "run", "--metrics-port", "0"]
        command += ["--state-namespace", SYSTEM_NAMESPACE, *flags]
        environment = {"KUBECONFIG": str(self.operator_kubeconfig), **(env or {})}
        self.operators.append(self.plane.spawn(f"operator-{len(self.operators) + 1}", command, environment))
        return self.operator

    @property
    def operator(self):
        """The one started last."""
        return self.operators[-1]

    def stop_operator(self):
        """SIGTERM. Returns its exit status."""
        return self.operator.stop()

    def kill_operator(self):
        self.operator.kill()

    def operator_log(self):
        return "".join(child.output() for child in self.operators)

    def start_scheduler(self, configuration=None, qps=None):
        """The real kube-scheduler, until the test ends."""
        return self.plane.start_scheduler(configuration, qps)
