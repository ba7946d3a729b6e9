"""Whatever happened before, a view answers as if it had been built from the objects it now has."""

from collections import Counter
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.cache import lru
from scheduler.cache.cache import Cache
from scheduler.cache.holds import rank_of
from scheduler.sdk import (
    MAX_AMOUNT,
    LabelSelector,
    Node,
    NodeSelector,
    NodeSelectorTerm,
    Pod,
    PodQuery,
    Requirement,
    Taint,
    Tally,
)

NAMES = ["a", "b", "c", "d"]
RESOURCES = ["cpu", "memory", "pods"]
APPS = Tally(lambda pod: {pod.labels["app"]: 2} if "app" in pod.labels else None, lambda key: "*")
QUERIES = [
    PodQuery(LabelSelector()),
    PodQuery(LabelSelector({"app": "x"})),
    PodQuery(LabelSelector({"app": "x", "zone": "y"}), frozenset({"one"})),
    PodQuery(LabelSelector({}, (Requirement("app", "In", ("x", "y")),)), include_terminating=False),
    PodQuery(LabelSelector({}, (Requirement("app", "NotIn", ("x",)),)), below_priority=1),
]
SELECTORS = [
    NodeSelector((NodeSelectorTerm((Requirement("zone", operator, values),)),))
    for operator, values in [("In", ("x",)), ("NotIn", ("x",)), ("Exists", ()), ("Gt", ("1",))]
]

amounts = st.sampled_from([1, 3, 7 * 2**60, 10**30])
resources = st.dictionaries(st.sampled_from(["cpu", "memory"]), amounts)
labels = st.dictionaries(st.sampled_from(["app", "zone"]), st.sampled_from(["x", "y", "2"]))
names = st.sampled_from(NAMES)
nodes = st.builds(
    lambda name, **fields: Node(name=name).replace(**fields),
    names,
    labels=labels,
    allocatable=resources,
    taints=st.sampled_from([(), (Taint("k", "NoSchedule"),)]),
    images=st.sampled_from([{}, {"image": 5}]),
)
pods = st.builds(
    lambda uid, **fields: Pod(name=uid, uid=uid).replace(**fields),
    st.sampled_from(["p", "q", "r", "s", "t"]),
    namespace=st.sampled_from(["one", "two"]),
    node_name=names,
    labels=labels,
    requests=resources,
    priority=st.sampled_from([0, 1]),
    deletion_time=st.sampled_from([None, 1.0]),
)
events = st.one_of(
    st.tuples(st.just("put node"), nodes),
    st.tuples(st.just("remove node"), nodes),
    st.tuples(st.sampled_from(["put pod", "assume pod", "remove pod"]), pods),
    st.tuples(st.just("read"), st.none()),  # fills the columns that later events must keep true
)
edits = st.one_of(
    st.tuples(st.just("put node"), nodes),
    st.tuples(st.sampled_from(["put pod", "remove pod"]), pods),
    st.tuples(st.sampled_from(["read", "nest"]), st.none()),
)


def observe(view):
    columns = {"taints": view.nodes.untolerated_taints((), hard=True)}
    columns["image"] = view.nodes.image_size("image")
    for name in RESOURCES:
        columns["allocatable", name] = view.nodes.allocatable(name)
        columns["requested", name] = view.nodes.requested(name)
        columns["evictable", name] = view.nodes.evictable(name, 1)
    columns |= {query: view.nodes.count_pods(query) for query in QUERIES}
    columns |= {selector: view.nodes.matching(selector) for selector in SELECTORS}
    columns["tally"] = view.nodes.tally(APPS, "x")
    return {
        "rows": {
            node.name: {"node": node, **{key: column[row] for key, column in columns.items()}}
            for row, node in enumerate(view.nodes)
        },
        "pods": {name: set(view.pods_on(name)) for name in NAMES},
        "free": {name: view.free(name, "cpu") for name in NAMES},
        "apps": {key: dict(view.tally(APPS, key)) for key in view.keys(APPS, "*")},
        "total": view.total(APPS, "x"),
    }


def expected(all_nodes, all_pods, held=()):
    """The same answers by plain loops, with none of the cache's code."""

    def on(name):
        return [pod for pod in all_pods.values() if pod.node_name == name]

    def total(some_pods, name):
        return sum(1 if name == "pods" else pod.requests.get(name, 0) for pod in some_pods)

    def row(node):
        here = on(node.name)
        cells = {"node": node, "taints": len(node.taints), "image": node.images.get("image", 0)}
        for name in RESOURCES:
            lowly = [pod for pod in here if pod.priority < 1 and pod.uid not in held]
            cells["allocatable", name] = min(node.allocatable.get(name, 0), MAX_AMOUNT)
            cells["requested", name] = min(total(here, name), MAX_AMOUNT)
            cells["evictable", name] = min(total(lowly, name), MAX_AMOUNT)
        cells |= {query: sum(map(query.matches, here)) for query in QUERIES}
        cells |= {selector: selector.matches(node.name, node.labels) for selector in SELECTORS}
        return cells | {"tally": sum(2 for pod in here if pod.labels.get("app") == "x")}

    apps = {}
    for pod in all_pods.values():
        if "app" in pod.labels:
            apps.setdefault(pod.labels["app"], Counter())[pod.node_name] += 2
    offered = {name: node.allocatable.get("cpu", 0) for name, node in all_nodes.items()}
    return {
        "rows": {name: row(node) for name, node in all_nodes.items()},
        "pods": {name: set(on(name)) for name in NAMES},
        "free": {name: offered.get(name, 0) - total(on(name), "cpu") for name in NAMES},
        "apps": apps,
        "total": sum(apps.get("x", {}).values()),
    }


