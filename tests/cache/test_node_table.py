from scheduler.cache.cache import Cache
from scheduler.sdk import Node
from tests.support.work import calls_made


def filled(count):
    cache = Cache()
    for number in range(count):
        cache.put_node(Node(name=f"n{number}", labels={"host": str(number)}))
    return cache


def test_new_label_keys_cost_no_call_for_each_node():
    def cost(count):
        nodes = filled(count).nodes
        nodes.label("warm")
        return calls_made(lambda: [nodes.label(key) for key in ("host", "a", "b")])

    assert cost(200) == cost(20)


def test_keys_that_no_node_has_share_one_column_until_a_node_has_them():
    cache = filled(2)
    assert cache.nodes.label("a").codes.base is cache.nodes.label("b").codes.base
    overlay = cache.overlay()
    overlay.replace_node(Node(name="n1", labels={"a": "x"}))
    assert overlay.nodes.label("a").present.tolist() == [False, True]
    cache.put_node(Node(name="n0", labels={"b": "x"}))
    assert [cache.nodes.label(key).present.tolist() for key in "ab"] == [[0, 0], [1, 0]]
