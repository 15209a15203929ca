"""Replays an SWF trace in fifo and in the default order, and prints the waits and the CPU time.

    python benchmarks/replay.py TRACE.swf [--variants]

With --variants it also replays each half of the trace, and the whole with arrivals closer and further apart,
which shows whether a result is more than luck.
"""

import time
from dataclasses import replace

import click

from berth.core.settings import Settings
from berth.simulator.engine import simulate
from berth.simulator.inputs import read_inputs
from berth.simulator.scenario import build_scenario

ORDERS = {"fifo, 1 hold": Settings(order="fifo", holds=1), "default": Settings()}
LOADS = (0.9, 1.1)


def variants_of(jobs):
    yield "first half", jobs[: len(jobs) // 2]
    yield "second half", jobs[len(jobs) // 2 :]
    for load in LOADS:
        yield f"load x {load}", [job._replace(submit=job.submit // load) for job in jobs]


@click.command(help=__doc__)
@click.argument("trace", type=click.Path(exists=True))
@click.option("--variants", is_flag=True)
def main(trace, variants):
    began = time.process_time()
    scenario = build_scenario(read_inputs([trace]))
    print(f"{len(scenario.traced):,} jobs, read in {time.process_time() - began:.1f} s of CPU\n")
    print("| Trace | Order | Mean bounded slowdown | Longest wait | Mean wait of wide jobs | CPU time |")
    print("|---|---|---|---|---|---|")
    for name, jobs in [("whole", scenario.traced), *(variants_of(scenario.traced) if variants else ())]:
        for order, settings in ORDERS.items():
            began = time.process_time()
            summary = simulate(replace(scenario, traced=jobs), settings).summary()
            waits = " | ".join(f"{summary[each] / 3600:.1f} h" for each in ("maxWait", "meanWideWait"))
            seconds = time.process_time() - began
            print(
                f"| {name} | {order} | {summary['meanBoundedSlowdown']:.2f} | {waits} | {seconds:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
