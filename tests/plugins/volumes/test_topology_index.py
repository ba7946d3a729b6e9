import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scheduler.cache.cache import Cache
from scheduler.plugins.volumes.topology_index import TopologyIndex
from scheduler.sdk import LabelSelector, Node, Requirement

keys = st.sampled_from(["hostname", "zone"])
values = st.sampled_from("123")
requirements = st.one_of(
    st.builds(Requirement, keys, st.sampled_from(["In", "In", "NotIn"]), st.tuples(values, values)),
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
)
selectors = st.lists(requirements, max_size=2).map(
    lambda tests: LabelSelector(match_expressions=tuple(tests))
)


@given(
    st.lists(st.dictionaries(keys, values), min_size=3, max_size=6),
    st.lists(st.lists(selectors, max_size=3).map(tuple), max_size=8),
    st.lists(st.sets(st.integers(0, 7)), min_size=3, max_size=4),
)
def test_it_chooses_as_a_walk_over_every_node_and_thing_would(node_labels, reaches, refusals):
    cache = Cache()
    for number, labels in enumerate(node_labels):
        cache.put_node(Node(name=str(number), labels=labels))
    index, used = TopologyIndex(reaches), []
    for refused in refusals:
        eligible = np.array([thing not in refused for thing in range(len(reaches))], dtype=bool)
        found = index.first(cache.nodes, eligible, used)
        for row, labels in enumerate(node_labels):
            candidates = [
                thing
                for thing, reach in enumerate(reaches)
                if eligible[thing]
                and any(selector.matches(labels) for selector in reach)
                and thing not in [earlier[row] for earlier in used]
            ]
            assert found[row] == min(candidates, default=index.not_found)
        used.append(found)
