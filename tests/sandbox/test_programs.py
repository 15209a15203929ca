import subprocess
import sys

import pytest

from berth.sandbox import programs
from berth.sandbox.errors import SandboxError

FETCH = [sys.executable, "-c", "from berth.sandbox import programs; print(programs.path('helm'))"]


def test_two_processes_fetch_once_over_an_interrupted_install(tmp_path, monkeypatch):
    relative = programs.path("helm").relative_to(programs.cache_folder())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    helm = programs.cache_folder() / relative
    helm.parent.mkdir(parents=True)
    helm.write_text("cut short")

    both = [subprocess.Popen(FETCH, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"]
    outputs = [process.communicate() for process in both]

    assert [process.returncode for process in both] == [0, 0], outputs
    assert [output.strip() for output, _ in outputs] == [str(helm)] * 2
    assert sorted("Fetching kubernetes-helm" in errors for _, errors in outputs) == [False, True]
    assert programs.VERSIONS["kubernetes-helm"] in subprocess.check_output([helm, "version"], text=True)


def test_a_failed_fetch_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "CHANNEL", (tmp_path / "empty-channel").as_uri())
    with pytest.raises(SandboxError, match=r"could not fetch kubernetes-helm .*channel: .*empty-channel"):
        programs.path("helm")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"no module rattler.*\.\[sandbox\]"):
        programs.require_support()


def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(SandboxError, match=r"runs on Linux.*riscv64"):
        programs.require_support()


def test_an_unusable_cache_folder_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(SandboxError, match="Set XDG_CACHE_HOME"):
        programs.path("helm")
