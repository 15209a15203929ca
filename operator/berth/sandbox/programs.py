"""Fetches the real programs from conda-forge on first use, so that a user needs only Python."""

import contextlib
import fcntl
import importlib.util
import os
import platform
import shutil
import sys
from pathlib import Path

from berth.sandbox.errors import SandboxError
from berth.sandbox.processes import Supervisor

CHANNEL = "conda-forge"
KUBERNETES_VERSION = "1.34.3"
VERSIONS = {
    "etcd": "3.4.16",
    "kubernetes-server": KUBERNETES_VERSION,
    "kubernetes-client": KUBERNETES_VERSION,
    "kubernetes-helm": "3.19.0",
    "prometheus": "2.34.0",
}
PACKAGE_OF = {
    "etcd": "etcd",
    "etcdctl": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubelet": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "helm": "kubernetes-helm",
    "prometheus": "prometheus",
}
_MACHINES = ("x86_64", "aarch64")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "berth"


def require_support() -> None:
    """Refuses, with the reason, where the sandbox cannot run."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        raise SandboxError(
            f"the sandbox runs on Linux ({' or '.join(_MACHINES)}), and this is {platform.system()} on "
            f"{platform.machine()}. Run it in a Linux virtual machine, or use kind with the Helm chart"
        )
    missing = [name for name in ("rattler", "cryptography") if importlib.util.find_spec(name) is None]
    if missing:
        raise SandboxError(
            f"the sandbox needs Berth's `sandbox` extra (no module {' or '.join(missing)}). "
            "In Berth's checkout, run: pip install '.[sandbox]'"
        )


def path(program: str) -> Path:
    """Where a program of PACKAGE_OF is, after fetching it if need be."""
    package = PACKAGE_OF[program]
    prefix = cache_folder() / f"{package}-{VERSIONS[package]}-{platform.machine()}"
    executable = prefix / "bin" / program
    # Written last, so that an interrupted install is never taken for a whole one.
    complete = prefix / ".complete"
    if complete.exists() and executable.exists():
        return executable
    require_support()
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with (cache_folder() / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and executable.exists()):
                shutil.rmtree(prefix, ignore_errors=True)
                _install(package, prefix)
                complete.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot keep the sandbox's programs in {cache_folder()}: {error.strerror}. "
            "Set XDG_CACHE_HOME to use another folder"
        ) from error
    return executable


def _install(package: str, prefix: Path) -> None:
    version = VERSIONS[package]
    print(f"Fetching {package} {version} from {CHANNEL} into {prefix}", file=sys.stderr, flush=True)
    with contextlib.closing(Supervisor()) as supervisor:
        outcome = supervisor.folder / "outcome"
        outcome.write_text("the download was cut short")
        arguments = [CHANNEL, f"{package} =={version}", str(prefix), str(outcome)]
        with supervisor.foreground(
            [sys.executable, "-P", "-m", "berth.sandbox.fetch", *arguments], {}
        ) as process:
            if process.wait():
                raise SandboxError(
                    f"could not fetch {package} {version} from {CHANNEL}: {outcome.read_text()}"
                )
