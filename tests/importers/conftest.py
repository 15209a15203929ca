import pytest

from tests.importers.helpers import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A user's machine with no site file, in a folder that is also their home."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("BERTH_SITE", raising=False)
    for name, value in {"HOME": folder, "PWD": folder, "LOGNAME": "ada", "XDG_CONFIG_DIRS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    # Hides any site file that this machine has.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "config/berth").mkdir(parents=True)
    (tmp_path / "config/berth/site.yaml").write_text("image: busybox\n")
    return Desk(folder, tmp_path / "config/berth/site.yaml")
