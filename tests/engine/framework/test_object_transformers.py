"""Global transformers: those of the cycle, and those that rewrite objects as they arrive."""

import pytest

from scheduler.sdk import Args, Plugin, Rejected, Transformed
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness
from tests.support.plugins import plugin


def with_cpu(factor):
    def transform(node):
        cpu = int(node.allocatable["cpu"] * factor)
        return node.replace(allocatable={**node.allocatable, "cpu": cpu})

    return transform


def resize_marked_pods(pod):
    if "cpu" in pod.labels:
        return pod.replace(requests={"cpu": int(pod.labels["cpu"])})
    return None


RESIZER = plugin("Resizer", transform_pod=resize_marked_pods)


def profile(name, *plugins):
    enabled = [{"name": each.name} for each in plugins]
    return {"schedulerName": name, "plugins": {"multiPoint": {"enabled": enabled}}}


async def test_global_transformers_run_first_and_in_every_profile():
    def signing(name):
        def sign(cycle):
            labels = {"signed": cycle.pod.labels.get("signed", "") + name}
            return Transformed(pod=cycle.pod.replace(labels=labels))

        return plugin(name, before_pre_filter=sign)

    a, b, z = map(signing, "ABZ")
    profiles = [profile("one", a), profile("two")]
    async with Harness(node("n"), plugins=[a], transformers=[z, b], profiles=profiles) as harness:
        for name, order in {"one": "ZBA", "two": "ZB"}.items():
            decision = await harness.decide(pod("p"), name)
            assert decision.cycle.pod.labels == {"signed": order}
            assert [each.plugin for each in decision.transformations] == list(order)
        assert harness.plugin(z, "one") is harness.plugin(z, "two")


async def test_two_profiles_place_one_pod_differently_and_neither_sees_the_others_changes():
    seen = {}

    def hiding(name):
        def hide(cycle):
            view = cycle.view.overlay()
            view.replace_node(with_cpu(0)(cycle.view.node(name)))
            return Transformed(view=view, pod=cycle.pod.replace(labels={f"hid-{name}": ""}))

        return plugin(f"Hide{name}", before_pre_filter=hide)

    def look(cycle, nodes):
        seen[cycle.pod.name] = (*cycle.pod.labels, nodes.allocatable("cpu").tolist())

    plugins = hide_a, hide_b, witness = hiding("a"), hiding("b"), plugin(filter_nodes=look)
    profiles = [profile("one", hide_a, witness), profile("two", hide_b, witness)]
    pods = [pod(name, cpu=1, scheduler_name=name) for name in ("one", "two")]
    async with Harness(node("a"), node("b"), *pods, plugins=plugins, profiles=profiles) as harness:
        assert harness.bound == {"one": "b", "two": "a"}
        assert seen == {"one": ("hid-a", [0, 4000]), "two": ("hid-b", [4000, 0])}
        assert harness.cache.nodes.allocatable("cpu").tolist() == [4000, 4000]


def test_a_global_transformer_takes_args():
    class PoolArgs(Args, frozen=True):
        pool_name: str

    class Pool(Plugin):
        args: PoolArgs

        def transform_node(self, node):
            return node.replace(labels={"pool": self.args.pool_name})

    with Cluster(node("a"), transformers=[Pool], args={"Pool": {"poolName": "x"}}) as cluster:
        assert cluster.view.node("a").labels == {"pool": "x"}


def test_a_node_transformer_runs_when_the_node_changes_and_never_in_a_cycle():
    calls = []
    counting = plugin(transform_node=lambda node: calls.append(node.name))
    with Cluster(node("a"), node("b"), pod("p"), transformers=[counting]) as cluster:
        cluster.add(pod("q"), pod("too-large", cpu=9))
        assert calls == ["a", "b"]
        cluster.add(node("b", labels={"new": "label"}))
        assert calls == ["a", "b", "b"]


def test_each_version_is_transformed_afresh_and_in_order():
    transformers = [
        plugin("Half", transform_node=with_cpu(0.5)),
        plugin("Less", transform_node=lambda n: with_cpu(1 - 500 / n.allocatable["cpu"])(n)),
    ]
    with Cluster(node("a"), transformers=transformers) as cluster:
        cluster.patch(node("a"), {"metadata": {"labels": {"new": "label"}}})
        assert cluster.view.free("a", "cpu") == 1500


def test_the_record_says_who_changed_what_and_the_stored_objects_stay_as_they_are():
    half = plugin("Half", transform_node=with_cpu(0.5))
    tag = plugin("Tag", transform_pod=lambda pod: pod.replace(labels={"tag": "x"}))
    own = plugin("Own", before_filter=lambda c: Transformed(pod=c.pod.replace(priority=1)))
    with Cluster(node("a"), pod("p"), transformers=[half, tag], plugins=[own]) as cluster:
        assert cluster.decide(pod("q")).transformations == [
            ("Tag", "TransformPod", ("changed the pod's labels",)),
            ("Half", "TransformNode", ("changed the node's allocatable",)),
            ("Own", "BeforeFilter", ("changed the pod's priority",)),
        ]
        assert cluster.view.pods_on("a")[0].labels == {"tag": "x"}
        assert cluster.get(node("a"))["status"] == node("a")["status"]
        assert cluster.get(pod("p"))["spec"] == {**pod("p")["spec"], "nodeName": "a"}
        assert "labels" not in cluster.get(pod("p"))["metadata"]


