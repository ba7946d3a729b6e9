"""Which quota a pod belongs to, and what bad quotas do."""

import pytest

from scheduler.config.errors import ConfigError
from tests.support.quotas import (
    GPU,
    KOORDINATOR,
    PLUGINS,
    Q,
    condition,
    gone,
    gpu_nodes,
    quota,
    reasons,
    running,
    team,
    with_quotas,
)


@pytest.mark.parametrize(
    ("governing", "labels"),
    [
        (quota("any", max=1, dialect=PLUGINS, namespace="a"), {}),
        (quota("a", max=1, dialect=KOORDINATOR), {}),
        (quota("q", max=1, namespaces=["a"]), {}),
        (quota("q", max=1), {f"{Q}name": "q"}),
        (quota("q", max=1, namespaces=["a"]), {f"{Q}name": "q"}),
        (quota("koordinator-default-quota", max=1), {}),
    ],
    ids=["its namespace's", "its namesake", "a list", "a label", "both", "the default"],
)
def test_a_pod_finds_its_quota(governing, labels):
    pods = team("a", 2, labels=labels)
    with with_quotas(*gpu_nodes(2), governing, *pods) as cluster:
        assert running(cluster, pods) == 1


def test_koordinators_quota_does_not_govern_a_namespace_of_another_name():
    pods = team("a", 2)
    with with_quotas(*gpu_nodes(2), quota("q", max=1, namespace="a"), *pods) as cluster:
        assert running(cluster, pods) == 2


def test_a_pod_cannot_spend_a_quota_that_does_not_list_its_namespace():
    names_b = {f"{Q}name": "b"}
    quotas = quota("a", max=1), quota("b", max=1, namespaces=["b2"])
    [thief], [placed] = team("a", 1, labels=names_b), team("a", [1], labels=names_b, nodeName="n0")
    with with_quotas(*gpu_nodes(3), *quotas, thief, placed) as cluster:
        reason, message = condition(cluster, thief)
        assert reason == "InvalidQuota"
        assert "quota b/b does not list the namespace a" in message
        cluster.add(*(own := team("b", 1)), *(honest := team("a", [2])))
        assert (running(cluster, own), running(cluster, honest)) == (1, 0)


@pytest.mark.parametrize(
    ("named", "says"), [("typo", "names typo, which is no quota"), ("d", "is a parent")]
)
def test_a_label_that_names_no_leaf_is_refused(named, says):
    [pod] = team("a", 1, labels={f"{Q}name": named})
    with with_quotas(*gpu_nodes(1), quota("d", is_parent=True), pod) as cluster:
        assert says in condition(cluster, pod)[1]


BAD = {
    "a cycle": (
        [
            quota("a", 4, parent="d"),
            quota("d", is_parent=True, parent="e"),
            quota("e", is_parent=True, parent="d"),
        ],
        "its parent d/d is invalid",
    ),
    "its own parent": ([quota("a", 4, parent="a", is_parent=True, namespaces=["a"])], "a cycle"),
    "a missing parent": ([quota("a", 4, parent="d")], "its parent d does not exist"),
    "a leaf as parent": ([quota("a", 4, parent="d"), quota("d")], "its parent d lacks the label"),
    "min above max": ([quota("a", 4, 3)], f"its min of 4 {GPU} is above its max of 3"),
    "a negative amount": ([quota("a", -1)], "spec.min has a negative amount"),
    "no quantity": ([quota("a", max={GPU: "many"})], "spec.max is not a list of resources"),
    "no list": ([quota("a", annotations={f"{Q}namespaces": "x,y"})], "must be JSON such as"),
    "a name twice": ([quota("a", 4), quota("a", namespace="x")], "has the same name"),
    "a namespace twice": (
        [quota("a", 4), quota("z", dialect=PLUGINS, namespace="a")],
        "the namespace a is in both quota a/a and quota a/z",
    ),
}


@pytest.mark.parametrize(("bad", "says"), BAD.values(), ids=BAD)
def test_a_bad_quota_stops_only_its_own_pods_until_it_is_mended(bad, says):
    pods, others = team("a", 2), team("b", 4)
    with with_quotas(*gpu_nodes(2), *bad, quota("b"), *pods, *others) as cluster:
        cluster.advance(600)
        assert running(cluster, others) == 4
        assert reasons(cluster, pods) == ["InvalidQuota"] * 2
        assert says in condition(cluster, pods[0])[1]
        assert any(why == "InvalidQuota" and says in note for why, note in cluster.events("a"))
        assert len(set(cluster.events("a"))) == len(cluster.events("a"))
        cluster.delete(*bad)
        cluster.add(quota("a", 2))
        cluster.advance(15)
        assert running(cluster, pods) == 2


@pytest.mark.parametrize("bad", [each for each, _ in BAD.values()], ids=BAD)
def test_nothing_is_reclaimed_from_a_bad_quota(bad):
    placed = team("a", 8, nodeName="n0")
    with with_quotas(*gpu_nodes(1, 8), *bad, quota("b", 2), *placed, *team("b", 1)) as cluster:
        cluster.advance(600)
        assert not gone(cluster, placed)


def test_what_is_ignored_is_said():
    odd = quota("a", labels={f"{Q}tree-id": "x"}, annotations={f"{Q}shared-weight": "2"})
    with with_quotas(*gpu_nodes(1), odd, *(pods := team("a", 1))) as cluster:
        assert [why for why, _ in cluster.events("a")] == ["PartlyIgnored"] * 2
        assert running(cluster, pods) == 1


def test_guarantees_are_scaled_after_the_loss_of_a_node_and_reclaim_goes_on():
    nodes, borrowers, claimants = gpu_nodes(2, 4), team("a", 4, nodeName="n0"), team("b", 4)
    with with_quotas(*nodes, quota("a", 2), quota("b", 6), *borrowers) as cluster:
        assert not cluster.events("b")
        cluster.delete(nodes[1])
        [(reason, note)] = cluster.events("b")
        assert reason == "GuaranteeScaled"
        assert (
            f"6 {GPU} is scaled to 3, as the cluster has 4 for guarantees that add up to 8" in note
        )
        cluster.add(*claimants)
        cluster.advance(600)
        assert (running(cluster, borrowers), running(cluster, claimants)) == (1, 3)


@pytest.mark.parametrize(
    "args",
    [
        {"enableMinQuotaScale": False},
        {"hookPlugins": [{"key": "x"}]},
        {"defaultQuotaGroupMax": {"cpu": 1}},
        {"minRuntime": "soon"},
        {"minRuntime": "1m", "delayEvictTime": "1m"},
    ],
    ids=str,
)
def test_args_that_cannot_be_honoured_are_refused(args):
    with pytest.raises(ConfigError):
        with_quotas(**args)


def test_a_pod_that_kueue_admitted_is_not_exempt_and_its_quota_is_warned_once():
    labels = {"kueue.x-k8s.io/cluster-queue-name": "batch"}
    pods = team("a", 2, labels=labels)
    with with_quotas(*gpu_nodes(2), quota("a", max=1), quota("b"), *pods, *team("b", 1)) as cluster:
        cluster.advance(5)
        cluster.add(*team("a", [2], labels=labels))
        cluster.advance(5)
        assert running(cluster, pods) == 1
        assert [reason for reason, _ in cluster.events("a") + cluster.events("b")] == [
            "AlsoInKueue"
        ]
