import numpy as np
import pytest

from scheduler.cache.cache import Cache
from scheduler.cache.placed_pods import UNCOUNTED
from scheduler.sdk import LabelSelector, Node, PluginError, Pod, PodQuery, Tally

POD = Pod(name="p", uid="p", node_name="a").replace(requests={"cpu": 1})


def cache_of(*names, tallies=()):
    cache = Cache(tallies)
    for name in names:
        cache.put_node(Node(name=name).replace(allocatable={"cpu": 4}, labels={"name": name}))
    return cache


def test_columns_are_read_only():
    nodes = cache_of("a").nodes
    query = PodQuery(LabelSelector())
    for column in nodes.requested("cpu"), nodes.label("name").codes, nodes.count_pods(query):
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 1


def test_a_selection_has_only_its_own_nodes():
    nodes = cache_of("a", "b", "c").select(np.array([0, 2]))
    assert [node.name for node in nodes] == ["a", "c"]
    assert nodes.matching(LabelSelector({"name": "c"})).tolist() == [False, True]
    assert nodes.named(["a", "b", "unknown"]).tolist() == [True, False]


def test_a_heartbeat_keeps_cached_masks_and_a_relabelling_drops_them():
    cache, runs = cache_of("a"), []

    def compute(nodes):
        runs.append(len(nodes))
        return nodes.label("name").present

    beat = b'{"status":{"conditions":[{"lastHeartbeatTime":"%d"}]}}'
    for change in {"json": beat % 1}, {"resource_version": "2", "json": beat % 2}, {"labels": {}}:
        cache.put_node(cache.node("a").replace(**change))
        mask = cache.nodes.cached("key", compute)
    assert (len(runs), mask.tolist()) == (2, [False])


def test_label_values_that_have_gone_are_released():
    cache = cache_of("a")
    for value in range(1000):
        cache.put_node(cache.node("a").replace(labels={"name": str(value)}))
        assert len(cache.nodes.label("name").values) < 25


def test_claims_count_until_the_pod_is_seen_bound():
    volumes = Tally()
    cache = cache_of("a", tallies=[volumes])
    placed = cache.assume(POD, "a", {volumes: {"disk": 1}})
    overlay = cache.overlay()
    overlay.remove_pod(placed)
    assert not overlay.keys(volumes)
    overlay.add_pod(placed, "a")
    assert overlay.tally(volumes, "disk") == {"a": 1}
    cache.put_pod(placed)
    assert not cache.keys(volumes)


@pytest.mark.parametrize("count", [lambda pod: 1 / 0, lambda pod: {"k": "1"}, lambda pod: [1]])
def test_a_broken_tally_is_noted_and_does_not_stop_the_others(count):
    broken = Tally(count)
    cache = cache_of("a", tallies=[broken])
    cache.put_pod(POD)
    assert cache.free("a", "cpu") == 3
    assert cache.tally(UNCOUNTED, broken) == {"a": 1}
    with pytest.raises(PluginError, match="cannot count 1 placed pod"):
        cache.overlay().total(broken, "k")
    cache.remove_pod(POD.uid)
    assert (cache.keys(UNCOUNTED), cache.total(broken, "k")) == ((), 0)
    assert cache.free("a", "cpu") == 4


def test_an_undeclared_tally_says_how_to_declare_it():
    with pytest.raises(PluginError, match="`tallies`"):
        cache_of("a").nodes.tally(Tally(), "key")


def test_an_overlay_that_outlives_its_base_refuses_to_answer():
    cache = cache_of("a")
    overlay = cache.overlay().overlay()
    cache.put_pod(POD)
    with pytest.raises(PluginError, match="after the view under it had changed"):
        overlay.nodes.free("cpu")
