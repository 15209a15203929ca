import asyncio
import time

from berth.kube import retry
from berth.kube.client import ApiError, connect
from berth.kube.writer import Priority, Writer
from tests.kube.helpers import MAPS, config_map, until
from tests.support.proxy import Fault

PLACE, RECORD, TIDY, REPORT = Priority


async def hold(writer, priority, release, entered):
    async with writer.slot(priority):
        entered.append(priority)
        await release.wait()


async def test_placements_go_first_and_nobody_starves():
    writer, release, order = Writer(1), asyncio.Event(), []
    async with writer.slot(PLACE):
        for priority in [REPORT, RECORD, PLACE] * 100:
            writer.spawn(hold(writer, priority, release, order))
        await until(lambda: writer.waiting(PLACE) == 100)
        release.set()
    await until(lambda: not writer.pending)
    assert order[:8] == [PLACE] * 7 + [RECORD]
    assert [order[:100].count(priority) for priority in Priority] == [82, 12, 0, 6]


async def test_slow_paperwork_leaves_room_and_cancelling_frees_it():
    writer, release, entered = Writer(8), asyncio.Event(), []
    tasks = [writer.spawn(hold(writer, p, release, entered)) for p in reversed(Priority) for _ in range(20)]
    await until(lambda: writer.waiting(PLACE))
    assert entered == [REPORT] * 2 + [TIDY] * 2 + [RECORD] * 2 + [PLACE] * 2
    for task in tasks:
        task.cancel()
    await until(lambda: not writer.pending)
    entered.clear()
    for _ in range(9):
        writer.spawn(hold(writer, PLACE, release, entered))
    await until(lambda: writer.waiting(PLACE))
    assert len(entered) == 8
    await writer.close()
    assert not writer.pending


async def test_a_failed_task_is_logged(caplog):
    async def broken():
        raise RuntimeError("a bug")

    writer = Writer()
    writer.spawn(broken())
    await until(lambda: not writer.pending)
    assert "broken failed: a bug" in caplog.text


async def test_backoff_holds_no_slot_and_a_429_slows_everyone(proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        writer = Writer(2)
        rule = proxy.add(Fault.THROTTLE, lambda request: b"first" in request.body, seconds=30)
        writer.spawn(writer.send(PLACE, lambda: client.post(MAPS, config_map("first"))))
        await until(lambda: writer.limit == 1)
        await writer.send(REPORT, lambda: client.post(MAPS, config_map("second")))
        assert (rule.hits, writer.limit) == (1, 2)
        await writer.close()

        writer, started = Writer(1), time.monotonic()
        rule.seconds = 1
        writer.spawn(writer.send(PLACE, lambda: client.post(MAPS, config_map("first"))))
        await until(lambda: rule.hits == 2)
        await writer.send(PLACE, lambda: client.post(MAPS, config_map("third")))
        assert time.monotonic() - started > 0.9
        await writer.close()


async def test_every_write_lands_through_mixed_faults(cluster, proxy, monkeypatch):
    monkeypatch.setattr(retry, "MAX_DELAY", 0.05)
    faults = (Fault.ERROR, Fault.THROTTLE, Fault.DROP, Fault.LOSE_REPLY, Fault.CUT)
    for fault in faults:
        proxy.add(fault, probability=0.08, seconds=0)
    writer, names = Writer(), {f"m{number}" for number in range(100)}

    async def create(name):
        try:
            await writer.send(RECORD, lambda: client.post(MAPS, config_map(name)))
        except ApiError as error:
            assert error.reason == "AlreadyExists"

    async with connect(kubeconfig=proxy.kubeconfig) as client:
        await asyncio.gather(*map(create, names))
    assert {each["metadata"]["name"] for each in cluster.list("configmap", "default")} == names
    assert set(proxy.injected) == set(faults)
