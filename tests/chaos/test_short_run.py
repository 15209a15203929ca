from tests.chaos.harness import Run
from tests.chaos.rig import Rig


def test_a_short_seeded_run_breaks_no_promise(tmp_path):
    """If it fails, `python -m tests.chaos.history` reads the history that it leaves in `tmp_path`."""
    with Rig(tmp_path) as rig:
        run = Run(rig, seed=1, longest=3)
        run.prepare()
        run.torment(tasks=300, faults=20, pace=0.6)
        violations, seen = run.conclude()
    assert list(map(str, violations)) == []
    assert run.struck.total() >= 20 and seen["tasks finished"] >= 300 and seen["attempts cut short"]
