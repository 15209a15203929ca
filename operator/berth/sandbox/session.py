"""One run of `berth sandbox`: start everything, then wait or run the user's command."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from berth.api import crds
from berth.sandbox import admission, programs
from berth.sandbox.control_plane import EVERYDAY_CONTROLLERS, ControlPlane
from berth.sandbox.errors import SandboxError
from berth.sandbox.guardian import FOLDER_PREFIX
from berth.sandbox.nodes import default_nodes

DEFAULT_NODES = 3
_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class Options:
    files: Sequence[Path]
    nodes: int | None
    operator: bool
    scheduler: bool
    kubeconfig: Path | None


def run(options: Options, command: Sequence[str]) -> int:
    """Returns the command's exit status. With no command, only an exception ends it."""
    if options.kubeconfig:
        _require_free(options.kubeconfig)
    _say("Starting etcd and kube-apiserver...")
    with (
        ControlPlane(controllers=EVERYDAY_CONTROLLERS, crds=crds.manifests()) as plane,
        _kubeconfig(plane, options.kubeconfig) as kubeconfig,
    ):
        _populate(plane, options)
        tools = _link_tools(plane.folder / "bin")
        if command:
            environment = {
                "KUBECONFIG": str(kubeconfig),
                "KUBECACHEDIR": str(plane.folder / "kubectl"),
                "PATH": os.pathsep.join([str(tools), *os.get_exec_path()]),
            }
            return _run_command(plane, command, environment)
        _say(f"The sandbox is ready, with its logs in {plane.folder}. Ctrl-C ends it. In another terminal:\n")
        exports = (
            f'export KUBECONFIG={shlex.quote(str(kubeconfig))}\nexport PATH={shlex.quote(str(tools))}:"$PATH"'
        )
        print(exports, flush=True)
        while True:
            plane.check()
            time.sleep(_CHECK_SECONDS)


def _populate(plane: ControlPlane, options: Options) -> None:
    if options.operator:
        admission.start(plane)
    for file in options.files:
        _say(plane.kubectl("apply", "--filename", file.absolute()).stdout.rstrip())
    count = options.nodes
    if count is None:
        count = 0 if plane.api.request("GET", "/api/v1/nodes", limit=1)["items"] else DEFAULT_NODES
    plane.api.create_all(default_nodes(count), exist_ok=True)
    if options.operator:
        command = [sys.executable, "-m", "berth", "run", "--metrics-port", "0"]
        plane.spawn("operator", command, {"KUBECONFIG": str(plane.kubeconfig)})
    if options.scheduler:
        plane.start_scheduler()


def _run_command(plane: ControlPlane, command: Sequence[str], environment: dict[str, str]) -> int:
    with plane.supervisor.foreground(command, environment) as process:
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_CHECK_SECONDS)
            plane.check()
        return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _link_tools(folder: Path) -> Path:
    """A folder for PATH that holds these alone, so that it shadows nothing else of the user's."""
    folder.mkdir()
    (folder / "kubectl").symlink_to(programs.path("kubectl"))
    for name in ("berth", "kubectl-berth"):
        if script := shutil.which(name, path=sysconfig.get_path("scripts")):
            (folder / name).symlink_to(script)
    return folder


def _require_free(path: Path) -> None:
    if path.resolve() == (Path.home() / ".kube/config").resolve():
        raise SandboxError(f"--kubeconfig: the sandbox never touches {path}. Name another path")
    left_by_a_killed_sandbox = path.is_symlink() and path.readlink().parent.name.startswith(FOLDER_PREFIX)
    if left_by_a_killed_sandbox and not path.exists():
        path.unlink()
    if os.path.lexists(path):
        raise SandboxError(
            f"--kubeconfig: {path} exists, and the sandbox replaces no file. Name another path"
        )


@contextlib.contextmanager
def _kubeconfig(plane: ControlPlane, path: Path | None) -> Iterator[Path]:
    """A link, so that the credentials go with the private folder."""
    if path is None:
        yield plane.kubeconfig
        return
    try:
        path.symlink_to(plane.kubeconfig)
    except OSError as error:
        raise SandboxError(f"--kubeconfig: cannot make {path}: {error.strerror}") from error
    try:
        yield path.absolute()
    finally:
        if path.is_symlink():
            path.unlink()


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
