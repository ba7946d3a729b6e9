"""Any selection of held pods equals the plain list of those that it should have."""

from hypothesis import given
from hypothesis import strategies as st

from scheduler.cache.cache import Cache
from scheduler.cache.placed_pods import REQUESTED
from scheduler.sdk import Node, Pod

RANKS = st.integers(0, 12) | st.sampled_from([2**47, 2**47 + 1, 2**79])
STEPS = st.tuples(
    st.integers(0, 9), st.none() | RANKS, RANKS, st.sets(st.integers(0, 9), max_size=2)
)


@given(st.lists(STEPS, min_size=10, max_size=30))
def test_a_selection_has_the_pods_from_its_rank_up_less_the_exceptions(steps):
    cache, rank_of = Cache(), {}
    cache.put_node(Node(name="a"))
    ranked = cache.holds.planned
    for number, rank, lowest, excepted in steps:
        if rank is None:
            ranked.remove(str(number))
            rank_of.pop(number, None)
        else:
            pod = Pod(name="p", uid=str(number), node_name="a", requests={"cpu": 2**number})
            ranked.put(pod, {}, rank)
            rank_of[number] = rank
        but = {rank_of[each] for each in excepted if each in rank_of}
        wanted = sum(2**n for n, each in rank_of.items() if each >= lowest and each not in but)
        found = ranked.at_or_above(lowest, but)
        assert (found and found.counts(REQUESTED).column("cpu").item()) == (wanted or None)
