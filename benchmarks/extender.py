"""Times the extender's two verbs, asked about every node as with the sample configuration.

    python benchmarks/extender.py [--nodes 5000]

Each node has a pod. A tenth refuse the pod asked about, and the rest have five ranks.
"""

import argparse
import http.client
import itertools
import os
import statistics
import sys
import time
from pathlib import Path

import orjson

from berth.api import crds, names
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.nodes import node_manifest
from berth.sandbox.processes import free_port

REQUESTS = 100
POLICIES = {
    "ranks": {"allNodes": True, "rank": "MY.generation"},
    "special": {"nodeSelector": {"matchLabels": {"rack": "r0"}}, "start": "TARGET.IsSpecial =?= true"},
}


def pod(name, requirements=None, node=None):
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}}
    annotations = {names.PREFIX + "requirements": requirements} if requirements else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"containers": [container], "nodeName": node},
    }


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(label, port, pid, verb, questions):
    connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
    bodies = [orjson.dumps(each) for each in questions]
    before = cpu_seconds(pid)
    for body in bodies:
        started = time.perf_counter()
        connection.request("POST", f"/{verb}", body)
        response = connection.getresponse()
        reply = response.read()
        seconds.append(time.perf_counter() - started)
        if response.status != 200:
            sys.exit(f"{label}: {reply.decode()}")
    cpu = (cpu_seconds(pid) - before) / len(bodies)
    wall = f"{statistics.median(seconds) * 1e3:7.1f} ms median{max(seconds) * 1e3:7.1f} ms worst"
    print(f"{verb:11}{label:34}{wall}{cpu * 1e3:7.1f} ms CPU", flush=True)


def run(count):
    nodes = [
        node_manifest(f"n{at}", 16, "64Gi", {"generation": str(at // 10 % 5), "rack": f"r{at % 10}"})
        for at in range(count)
    ]
    listed = [node["metadata"]["name"] for node in nodes]
    with ControlPlane(controllers=(), crds=crds.manifests(), kubelet=False) as plane:
        plane.api.create_all([*nodes, *(pod(name, node=name) for name in listed)])
        plane.api.create_all(
            {"apiVersion": names.API_VERSION, "kind": "NodePolicy", "metadata": {"name": name}, "spec": spec}
            for name, spec in POLICIES.items()
        )
        port = free_port()
        command = [sys.executable, "-m", "berth", "extender", f"--port={port}"]
        child = plane.spawn("extender", command, {"KUBECONFIG": str(plane.kubeconfig)})
        plane.supervisor.wait_until(lambda: "serving" in child.output(), "the extender", child)
        print(f"{count:,} nodes; start-up took {cpu_seconds(child.pid):.1f} s of CPU")
        serial = itertools.count()
        for verb in ("filter", "prioritize"):
            alike = [pod(f"p{next(serial)}") for _ in range(REQUESTS)]
            unlike = [pod("p", f"TARGET.Memory > {next(serial)}") for _ in range(REQUESTS)]
            cases = {
                "pods alike": [{"Pod": each, "NodeNames": listed} for each in alike],
                "each with new requirements": [{"Pod": each, "NodeNames": listed} for each in unlike],
                "whole Nodes, no nodeCacheCapable": [{"Pod": alike[0], "Nodes": {"items": nodes}}] * 10,
            }
            for label, questions in cases.items():
                measure(label, port, child.pid, verb, questions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    for size in (50, parser.parse_args().nodes):
        run(size)
