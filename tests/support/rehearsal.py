"""Workloads for the simulator, in a line for each object. Times are minutes."""

import math

from berth.api.documents import Document
from berth.api.units import format_time, parse_time
from berth.core import record
from berth.core.settings import Settings
from berth.simulator.engine import Simulation
from berth.simulator.inputs import Inputs
from berth.simulator.scenario import DEFAULT_START, build_scenario
from tests.support.objects import job, manifest
from tests.support.world import node, template

START = parse_time(DEFAULT_START)
HOUR, DAY = 60, 24 * 60


def moment(minutes):
    return format_time(START + 60 * minutes)


class Rehearsal:
    def __init__(self, **settings):
        self.settings, self.manifests = Settings(**settings), []
        self._simulation = self._results = None

    def node(self, *arguments, **keywords):
        self.manifests.append(node(*arguments, **keywords))

    def policy(self, kind, name, **spec):
        self.manifests.append(manifest(kind, name, **spec))

    def service(self, name, node, cpu):
        pod = template({"cpu": cpu}, nodeName=node)
        self.manifests.append({"kind": "Pod", "metadata": {"name": name}, "spec": pod["spec"]})

    def job(self, name, cpu=1, at=0, limit=None, runs=None, needs=None, sim=None, **spec):
        """`needs` has reservations beside the cores, and `sim` annotations without their prefix."""
        written = job(name, reservations=({"cpu": cpu} if cpu else {}) | (needs or {}), **spec)
        if limit:
            written["spec"]["walltime"] = f"{limit}m"
        notes = {"submit": f"{at}m"} | ({} if runs is None else {"runtime": f"{runs}m"}) | (sim or {})
        written["metadata"]["annotations"] = {f"berth.dev/sim-{key}": value for key, value in notes.items()}
        self.manifests.append(written)

    @property
    def simulation(self):
        if self._simulation is None:
            documents = [Document(each, "test", line) for line, each in enumerate(self.manifests)]
            self._simulation = Simulation(build_scenario(Inputs(documents, [])), self.settings)
        return self._simulation

    def until(self, minutes):
        while self.simulation.now <= START + 60 * minutes and self.simulation.step():
            pass

    def status(self, name, at):
        self.until(at)
        scheduler = self.simulation.scheduler
        found = scheduler.jobs[f"Job/default/{name}"]
        return record.status_of(found, scheduler.diagnose(found), scheduler.estimated_start(found), [], START)

    @property
    def results(self):
        if self._results is None:
            self.until(math.inf)
            self._results = self.simulation.run()
        return self._results

    def runs(self, name):
        return [run for run in self.results.runs if run.job.name == name]

    def starts(self, name):
        return [run.start / 60 for run in self.runs(name)]

    def nodes(self, name):
        return [node for run in self.runs(name) for node in run.nodes]

    def outcomes(self, name):
        return [run.outcome for run in self.runs(name)]

    def end_of(self, name):
        found = next(job for job in self.results.jobs if job.name == name)
        return f"{found.state} {found.reason}: {found.message}" if found.reason else found.state


def peak(runs, amount=lambda run: 1):
    """The most that the runs hold at once."""
    steps = sorted(step for run in runs for step in ((run.start, amount(run)), (run.end, -amount(run))))
    most = held = 0
    for _, change in steps:
        held += change
        most = max(most, held)
    return most
