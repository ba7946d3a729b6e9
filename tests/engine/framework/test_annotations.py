"""The annotations that plugins add for the Binding."""

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import home, owner, reservation
from tests.support.gangs import bound, declared
from tests.support.plugins import plugin

RUN = "scheduler.berth/gang-run"
LIMIT = 256 * 1024
INVALID = {
    "a bad key": {"a b": "x"},
    "a key that is no text": {7: "x"},
    "a value that is no text": {"bad": 7},
    "broken Unicode": {"bad": "\ud800"},
    "a value that no pod has room for": {"bad": "x" * LIMIT},
}


def adding(name, annotations, hook="pre_bind"):
    return plugin(name, **{hook: lambda cycle, node: cycle.annotations.update(annotations)})


def stored(cluster, manifest):
    return cluster.get(manifest)["metadata"]["annotations"]


@pytest.mark.parametrize("hook", ["filter", "claim", "reserve", "pre_bind"])
@pytest.mark.parametrize("case", INVALID)
def test_an_invalid_one_is_left_out_alone_and_its_plugin_is_named_once(case, hook, caplog):
    plugins = [adding("Sloppy", {**INVALID[case], "own": "1"}, hook), adding("Neat", {"neat": "2"})]
    gang = declared("g", 2, 2)
    with Cluster(node("a"), reservation(cpu=1), plugins=plugins) as cluster:
        cluster.add(owner(cpu=1), *gang)
        assert (home(cluster), bound(cluster, gang)) == ("r", 2)
        for each in owner(), *gang:
            assert stored(cluster, each).items() >= {("own", "1"), ("neat", "2")}
            assert not stored(cluster, each).keys() & INVALID[case].keys()
        assert RUN in stored(cluster, gang[0])
    (record,) = caplog.records
    assert '"Sloppy"' in record.getMessage()


def test_an_invalid_value_does_not_replace_a_valid_one():
    plugins = [adding("Neat", {"key": "1"}), adding("Sloppy", {"key": None})]
    with Cluster(node("a"), pod("p"), plugins=plugins) as cluster:
        assert stored(cluster, pod("p"))["key"] == "1"


def test_a_pod_that_has_no_room_for_its_link_is_not_bound_without_it():
    full = owner(cpu=1, annotations={"own": "x" * (LIMIT - 10)})
    with Cluster(node("a"), reservation(cpu=1)) as cluster:
        cluster.add(full)
        assert cluster.node_of("owner") is None
        assert f"{LIMIT - 7} of them its own, and the limit is" in cluster.why_pending("owner")
        cluster.patch(full, {"metadata": {"annotations": {"own": None}}})
        cluster.advance(2)
        assert home(cluster) == "r"


def test_the_plugin_that_took_the_room_is_named_and_a_gang_stays_whole():
    greedy = adding("Greedy", {"big": "x" * (LIMIT - 1000)}, "claim")
    gang = [*declared("g", [0], 2), *declared("g", [1], 2, {"own": "x" * 890})]
    with Cluster(node("a"), *gang, plugins=[greedy]) as cluster:
        assert bound(cluster, gang) == 0
        assert "the largest addition is 'big', by plugin \"Greedy\"" in cluster.why_pending("g-1")
