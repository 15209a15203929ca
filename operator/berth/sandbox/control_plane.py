"""A real etcd and kube-apiserver for the sandbox, the tests and the benchmarks."""

import json
import secrets
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from berth.api.units import format_time
from berth.kube.codec import Json
from berth.kube.resources import CRDS
from berth.sandbox import programs
from berth.sandbox.api import Api
from berth.sandbox.credentials import Authority, signing_key, write_private
from berth.sandbox.errors import SandboxError
from berth.sandbox.processes import Child, Supervisor, free_port

DEFAULT_CONTROLLERS = ("garbagecollector", "namespace")
# What ResourceQuotas, DaemonSets, service accounts and aggregated roles need besides.
EVERYDAY_CONTROLLERS = (
    *DEFAULT_CONTROLLERS,
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "job",
    "replicaset",
    "resourcequota",
    "serviceaccount",
)
UNTHROTTLED_QPS = 5000
# A socket in the private folder, which is every child's working folder. On a port, any local user could
# write to etcd. etcd wants the name in the form host:port.
_ETCD = "unix://localhost:2379"
_PLUGIN_NEEDS = {"ServiceAccount": "serviceaccount", "TaintNodesByCondition": "nodelifecycle"}
_PORT_TRIES = 3
_TOKEN_SECONDS = 30 * 24 * 3600