def test_a_change_that_no_longer_applies_leaves_the_record():
    with Cluster(node("a"), transformers=[RESIZER]) as cluster:
        assert cluster.decide(pod("p", labels={"cpu": "1"})).transformations
        assert cluster.decide(pod("p")).transformations == []


@pytest.mark.parametrize("field", ["uid", "name", "namespace", "node_name", "scheduler_name"])
def test_a_pod_whose_identity_would_change_is_told_why_it_waits(field):
    def rename(pod):
        return pod.replace(**{field: "other"}) if pod.labels else None

    with Cluster(pod("p"), transformers=[plugin("Thief", transform_pod=rename)]) as cluster:
        cluster.add(pod("p", labels={"now": "renamed"}), node("a"), pod("next"))
        cluster.advance(10)
        assert cluster.why_pending("p").endswith(
            f'plugin "Thief": a transformer cannot change a pod\'s {field}'
        )
        assert (cluster.node_of("p"), cluster.node_of("next")) == (None, "a")


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda node: node.replace(name="b"), "cannot change a node's name"),
        (lambda node: node.replace(uid="b"), "cannot change a node's uid"),
        (lambda node: node.labels, "not None or Node"),
        (lambda node: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_node_on_which_a_transformer_fails_takes_no_pods_until_it_changes(
    transform, message, caplog
):
    bad = plugin("Bad", transform_node=lambda n: transform(n) if "odd" in n.labels else None)
    tolerant = pod("p", tolerations=[{"operator": "Exists"}])
    with Cluster(node("a", labels={"odd": ""}), tolerant, transformers=[bad]) as cluster:
        assert cluster.node_of("p") is None
        cluster.add(node("a"))
        cluster.advance(2)
        assert cluster.node_of("p") == "a"
    assert 'for a, running TransformNode plugin "Bad"' in caplog.text
    assert message in caplog.text


def test_a_placed_pod_on_which_a_transformer_fails_still_counts():
    placed = pod("p", cpu=3, nodeName="a", labels={"cpu": "no number"})
    with Cluster(node("a"), placed, transformers=[RESIZER]) as cluster:
        assert cluster.view.free("a", "cpu") == 1000


@pytest.mark.parametrize(
    ("transformer", "pods", "really_free"),
    [
        pytest.param(
            plugin("Resizer", transform_node=with_cpu(2)), [pod("p", cpu=5)], 4000, id="a node grew"
        ),
        pytest.param(RESIZER, [pod("p", cpu=5, labels={"cpu": "1"})], 4000, id="the pod shrank"),
        pytest.param(
            RESIZER,
            [pod("neighbour", cpu=3, nodeName="a", labels={"cpu": "1"}), pod("p", cpu=2)],
            1000,
            id="a neighbour shrank",
        ),
    ],
)
def test_invented_room_is_an_error_that_names_the_transformer(transformer, pods, really_free):
    with Cluster(node("a"), *pods, transformers=[transformer]) as cluster:
        assert cluster.node_of("p") is None
        assert cluster.why_pending("p").startswith(
            f"Resizer invented room: node a really has {really_free} of cpu free"
        )
        cluster.add(pod("modest", cpu=1))
        assert cluster.node_of("modest") == "a"


def test_a_node_is_charged_the_same_after_a_restart():
    greedy = plugin(before_filter=lambda c: Transformed(pod=c.pod.replace(requests={"cpu": 900})))
    pods = (
        pod("resized", cpu="100m", labels={"cpu": "1000"}),
        pod("foreign", cpu="10m", labels={"cpu": "200"}, scheduler_name="other", nodeName="a"),
        pod("plain", cpu="30m"),
    )
    with Cluster(node("a"), *pods, transformers=[RESIZER], plugins=[greedy]) as cluster:
        assert cluster.view.free("a", "cpu") == 4000 - 1230
        cluster.restart()
        assert cluster.view.free("a", "cpu") == 4000 - 1230
        cluster.delete(*pods)
        assert cluster.view.free("a", "cpu") == 4000


async def test_a_global_transformer_wakes_the_pods_of_every_profile():
    closed = [Rejected("closed")]
    door = plugin("Door", before_filter=lambda cycle: closed[0], wake_ups=lambda: ())
    pods = [pod(name, scheduler_name=name) for name in ("one", "two")]
    profiles = [profile("one"), profile("two")]
    async with Harness(node("a"), *pods, transformers=[door], profiles=profiles) as harness:
        closed[0] = None
        await harness.skip(20)
        assert harness.bound == {}
        instance = harness.plugin(door, "one")
        instance.handle.wake(instance)
        await harness.settle()
        assert harness.bound == {"one": "a", "two": "a"}
