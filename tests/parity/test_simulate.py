"""`berth simulate` on a snapshot, and the live daemon, judge the same pods in random clusters.

The simulation gets each pod as it was written, so it must also find the API server's defaults.
BERTH_PARITY_SCALE multiplies the number of clusters.
"""

import json
import os

import pytest

from tests.parity import stage
from tests.parity.generator.scenario import Schedule, scenario
from tests.support.commands import berth
from tests.support.harness import HEADER, merged
from tests.support.simulating import report_of
from tests.support.waiting import wait_until

SEEDS = range(3 * int(os.environ.get("BERTH_PARITY_SCALE", "1")))
HISTORY = "kube-scheduler-simulator.sigs.k8s.io/result-history"
TABLES = ("filter-result", "score-result", "finalscore-result", "postfilter-result")


@pytest.fixture(scope="module")
def prepared(sandbox):
    with sandbox.scratch():
        stage.prepare(sandbox.api)
        yield sandbox


@pytest.mark.parametrize("seed", SEEDS, ids="seed-{:04}".format)
def test_simulate_answers_as_the_daemon_does(prepared, seed, tmp_path):
    script, api = scenario(seed), prepared.api
    for profile in script.config["profiles"]:  # no volume controller runs here to end its wait
        profile.setdefault("plugins", {})["preBind"] = {"disabled": [{"name": "VolumeBinding"}]}
    (config := tmp_path / "config.json").write_text(json.dumps(HEADER | script.config))
    snapshot = tmp_path / "cluster.json"
    steps = [each for each in script.steps if isinstance(each, Schedule) and not each.is_gated]
    assert steps
    with prepared.scratch():
        stage.build(api, script)
        prepared.berth(script.config)
        is_stale = True
        for step in steps:
            if is_stale:
                assert (
                    berth("snapshot", snapshot, "--kubeconfig", prepared.kubeconfig).exit_code == 0
                )
            pod = merged(step.pod, metadata={"annotations": {"scheduler.berth/explain": "full"}})
            report = report_of("--config", config, "-f", snapshot, "-", stdin=json.dumps(pod))
            _check(api, pod, report)
            is_stale = bool(report["preempted"])


def _check(api, pod, report):
    """Creates the pod, compares, and removes it and its victims."""
    name, path = pod["metadata"]["name"], api.path(pod)
    (simulated,) = (each for each in report["placed"] + report["pending"] if each["name"] == name)
    api.create(pod)
    wait_until(
        lambda: HISTORY in api.get(path)["metadata"]["annotations"], f"an attempt for {name}"
    )
    live = api.get(path)
    assert _first_attempt(simulated) == _first_attempt(live["metadata"]), name
    # The simulation goes on to bind the claims that are under way, and no controller does so here.
    if "reason" in simulated and not (report["preempted"] or "volumes" in pod["spec"]):
        assert simulated["reason"] == live["status"]["conditions"][0]["message"]

    victims = [
        "/api/v1/namespaces/{namespace}/pods/{name}".format(**e) for e in report["preempted"]
    ]
    for victim in victims:
        wait_until(
            lambda victim=victim: _is_preempted(api.get(victim)), f"{victim} to be preempted"
        )
    api.delete(path)
    for victim in victims:
        if api.delete(victim)["metadata"].get("finalizers"):
            api.patch(victim, {"metadata": {"finalizers": None}})


def _first_attempt(annotated):
    first = json.loads(annotated["annotations"][HISTORY])[0]
    return {
        (table, node): row
        for table in TABLES
        for node, row in json.loads(first[HISTORY.replace("result-history", table)]).items()
    }


def _is_preempted(pod):
    marks = [each["type"] for each in pod["status"].get("conditions", ())]
    return "DisruptionTarget" in marks and "deletionTimestamp" in pod["metadata"]
