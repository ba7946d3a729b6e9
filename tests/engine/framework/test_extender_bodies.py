"""Requests and replies by themselves. tests/parity checks replies against kube-scheduler."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.engine.framework.extenders import go_json, replies, requests
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import NODES, Node
from tests.support.harness import decode
from tests.support.work import growth


def objects(**values):
    """JSON text whose keys may be missing, repeated, escaped or in another case."""

    def pairs(key):
        spellings = [key] * 6 + [key.lower(), key.upper(), f"\\u{ord(key[0]):04x}{key[1:]}"]
        value = st.one_of(values[key], values[key], st.just("null"))
        return st.builds('"{}":{}'.format, st.sampled_from(spellings), value)

    return st.lists(st.one_of(*map(pairs, values)), max_size=3).map(",".join).map("{{{}}}".format)


def arrays(items):
    return st.lists(items, max_size=2).map(",".join).map("[{}]".format)


TEXTS = st.sampled_from(['"a"', '"b"', '""', '"\\ud800"'])
REASONS = objects(a=TEXTS, b=TEXTS)
NODE_LISTS = objects(items=arrays(objects(metadata=objects(name=TEXTS))))
FILTERED = objects(Nodes=NODE_LISTS, NodeNames=arrays(TEXTS), FailedNodes=REASONS, Error=TEXTS)
SCORED = arrays(objects(Host=TEXTS, Score=st.sampled_from(["1", "-0", "1.0", str(2**63)])))


@given(FILTERED.map(str.encode))
def test_the_strict_decoders_read_a_filter_reply_as_go_does(body):
    expected = go_json.decode(body, replies.FilterReply)
    assert replies.read_filter(body).for_the_record() == expected.for_the_record()


@given(SCORED.map(str.encode))
def test_the_strict_decoders_read_scores_as_go_does(body):
    def scores(read, *shape):
        try:
            return [(each.host, each.score) for each in read(body, *shape)]
        except ValueError:
            return None

    assert scores(replies.read_prioritize) == scores(go_json.decode, list[replies.HostScore])


def test_null_victims_read_as_empty_ones():
    body = b'{"nodeNameToMetaVictims":{"a":null,"b":{"pods":[null,{"uid":"u"}]}}}\n{}'
    by_node = replies.read_preempt(body).by_node
    assert (by_node["a"].pods, [each.uid for each in by_node["b"].pods]) == (None, ["", "u"])


def test_a_wrong_type_is_reported_with_its_key():
    with pytest.raises(ValueError, match="Expected a string at error"):
        replies.read_bind(b'{"error":{}}')


def whole(count):
    return [node(f"n{number}", annotations={"note": "<a>"}) for number in range(count)]


@pytest.mark.parametrize(
    ("read", "reply"),
    [
        (replies.read_filter, lambda n: {"NodeNames": ["a"] * n, "Error": None}),
        (replies.read_filter, lambda n: {"nodenames": ["a"] * n, "failedNodes": {}}),
        (replies.read_filter, lambda n: {"Nodes": {"metadata": {}, "items": whole(n)}}),
        (replies.read_prioritize, lambda n: [{"Host": "a", "Score": 1}] * n),
        (replies.read_prioritize, lambda n: [{"host": "a", "score": 1}] * n),
    ],
    ids=["names", "names, old keys", "whole nodes", "scores", "scores, old keys"],
)
def test_a_usual_reply_costs_no_call_for_each_node(read, reply):
    def prepare(count):
        body = json.dumps(reply(count)).replace("<", "\\u003c").encode()
        return lambda: read(body)

    assert growth(prepare, 100) < 2


def test_no_node_is_encoded_again_for_a_request():
    def prepare(count):
        pending, nodes = decode(pod("p")), [decode(each, NODES) for each in whole(count)]
        return lambda: requests.with_nodes(pending, nodes)

    assert growth(prepare, 100) < 2


def test_a_node_without_a_manifest_is_sent_with_its_metadata():
    body = requests.with_nodes(decode(pod("p")), [decode(node("a"), NODES), Node(name="b")])
    assert [each["metadata"]["name"] for each in json.loads(body)["Nodes"]["items"]] == ["a", "b"]
