import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from berth.kube.client import ApiError, connect
from berth.kube.lease import Lease
from tests.kube.helpers import MAPS, config_map, running, until
from tests.support.cluster import ROOT
from tests.support.proxy import Fault


class Replica:
    def __init__(self, client, name="berth", duration=2):
        self.lease = Lease(client, name, duration=duration)
        self.clients, self.starts, self.ends, self.losses = [], [], [], []

    async def term(self, client):
        self.clients.append(client)
        self.starts.append(time.monotonic())
        try:
            await asyncio.Future()
        finally:
            self.ends.append(time.monotonic())

    def running(self):
        return running(self.lease.lead(self.term, lambda: self.losses.append(time.monotonic())))


async def test_a_clean_stop_releases_the_lease_and_the_alarm(cluster):
    handler = signal.getsignal(signal.SIGALRM)
    async with connect(kubeconfig=cluster.kubeconfig) as client:
        for transitions in range(2):
            replica = Replica(client, duration=3600)
            async with replica.running():
                await until(lambda replica=replica: replica.starts)
            spec = cluster.get("lease", "berth")["spec"]
            assert (spec["holderIdentity"], spec["leaseTransitions"]) == ("", transitions)
    assert signal.getsignal(signal.SIGALRM) == handler


async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts_and_leads_again(cluster, proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as far, connect(kubeconfig=cluster.kubeconfig) as near:
        first, second = Replica(far), Replica(near)
        proxy.add(Fault.LOSE_REPLY, lambda request: request.method == "POST", times=1)
        proxy.add(Fault.LOSE_REPLY, lambda request: request.method == "PATCH", times=1)
        async with first.running():
            await until(lambda: first.starts)
            async with second.running():
                await until(lambda: len(proxy.requests(lambda request: request.method == "PATCH")) > 6)
                assert not second.starts and second.lease.healthy
                await first.clients[-1].post(MAPS, config_map("early"))
                [write] = proxy.requests(lambda request: request.path == MAPS)
                assert 0 < int(write.query["timeout"].removesuffix("ms")) <= 1800

                hang = proxy.add(Fault.HANG)
                await until(lambda: second.starts)
                assert first.ends[-1] < second.starts[0] and not first.lease.leading
                proxy.remove(hang)
                assert (await refusal(first.clients[-1])).reason == "Fenced"
                terms = len(first.starts)
            await until(lambda: len(first.starts) > terms)
            assert first.ends[-1] < first.losses[-1] < first.starts[-1]
            await first.clients[-1].post(MAPS, config_map("again"))


async def test_a_slow_api_server_and_a_hung_renewal_do_not_end_the_term(cluster, proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        replica = Replica(client, duration=4)
        async with replica.running():
            await until(lambda: replica.starts)
            proxy.add(Fault.HANG, times=1)
            slow = proxy.add(Fault.DELAY, seconds=1.1)
            await until(lambda: slow.hits > 6)
            assert replica.lease.leading and not replica.ends
            proxy.clear()


async def refusal(client):
    with pytest.raises(ApiError) as caught:
        await client.post(MAPS, config_map("late"))
    return caught.value


async def test_a_deleted_lease_makes_no_second_leader(cluster):
    async with connect(kubeconfig=cluster.kubeconfig) as client:
        first, second = Replica(client), Replica(client)
        async with first.running():
            await until(lambda: first.starts)
            async with second.running():
                await until(lambda: second.lease.holder)
                cluster.delete("lease", "berth")
                await until(lambda: cluster.get("lease", "berth"))
                assert cluster.get("lease", "berth")["spec"]["holderIdentity"] == first.lease.identity


async def test_errors_that_waiting_cannot_cure_are_raised(cluster):
    async def broken(client):
        raise RuntimeError("a bug")

    async with connect(kubeconfig=cluster.plane.user_kubeconfig("alice")) as client:
        with pytest.raises(ApiError, match="permission denied"):
            await Lease(client).lead(broken)
    async with connect(kubeconfig=cluster.kubeconfig) as client:
        with pytest.raises(RuntimeError, match="a bug"):
            await Lease(client).lead(broken)
    assert not cluster.get("lease", "berth")["spec"]["holderIdentity"]


async def test_a_frozen_leader_sends_nothing_when_it_thaws(cluster, proxy):
    async def freeze_and_thaw(moment):
        command = [sys.executable, "-m", "tests.kube.frozen_leader", proxy.kubeconfig, moment, moment]
        with subprocess.Popen(command, cwd=ROOT) as child:
            try:
                await until(lambda: os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOHANG))
                standby = Replica(client, moment)
                async with standby.running():
                    await until(lambda: standby.starts)
                    thawed = time.monotonic()
                    child.send_signal(signal.SIGCONT)
                await until(lambda: child.poll() is not None)
                assert child.returncode == 0
            finally:
                child.kill()
        late = proxy.requests(lambda request: f"{moment}-late".encode() in request.body)
        assert not [request for request in late if request.arrived > thawed]
        assert cluster.get("configmap", f"{moment}-term-2")

    async with connect(kubeconfig=cluster.kubeconfig) as client:
        await asyncio.gather(freeze_and_thaw("checked"), freeze_and_thaw("queued"))
