"""The command: runs the chosen scenarios with the sides in turn, and prints the tables."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import click
import uvloop

from benchmarks.side_by_side import bursts, ceilings, report
from benchmarks.side_by_side.full_size import full
from benchmarks.side_by_side.meter import Result
from benchmarks.side_by_side.sides import BERTH, EVERY_NODE, PEER, Berth, Peer, Side
from benchmarks.side_by_side.stage import Images, Sizes
from benchmarks.side_by_side.workloads import NODE_CORES, ZONES
from berth.errors import BerthError

CEILINGS = "ceilings"


@dataclass(frozen=True)
class Scenario:
    measure: Callable[[Images, Side], Awaitable[Result]] | None  # the ceilings have no scheduler
    sides: Sequence[str]
    runs: int = 3


SCENARIOS = {
    CEILINGS: Scenario(None, ceilings.WAYS),
    "plain": Scenario(bursts.plain, (BERTH, PEER, EVERY_NODE)),
    "array": Scenario(bursts.array, (BERTH, PEER)),
    "jobs": Scenario(bursts.jobs, (BERTH, PEER)),
    "short": Scenario(bursts.short, (BERTH, PEER)),
    "gangs": Scenario(bursts.gangs, (BERTH,), runs=1),
    "exclusive": Scenario(bursts.exclusive, (BERTH,), runs=1),
    "preemption": Scenario(bursts.preemption, (BERTH,), runs=1),
    "full": Scenario(full, (BERTH, PEER)),
}
_FILE = click.Path(dir_okay=False, writable=True, resolve_path=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option(
    "--side",
    "sides",
    multiple=True,
    type=click.Choice([BERTH, PEER, EVERY_NODE, *ceilings.WAYS]),
    help="Only this side or ceiling. May be repeated.",
)
@click.option("--runs", type=click.IntRange(min=1), help="[default: 3, but 1 for Berth alone]")
@click.option(
    "--nodes", type=click.IntRange(min=ZONES), default=5000, help="full has 10 pods running on each."
)
@click.option("--pods", type=click.IntRange(min=2), default=3000, help="In each burst.")
@click.option("--idle-seconds", type=click.FloatRange(min=1), default=15, help="How long full sits idle.")
@click.option("--json", "json_file", type=_FILE, help="Every run's figures, written again after each run.")
@click.option(
    "--profile",
    type=_FILE,
    help="Record the operator with py-spy, which slows the run: a flame graph for .svg, speedscope for "
    ".json, else folded stacks. With several scenarios, each adds its name.",
)
@click.option(
    "--keep",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the prepared clusters in this folder, and use them again. Empty it when the CRDs change.",
)
def command(
    scenarios: Sequence[str],
    sides: Sequence[str],
    runs: int | None,
    json_file: Path | None,
    profile: Path | None,
    keep: Path | None,
    nodes: int,
    pods: int,
    idle_seconds: float,
) -> None:
    """Measure Berth beside kube-scheduler, in every scenario unless some are named. Use a quiet machine."""
    chosen = {name: SCENARIOS[name] for name in scenarios or SCENARIOS}
    turns = [
        (name, side)
        for name, scenario in chosen.items()
        for _ in range(runs or scenario.runs)
        for side in scenario.sides
        if side in sides or not sides
    ]
    if not turns:
        raise click.UsageError("none of those scenarios has such a side")
    if pods >= nodes * NODE_CORES:
        raise click.UsageError(f"{pods} pods are too many for {nodes} nodes of {NODE_CORES} cores")
    if profile and not shutil.which("py-spy"):
        raise click.UsageError("--profile needs py-spy on the PATH: pip install py-spy")
    for file in filter(None, (json_file, profile)):
        file.parent.mkdir(parents=True, exist_ok=True)
    sizes = Sizes(nodes, pods, idle_seconds)
    results: dict[str, dict[str, list[Result]]] = {}
    failed = []
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as scratch:
        images = Images(keep or Path(scratch), sizes)
        for name, side in turns:
            record = profile.with_stem(f"{profile.stem}-{name}") if profile and len(chosen) > 1 else profile
            if result := _run(images, name, side, record):
                results.setdefault(name, {}).setdefault(side, []).append(result)
            else:
                failed.append(f"{name} ({side})")
            if json_file:
                about = {**asdict(sizes), "cores": os.cpu_count(), "failed": failed}
                json_file.write_text(json.dumps(about | {"scenarios": report.summarise(results)}, indent=1))
    print(f"{nodes:,} nodes, {pods:,} pods a burst, {os.cpu_count()} cores in all. Median (least to most).")
    print(*report.markdown(report.summarise(results)), sep="\n")
    if failed:
        raise click.ClickException(f"these runs failed: {', '.join(failed)}")


def _run(images: Images, name: str, side: str, profile: Path | None) -> Result | None:
    """One failed run should not cost the others."""

    async def measure() -> Result:
        scenario = SCENARIOS[name]
        if scenario.measure is None:
            return await ceilings.ceiling(images, side)
        contender = Berth(profile) if side == BERTH else Peer(every_node=side == EVERY_NODE)
        return await scenario.measure(images, contender)

    began = time.monotonic()
    try:
        result = uvloop.run(measure())
    except BerthError as error:
        print(f"{name}, {side}: FAILED: {error}", file=sys.stderr)
        return None
    label, value = next(iter(result.figures.items()))
    took = time.monotonic() - began
    print(f"{name}, {side}: {label}: {report.number(value)} ({took:.0f} s with set-up)", file=sys.stderr)
    return result


if __name__ == "__main__":
    command()
