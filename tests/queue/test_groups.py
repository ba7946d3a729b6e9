"""Serving the queue by group."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.errors import BerthError
from scheduler.queue.entry import Entry
from scheduler.queue.groups import GroupedHeap
from scheduler.sdk import Plugin, Pod, hook
from scheduler.sdk.testing import Cluster, node, pod

PATHS = ["a", "b", "ca", "cb", "cca", "ccb", "da"]


class Letters:
    """A group's parent is its name less the last letter."""

    def __init__(self):
        self.ranks = {}

    def group_of(self, pod):
        return pod.namespace

    def parent_of(self, group):
        return group[:-1] or None

    def rank(self, group, pod):
        return (self.ranks.get(group, 0),)


def best(entries, ranks, depth=1):
    groups = {}
    for entry, key in entries:
        groups.setdefault(entry.pod.namespace[:depth], []).append((entry, key))
    if len(groups) == 1 and all(len(entry.pod.namespace) < depth for entry, _ in entries):
        return min(entries, key=lambda each: each[1])
    heads = {name: best(own, ranks, depth + 1) for name, own in groups.items()}
    return heads[min(heads, key=lambda name: (ranks.get(name, 0), heads[name][1]))]


STEPS = st.tuples(
    st.sampled_from(["push", "pop", "rank"]), st.sampled_from(PATHS), st.integers(0, 3)
)


@given(st.lists(STEPS, max_size=40))
def test_the_first_is_what_a_walk_down_the_whole_tree_finds(steps):
    heap, entries = GroupedHeap(letters := Letters()), []
    for turn, (action, path, number) in enumerate(steps):
        member = Pod(name="p", namespace=path)
        if action == "push":
            entries.append((Entry(member, 0), (number, turn)))
            heap.push(*entries[-1])
        elif action == "rank":
            letters.ranks[path[: number + 1]] = turn % 3
            heap.touch(member)
        elif entries:
            heap.discard(entries.pop(number % len(entries))[0])
        if number:
            assert heap.first() == (best(entries, letters.ranks) if entries else None)


class ByNamespace(Plugin):
    @hook
    def queue_group(self, pod):
        return pod.namespace

    @hook
    def queue_parent(self, group):
        return None

    @hook
    def queue_rank(self, group, pod):
        return (0,)


@pytest.mark.parametrize("name", ["queue_group", "queue_parent", "queue_rank"])
@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: ([],)], ids=["raises", "is odd"])
def test_a_faulty_hook_is_logged_and_stops_no_pod(name, fault, caplog):
    faulty = type("Faulty", (ByNamespace,), {name: fault})
    with Cluster(node("n"), pod("p"), pod("q", namespace="b"), plugins=[faulty]) as cluster:
        assert cluster.node_of("p") == cluster.node_of("q", "b") == "n"
    assert 'plugin "Faulty"' in caplog.text


def test_two_plugins_cannot_group_the_queue():
    cluster = Cluster(plugins=[ByNamespace, "ElasticQuota"])
    with pytest.raises(BerthError, match="each group the queue"), cluster:
        pass