def replay(history, on_read=None):
    cache, all_nodes, all_pods = Cache([APPS]), {}, {}
    for event, obj in history:
        if event == "put node":
            cache.put_node(obj)
            all_nodes[obj.name] = obj
        elif event == "remove node":
            cache.remove_node(obj.name)
            all_nodes.pop(obj.name, None)
        elif event == "remove pod":
            cache.remove_pod(obj.uid)
            all_pods.pop(obj.uid, None)
        elif event == "read" and on_read:
            on_read(cache)
        elif event == "read":
            assert observe(cache) == expected(all_nodes, all_pods)
        else:
            if event == "put pod":
                cache.put_pod(obj)
            else:
                cache.assume(obj.replace(node_name=""), obj.node_name)
            all_pods[obj.uid] = obj
    return cache, all_nodes, all_pods


@settings(max_examples=200)
@given(st.lists(events, min_size=10, max_size=40), st.sampled_from([2, 512]))
def test_after_any_events_the_cache_equals_one_rebuilt_from_scratch(history, columns_kept):
    with mock.patch.object(lru, "COLUMNS_KEPT", columns_kept):
        cache, all_nodes, all_pods = replay(history)
        final = [("put pod", pod) for pod in all_pods.values()]
        rebuilt, _, _ = replay(final + [("put node", node) for node in all_nodes.values()])
        assert observe(cache) == observe(rebuilt) == expected(all_nodes, all_pods)


@settings(max_examples=100)
@given(st.lists(events, min_size=10, max_size=25), st.lists(edits, min_size=5, max_size=20))
def test_nested_overlays_show_their_changes_and_hide_them_from_below(history, changes):
    # With few nodes, a column would always be computed whole.
    bystanders = [("put node", Node(name=f"idle-{number}")) for number in range(50)]
    cache, all_nodes, all_pods = replay(bystanders + history)
    below = [(cache, expected(all_nodes, all_pods))]
    view = cache.overlay()
    for edit, obj in changes:
        if edit == "put node" and obj.name in all_nodes:
            view.replace_node(obj)
            all_nodes[obj.name] = obj
        elif edit == "put pod":
            view.add_pod(obj, obj.node_name)
            all_pods[obj.uid] = obj
        elif edit == "remove pod":
            view.remove_pod(obj)
            all_pods.pop(obj.uid, None)
        elif edit == "read":
            assert observe(view) == expected(all_nodes, all_pods)
            for each_view in (view, cache):
                kept = each_view.nodes.incremental("free", lambda nodes: nodes.free("cpu"))
                assert kept.tolist() == each_view.nodes.free("cpu").tolist()
        elif edit == "nest":
            below.append((view, expected(all_nodes, all_pods)))
            view = view.overlay()
    for each_view, answers in [*below, (view, expected(all_nodes, all_pods))]:
        assert observe(each_view) == answers


@given(st.lists(events, min_size=10, max_size=25), st.lists(pods, max_size=6), st.integers(0, 1))
def test_nominated_pods_count_like_placed_ones_from_their_priority_down(
    history, nominees, priority
):
    cache, all_nodes, all_pods = replay(history)
    current = {}
    for nominee in (each.replace(uid=f"nominated {each.uid}") for each in nominees):
        cache.holds.nominate(current.get(nominee.uid), nominee)
        current[nominee.uid] = nominee
    counted = {uid: each for uid, each in current.items() if each.priority >= priority}
    nominated = cache.holds.nominated.at_or_above(rank_of(Pod(name="", priority=priority)))
    view = cache.overlay().plus(nominated)
    answers = expected(all_nodes, all_pods | counted, held=counted)
    assert observe(view) == observe(view.overlay()) == answers
    assert observe(cache.unheld) == expected(all_nodes, all_pods)
    assert observe(cache)["free"] == expected(all_nodes, all_pods | current)["free"]


@given(st.lists(events, min_size=20, max_size=40))
def test_an_incremental_column_equals_a_fresh_one(history):
    sizes = []

    def free_cpu(nodes):
        sizes.append(len(nodes))
        return nodes.free("cpu")

    def check(cache):
        assert cache.nodes.incremental("key", free_cpu).tolist() == cache.nodes.free("cpu").tolist()

    bystanders = [("put node", Node(name=f"idle-{number}")) for number in range(50)]
    one_change = [("read", None), ("put pod", Pod(name="p", node_name="idle-0")), ("read", None)]
    replay(bystanders + history + one_change, check)
    assert sizes[-1] == 1
