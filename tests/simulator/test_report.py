import json
import random
from html.parser import HTMLParser

import numpy as np
import pytest

from berth.core.settings import Settings
from berth.simulator.charts import COLUMNS, Charts
from berth.simulator.report import report
from berth.simulator.results import JobResult, Results, Run
from tests.support.objects import job, manifest
from tests.support.world import node

MARKUP = '"><script>alert($about)</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_loads_nothing_and_users_text_stays_text(simulate):
    jobs = job(MARKUP, user=MARKUP, queue=MARKUP), job("b", requirements=f"Name == {json.dumps(MARKUP)}")
    name = simulate.write(
        "<i>.yaml", node(MARKUP, labels={"kubernetes.io/hostname": "n"}), manifest("Queue", MARKUP), *jobs
    )
    simulate.run(name, "--remove", f"Queue/{MARKUP}", "--report", "changed.html")
    simulate.run(name, "--report", "page.html")
    for written in ("changed.html", "page.html"):
        page = Page((simulate.folder / written).read_text())
        assert not page.tags & {"script", "img", "link", "iframe"}
        assert not page.attributes & {"src", "href"}
        assert MARKUP in page.texts
    assert {"Utilisation", "Nodes over time", "Waits by user", "Waits by queue", "Waits by size"} < {
        *page.texts
    }


@pytest.mark.parametrize("objects", [[node("n1")], [job("a")]])
def test_a_run_in_which_nothing_starts_has_a_page(simulate, objects):
    simulate.run(simulate.write("in.yaml", *objects), "--report", "page.html")
    assert "Mean wait" in Page((simulate.folder / "page.html").read_text()).texts


def test_the_page_never_replaces_an_input(simulate):
    name = simulate.write("input", node("n1"))
    assert "would overwrite" in simulate.error(name, "--report", name)
    assert "there is no folder" in simulate.error(name, "--report", "gone/page.html")


def test_a_large_run_has_a_small_page():
    dice, results = random.Random(0), Results(0, {f"n{number}": 8000 for number in range(5000)})
    for number in range(20_000):
        owner = JobResult(f"job-{number}", "default", 0, f"u{number % 500}", f"q{number % 99}", "Failed")
        start, where = dice.randrange(10**6), (f"n{dice.randrange(5000)}",)
        results.jobs.append(owner)
        results.runs.append(
            Run(owner, 0, 1, where, start, start + dice.randrange(10**5), 8000, 0, "TaskFailed")
        )
    assert len(report(results, ["large"], Settings())) < 500_000


def test_a_column_shows_the_mean_of_its_time():
    owner = JobResult("a", "default", 0)
    charts = Charts(Results(0, {"n1": 1000}, [owner], [Run(owner, 0, 1, ("n1",), 0, COLUMNS, 1000, 0, "")]))
    means = charts._averages([(0, 0.5, 2.25, 4), (0, -9, 1, 1)], 1)
    assert np.allclose(means[0], [3, 4, 1] + [0] * (COLUMNS - 3))
