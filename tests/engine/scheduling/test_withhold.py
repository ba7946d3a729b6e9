"""`Overlay.withhold`, alone and beside the engine's own overlays."""

import numpy as np
import pytest

from scheduler.sdk import PluginError, Transformed
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness
from tests.support.plugins import plugin


def withholding(millicores, name="Withholder"):
    def withhold(cycle):
        view = cycle.view.overlay()
        view.withhold("cpu", np.full(len(view.nodes), millicores))
        return Transformed(view=view)

    return plugin(name, before_pre_filter=withhold)


def test_withheld_amounts_add_up_in_nested_views_and_leave_the_lower_ones_alone():
    with Cluster(node("a"), node("b"), pod("p", cpu=1, nodeName="a")) as cluster:
        lower = cluster.view.overlay()
        lower.withhold("cpu", np.array([100, 200]))
        upper = lower.overlay()
        upper.add_pod(cluster.view.pods_on("a")[0], "b")
        upper.withhold("cpu", np.array([10, 0]))
        upper.withhold("memory", np.array([0, 1]))
        free = [view.nodes.free("cpu").tolist() for view in (cluster.view, lower, upper)]
        assert free == [[3000, 4000], [2900, 3800], [3890, 2800]]
        assert (upper.free("a", "cpu"), upper.free("b", "memory")) == (3890, 16 * 2**30 - 1)
        assert upper.nodes.evictable("cpu", 1).tolist() == [0, 1000]


@pytest.mark.parametrize(
    "amounts",
    [np.array([1]), np.array([0.5, 1]), np.array([1, -1]), [1, 1]],
    ids=["too short", "fractions", "below zero", "a list"],
)
def test_bad_amounts_are_refused(amounts):
    with Cluster(node("a"), node("b")) as cluster, pytest.raises(PluginError, match="2 integers"):
        cluster.view.overlay().withhold("cpu", amounts)


def test_the_record_names_each_withholder():
    with Cluster(node("a"), plugins=[withholding(500, "A"), withholding(500, "B")]) as cluster:
        assert cluster.decide(pod("p", cpu=3)).node_name == "a"
        decision = cluster.decide(pod("p", cpu="3001m"))
    assert "Insufficient cpu" in decision.failure.message
    assert decision.transformations == [
        (name, "BeforePreFilter", ("withheld cpu on 1 node(s)",)) for name in "AB"
    ]


@pytest.mark.parametrize(
    ("cpu", "left", "placed"),
    [(1, 2, "a"), (3, 0, "a"), (4, 4, None)],
    ids=["one more victim for the withheld part", "all that can go", "no eviction frees it"],
)
def test_preemption_cannot_have_what_is_withheld(cpu, left, placed):
    victims = [pod(f"v{n}", cpu=1, nodeName="a") for n in range(4)]
    with Cluster(node("a"), *victims, plugins=[withholding(1000)]) as cluster:
        cluster.add(pod("urgent", cpu=cpu, priority=1))
        assert cluster.node_of("urgent") == placed
        assert sum(cluster.get(each) is not None for each in victims) == left


async def test_room_kept_for_a_nominated_pod_comes_on_top():
    full = node("a", cpu=8), pod("victim", cpu=5, nodeName="a")
    async with Harness(*full, plugins=[withholding(1000)]) as harness:
        harness.put(pod("urgent", cpu=3, priority=1))
        await harness.settle()
        assert harness.reports["urgent"].nominated_node == "a"
        harness.put(pod("victim", cpu="4500m", nodeName="a"))
        assert (await harness.decide(pod("p", cpu=2, priority=2))).node_name == "a"
        assert (await harness.decide(pod("p", cpu="500m"))).node_name is None
