import pytest

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Rejected, Transformed
from tests.support.harness import Harness
from tests.support.plugins import HideFirstChoice, plugin

ROOMY, TIGHT = node("roomy", cpu=64, labels={"pool": "a"}), node("tight", labels={"pool": "b"})


def changing(**changes):
    return lambda cycle, *_: Transformed(pod=cycle.pod.replace(**changes))


@pytest.mark.parametrize("hook", ["before_pre_filter", "after_pre_filter", "before_filter"])
async def test_a_transformed_pod_is_filtered_but_the_real_one_is_charged_and_bound(hook):
    seen = []
    greedy = plugin(
        **{hook: changing(requests={"cpu": 32_000})},
        reserve=lambda cycle, node: seen.append(cycle.pod.requests),
    )
    crowd = pod("crowd", cpu=31, nodeName="roomy")
    async with Harness(ROOMY, TIGHT, crowd, pod("p", cpu="1m"), plugins=[greedy]) as harness:
        assert harness.bound == {"p": "roomy"}
        assert (seen, harness.cache.free("roomy", "cpu")) == ([{"cpu": 1}], 32_999)


async def test_before_score_changes_the_winner_but_not_what_is_feasible():
    def crowd_the_roomy_node(cycle, nodes):
        view = cycle.view.overlay()
        view.add_pod(cycle.pod.replace(uid="ghost", requests={"cpu": 64_000}), "roomy")
        return Transformed(view=view)

    async with Harness(
        ROOMY, TIGHT, plugins=[plugin(before_score=crowd_the_roomy_node)]
    ) as harness:
        decision = await harness.decide(pod("p", cpu=1))
        assert (decision.node_name, len(decision.verdicts.feasible)) == ("tight", 2)
        assert harness.cache.pods_on("roomy") == ()


async def test_each_sees_the_last_ones_result_and_the_record_says_who_changed_what():
    plugins = [
        plugin("Labeller", before_pre_filter=changing(labels={"avoid": "roomy"})),
        HideFirstChoice,
    ]
    async with Harness(ROOMY, TIGHT, plugins=plugins) as harness:
        decision = await harness.decide(pod("p", cpu=1))
    assert decision.node_name == "tight"
    assert decision.transformations == [
        ("Labeller", "BeforePreFilter", ("changed the pod's labels",)),
        ("HideFirstChoice", "BeforePreFilter", ("changed node roomy",)),
    ]


async def test_a_rejection_ends_the_cycle_and_after_post_filter_hears_of_it():
    heard = []
    refuser = plugin(
        before_filter=lambda cycle: Rejected("closed today"),
        after_post_filter=lambda cycle, decision: heard.append(decision.failure.message),
    )
    async with Harness(TIGHT, pod("p"), plugins=[refuser]) as harness:
        assert heard == [harness.reports["p"].message]
    assert heard[0].startswith("0/1 nodes are available: closed today.")


async def test_a_transformer_cannot_invent_room():
    shrinker = plugin("Shrinker", before_pre_filter=changing(requests={}))
    async with Harness(TIGHT, pod("p", cpu=5), plugins=[shrinker]) as harness:
        assert (harness.bound, harness.cache.pods_on("tight")) == ({}, ())
        assert harness.reports["p"].message == (
            "Shrinker invented room: node tight really has 4000 of cpu free, "
            "and the pod requests 5000"
        )


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (changing(uid="other"), "cannot change a pod's uid"),
        (changing(node_name="tight"), "cannot change a pod's node_name"),
        (lambda cycle: Transformed(view=object()), "must come from `cycle.view.overlay()`"),
        (lambda cycle: cycle.pod.labels.update(a="b"), "read-only"),
    ],
)
async def test_what_a_transformer_may_not_do(hook, message):
    async with Harness(TIGHT, pod("p"), plugins=[plugin(before_filter=hook)]) as harness:
        assert message in harness.reports["p"].message


async def test_a_pod_is_woken_for_the_sake_of_its_transformed_self():
    selective = plugin(before_pre_filter=changing(node_selector={"pool": "a"}))
    async with Harness(TIGHT, pod("p"), plugins=[selective]) as harness:
        assert harness.bound == {}
        harness.put(node("tight", labels={"pool": "a"}))
        await harness.settle()
        assert harness.bound == {"p": "tight"}
