"""`without` against its definition: an overlay from which each of the pods was removed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.cache.cache import Cache
from scheduler.cache.view import SMALLEST_GROUP
from scheduler.sdk import LabelSelector, Node, PluginError, Pod, PodQuery, Tally

NODES = ["a", "b", "c"]
APPS = Tally(lambda pod: {pod.labels["app"]: 1})
UIDS = st.integers(0, 2 * SMALLEST_GROUP)
PLACES = st.tuples(st.sampled_from([*NODES, "gone"]), st.sampled_from([1, 5, 2**62]))


def placed(number, node_name="a", cpu=1):
    labels = {"app": f"app-{number % 20}"}
    uid = str(number)
    return Pod(name=uid, uid=uid, node_name=node_name, labels=labels, requests={"cpu": cpu})


def filled():
    cache = Cache([APPS])
    for name in NODES:
        cache.put_node(Node(name=name, allocatable={"cpu": 100}))
    for number in range(2 * SMALLEST_GROUP + 1):
        cache.put_pod(placed(number, NODES[number % 3]))
    return cache


def seen(view):
    apps = sorted(view.keys(APPS))
    return (
        {app: (dict(view.tally(APPS, app)), view.total(APPS, app)) for app in apps},
        [view.nodes.requested(resource).tolist() for resource in ("cpu", "pods")],
        view.nodes.count_pods(PodQuery(LabelSelector({"app": "app-1"}))).tolist(),
        [(view.free(name, "cpu"), sorted(p.uid for p in view.pods_on(name))) for name in NODES],
    )


@given(st.lists(st.tuples(UIDS, PLACES, st.sets(UIDS, max_size=20), UIDS), max_size=6))
def test_it_equals_removing_each_pod_whatever_the_key_was_used_for_before(rounds):
    cache = filled()
    for moved, place, kept, added in rounds:
        cache.put_pod(placed(moved, *place))
        absent = [placed(n) for n in range(2 * SMALLEST_GROUP + 3) if n not in kept]
        quick, slow = cache.without(absent, "key"), cache.overlay()
        for pod in absent:
            slow.remove_pod(pod)
        assert seen(quick) == seen(slow)
        for view in quick, slow:
            view.add_pod(placed(added, cpu=7), "b")
            view.remove_pod(placed(moved))
        assert seen(quick) == seen(slow)


def test_an_earlier_overlay_of_the_key_refuses_to_be_read():
    cache = filled()
    earlier = cache.without(map(placed, range(SMALLEST_GROUP)), "key")
    cache.without(map(placed, range(SMALLEST_GROUP + 1)), "key")
    with pytest.raises(PluginError, match="its key had been used again"):
        earlier.pods_on("a")


def test_overlays_of_one_key_nest():
    first = filled().without(map(placed, range(SMALLEST_GROUP)), "key")
    second = first.without(map(placed, range(2 * SMALLEST_GROUP)), "key")
    assert second.nodes.requested("pods").sum() == 1


@pytest.mark.parametrize(
    "another",
    [lambda cache: cache.unheld, lambda cache: cache.with_all_holds().overlay()],
    ids=["a cycle's view", "a view with held pods"],
)
def test_a_change_that_one_view_was_told_of_counts_in_the_others(another):
    cache = filled()
    edits = {name: dict.fromkeys(pod.uid for pod in cache.pods_on(name)) for name in NODES}
    cache.edited(edits, "key")
    cache.holds.nominate(None, placed(99))
    cache.put_pod(placed(0, cpu=5))
    another(cache).edited(edits, "key", changed=["a"])
    assert cache.edited(edits, "key", changed=[]).nodes.requested("cpu").tolist() == [0, 0, 0]
