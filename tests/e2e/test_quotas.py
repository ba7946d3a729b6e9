"""Quotas against the real API server."""

from pathlib import Path

import yaml

from scheduler.sandbox.manifests import namespace
from tests.support.quotas import PLUGINS, gpu_nodes, quota, team
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
ENABLED = {"multiPoint": {"enabled": [{"name": "CapacityScheduling"}]}}


def test_both_kinds_limit_and_reclaim(cluster):
    api = cluster.api
    for file in ROOT.glob("charts/berth/definitions/elasticquotas.*"):
        api.create(yaml.safe_load(file.read_text()))
    api.create_all([namespace("a"), namespace("b"), *gpu_nodes(2)])
    api.create_all(
        [quota("a", 1, 2, dialect=PLUGINS), quota("b", 1), quota("c", 2, 1, namespace="b")]
    )
    borrowers = team("a", 3, nodeSelector={"kubernetes.io/hostname": "n0"})
    [claimant] = team("b", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
    api.create_all(borrowers)
    cluster.berth({"profiles": [{"plugins": ENABLED}]})

    def conditions(kind):
        found = (api.get(api.path(each))["status"].get("conditions", ()) for each in borrowers)
        return [each for own in found for each in own if each["type"] == kind]

    wait_until(
        lambda: [each.get("reason") for each in conditions("PodScheduled")].count("OverQuota") == 1,
        "the third pod to be over its quota",
    )
    api.create(claimant)
    wait_until(lambda: conditions("DisruptionTarget"), "a victim")
    [mark] = conditions("DisruptionTarget")
    assert mark["message"].endswith("quota b/b reclaims borrowed room, for b/b-0")
    with cluster.kubelet():
        wait_until(lambda: api.get(api.path(claimant))["spec"].get("nodeName"), "the claimant")
    events = "/apis/events.k8s.io/v1/namespaces/b/events"
    wait_until(lambda: "InvalidQuota" in [e["reason"] for e in api.list(events)], "c's Event")
