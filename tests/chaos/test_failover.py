"""The leader is killed, and its successor frozen past the lease, each in mid-write and with default flags."""

import time

from berth.sandbox.nodes import node_manifest
from tests.chaos import workload
from tests.chaos.faults.outages import is_bind, is_create, strike
from tests.chaos.rig import Rig
from tests.support.proxy import Fault

TAKEOVER_SECONDS = 20  # the promise; the lease takes 10


def test_the_standby_takes_over_and_nothing_is_overcommitted_or_run_twice(tmp_path):
    with Rig(tmp_path) as rig:
        cluster, replicas = rig.cluster, [rig.add_replica() for _ in range(2)]
        cluster.create(*(node_manifest(f"n{number}", 2) for number in range(4)))

        def fail(leader, act, when, name):
            (standby,) = set(replicas) - {leader}
            work = [
                workload.job(f"{name}-gang", 1, nodes=3),
                workload.job(f"{name}-array", 0.3, array="1-24"),
                workload.job(f"{name}-alone", 0.3, exclusive=True),
            ]
            assert strike(leader, when, Fault.LATE, act, 60, bait=lambda: cluster.create(*work))
            struck = time.monotonic()
            return standby, lambda: cluster.wait_for(
                lambda: any(
                    each.arrived > struck and each.status == 201 for each in standby.proxy.requests(is_create)
                ),
                "the standby to place work",
                TAKEOVER_SECONDS,
            )

        first = cluster.wait_for(rig.leader, "a leader")
        second, wait_for_takeover = fail(first, first.child.kill, is_bind, "killed")
        first.child.start()
        wait_for_takeover()
        _, wait_for_takeover = fail(second, second.child.pause, is_create, "frozen")
        wait_for_takeover()
        thawed = time.monotonic()
        second.child.resume()
        cluster.wait_for(lambda: "lost the lead" in second.child.output(), "the old leader to stand down")
        rig.settle(60)

        violations, seen = rig.audit()
        assert list(map(str, violations)) == []
        assert seen["tasks finished"] == 52
        assert rig.leader() is first
        assert not second.proxy.requests(
            lambda each: each.arrived > thawed and is_create(each) and each.status == 201
        )
