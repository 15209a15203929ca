"""Who goes next: holds, order, limits, node reservations and preemption."""

import time
from itertools import pairwise

from berth.api import names
from berth.api.units import format_time, parse_time
from berth.core.scheduler import TICK
from tests.support.live import endless, resources
from tests.support.objects import manifest


def test_a_hold_admits_only_backfill_and_keeps_kube_scheduler_off(live):
    live.add_node("n1", cpu=4)
    live.start_scheduler()
    live.start("--order=fifo")
    live.submit(endless("a", reservations={"cpu": 2}, walltime="10m"))
    live.submit(endless("b", walltime="20m"))
    live.create(endless("big", reservations={"cpu": 4}, walltime="10m"))
    estimate = live.wait_for(lambda: live.status("job", "big")["estimatedStart"])
    assert abs(parse_time(estimate) - parse_time(live.reaches("b", "Running")["startTime"]) - 1200) <= 60
    live.has_taints("n1", names.HOLD_TAINT)

    live.create(endless("long", walltime="100m"))
    assert live.waits("long", "Resources")["diagnosis"]["nodes"]["held"] == 1
    live.submit(endless("short", walltime="5m"))
    live.add_pod("outsider")
    live.is_refused_by_kube_scheduler("outsider")
    for name in ("short", "a", "b"):
        live.finish(name)
    live.runs("big")
    assert not live.pods("long")
    live.finish("big")
    live.runs("long")
    live.has_taints("n1")


def test_a_newcomer_goes_first_even_after_a_restart(live):
    live.add_node("n1", cpu=4)
    live.start()
    live.submit(endless("bulk", user="heavy", array="1-1000000"), 4)
    live.wait_for(lambda: live.status("job", "bulk")["tasks"]["running"] == 4)
    assert live.stop_operator() == 0
    assert '"heavy"' in live.get("configmap", "berth", "berth-system")["data"]["usage"]
    live.finish("bulk")  # so that only the saved history tells the two users apart
    live.create(endless("few", user="newcomer", array="1-4"))
    usage = f'{{"time": {time.time()}, "users": {{"heavy": 4}}}}'  # a week of it
    live.patch("configmap", "berth", {"data": {"usage": usage}}, "berth-system")
    live.start()
    live.runs("few", 4)
    assert not live.running("bulk")
    live.finish("few")
    indexes = {pod["metadata"]["labels"][names.INDEX_LABEL] for pod in live.runs("bulk", 4)}
    assert indexes == {"5", "6", "7", "8"}


def test_queue_priority_then_job_priority_and_an_edit_keeps_the_place(live):
    live.add_node("n1", cpu=1)
    live.create(manifest("Queue", "urgent", priority=10))
    live.start("--order=fifo")
    live.submit(endless("blocker"))
    live.create(
        endless("edited"), endless("plain"), endless("mine", priority=5), endless("rush", queue="urgent")
    )
    live.waits("rush", "Resources")
    live.edit("edited", walltime="1h")
    live.wait_for(lambda: live.status("job", "edited")["observedGeneration"] == 2)
    order = ["blocker", "rush", "mine", "edited", "plain"]
    for ending, following in pairwise(order):
        live.finish(ending)
        live.runs(following)


def test_a_share_weighs_a_users_usage(live):
    live.add_node("n1", cpu=8)
    live.create(manifest("JobLimit", "triple", when='MY.User == "big"', share=3))
    live.create(*(endless(user, user=user, array="1-100") for user in ("big", "small")))
    live.start()
    live.runs("big", 6)
    live.runs("small", 2)


