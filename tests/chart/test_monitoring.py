"""A real Prometheus scrapes the operator during a workload, with the chart's alerts and dashboard."""

import json
import math
import re
import urllib.parse
import urllib.request

import yaml

from berth.sandbox import programs
from berth.sandbox.processes import free_port
from tests.support.helm import CHART
from tests.support.objects import TEMPLATE, job, manifest

BRIEF = TEMPLATE | {"metadata": {"annotations": {"berth.dev/sim-runtime": "1s"}}}
ALERTS = CHART / "files/alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


class Prometheus:
    def __init__(self, cluster, target, folder):
        self._address = f"127.0.0.1:{free_port()}"
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "berth", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
        cluster.plane.spawn(
            "prometheus", [programs.path("prometheus"), *flags, f"--web.listen-address={self._address}"]
        )

    def get(self, path, **query):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return json.load(reply)["data"]

    def values(self, query):
        """The numbers that a query gives; none until Prometheus is up."""
        try:
            series = self.get("query", query=re.sub(r"\$__\w+", "5m", query))["result"]
        except OSError:
            return []
        return [value for each in series if not math.isnan(value := float(each["value"][1]))]


def test_every_panel_has_data_and_every_alert_is_evaluated(cluster, tmp_path):
    port = free_port()
    prometheus = Prometheus(cluster, f"127.0.0.1:{port}", tmp_path)
    cluster.add_node("n1", 4)
    cluster.create(
        manifest("JobLimit", "licences", counters={"license.matlab": 2}),
        manifest("Queue", "broken", accepts="("),
        job("never", reservations={"cpu": 100}),
        job("stream", array="1-1000", template=BRIEF, reservations={"license.matlab": 1}),
    )
    cluster.start_operator("--metrics-port", str(port))

    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    for query in [target["expr"] for panel in panels for target in panel["targets"]]:
        cluster.wait_for(lambda query=query: prometheus.values(query), f"data for {query}")
    cluster.wait_for(lambda: prometheus.values("sum(rate(berth_placements_total[5m])) > 0"), "placements")
    for name in {name for rule in RULES for name in re.findall(r"berth_\w+", rule["expr"])}:
        assert prometheus.values(name), f"an alert reads {name}, which has no series"

    def rules():
        return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]

    expected = {"BerthHasNoStandby", "BerthPolicyIsInvalid", "BerthJobsCannotRun"}
    cluster.wait_for(lambda: expected <= {rule["name"] for rule in rules() if rule["alerts"]}, "the alerts")
    assert {rule["name"]: rule["health"] for rule in rules()} == {rule["alert"]: "ok" for rule in RULES}

    cluster.stop_operator()
    cluster.wait_for(
        lambda: prometheus.values('ALERTS{alertname="BerthHasNoLeader"}'), "the alert of no leader"
    )


def test_each_alert_says_what_to_do():
    assert all(rule["annotations"].keys() == {"summary", "action"} for rule in RULES)
