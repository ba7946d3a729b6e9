"""Any reply of an extender or a source of metrics gives values, or a failure that is reported."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scheduler.engine.framework.extenders import replies
from scheduler.plugins.load_aware.sources import prometheus_http
from scheduler.plugins.load_aware.sources.decoding import parse_amount
from tests.plugins.load_aware.loads import Polling, big, node_metrics, p, placed, pod_metrics
from tests.support.fuzzing import spoilt_json, with_deep_field

VICTIMS = {"a": {"Pods": [{"UID": "u"}], "NumPDBViolations": 1}}
FILTERED = {"Nodes": {"items": [{"metadata": {"name": "a"}}]}, "FailedNodes": {"b": "full"}}
REPLIES = [
    (replies.read_filter, replies.FilterReply, FILTERED),
    (replies.read_prioritize, list[replies.HostScore], [{"Host": "a", "Score": 1}]),
    (replies.read_preempt, replies.PreemptReply, {"NodeNameToMetaVictims": VICTIMS}),
    (replies.read_bind, replies.BindReply, {"Error": ""}),
]


@given(st.one_of(st.tuples(st.just(how), spoilt_json(sound)) for *how, sound in REPLIES))
@example((REPLIES[0][:2], with_deep_field(FILTERED)))
def test_an_extenders_reply_has_its_shape_or_is_refused(case):
    (read, shape), text = case
    with suppress(ValueError):
        assert isinstance(read(text.encode()), getattr(shape, "__origin__", shape))


NOW = time.time()
LISTED = {"items": [node_metrics("a", 1, NOW) | pod_metrics("p", 1, at=NOW) | {"metadata": {}}]}
LISTED["items"][0]["metadata"] = {"name": "a", "namespace": "default"}
SAMPLE = {"metric": {"instance": "a:1", "namespace": "default", "pod": "a"}, "value": [NOW, "1"]}
VECTOR = {"data": {"resultType": "vector", "result": [SAMPLE]}, "warnings": []}


async def node_after(reply, **args):
    async with Polling(big(), placed(p("a"), at=NOW - 900), **args) as harness:
        harness.on_request = lambda *_: reply.encode()
        await harness.poll()
        decision = await harness.decide(p())
        assert decision.node_name or decision.reasons_by_node()
        return harness.load.one_node("a")


@given(spoilt_json(LISTED))
@example(with_deep_field(LISTED))
def test_any_reply_of_the_metrics_api(reply):
    assert asyncio.run(node_after(reply))["measured"]["cpu"] >= 0


@given(spoilt_json(VECTOR))
@example(with_deep_field(VECTOR))
def test_any_reply_of_prometheus(reply):
    async def query(_):
        return bytearray(reply.encode())

    @asynccontextmanager
    async def connect(*_):
        yield query

    args = {"source": "Prometheus", "prometheus": {"url": "http://localhost"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prometheus_http, "connect", connect)
        assert asyncio.run(node_after(reply, **args))["measured"]["cpu"] >= 0


@pytest.mark.parametrize("text", ["\u0661Ki", "9" * 5000 + "Ki"], ids=len)
def test_the_quick_way_to_read_a_measurement_takes_no_more_than_the_usual_one(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_amount("memory", text)
