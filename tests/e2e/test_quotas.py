"""Quotas against the real API server."""

from pathlib import Path

import pytest
import yaml

from scheduler.sandbox.manifests import namespace
from tests.support import containers
from tests.support.helm import NAMESPACE, allows, install
from tests.support.leases import TIGHT_LEASE
from tests.support.quotas import GPU, PLUGINS, gpu_nodes, quota, team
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


def workload(kind, name, count, annotations=None):
    """A ReplicaSet or a Job of pods of one GPU, in the namespace of its name."""
    labels = {"app": name}
    spec = team(name, 1)[0]["spec"] | {"restartPolicy": "Never" if kind == "Job" else "Always"}
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": spec}
    version, own = {
        "Job": ("batch/v1", {"parallelism": count, "completions": count}),
        "ReplicaSet": ("apps/v1", {"replicas": count, "selector": {"matchLabels": labels}}),
    }[kind]
    metadata = {"name": name, "namespace": name}
    return {"apiVersion": version, "kind": kind, "metadata": metadata} | {
        "spec": own | {"template": template}
    }


@pytest.mark.parametrize(
    ("borrower", "claimant", "annotations"),
    [("ReplicaSet", "Job", {"scheduler.berth/gang": "true"}), ("Job", "ReplicaSet", {})],
    ids=["a gang from a ReplicaSet", "a ReplicaSet from a Job"],
)
def test_reclaim_goes_on_through_a_failover_with_the_charts_rights(
    cluster, tmp_path, borrower, claimant, annotations
):
    api = cluster.api
    values = {"elasticQuota": {"enabled": True}, "config": {"leaderElection": TIGHT_LEASE}}
    install(cluster, values)
    wait_until(lambda: allows(cluster, "list", "nodes"), "the role to count")
    api.create_all([namespace("a"), namespace("b"), *gpu_nodes(3)])
    quotas = api.create_all([quota("a", 4, 6, dialect=PLUGINS), quota("b", 2)])
    pods = [containers.create_pod(cluster, "berth", f"berth-{number}") for number in (0, 1)]
    replicas = containers.run(cluster, pods, tmp_path)
    cluster.controller_manager(["replicaset-controller", "job-controller"])

    def pods_of(name, *, leaving=False, bound=True):
        return {
            each["metadata"]["uid"]
            for each in api.list(f"/api/v1/namespaces/{name}/pods")
            if ("deletionTimestamp" in each["metadata"], "nodeName" in each["spec"])
            == (leaving, bound)
        }

    def used():
        return [api.get(api.path(q)).get("status", {}).get("used", {}).get(GPU) for q in quotas]

    api.create(workload(borrower, "a", 6))
    # `used` also counts pods whose binds are in flight.
    wait_until(lambda: used() == ["6", "0"] and len(pods_of("a")) == 6, "a to borrow")
    first = pods_of("a")
    api.create(workload(claimant, "b", 2, annotations))
    # With no kubelet the victims stay, so their replacements and a new leader find them leaving.
    wait_until(lambda: len(pods_of("a", bound=False)) == 2, "the victims' replacements")
    victims = pods_of("a", leaving=True)
    lease = api.get(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/berth")
    leader = int(lease["spec"]["holderIdentity"].startswith("berth-1"))
    replicas[leader].kill()
    with cluster.kubelet():
        wait_until(lambda: len(pods_of("b")) == 2 and used() == ["4", "2"], "b's guarantee", 60)
    assert (len(victims), pods_of("a")) == (2, first - victims)
    assert len(pods_of("a", bound=False)) == 2
    assert not any("forbidden" in replica.output() for replica in replicas)