class ControlPlane:
    """A context manager. Its children are in `children`, by program name, each with its pid and log.

    With no `controllers`, kube-controller-manager does not run. `crds` are installed before it starts:
    it finds later ones only every 30 s, and collects none of their garbage until then.
    """

    def __init__(
        self,
        *,
        controllers: Sequence[str] = DEFAULT_CONTROLLERS,
        crds: Iterable[Json] = (),
        kubelet: bool = True,
        apiserver_flags: Sequence[str] = (),
        addresses: Sequence[str] = (),
        port: int | None = None,
    ) -> None:
        self._controllers = list(controllers)
        self._crds = list(crds)
        self._kubelet = kubelet
        self._apiserver_flags = list(apiserver_flags)
        self._addresses = addresses
        self._fixed_port = port

    def __enter__(self) -> Self:
        for program in ("etcd", "kube-apiserver", "kubectl"):
            programs.path(program)
        self.supervisor = Supervisor()
        self.folder = self.supervisor.folder
        self.children = self.supervisor.children
        self.spawn = self.supervisor.spawn
        self.check = self.supervisor.check
        self._api: Api | None = None
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._api:
                self._api.close()
        finally:
            self.supervisor.close()

    @property
    def api(self) -> Api:
        """The admin's client."""
        assert self._api
        return self._api

    def kubectl(
        self, *words: str | Path, input: str | None = None, kubeconfig: Path | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs kubectl, as the admin unless given another kubeconfig, and captures its output."""
        options = [f"--kubeconfig={kubeconfig or self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"]
        command = [str(word) for word in (programs.path("kubectl"), *options, *words)]
        result = subprocess.run(command, input=input or "", capture_output=True, encoding="utf-8")
        if check and result.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, words))}: {result.stderr.strip()}")
        return result

    def user_kubeconfig(self, user: str, groups: Sequence[str] = (), namespace: str = "default") -> Path:
        """The user may do only what RBAC grants."""
        pair = self.authority.client(user, groups)
        identity = {
            "client-certificate": str(self._write_secret("certificate", pair.certificate)),
            "client-key": str(self._write_secret("key", pair.key)),
        }
        return self._write_kubeconfig(identity, namespace)

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """For a service account that exists."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        reply = self.api.request("POST", path, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
        return self._write_kubeconfig({"token": reply["status"]["token"]}, namespace)

    def install_crds(self, crds: Iterable[Json]) -> None:
        """Returns once their objects can be created."""
        crds = list(crds)
        self.api.create_all(crds)
        for crd in crds:
            spec = crd["spec"]
            self._wait_for_kind(
                f"/apis/{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["plural"]
            )
            self._backdate(crd["metadata"]["name"])

    def start_scheduler(
        self, configuration: Mapping[str, Any] | None = None, qps: int | None = None
    ) -> Child:
        """The real kube-scheduler, given fields of a KubeSchedulerConfiguration. Returns once it is ready."""
        connection = {"kubeconfig": str(self.kubeconfig), **({"qps": qps, "burst": qps} if qps else {})}
        given = configuration or {}
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **given,
            "clientConnection": given.get("clientConnection", {}) | connection,
        }
        path = write_private(self.folder / "kube-scheduler.json", json.dumps(settings).encode())
        (self.folder / "kube-scheduler.log").unlink(missing_ok=True)
        command = [str(programs.path("kube-scheduler")), f"--config={path}", "--secure-port=0"]
        # Only this line of its log says that it has listed the cluster.
        child = self.spawn("kube-scheduler", [*command, "--vmodule=server=3"])
        self.supervisor.wait_until(lambda: "Handlers synced" in child.output(), "kube-scheduler", child)
        return child

    def restart(self, *names: str) -> None:
        """Kills those children, starts them again and waits for the API to answer. Data is kept."""
        for name in names:
            self.children[name].kill()
            self.children[name].start()
        self._wait_for_api()

    def revision(self) -> int:
        """etcd's latest revision, which is the latest resourceVersion."""
        status = json.loads(self._etcdctl("endpoint", "status", "--write-out=json"))
        return int(status[0]["Status"]["header"]["revision"])

    def compact(self, revision: int | None = None) -> None:
        """Drops etcd's history up to there, or now. The API server's cache keeps its own."""
        self._etcdctl("compact", "--physical", str(revision or self.revision()))

    def etcdctl_command(self, *words: str) -> list[str]:
        """To be run in `folder`."""
        return [*_command("etcdctl", {"endpoints": _ETCD}), *words]

    def _start(self) -> None:
        self._start_etcd()
        self.authority = Authority()
        self._start_apiserver()
        self.install_crds(self._crds)
        if self._controllers:
            self._start_controllers()
        if self._kubelet:
            command = [sys.executable, "-m", "berth.sandbox.kubelet"]
            self.spawn("kubelet", command, {"KUBECONFIG": str(self.kubeconfig)})

    def _start_etcd(self) -> None:
        peer = "unix://localhost:2380"
        flags = {
            "data-dir": "etcd",
            "listen-client-urls": _ETCD,
            "advertise-client-urls": _ETCD,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "heartbeat-interval": 10,  # a lone member waits out an election before it serves
            "election-timeout": 100,
            "unsafe-no-fsync": "true",
            "quota-backend-bytes": 8 << 30,
            "logger": "zap",
            "log-level": "error",
        }
        # A killed etcd leaves its sockets behind, and would not start again.
        etcd = self.spawn("etcd", ["sh", "-c", 'rm -f localhost:*; exec "$0" "$@"', *_command("etcd", flags)])
        # The API server would back off for a second if it came first.
        self.supervisor.wait_until((self.folder / _ETCD.removeprefix("unix://")).exists, "etcd", etcd)

    def _start_apiserver(self) -> None:
        token = secrets.token_urlsafe()
        serving = self.authority.server(self._addresses)
        files = {
            "client-ca-file": self.authority.certificate,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "token-auth-file": f"{token},admin,admin,system:masters\n".encode(),
            "service-account-key-file": signing_key(),
        }
        idle_plugins = [plugin for plugin, need in _PLUGIN_NEEDS.items() if need not in self._controllers]
        flags = {
            **{flag: write_private(self.folder / flag, content) for flag, content in files.items()},
            "service-account-signing-key-file": self.folder / "service-account-key-file",
            "service-account-issuer": "https://kubernetes.default.svc",
            "etcd-servers": _ETCD,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "authorization-mode": "Node,RBAC",
            "allow-privileged": "true",
            "disable-admission-plugins": ",".join(idle_plugins),
        }
        for tries_left in reversed(range(_PORT_TRIES)):
            try:
                self._serve_on(self._fixed_port or free_port(), flags, token)
                return
            except SandboxError as error:
                # Another process may take the port between our look and the API server's.
                if not tries_left or "address already in use" not in str(error):
                    raise

    def _serve_on(self, port: int, flags: Mapping[str, object], token: str) -> None:
        command = _command("kube-apiserver", {**flags, "secure-port": port})
        self.spawn("kube-apiserver", [*command, *self._apiserver_flags])
        self.port = port
        self.server = f"https://127.0.0.1:{port}"
        self.kubeconfig = self._write_kubeconfig({"token": token}, "default")
        if self._api:
            self._api.close()
        self._api = Api(self.kubeconfig)
        self._wait_for_api()

    def _start_controllers(self) -> None:
        flags = {
            "kubeconfig": self.kubeconfig,
            "controllers": ",".join(self._controllers),
            "leader-elect": "false",
            "secure-port": 0,
            "feature-gates": "WatchListClient=false",  # this etcd cannot serve it
            "kube-api-qps": UNTHROTTLED_QPS,
            "kube-api-burst": UNTHROTTLED_QPS,
        }
        if "serviceaccount" in self._controllers:  # so that the first pod need not wait for the controller
            account = {"metadata": {"name": "default"}}
            self.api.request("POST", "/api/v1/namespaces/default/serviceaccounts", account)
        self.spawn("kube-controller-manager", _command("kube-controller-manager", flags))

    def _wait_for_api(self) -> None:
        self._wait_for_path("/readyz")
        self._wait_for_path("/api/v1/namespaces/default")

    def _wait_for_path(self, path: str) -> None:
        self.supervisor.wait_until(lambda: self.api.answers(path), path, self.children["kube-apiserver"])

    def _wait_for_kind(self, group_path: str, plural: str) -> None:
        def discovered() -> bool:
            return any(each["name"] == plural for each in self.api.request("GET", group_path)["resources"])

        self._wait_for_path(group_path)
        self.supervisor.wait_until(discovered, f"the CRD {plural}")

    def _backdate(self, crd_name: str) -> None:
        """The API server delays each create by two seconds while a CRD is less than five seconds old."""
        conditions = self.api.request("GET", CRDS.path(None, crd_name))["status"]["conditions"]
        aged = [each | {"lastTransitionTime": format_time(time.time() - 60)} for each in conditions]
        self.api.request("PATCH", CRDS.path(None, crd_name, "status"), {"status": {"conditions": aged}})

    def _write_kubeconfig(self, identity: Json, namespace: str) -> Path:
        name = "berth-sandbox"
        # Paths, since the Python client copies inline data to temporary files that a killed process leaves.
        cluster = {"server": self.server, "certificate-authority": str(self.folder / "client-ca-file")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": identity}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "current-context": name,
        }
        return self._write_secret("kubeconfig", json.dumps(config).encode())

    def _write_secret(self, prefix: str, content: bytes) -> Path:
        return write_private(self.folder / f"{prefix}-{secrets.token_hex(4)}", content)

    def _etcdctl(self, *words: str) -> str:
        result = subprocess.run(self.etcdctl_command(*words), cwd=self.folder, capture_output=True, text=True)
        if result.returncode and "has been compacted" not in result.stderr:
            raise SandboxError(f"etcdctl {' '.join(words)}: {result.stderr.strip()}")
        return result.stdout


def _command(program: str, flags: Mapping[str, object]) -> list[str]:
    return [str(programs.path(program)), *(f"--{flag}={value}" for flag, value in flags.items())]
