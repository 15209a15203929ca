import asyncio
import random
import time

import pytest

from berth.kube import retry, watch
from berth.kube.client import ApiError, connect
from berth.kube.resources import CONFIG_MAPS, NODES
from berth.kube.watch import Mirror
from tests.kube.helpers import config_map, running, until
from tests.support.proxy import Fault


class Picture:
    def __init__(self, client, **options):
        self.objects, self.events, self.lists = {}, [], []
        self.mirror = Mirror(
            client, CONFIG_MAPS, self.change, self.delete, self.lists.append, namespace="default", **options
        )

    def change(self, obj):
        if obj["metadata"]["name"] == "bad":
            raise RuntimeError("a bug")
        self.objects[obj["metadata"]["uid"]] = obj
        self.events.append(("change", obj["metadata"]["name"]))

    def delete(self, uid, last):
        self.events.append(("delete" if last else "vanish", self.objects.pop(uid)["metadata"]["name"]))

    def data(self):
        return {each["metadata"]["name"]: each.get("data") for each in self.objects.values()}


def is_watch(request):
    return request.is_watch


async def test_follows_changes_of_any_size_past_a_failing_callback(cluster, caplog):
    cluster.create(*(config_map(name) for name in ["a", "bad", "c"]))
    async with connect(kubeconfig=cluster.kubeconfig) as client:
        picture, before = Picture(client, limit=2), time.monotonic()
        assert not picture.mirror.healthy
        async with running(picture.mirror.run()):
            await until(lambda: picture.lists)
            assert picture.mirror.healthy and picture.lists[0] >= before
            huge = "<" * 1_000_000  # six times as long once the server has escaped it
            cluster.create(config_map("huge", v=huge))
            cluster.delete("configmap", "a")
            await until(lambda: len(picture.events) == 4)
        assert not picture.mirror.healthy
    assert picture.events == [("change", "a"), ("change", "c"), ("change", "huge"), ("delete", "a")]
    assert picture.data()["huge"] == {"v": huge}
    assert "cannot handle ConfigMap default/bad" in caplog.text


async def test_a_relist_after_compaction_reports_deletions_first(cluster, proxy, monkeypatch):
    monkeypatch.setattr(watch, "UNHEALTHY_SECONDS", 0.1)
    monkeypatch.setattr(retry, "MAX_DELAY", 0.3)
    cluster.create(*(config_map(name) for name in ["again", "edited", "same", "zapped"]))
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        picture = Picture(client, limit=1)
        async with running(picture.mirror.run()):
            await until(lambda: proxy.requests(is_watch))
            picture.events.clear()
            with proxy.outage() as outage:
                began = time.monotonic()
                cluster.delete("configmap", "again")
                cluster.delete("configmap", "zapped")
                cluster.create(config_map("again"))
                cluster.patch("configmap", "edited", {"data": {"v": "1"}})
                await asyncio.to_thread(cluster.plane.compact)
                await asyncio.to_thread(
                    cluster.plane.restart, "kube-apiserver"
                )  # its cache has the history too
                await until(lambda: not picture.mirror.healthy)
                assert outage.hits <= 3 + (time.monotonic() - began) / 0.15
            await until(lambda: len(picture.lists) == 2 and picture.mirror.healthy)
    assert sorted(picture.events[:2]) == [("vanish", "again"), ("vanish", "zapped")]
    assert picture.events[2:] == [("change", "again"), ("change", "edited")]


async def test_a_silent_connection_is_given_up_and_resumed(cluster, proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        picture = Picture(client, watch_seconds=1)
        async with running(picture.mirror.run()):
            await until(lambda: proxy.requests(is_watch))
            proxy.silence()
            cluster.create(config_map("a"))
            await until(lambda: picture.events)
    assert len(proxy.requests(is_watch)) >= 2
    assert (picture.events, len(picture.lists)) == ([("change", "a")], 1)


async def test_every_event_comes_once_and_in_order_through_mixed_faults(cluster, proxy, monkeypatch):
    monkeypatch.setattr(retry, "MAX_DELAY", 0.02)
    for fault in (Fault.ERROR, Fault.THROTTLE, Fault.DROP, Fault.CUT, Fault.LAG):
        proxy.add(fault, probability=0.2, seconds=0.02)
    draw, present, expected = random.Random(1), set(), []
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        picture = Picture(client)
        async with running(picture.mirror.run()):
            await until(lambda: picture.lists)
            for _ in range(100):
                name = draw.choice("abcdef")
                if name in present:
                    await asyncio.to_thread(cluster.delete, "configmap", name)
                else:
                    await asyncio.to_thread(cluster.create, config_map(name))
                expected.append(("delete" if name in present else "change", name))
                present ^= {name}
            await until(lambda: len(picture.events) >= len(expected))
    assert picture.events == expected
    assert proxy.injected[Fault.CUT]


async def test_a_missing_permission_is_raised_at_the_start(control_plane):
    async with connect(kubeconfig=control_plane.user_kubeconfig("alice")) as client:
        with pytest.raises(ApiError, match="permission denied"):
            await watch.mirror(client, NODES, print, print)


async def test_bookmarks_carry_a_quiet_watch_forward(cluster, proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        picture = Picture(client, watch_seconds=4, labelSelector="wanted")
        async with running(picture.mirror.run()):
            await until(lambda: picture.lists)
            version = int(cluster.create(config_map("unwanted"))["metadata"]["resourceVersion"])
            await until(
                lambda: any(int(r.query["resourceVersion"]) >= version for r in proxy.requests(is_watch))
            )
    assert (picture.events, len(picture.lists)) == ([], 1)
