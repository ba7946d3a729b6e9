"""A real Prometheus, set up as the manual says, on two replicas of the chart."""

import json
import re
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

import yaml

from scheduler.sandbox import transport
from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports
from tests.support import containers
from tests.support.helm import NAMESPACE, ROOT, install, render
from tests.support.kubectl import condition, node_of
from tests.support.quotas import GPU, quota
from tests.support.waiting import wait_until

MANUAL = (ROOT / "docs/operating.md").read_text()
TRANSFORMER = """
from scheduler.sdk import Plugin, Wait

class Idle(Plugin):
    def before_pre_filter(self, cycle):
        assert "fatal" not in cycle.pod.labels

    def permit(self, cycle, node):
        return Wait(900) if "waits" in cycle.pod.labels else None
"""
VALUES = {
    "loadAware": {"enabled": True},  # with no metrics-server, so the one node's load is unknown
    "elasticQuota": {"enabled": True},
    "plugins": {"idle.py": TRANSFORMER},
    "config": {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Idle"}]}}}]},
}


def rules_and_panels():
    objects = render({"alerts": {"enabled": True}, "dashboard": {"enabled": True}})
    dashboard = json.loads(objects["ConfigMap", "berth-dashboard"]["data"]["berth.json"])
    return objects["PrometheusRule", "berth"]["spec"], dashboard["panels"]


class Prometheus:
    def __init__(self, cluster, folder, rules, port):
        config = yaml.safe_load(re.findall(r"# prometheus.yaml\n(.*?)```", MANUAL, re.DOTALL)[0])
        [discovery] = config["scrape_configs"][0]["kubernetes_sd_configs"]
        discovery["kubeconfig_file"] = str(cluster.kubeconfig)
        config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config["rule_files"] = ["rules.yaml"]
        (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        flags = [
            f"--config.file={folder}/prometheus.yaml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={HOST}:{port}",
        ]
        self.url = f"http://{HOST}:{port}"
        process = cluster.run("prometheus", [cluster.binary("prometheus"), *flags])
        process.wait_ready(lambda _: transport.probe(self.url, "/-/ready") == 200)

    def get(self, route, **query):
        with closing(transport.connect(self.url)) as connection:
            connection.request("GET", f"/api/v1/{route}?{urlencode(query)}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", (query, reply)
        return reply["data"]

    def query(self, text):
        """The series that it gives now, as pairs of labels and value."""
        result = self.get("query", query=text.replace("$__rate_interval", "1m"))["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def alerts(self):
        """The value of each alert whose condition holds."""
        active = self.get("alerts")["alerts"]
        return {each["labels"]["alertname"]: float(each["value"]) for each in active}


def test_each_alert_has_a_runbook_and_a_row_in_the_manual():
    [group] = rules_and_panels()[0]["groups"]
    assert all(rule["annotations"]["description"] for rule in group["rules"])
    expected = [(rule["alert"], rule["labels"]["severity"]) for rule in group["rules"]]
    assert re.findall(r"^\| `(Berth\w+)` \| (\w+)", MANUAL, re.M) == expected


def test_prometheus_finds_both_replicas_and_every_query_has_series_to_read(cluster, tmp_path):
    rules, panels = rules_and_panels()
    install(cluster, VALUES)
    pods = [containers.create_pod(cluster, "berth", name) for name in ("berth-0", "berth-1")]
    replicas = containers.run(cluster, pods, tmp_path)
    cluster.api.create_all([node("a", resources={GPU: 2}), quota("default", 2)])
    cluster.api.create(pod("squatter", namespace="kube-system", resources={GPU: 1}, nodeName="a"))
    cluster.api.create_all([pod("fits"), pod("too-big", resources={GPU: 2})])
    wait_until(lambda: node_of(cluster, "fits") and condition(cluster, "too-big"), "verdicts", 90)
    ports = Ports()
    prometheus = Prometheus(cluster, tmp_path, rules, ports.claim())
    ports.release()

    def leadership():
        found = prometheus.query(f'berth_leader{{namespace="{NAMESPACE}"}}')
        return len(found) == 2 and {labels["pod"]: value for labels, value in found}

    leaders = wait_until(leadership, "a scrape of both replicas", 90)
    assert leaders in ({"berth-0": 1, "berth-1": 0}, {"berth-0": 0, "berth-1": 1})

    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for query in queries:
        wait_until(partial(prometheus.query, query), f"data from {query}", 90)
    # An alert gives nothing while all is well, and so would a misspelt one.
    for rule in rules["groups"][0]["rules"]:
        queries.append(rule["expr"])
        for selector in re.findall(r"\w+\{.*?\}", rule["expr"]):
            wait_until(partial(prometheus.query, selector), f"data from {selector}", 90)
    for query in queries:  # none may read the series of another release or of kube-scheduler
        assert not re.search(r"\b(berth|scheduler|process)_\w+\b(?!\{namespace=)", query), query

    counted_once = {"BerthPodsStayPending": 1, "BerthLoadIsStale": 1, "BerthGuaranteeIsUnmet": 2}
    wait_until(lambda: prometheus.alerts() == counted_once, "the three alerts", 90)
    cluster.api.create(pod("on-permit", labels={"waits": ""}))
    verdict = wait_until(lambda: condition(cluster, "on-permit"), "the wait to be reported", 90)
    assert verdict["reason"] == "WaitingOnPermit"
    wait_until(
        lambda: prometheus.alerts().get("BerthPodsStayPending") == 2, "the pod on Permit", 90
    )
    [group] = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}

    cluster.api.create(pod("fatal", labels={"fatal": ""}))
    wait_until(lambda: "BerthPluginFailsEveryPod" in prometheus.alerts(), "the plugin's alert", 90)
    cluster.api.create(pod("fits-too"))
    wait_until(lambda: "BerthPluginFailsEveryPod" not in prometheus.alerts(), "its end", 90)

    for replica in replicas:
        replica.kill()
    wait_until(
        lambda: prometheus.alerts().keys() - {"BerthAttemptsFail"} == {"BerthHasNoLeader"},
        "the outage",
        90,
    )
