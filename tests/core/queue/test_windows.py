"""Node reservations."""

from berth.core.jobs import MAX_REQUEUES
from tests.support.rehearsal import DAY, HOUR, moment


def test_work_runs_up_to_a_window_and_after_it(either):
    either.node("n1", 4)
    either.policy("NodeReservation", "repair", allNodes=True, startTime=moment(120), duration="1h")
    either.job("long", limit=240)
    either.job("short", limit=60)
    either.job("exact", limit=120)
    status = either.status("long", at=0)
    assert (status["reason"], status["estimatedStart"]) == ("Reservation", moment(180))
    assert "2h" in status["diagnosis"]["suggestion"]
    assert [either.starts(name) for name in ("short", "exact", "long")] == [[0], [0], [180]]


def test_a_job_with_no_walltime_starts_until_the_lead_time_and_is_requeued(fifo):
    fifo.node("n1", 4)
    fifo.policy("NodeReservation", "repair", allNodes=True, startTime=moment(120), duration="1h")
    fifo.job("early", at=60, runs=90)
    fifo.job("late", at=61, runs=1)
    assert (fifo.starts("early"), fifo.outcomes("early")) == ([60, 180], ["Evicted", "Succeeded"])
    assert fifo.starts("late") == [180]


def test_a_standing_reservation_keeps_nodes_for_the_jobs_that_it_allows(either):
    either.node("course", 4, labels={"rack": "r1"})
    either.node("other", 1)
    rack = {"matchLabels": {"rack": "r1"}}
    either.policy("NodeReservation", "course", nodeSelector=rack, allows='MY.User == "student"')
    either.job("student", 4, user="student", at=1)
    either.job("large", 4)
    either.job("small", array="1-2")
    assert (either.nodes("student"), either.nodes("small")) == (["course"], ["other"] * 2)
    assert either.end_of("large").startswith("Waiting Reservation")


def test_a_recurring_window_follows_its_time_zone(fifo):
    fifo.node("n1", 1)
    daily = {"schedule": "0 9 * * *", "timeZone": "Europe/Paris", "duration": "8h"}
    fifo.policy("NodeReservation", "daytime", allNodes=True, **daily)
    fifo.job("too-long", limit=18 * HOUR)
    fifo.job("nights", limit=10 * HOUR, array="1-2")
    assert fifo.starts("nights") == [16 * HOUR, DAY + 16 * HOUR]
    assert fifo.end_of("too-long").startswith("Waiting Reservation")


def test_a_job_that_every_window_cuts_short_fails_in_the_end(fifo):
    fifo.node("n1", 1)
    fifo.policy("NodeReservation", "daily", allNodes=True, schedule="0 12 * * *", duration="1h")
    fifo.job("endless", runs=2 * DAY)
    assert fifo.outcomes("endless") == ["Evicted"] * (MAX_REQUEUES + 1)
    assert fifo.end_of("endless").startswith("Failed")


def test_a_hold_goes_to_the_node_with_no_window_in_the_way(fifo):
    for number in range(40):
        fifo.node(f"n{number:02}", 1, labels={"repair": str(number != 33).lower()})
        fifo.job(f"busy-{number}", limit=10 + number)
    broken = {"matchLabels": {"repair": "true"}}
    fifo.policy("NodeReservation", "repair", nodeSelector=broken, startTime=moment(60), duration="1h")
    fifo.job("long", limit=100)
    assert fifo.status("long", at=0)["estimatedStart"] == moment(43)
    assert (fifo.starts("long"), fifo.nodes("long")) == ([43], ["n33"])
