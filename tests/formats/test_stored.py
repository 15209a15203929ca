"""What a release stored must open whole in every later one."""

from pathlib import Path

import yaml

from berth.api import names
from berth.api.units import CORE, MIB
from berth.core import record
from berth.core.restore import restore
from berth.core.scheduler import Scheduler
from berth.sandbox.nodes import node_manifest

STORED = list(yaml.safe_load_all((Path(__file__).parent / "0.1.0.yaml").read_text()))
SAVED_AT = 1799041448.335722
RECORD = ("state", "tasks", "finishedIndexes", "failedIndexes", "retrying", "failure", "dependencies")


def test_the_crds_still_hold_every_field(cluster):
    for stored in (each for each in STORED if each["apiVersion"] == names.API_VERSION):
        kind, name = stored["kind"], stored["metadata"]["name"]
        cluster.create(stored | {"metadata": {"name": name}})
        found = cluster.patch(kind, name, {"status": stored["status"]}, subresource="status")
        assert (found["spec"], found["status"]) == (stored["spec"], stored["status"])


def test_the_core_takes_up_where_it_left_off():
    scheduler = Scheduler()
    restored = restore(scheduler, STORED, SAVED_AT)
    assert not restored.problems
    assert not scheduler.schedule(SAVED_AT).starts
    assert not scheduler.backlog.policy.problems
    assert scheduler.running.usage.record(SAVED_AT)["admin"] >= 0.00017

    (running,) = restored.attempts
    assert (running.job.name, running.nodes, running.walltime) == ("alone", ["n2"], 3600)
    assert (running.grant.exclusive, running.counters) == (True, {"license.x": 1})
    for stored in (each for each in STORED if each["kind"] == "Job"):
        status = record.status_of(scheduler.jobs[stored["metadata"]["uid"]], None, None, [], SAVED_AT)
        assert [status.get(field) for field in RECORD] == [stored["status"].get(field) for field in RECORD]

    scheduler.set_node(node_manifest("large", 8, "32Gi"))
    (retry,) = scheduler.schedule(SAVED_AT).starts
    assert (retry.job.name, retry.number) == ("hungry", 2)
    assert (retry.grant.amounts["cpu"], retry.grant.amounts["memory"]) == (4 * CORE, 16384 * MIB)
