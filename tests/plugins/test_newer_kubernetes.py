"""Fields that came after Kubernetes 1.34, whose API server would drop or refuse them."""

import pytest
import yaml

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk.testing import Cluster
from tests.support import gangs
from tests.support.harness import Harness, merged
from tests.support.simulating import report_of

RESTART_ALL = "RestartAllContainersOnContainerExits"
HOST_NETWORK = "UserNamespacesHostNetworkSupport"
MOUNT_OPTIONS = "VolumeBindMountOptions"
LACKING = "node(s) didn't match Pod's required features"

RESTARTS_ALL = {"name": "c", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
MOUNTS = {"name": "c", "volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}
IN_USER_NAMESPACE = {"hostNetwork": True, "hostUsers": False}


def declaring(name, *features, **fields):
    return merged(node(name, **fields), status={"declaredFeatures": list(features)})


NODES = [
    node("old"),
    declaring("mounts", MOUNT_OPTIONS),
    declaring("restarts", RESTART_ALL),
    declaring("new", RESTART_ALL, HOST_NETWORK, MOUNT_OPTIONS),
]
ANY = {"old", "mounts", "restarts", "new"}
NEEDS = {
    "a rule that restarts all": ({"containers": [RESTARTS_ALL]}, {"restarts", "new"}),
    "the same in an init container": ({"initContainers": [RESTARTS_ALL]}, {"restarts", "new"}),
    "options of a mount": ({"containers": [MOUNTS]}, {"mounts", "new"}),
    "two features": ({"containers": [MOUNTS, RESTARTS_ALL]}, {"new"}),
    "the host's network in a user namespace": (IN_USER_NAMESPACE, {"new"}),
    "a user namespace alone": ({"hostUsers": False}, ANY),
    "the host's network and users": ({"hostNetwork": True, "hostUsers": True}, ANY),
    "a plain restart rule": (
        {"containers": [{"restartPolicyRules": [{"action": "Restart"}]}]},
        ANY,
    ),
    "the words elsewhere": ({"annotations": {"bindMountOptions": "RestartAllContainers"}}, ANY),
}


@pytest.mark.parametrize(("fields", "nodes"), NEEDS.values(), ids=NEEDS)
def test_a_pod_fits_the_nodes_that_declare_what_it_uses(fields, nodes):
    with Cluster(*NODES) as cluster:
        assert set(cluster.decide(pod("p", **fields)).feasible_nodes()) == nodes


def test_where_no_node_declares_anything_only_what_1_35_cannot_declare_is_waived():
    pods = pod("plain"), pod("host", **IN_USER_NAMESPACE), pod("all", containers=[RESTARTS_ALL])
    with Cluster(node("a"), *pods) as cluster:
        assert [cluster.node_of(name) for name in ("plain", "host", "all")] == ["a", "a", None]
        assert f"1 {LACKING}" in cluster.why_pending("all")


def test_pods_that_differ_only_in_a_feature_are_not_taken_for_alike():
    plain = {"name": "c"}
    pods = [pod(f"p{i}", containers=[RESTARTS_ALL if i % 3 == 2 else plain]) for i in range(12)]
    with Cluster(node("a"), node("b"), declaring("new", RESTART_ALL), *pods) as cluster:
        assert {cluster.node_of(f"p{i}") for i in range(2, 12, 3)} == {"new"}


@pytest.mark.parametrize(
    ("news", "wakes"),
    [
        pytest.param(declaring("a", RESTART_ALL), True, id="its kubelet is upgraded"),
        pytest.param(declaring("b", RESTART_ALL), True, id="a new node declares it"),
        pytest.param(declaring("a", MOUNT_OPTIONS), False, id="not for another feature"),
        pytest.param(node("b"), False, id="not for another old node"),
    ],
)
async def test_a_pod_that_lacks_a_feature_is_tried_again_when(news, wakes):
    async with Harness(node("a"), pod("p", containers=[RESTARTS_ALL])) as harness:
        harness.put(news)
        await harness.settle()
        assert ("p" in harness.bound, harness.attempts("p")) == (wakes, 1)


def test_a_gang_whose_members_need_different_features_is_placed():
    plain, picky = gangs.members("g", [0]), gangs.members("g", [1], containers=[RESTARTS_ALL])
    nodes = node("old", pods=1), declaring("new", RESTART_ALL, pods=2)
    with Cluster(*nodes, gangs.group("g", 2), *plain, *picky) as cluster:
        assert (gangs.bound(cluster, plain), gangs.places(cluster, picky)) == (1, ["new"])


def test_a_member_of_a_workload_of_1_35_stays_pending_says_why_and_evicts_no_one():
    field, value = "workloadRef", {"name": "w", "podGroup": "g"}
    pods = [pod("before"), pod("member", priority=9, **{field: value})]
    pods += [pod("after", annotations={field: "only a word"})]
    with Cluster(node("a"), node("b"), *pods) as cluster:
        cluster.add(pod("like"), pod("late", **{field: value}))
        cluster.advance(600)
        for name in "member", "late":
            assert cluster.node_of(name) is None
            assert f"spec.{field}, which Berth does not read" in cluster.why_pending(name)
        assert all(map(cluster.node_of, ("before", "after", "like")))


def test_a_numeric_toleration_opens_nodes_and_sways_scores():
    def sla(name, value, effect):
        return node(name, taints=[{"key": "sla", "value": value, "effect": effect}])

    nodes = sla("low", "900", "NoSchedule"), sla("high", "990", "NoSchedule")
    tolerations = [{"key": "sla", "operator": "Gt", "value": "950"}]
    with Cluster(*nodes, sla("soft", "900", "PreferNoSchedule")) as cluster:
        decision = cluster.decide(pod("p", tolerations=tolerations))
        assert (set(decision.feasible_nodes()), decision.node_name) == ({"high", "soft"}, "high")


def test_the_room_of_a_pod_that_shrinks_is_given_out_once_its_status_follows():
    def holding(cpu):
        return {"resources": {"requests": {"cpu": cpu}}, "allocatedResources": {"cpu": cpu}}

    shrinking = merged(pod("s", nodeName="a"), spec={"resources": {"requests": {"cpu": "1"}}})
    with Cluster(node("a", cpu=4), merged(shrinking, status=holding("4"))) as cluster:
        cluster.add(pod("p", cpu=2))
        assert "Insufficient cpu" in cluster.why_pending("p")
        cluster.patch(shrinking, {"status": holding("1")})
        assert cluster.node_of("p") == "a"


def test_a_simulation_reads_the_newer_fields(tmp_path):
    claims = [{"mapping": [{"name": "cpu", "quantity": "4"}]}]
    holder = merged(
        pod("holder", nodeName="full"), status={"nodeAllocatableResourceClaimStatuses": claims}
    )
    container = RESTARTS_ALL | {"resources": {"requests": {"cpu": "1"}}}
    objects = [node("old"), declaring("full", RESTART_ALL, cpu=4), holder]
    file = tmp_path / "cluster.yaml"
    file.write_text(yaml.safe_dump_all([*objects, pod("p", containers=[container])]))
    assert f"1 Insufficient cpu, 1 {LACKING}" in str(report_of("-f", str(file))).replace("\\", "")
