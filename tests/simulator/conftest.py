import json

import pytest
import yaml
from click.testing import CliRunner

from berth.cli.main import main


class Command:
    """`berth simulate`, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, *contents):
        """Takes bytes, text or manifests."""
        first = contents[0]
        data = first if isinstance(first, bytes | str) else yaml.safe_dump_all(contents, sort_keys=False)
        (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return name

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def data(self, *arguments):
        return json.loads(self.run(*arguments, "-o", "json").stdout)

    def times(self, *arguments):
        return [(task["job"], task["start"], task["end"]) for task in self.data(*arguments)["tasks"]]

    def error(self, *arguments):
        result = self.run(*arguments, status=1)
        assert not result.stdout
        return result.stderr.removeprefix("error: ").strip()


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)
