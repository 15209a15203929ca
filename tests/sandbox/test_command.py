"""`berth sandbox` as a user runs it."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from berth.sandbox import programs
from tests.support.cluster import WAIT_SECONDS


@pytest.fixture
def sandbox(tmp_path):
    """Starts the command with a home and a temporary folder of its own."""
    folders = {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}
    for folder in folders.values():
        folder.mkdir()
    env = os.environ | folders | {"XDG_CACHE_HOME": programs.cache_folder().parent}
    started = []

    def start(*words):
        command = [sys.executable, "-m", "berth", "sandbox", "--no-operator", *words]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def leftovers(tmp_path):
    """Files in the sandbox's temporary folder, and processes that work below `tmp_path`."""
    found = list((tmp_path / "tmp").iterdir())
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            found += [link] if link.readlink().is_relative_to(tmp_path) else []
    return found


def eventually(condition):
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_it_applies_files_runs_the_command_and_passes_on_its_status(sandbox, tmp_path):
    node = "apiVersion: v1\r\nkind: Node\r\nmetadata: {name: mine}\r\n"
    (tmp_path / "node.yaml").write_text(node, encoding="utf-8-sig")
    script = 'kubectl get bjob && kubectl get nodes -o name && echo "$KUBECONFIG" && exit 7'
    process = sandbox("--kubeconfig", "config", "node.yaml", "--", "sh", "-c", script)
    output, errors = process.communicate()
    assert (process.returncode, output.split()) == (7, ["node/mine", str(tmp_path / "config")]), errors
    assert not os.path.lexists(tmp_path / "config")
    assert list((tmp_path / "home").iterdir()) == []
    assert eventually(lambda: not leftovers(tmp_path))


def test_the_exports_work_and_kill_9_leaves_nothing(sandbox, tmp_path):
    process = sandbox()
    exports = process.stdout.readline() + process.stdout.readline()
    script = f"{exports}kubectl get nodes -o name --cache-dir {tmp_path}/cache"
    assert subprocess.check_output(["sh", "-c", script], text=True).split() == [
        f"node/node-{n}" for n in "123"
    ]
    assert len(leftovers(tmp_path)) > 5
    process.kill()
    assert eventually(lambda: not leftovers(tmp_path)), leftovers(tmp_path)


@pytest.mark.parametrize(("number", "log"), [(signal.SIGINT, "etcd"), (signal.SIGTERM, "kube-apiserver")])
def test_a_signal_during_start_up_cleans_up(sandbox, tmp_path, number, log):
    process = sandbox()
    assert eventually(lambda: list(tmp_path.glob(f"tmp/*/{log}.log")))
    process.send_signal(number)
    _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (128 + number, False), errors
    assert eventually(lambda: not leftovers(tmp_path)), leftovers(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--kubeconfig", "precious"], "replaces no file"),
        (["--kubeconfig", "home/.kube/config"], "never touches"),
        (["absent.yaml"], "does not exist"),
        (["--"], "a command must follow"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(sandbox, tmp_path, words, message):
    (tmp_path / "precious").write_text("mine")
    process = sandbox(*words)
    _, errors = process.communicate()
    assert process.returncode and message in errors and "Starting" not in errors
    assert (tmp_path / "precious").read_text() == "mine"
