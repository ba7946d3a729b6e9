"""Evictions that lead to no bind thin out, whoever asks for them and whatever stops the bind."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scheduler.sdk import Nomination, Plugin, Preemption, Rejected, Wait
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.preemption.scenes import evicted, leave_slowly
from tests.plugins.volumes import storage
from tests.support.gangs import declared, nodes
from tests.support.plugins import plugin

OBSTACLES = {
    "Reserve": {"reserve": Rejected("no")},
    "Permit": {"permit": Rejected("no")},
    "a timeout": {"permit": Wait(20)},
    "PreBind": {"pre_bind": Rejected("no")},
}


def obstacle(name):
    [(hook, answer)] = OBSTACLES[name].items()
    return plugin(**{hook: lambda cycle, node: answer if cycle.pod.priority else None})


class Chooser(Plugin):
    """It evicts equals without a search, and knows of no pause."""

    def post_filter(self, cycle, decision):
        if cycle.pod.priority:
            self.eviction = self.handle.evict(cycle.pod, Preemption("n0", cycle.view.pods_on("n0")))
            return Nomination("n0")
        return None


def refill(cluster, priority=0):
    """Puts a new victim on each empty node, as its controller would."""
    for each in list(cluster.view.nodes):
        if not cluster.view.pods_on(each.name):
            name = f"{each.name}-{cluster.now:.0f}"
            cluster.add(pod(name, cpu=4, nodeName=each.name, priority=priority))


@settings(max_examples=6, deadline=None)
@example("Permit", "a gang", False, 2)
@example("PreBind", "a lone pod", True, 1)
@example("Permit", "a plugin", False, 1)
@example("a timeout", "a gang", True, 2)
@given(
    st.sampled_from(list(OBSTACLES)),
    st.sampled_from(["a lone pod", "a gang", "a plugin"]),
    st.booleans(),
    st.integers(1, 2),
)
def test_evictions_thin_out_but_never_end_for_good(stop, preemptor, is_recreated, size):
    size = size if preemptor == "a gang" else 1
    by_plugin = preemptor == "a plugin"

    def pods(generation):
        if preemptor == "a gang":
            return declared(f"g{generation}", size, size, cpu=4, priority=10)
        return [pod(f"p{generation}", cpu=4, priority=10)]

    with Cluster(*nodes(size), plugins=[obstacle(stop), *[Chooser] * by_plugin]) as cluster:
        refill(cluster, 10 * by_plugin)
        cluster.add(*(current := pods(0)))
        for step in range(1, 90):
            cluster.advance(11)
            if is_recreated and step % 3 == 0:
                cluster.delete(*current)
                refill(cluster, 10 * by_plugin)
                cluster.add(*(current := pods(step)))
            refill(cluster, 10 * by_plugin)
        # Three rounds, and one after each pause of 60, 120, 240 and 480 s.
        assert 4 * size <= len(evicted(cluster)) <= 7 * size


def test_a_bind_clears_the_count():
    with Cluster(node("n0")) as cluster:
        for index in range(6):
            refill(cluster)
            cluster.add(urgent := pod(f"p{index}", cpu=4, priority=10))
            cluster.advance(1)
            assert cluster.node_of(f"p{index}") == "n0"
            cluster.delete(urgent)


@pytest.mark.parametrize(
    ("cpu", "after", "inherits"), [(4, 0, True), (3, 0, False), (4, 3700, False)]
)
def test_only_a_like_pod_inherits_the_count_and_only_for_an_hour(cpu, after, inherits):
    with Cluster(node("n0"), plugins=[obstacle("Permit")]) as cluster:
        for index, amount in enumerate([4, 4, cpu]):
            cluster.advance(after if index == 2 else 1)
            refill(cluster)
            cluster.add(urgent := pod(f"p{index}", cpu=amount, priority=10))
            cluster.delete(urgent)
        cluster.advance(1)
        refill(cluster)
        cluster.add(pod("last", cpu=cpu, priority=10))
        assert ("preemption: paused until" in cluster.why_pending("last")) == inherits


def test_a_lone_pod_gives_up_an_overdue_victim_for_another():
    placed = pod("stuck", cpu=4, nodeName="n0"), pod("next", cpu=4, nodeName="n1", priority=1)
    with Cluster(*nodes(2), *placed) as cluster:
        leave_slowly(cluster)
        cluster.add(pod("urgent", cpu=4, priority=10))
        cluster.advance(55)
        assert evicted(cluster) == ["stuck"]
        cluster.advance(10)
        assert evicted(cluster) == ["stuck", "next"]


@pytest.mark.parametrize("in_a_gang", [False, True])
def test_a_pod_preempts_for_a_csi_slot_and_waits_until_it_is_detached(in_a_gang):
    objects = [*storage.bound("wanted")]
    for name, priority in ("a", 0), ("b", 1):
        objects += [node(name), storage.csi_node(name, 1), *storage.bound(name)]
        objects += [storage.attachment(f"pv-{name}", name)]
        objects += [storage.pod(f"on-{name}", name, nodeName=name, priority=priority)]
    urgent = storage.pod("g-0", "wanted", priority=10)
    if in_a_gang:
        urgent["metadata"] = declared("g", 1, 1)[0]["metadata"]
    with Cluster(*objects, urgent) as cluster:
        cluster.advance(90)
        assert (evicted(cluster), cluster.node_of("g-0")) == (["on-a"], None)
        cluster.delete(storage.attachment("pv-a", "a"))
        cluster.advance(5)
        assert (evicted(cluster), cluster.node_of("g-0")) == (["on-a"], "a")
