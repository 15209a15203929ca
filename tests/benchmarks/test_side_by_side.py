"""The harness runs from end to end at a tiny size. Nothing here depends on speed."""

import json

from click.testing import CliRunner

from benchmarks.side_by_side.__main__ import command


def test_both_sides_bind_every_pod_and_are_compared(tmp_path):
    file = tmp_path / "figures.json"
    options = ["--nodes=10", "--pods=20", "--runs=1", "--side=berth", "--side=peer", f"--json={file}"]

    run = CliRunner().invoke(command, ["plain", *options], catch_exceptions=False)

    assert run.exit_code == 0, run.output
    assert "| plain | berth (n=1) | peer (n=1) | berth / peer |" in run.stdout
    runs = json.loads(file.read_text())["scenarios"]["plain"]["runs"]
    binds = {side: only["details"]["writes"]["POST pods/binding"] for side, (only,) in runs.items()}
    assert binds == {"berth": 20, "peer": 20}
