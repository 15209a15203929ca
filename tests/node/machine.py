"""A one-node cluster of real parts: containerd, the kubelet, kube-scheduler and a pod network.

It changes mounts and addresses freely, so it runs only inside the namespaces that run.sh makes.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from berth.sandbox import programs
from berth.sandbox.control_plane import EVERYDAY_CONTROLLERS, ControlPlane

NODE = "node-1"
NODE_ADDRESS = "10.88.0.1"
# With no kube-proxy, the API server has its Service's address itself and calls a webhook's pods directly.
API_ADDRESS = "10.96.0.1"
SOCKET = "/run/containerd/containerd.sock"

_CONTROLLERS = (*EVERYDAY_CONTROLLERS, "disruption", "endpointslice")
_API_FLAGS = (
    "--bind-address=0.0.0.0",
    "--enable-aggregator-routing=true",
    "--kubelet-preferred-address-types=InternalIP",
)
# The kubelet sets these for the whole machine unless they already read so. It is shown files in their place.
_TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{folder}/cni"
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
"""


@contextlib.contextmanager
def real_node(folder):
    """Yields the control plane. `folder` holds the image archives."""
    if os.getppid() != 1:
        raise RuntimeError("run these tests with `make test-node`, which gives them namespaces of their own")
    _prepare_mounts(folder)
    _prepare_network(folder)
    options = {"apiserver_flags": _API_FLAGS, "addresses": [API_ADDRESS], "port": 443}
    with ControlPlane(controllers=_CONTROLLERS, kubelet=False, **options) as plane:
        try:
            _start_containerd(plane, folder)
            _start_kubelet(plane, folder)
            plane.start_scheduler()
            yield plane
        finally:
            _remove_containers(plane)


def publish_authority(plane, namespace):
    """Pods there mount it beside their token, and cannot start without it."""
    data = {"ca.crt": plane.authority.certificate.decode()}
    authority = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kube-root-ca.crt"}}
    plane.api.create(authority | {"data": data}, namespace)


def _run(*words):
    subprocess.run([str(word) for word in words], check=True, stdout=sys.stderr)


def _prepare_mounts(folder):
    _run("mount", "--make-rshared", "/")
    for path in ("/run", "/var/log", "/var/lib/kubelet", "/var/lib/cni"):
        Path(path).mkdir(exist_ok=True)
        _run("mount", "-t", "tmpfs", "tmpfs", path)
    for name, value in _TUNABLES.items():
        stand_in = folder / name.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        if Path("/proc/sys", name).exists():
            _run("mount", "--bind", stand_in, f"/proc/sys/{name}")


def _prepare_network(folder):
    for command in (
        "link set lo up",
        "link add pods type bridge",
        f"address add {NODE_ADDRESS}/16 dev pods",
        f"address add {API_ADDRESS}/32 dev lo",
        "link set pods address 02:00:00:00:00:01 up",  # or it would change as pods come and go
        "route add default dev pods",
    ):
        _run("ip", *command.split())
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": "10.88.0.0/16", "gateway": NODE_ADDRESS}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    bridge = {"type": "bridge", "bridge": "pods", "ipam": addresses}
    (folder / "cni").mkdir()
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    (folder / "cni/pods.conflist").write_text(json.dumps(network))


def _start_containerd(plane, folder):
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder))
    child = plane.spawn("containerd", ["containerd", f"--config={folder}/containerd.toml"])
    plane.supervisor.wait_until(Path(SOCKET).exists, "containerd", child)
    for archive in sorted(folder.glob("image-*.tar")):
        _run("ctr", "--namespace=k8s.io", "images", "import", archive)


def _start_kubelet(plane, folder):
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": False,
        "failSwapOn": False,
        "resolvConf": "",
        "clusterDNS": [NODE_ADDRESS],  # nothing looks a name up, but the kubelet complains without one
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    (folder / "kubelet.json").write_text(json.dumps(settings))
    flags = {
        "config": folder / "kubelet.json",
        "kubeconfig": plane.kubeconfig,
        "hostname-override": NODE,
        "node-ip": NODE_ADDRESS,
    }
    child = plane.spawn("kubelet", [programs.path("kubelet"), *(f"--{k}={v}" for k, v in flags.items())])

    def ready():
        nodes = plane.api.request("GET", "/api/v1/nodes")["items"]
        conditions = [each for node in nodes for each in node["status"].get("conditions", ())]
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    plane.supervisor.wait_until(ready, "the node", child)


def _remove_containers(plane):
    """The end of the namespaces would kill them too, but leave their cgroups on the machine."""
    if "kubelet" in plane.children:
        plane.children["kubelet"].kill()
    for container in Path("/run/containerd/runc/k8s.io").glob("*"):
        subprocess.run(["runc", f"--root={container.parent}", "delete", "--force", container.name])
    for parent in [*Path("/sys/fs/cgroup").glob("*/k8s.io"), Path("/sys/fs/cgroup/k8s.io")]:
        with contextlib.suppress(OSError):  # it is absent, or someone else's containers are in it
            parent.rmdir()