def test_caps_counters_and_consumables(live):
    live.add_node("cpu", cpu=16, labels={"disk": "fast"})
    live.add_node("gpu", cpu=8, extended={"nvidia.com/gpu": 1})
    fast = {"matchLabels": {"disk": "fast"}}
    live.create(
        manifest(
            "JobLimit", "no-gpus", when='MY.User == "ann"', per="user", max={"nvidia.com/gpu": 0, "cpu": 16}
        ),
        manifest("JobLimit", "licences", counters={"license.matlab": 2}),
        manifest("NodePolicy", "scratch", nodeSelector=fast, consumables={"scratch": "500Gi"}),
    )
    live.start()
    assert live.submit(endless("whole", user="ann", exclusive=True)) == ["cpu"]
    live.create(endless("more", user="ann"))
    assert "no-gpus" in live.waits("more", "Limit")["message"]
    live.finish("whole")
    live.runs("more")

    live.submit(endless("matlab", array="1-3", reservations={"license.matlab": 1}), 2)
    assert live.submit(endless("disk", array="1-3", reservations={"scratch": "200Gi"}), 2) == ["cpu", "cpu"]
    assert resources(live.running("disk")[0])["requests"] == {"cpu": "1"}
    live.restart()
    live.submit(endless("later"))
    for name, reason in (("matlab", "Limit"), ("disk", "Resources")):
        live.wait_for(
            lambda name=name, reason=reason: live.status("job", name)["diagnosis"]["reason"] == reason
        )
        assert len(live.pods(name)) == 2


def test_node_reservations_standing_one_off_and_recurring(live):
    now = time.time()
    for name in ("course", "nightly", "repair"):
        live.add_node(name, labels={"use": name})

    def reservation(name, **spec):
        return manifest("NodeReservation", name, nodeSelector={"matchLabels": {"use": name}}, **spec)

    in_two_hours = time.gmtime(now + 7200)
    live.create(
        reservation("course", allows='MY.User == "student"'),
        reservation("nightly", schedule=f"{in_two_hours.tm_min} {in_two_hours.tm_hour} * * *", duration="1h"),
        reservation("repair", startTime=format_time(now + 7200), duration="1h"),
    )
    live.start()
    live.create(endless("long", walltime="4h"))
    assert "walltime" in live.waits("long", "Reservation")["message"]
    assert live.submit(endless("short", walltime="1h", array="1-8"), 8) == ["nightly"] * 4 + ["repair"] * 4
    assert live.submit(endless("lesson", user="student", walltime="4h")) == ["course"]
    live.finish("short")

    live.patch(
        "nodereservation", "repair", {"spec": {"startTime": format_time(time.time()), "duration": "3s"}}
    )
    assert live.nodes_of("long") == ["repair"]  # with no event but the window's end


SLOW_PASSES = """
import time
from berth.core.scheduler import Scheduler

def schedule(self, now, most_pods, schedule=Scheduler.schedule):
    plan = schedule(self, now, most_pods)
    time.sleep(min(max(self.next_deadline(now) - time.time(), 0), 10) if self.jobs and not plan.starts else 0)
    return plan

Scheduler.schedule = schedule
"""


def test_a_window_that_closes_during_a_pass_is_not_missed(live):
    live.add_node("n1")
    live.create(manifest("NodeReservation", "repair", allNodes=True))
    operator = live.start_operator("--holds=0", prelude=SLOW_PASSES)
    live.wait_for(lambda: "deciding" in operator.output())
    window = {"startTime": format_time(time.time()), "duration": "3s"}
    live.patch("nodereservation", "repair", {"spec": window})
    live.wait_for(
        lambda: live.status("nodereservation", "repair")["conditions"][0]["observedGeneration"] == 2
    )
    time.sleep(0.5)  # so that the Job is the last news
    live.create(endless("a"))
    live.wait_for(lambda: live.running("a"), "a to run before the next tick", TICK / 2)


def test_preemption_evicts_only_to_some_purpose_and_costs_no_retry(live):
    live.add_node("n1", cpu=8, extended={"nvidia.com/gpu": 8})
    live.create(manifest("Queue", "high", priority=10), manifest("Queue", "low", preemptible=True))
    live.start("--holds=0")

    def gpus(count):
        return {"nvidia.com/gpu": count}

    live.submit(endless("kept", queue="high", array="1-6", reservations=gpus(1)), 6)
    live.submit(endless("victims", queue="low", array="1-2", reservations=gpus(1)), 2)
    live.create(endless("hopeless", queue="high", reservations=gpus(8)))
    live.waits("hopeless", "Resources")
    assert len(live.running("victims")) == 2

    live.submit(endless("one", queue="high", reservations=gpus(1)))
    live.runs("victims", 1)
    assert live.wait_for(lambda: live.status("job", "victims")["disruption"]).startswith("Preempted")
    live.finish("one")
    live.runs("victims", 2)
