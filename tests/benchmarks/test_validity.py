import copy
from types import SimpleNamespace

import pytest

from benchmarks import objects, validity, workloads
from benchmarks.workloads import HOSTNAME, ZONE, Cluster
from scheduler.sandbox.manifests import node, pod
from tests.support.devices import allocation, using

NODES = [
    node("a1", cpu=2, memory="4Gi", pods=3, labels={ZONE: "a", "disk": "ssd"}),
    node("a2", labels={ZONE: "a"}, taints=[{"key": "spot", "effect": "NoSchedule"}]),
    node("b1", labels={ZONE: "b"}),
]
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}}


def web(**fields):
    return {"labels": {"app": "web"}, **fields}


def spread(when):
    rule = {**WEB, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": when}
    return web(topologySpreadConstraints=[rule])


def avoiding_web(key):
    terms = {"requiredDuringSchedulingIgnoredDuringExecution": [{**WEB, "topologyKey": key}]}
    return {"affinity": {"podAntiAffinity": terms}}


def violations(fields, places):
    pods = [pod(f"p{index}", nodeName=place, **fields) for index, place in enumerate(places)]
    return validity.violations(Cluster(NODES, pods), pods)


RULES = {
    "a pod needs a node": ({}, ["a1"], [None], "p0 is not bound"),
    "the node must exist": ({}, ["a1"], ["z9"], "p0 is not bound"),
    "CPU adds up": ({"cpu": "1001m"}, ["a1", "b1"], ["a1", "a1"], "cpu, by 2"),
    "memory adds up": ({"memory": "2Gi"}, ["a1"] * 2, ["a1"] * 3, "a1 is overcommitted: memory"),
    "pods are counted": ({}, ["a1"] * 3, ["a1"] * 4, "pods, by 1"),
    "a nodeSelector holds": ({"nodeSelector": {"disk": "ssd"}}, ["a1"], ["b1"], "rules out"),
    "a taint repels": ({}, ["a1"], ["a2"], "does not tolerate the taint spot"),
    "replicas keep apart": (web(**avoiding_web(HOSTNAME)), ["a1", "b1"], ["b1"] * 2, "shares b1"),
    "an empty zone counts": (spread("DoNotSchedule"), ["a1", "a1", "b1"], ["a1"] * 2, "skew is 2"),
}


@pytest.mark.parametrize(("fields", "good", "bad", "fault"), RULES.values(), ids=RULES)
def test_a_rule_passes_a_good_placement_and_catches_a_bad_one(fields, good, bad, fault):
    assert violations(fields, good) == []
    assert fault in violations(fields, bad)[0]


def test_a_toleration_and_a_mere_preference_are_not_faults():
    assert violations({"tolerations": [{"key": "spot", "operator": "Exists"}]}, ["a2"]) == []
    assert violations(spread("ScheduleAnyway"), ["a1", "a1"]) == []


def test_anti_affinity_to_another_application_is_checked():
    pods = [pod("web", nodeName="b1", **web()), pod("db", nodeName="b1", **avoiding_web(ZONE))]
    assert validity.violations(Cluster(NODES, pods), pods) == [
        "pod db shares b with a pod that it must avoid"
    ]


def test_a_pod_that_vanished_is_not_bound():
    assert "p is not bound" in validity.violations(Cluster(NODES, [pod("p")]), [])[0]


@pytest.mark.parametrize(
    ("workload", "fault"),
    [
        ("plain", "overcommitted"),
        ("spread", "skew"),
        ("anti-affinity", "must avoid"),
        ("varied", "rules out"),
        ("daemon-sets", "node affinity rules out"),
        ("mixed-churn", "overcommitted"),
        ("preemption", "overcommitted: cpu"),
        ("preemption-spread", "skew"),
        ("preemption-anti-affinity", "must avoid"),
    ],
)
def test_a_workloads_own_rules_catch_a_scheduler_that_fills_one_node(workload, fault):
    cluster = workloads.generate(workload, nodes=30, pods=200)
    pods = copy.deepcopy(cluster.pending)
    for each in pods:
        each["spec"]["nodeName"] = "node-00000"
    assert any(fault in found for found in validity.violations(cluster, cluster.running + pods))


@pytest.mark.parametrize(
    ("nodes", "pods", "urgent"), [(1000, 5000, 500), (5000, 5000, 500), (30, 99, 15), (30, 7, 7)]
)
def test_the_number_of_preemptors(nodes, pods, urgent):
    assert len(workloads.generate("preemption", nodes, pods).pending) == urgent


@pytest.mark.parametrize("workload", workloads.WORKLOADS)
def test_a_workload_is_the_same_every_time(workload, monkeypatch):
    """Apart from the time of its load reports, which have to be fresh."""
    monkeypatch.setattr("benchmarks.objects.time", SimpleNamespace(time=lambda: 1_800_000_000))
    assert workloads.generate(workload, 20, 50) == workloads.generate(workload, 20, 50)


@pytest.mark.parametrize(
    ("places", "faults"),
    [
        ({0: 0, 3: 0, 6: 0, 9: 3}, []),
        ({0: 1}, ["pod stateful-000000 is on node-00001, which cannot reach volume disk-000000"]),
        ({0: 0, 3: 0, 6: 0, 9: 0}, ["node node-00000 has 4 volumes, and can attach 3"]),
    ],
    ids=["up to the limit, in the zone", "a volume stays in its zone", "attachments add up"],
)
def test_volumes_are_checked(places, faults):
    cluster = workloads.generate("volumes", nodes=12, pods=12)
    cluster.pending[:] = [cluster.pending[index] for index in places]
    for each, place in zip(cluster.pending, places.values(), strict=True):
        each["spec"]["nodeName"] = f"node-{place:05}"

    assert validity.violations(cluster, cluster.pending) == faults


@pytest.mark.parametrize(
    ("node_name", "device", "consumer", "fault"),
    [
        ("node-00000", "gpu-1", "q", None),
        ("node-00000", "gpu-0", "q", "device node-00000/gpu-0 is allocated to p and q"),
        ("node-00001", "gpu-1", "q", "its claim q has a device that the node lacks"),
        ("node-00000", "gpu-1", "other", "its claim q is not reserved for it"),
    ],
)
def test_allocations_are_checked(node_name, device, consumer, fault):
    def claim(name, node_name, device, consumer):
        status = allocation(node_name, device) | {"reservedFor": [{"uid": consumer}]}
        return objects.gpu_claim(name, {}) | {"status": status}

    pods = [using(name, nodeName="node-00000") for name in "pq"]
    for each in pods:
        each["metadata"]["uid"] = each["metadata"]["name"]
    claims = [claim("p", "node-00000", "gpu-0", "p"), claim("q", node_name, device, consumer)]
    found = validity.violations(workloads.generate("devices", nodes=2, pods=0), pods, claims)
    assert [fault in each for each in found] == ([True] if fault else [])


def test_a_pod_that_cannot_fit_must_be_told_so():
    cluster = workloads.generate("blocked", nodes=2, pods=0)
    cluster.blocked[0]["status"] = {"conditions": [{"reason": "Unschedulable"}]}

    assert validity.violations(cluster, cluster.blocked) == [
        "pod giant-000001 cannot fit, yet is not marked as unschedulable"
    ]


@pytest.mark.parametrize(
    ("workload", "place", "fault"),
    [
        ("namespaces-anti-affinity", 0, "must avoid"),
        ("namespaces-anti-affinity", 1, None),
        ("namespaces-affinity", 0, None),
        ("namespaces-affinity", 1, "no pod that it must be near"),
    ],
)
def test_only_pods_of_the_selected_namespaces_count(workload, place, fault):
    cluster = workloads.generate(workload, nodes=3, pods=1)
    cluster.pending[0]["spec"]["nodeName"] = f"node-{place:05}"
    found = validity.violations(cluster, cluster.running + cluster.pending)
    assert {fault in each for each in found} == ({True} if fault else set())


def test_a_gated_pod_must_be_left_alone():
    cluster = workloads.generate("gated", nodes=1, pods=2)
    cluster.pending.clear()
    for each, reason in zip(cluster.gated, ["SchedulingGated", "Unschedulable"], strict=True):
        each["status"] = {"conditions": [{"reason": reason}]}

    assert validity.violations(cluster, cluster.gated) == [
        "pod gated-000001 was tried, though it has a scheduling gate"
    ]
