"""GpuPacking on GPUs that a device plugin offers, and its place among the other scores."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.config.errors import ConfigError
from scheduler.plugins.devices.packing import GpuPacking
from scheduler.sdk import Plugin
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.scheduling.test_batching import decisions
from tests.support.gangs import REQUIRED, declared, places, reservation

GPU, HOSTNAME = "nvidia.com/gpu", "kubernetes.io/hostname"
ON = {"plugins": ["GpuPacking"]}


def gpu_nodes(count, prefix="g", gpus=8, resource=GPU, **fields):
    fields = {"cpu": 128, "memory": "1Ti", "resources": {resource: gpus}} | fields
    return [node(f"{prefix}{index}", **fields) for index in range(count)]


def gpu_pod(name, gpus=1, resource=GPU, **fields):
    asked = {"cpu": 8 * gpus, "memory": f"{64 * gpus}Gi", "resources": {resource: gpus}}
    return pod(name, **asked | fields)


def job(count, name="job", **fields):
    return [gpu_pod(f"{name}-{index}", **fields) for index in range(count)]


def deployment(pods):
    """A ReplicaSet and these pods as its own, to which default spreading then applies."""
    labels, header = {"app": "web"}, {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
    for each in pods:
        owner = {**header, "name": "web", "uid": "web", "controller": True}
        each["metadata"] |= {"labels": labels, "ownerReferences": [owner]}
    metadata = {"name": "web", "namespace": "default"}
    return [{**header, "metadata": metadata, "spec": {"selector": {"matchLabels": labels}}}, *pods]


SIXTY = [*gpu_nodes(60), *(node(f"c{index}", cpu=64, memory="256Gi") for index in range(6))]


@pytest.mark.parametrize("workload", [list, deployment], ids=["a Job", "a Deployment"])
@pytest.mark.parametrize(("plugins", "used"), [([], 60), (["GpuPacking"], 8)])
def test_sixty_small_pods_leave_room_for_one_of_eight_gpus(workload, plugins, used):
    small = job(60)
    with Cluster(*SIXTY, *workload(small), plugins=plugins) as cluster:
        cluster.add(gpu_pod("large", 8))
        assert len(set(places(cluster, small))) == used
        assert bool(cluster.node_of("large")) == bool(plugins)


@pytest.mark.parametrize("workload", [list, deployment], ids=["a Job", "a Deployment"])
def test_pods_without_gpus_spread_over_the_other_nodes(workload):
    pods = [pod(f"etl-{index}", cpu=1, memory="1Gi") for index in range(30)]
    with Cluster(*SIXTY, *workload(pods), **ON) as cluster:
        assert set(places(cluster, pods)) == {f"c{index}" for index in range(6)}


def test_once_those_are_full_such_a_pod_goes_where_it_strands_no_gpu():
    nodes = node("c", cpu=1), *gpu_nodes(1, "tight", cpu=70), *gpu_nodes(1, "full", cpu=80)
    running = gpu_pod("a", 7, nodeName="full0"), gpu_pod("b", nodeName="full0")
    with Cluster(*nodes, *running, pod("etl", cpu=16), **ON) as cluster:
        assert cluster.node_of("etl") == "full0"


def test_a_pod_does_not_take_the_cpu_that_a_fuller_nodes_gpus_need():
    running = [
        gpu_pod("a", cpu=40, nodeName="g0"),
        *job(4, nodeName="g0"),
        *job(3, "b", nodeName="g1"),
    ]
    with Cluster(*gpu_nodes(2), *running, gpu_pod("hungry", cpu=55), **ON) as cluster:
        assert cluster.node_of("hungry") == "g1"


def test_a_model_that_pending_pods_depend_on_is_left_to_them():
    nodes = [*gpu_nodes(2, "t4-", labels={"model": "t4"}), *gpu_nodes(3)]
    gated = job(4, "picky", nodeSelector={"model": "t4"}, schedulingGates=[{"name": "later"}])
    with Cluster(*nodes, gpu_pod("a", nodeName="t4-0"), **ON) as cluster:
        assert cluster.decide(gpu_pod("p")).node_name == "t4-0"
        cluster.add(*gated)
        assert cluster.decide(gpu_pod("q")).node_name != "t4-0"
        cluster.restart()
        assert cluster.decide(gpu_pod("q")).node_name != "t4-0"
        cluster.delete(*gated)
        cluster.advance(60)
        cluster.add(gpu_pod("r"))
        assert cluster.node_of("r") == "t4-0"


@pytest.mark.parametrize(
    ("resource", "args", "used"),
    [
        ("amd.com/gpu", {}, 1),
        ("nvidia.com/mig-1g.10gb", {}, 1),
        ("example.com/fpga", {}, 4),
        ("example.com/fpga", {"resources": ["example.com/*"]}, 1),
    ],
)
def test_resources_are_gpus_by_their_names(resource, args, used):
    pods = job(4, resource=resource)
    nodes = gpu_nodes(4, resource=resource)
    with Cluster(*nodes, *pods, args={"GpuPacking": args}, **ON) as cluster:
        assert len(set(places(cluster, pods))) == used


# What a pod states goes first


def prefer(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [requirement]}}
        for name, weight in weights.items()
        for requirement in [{"key": HOSTNAME, "operator": "In", "values": [name]}]
    ]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}


TEAM = {"labelSelector": {"matchLabels": {"team": "ml"}}, "topologyKey": HOSTNAME}
APART = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": TEAM}]
}
SPREAD = {"maxSkew": 50, "whenUnsatisfiable": "ScheduleAnyway", **TEAM}
ML = {"labels": {"team": "ml"}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({}, "g0", id="with no rule, the used node"),
        pytest.param({"affinity": prefer(g0=99, g1=100)}, "g1", id="a slight node affinity"),
        pytest.param({"affinity": {"podAntiAffinity": APART}}, "g1", id="anti-affinity"),
        pytest.param({"topologySpreadConstraints": [SPREAD]}, "g1", id="a loose spread"),
    ],
)
def test_a_pods_own_preference_wins(fields, expected):
    with Cluster(*gpu_nodes(2), gpu_pod("a", nodeName="g0", **ML), **ON) as cluster:
        assert cluster.decide(gpu_pod("p", **ML, **fields)).node_name == expected


def test_a_soft_taint_wins_unless_it_is_tolerated():
    tainted = gpu_nodes(1, "t", taints=[{"key": "draining", "effect": "PreferNoSchedule"}])
    with Cluster(*tainted, *gpu_nodes(1), gpu_pod("a", nodeName="t0"), **ON) as cluster:
        assert cluster.decide(gpu_pod("p")).node_name == "g0"
        assert cluster.decide(gpu_pod("p", tolerations=[{"operator": "Exists"}])).node_name == "t0"


def test_an_owner_goes_to_its_reservation():
    held = reservation(0)
    held["spec"]["template"]["spec"]["nodeSelector"] = {HOSTNAME: "g0"}
    with Cluster(*gpu_nodes(1), node("c"), held, **ON) as cluster:
        cluster.add(pod("owner", cpu=2, **ML), pod("other", cpu=2))
        assert (cluster.node_of("owner"), cluster.node_of("other")) == ("g0", "c")


def test_pods_are_packed_within_the_zones_over_which_they_spread():
    nodes = [each for zone in "ab" for each in gpu_nodes(4, zone, labels={"zone": zone})]
    rule = SPREAD | {"topologyKey": "zone", "maxSkew": 1}
    pods = job(12, topologySpreadConstraints=[rule], **ML)
    with Cluster(*nodes, *pods, **ON) as cluster:
        assert sorted((name[0], n) for name, n in Counter(places(cluster, pods)).items()) == [
            ("a", 6),
            ("b", 6),
        ]


class LikesG1(Plugin):
    def score(self, cycle, node):
        return 100 * (node.name == "g1")


@pytest.mark.parametrize(("yields_to", "expected"), [([], "g0"), (["LikesG1"], "g1")])
def test_another_plugin_wins_only_if_it_is_named(yields_to, expected):
    options = {"plugins": ["GpuPacking", LikesG1], "args": {"GpuPacking": {"yieldsTo": yields_to}}}
    with Cluster(*gpu_nodes(2), gpu_pod("a", nodeName="g0"), **options) as cluster:
        assert cluster.decide(gpu_pod("p")).node_name == expected


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ({"yieldsTo": ["ImageLocalty"]}, "does not score here.*ImageLocality"),
        ({"resources": ["gpu"]}, "like nvidia.com/gpu"),
        ({"resources": [], "drivers": []}, "nothing to pack"),
    ],
)
def test_wrong_args_are_refused(args, error):
    with pytest.raises(ConfigError, match=error):
        Cluster(args={"GpuPacking": args}, **ON)


def test_a_cluster_without_gpus_is_scored_as_before():
    with Cluster(node("a"), node("b", cpu=8), **ON) as cluster:
        decision = cluster.decide(pod("p", cpu=1))
    assert decision.node_name == "b"
    assert max(each.weight for each in decision.scores) == 3


# Gangs and like pods


def test_a_gang_is_packed_into_its_rack():
    nodes = [each for rack in "abc" for each in gpu_nodes(3, rack, labels={"rack": rack})]
    asked = {"cpu": 16, "resources": {GPU: 2}}
    gang = declared("train", 8, 8, {REQUIRED: "rack"}, **asked)
    with Cluster(*nodes, *gang, **ON) as cluster:
        used = set(places(cluster, gang))
    assert (len(used), len({name[0] for name in used})) == (2, 1)


def test_a_gang_of_mixed_sizes_fills_the_cluster_exactly():
    sizes = [1, 1, 1, 2, 3, 4, 5, 7, 8]
    gang = [declared("g", [i], 9, cpu=1, resources={GPU: n})[0] for i, n in enumerate(sizes)]
    with Cluster(*gpu_nodes(4), *gang, **ON) as cluster:
        assert all(places(cluster, gang))


class Unsigned(Plugin):
    """Having no signature, it turns the reuse of answers off."""

    def pre_filter(self, cycle):
        return None


BURSTS = st.tuples(
    st.integers(0, 4), st.sampled_from([1, 8, 30]), st.integers(1, 12), st.booleans()
)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(BURSTS, min_size=1, max_size=4))
def test_like_pods_get_the_decisions_of_ordinary_cycles(bursts):
    def wave(number, gpus, cpu, count, has_wish):
        fields = {"cpu": cpu, "resources": {GPU: gpus} if gpus else {}}
        fields |= {"affinity": prefer(g1=2, s0=1)} if has_wish else {}
        return lambda cluster: cluster.add(*(pod(f"p{number}-{i}", **fields) for i in range(count)))

    nodes = [*gpu_nodes(4), *gpu_nodes(2, "s", gpus=2, cpu=32), node("c", cpu=16)]
    waves = [wave(number, *burst) for number, burst in enumerate(bursts)]
    reused = decisions(["GpuPacking"], {}, nodes, waves)
    assert reused == decisions(["GpuPacking", Unsigned], {}, nodes, waves)


def test_like_pods_are_not_scored_one_by_one(monkeypatch):
    calls, score = [], GpuPacking.score_nodes
    monkeypatch.setattr(GpuPacking, "score_nodes", lambda *args: calls.append(1) or score(*args))
    with Cluster(*SIXTY, *job(200), **ON):
        assert len(calls) <= 12
