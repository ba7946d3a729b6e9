import asyncio
import math
from contextlib import nullcontext

import pytest

from scheduler.engine.ports import FailureReport
from scheduler.kube.writers import binder
from scheduler.model.errors import ApiError
from scheduler.plugins.reservation.plugin import _VANISHED
from tests.support.proxy import Answer, Hold, LoseReply, LoseRequest
from tests.support.waiting import eventually

POD = "/api/v1/namespaces/default/pods/web"
BIND = "POST .*/binding"
CONFLICT = 'Operation cannot be fulfilled on pods/binding "web": '


async def test_a_bind_is_one_request_and_carries_annotations(writer, proxy, new_pod, stored):
    await writer.bind(new_pod(), "node-a", {"scheduler.berth/score": "97"})
    assert stored()["spec"]["nodeName"] == "node-a"
    assert stored()["metadata"]["annotations"] == {"scheduler.berth/score": "97"}
    assert len(proxy.seen()) == 1


@pytest.mark.parametrize(
    ("annotations", "kept"),
    [
        pytest.param({"b": "é" * 31_071}, True, id="up to the last byte is kept"),
        pytest.param({"bb": "é" * 31_071}, False, id="one byte more is refused"),
        pytest.param({"Example.com/A_b": ""}, True, id="a key may have capitals"),
        pytest.param({"a b": ""}, False, id="a key with a space is refused"),
        pytest.param({"a/b/c": ""}, False, id="a key with two slashes is refused"),
        pytest.param({"k" * 64: ""}, False, id="a long key is refused"),
        pytest.param({"b": "\ud800"}, False, id="broken Unicode is refused"),
    ],
)
async def test_annotations_never_spoil_the_pod(cluster, writer, new_pod, annotations, kept):
    pod = new_pod(annotations={"a": "x" * 200_000})
    with nullcontext() if kept else pytest.raises(ApiError, match=r"was not bound: .*annotation"):
        await writer.bind(pod, "node-a", annotations)
    updated = cluster.api.patch(POD, {"metadata": {"labels": {"still": "valid"}}})
    assert updated["spec"].get("nodeName") == ("node-a" if kept else None)
    assert len(updated["metadata"]["annotations"]) == 1 + kept


async def test_a_pod_that_is_bound_already_is_a_success_only_on_our_node(writer, new_pod):
    pod = new_pod(nodeName="node-a")
    await writer.bind(pod, "node-a", {})
    with pytest.raises(ApiError, match="already assigned to node node-a"):
        await writer.bind(pod, "node-b", {})


async def test_neither_a_deleted_pod_nor_its_namesake_is_bound(cluster, writer, new_pod, stored):
    pod = new_pod()
    cluster.api.delete(POD)
    with pytest.raises(ApiError, match="not found"):
        await writer.bind(pod, "node-a", {})
    new_pod()
    with pytest.raises(ApiError, match="was deleted"):
        await writer.bind(pod, "node-a", {})
    assert "nodeName" not in stored()["spec"]


async def test_a_pod_that_goes_while_its_bind_is_unanswered_is_reported_as_reservation_expects(
    cluster, writer, proxy, new_pod
):
    proxy.inject(LoseReply(), BIND)
    read = proxy.inject(Hold(), "GET .*/pods/web")
    bind = asyncio.create_task(writer.bind(new_pod(), "node-a", {}))
    await eventually(lambda: proxy.seen("GET .*/pods/web"), "the outcome to be looked for")
    cluster.api.request("DELETE", f"{POD}?gracePeriodSeconds=0")
    read.release()
    with pytest.raises(ApiError, match=_VANISHED):
        await bind


async def test_a_conflict_that_leaves_the_pod_unbound_raises(writer, new_pod):
    with pytest.raises(ApiError, match="schedulingGates"):
        await writer.bind(new_pod(schedulingGates=[{"name": "wait"}]), "node-a", {})


@pytest.mark.parametrize(
    ("status", "message", "reads"),
    [
        (403, "the webhook said no", 0),
        (500, "the webhook said no", 1),
        (500, "failed calling webhook: rpc error: no agent", 1),
    ],
)
async def test_a_refusal_raises(writer, proxy, new_pod, status, message, reads):
    proxy.inject(Answer(status, message), BIND)
    with pytest.raises(ApiError, match=message):
        await writer.bind(new_pod(), "node-a", {})
    assert (len(proxy.seen(BIND)), len(proxy.seen("GET"))) == (1, reads)


@pytest.mark.parametrize(
    ("fault", "sends"),
    [
        pytest.param(LoseReply(), 1, id="a lost reply is found to have landed"),
        pytest.param(LoseRequest(), 2, id="a lost request is sent again"),
        pytest.param(Answer(504), 2, id="so is one that a gateway gave up on"),
        pytest.param(Answer(500, "etcdserver: request timed out"), 2, id="or that etcd did"),
        pytest.param(Answer(409, CONFLICT + "etcdserver: request timed out"), 2, id="as a 409 too"),
        pytest.param(Answer(409, CONFLICT + "context deadline exceeded"), 2, id="or its client"),
    ],
)
async def test_an_open_outcome_is_settled(writer, proxy, new_pod, stored, fault, sends):
    proxy.inject(fault, BIND)
    proxy.inject(Answer(500), "GET", times=2)
    await writer.bind(new_pod(), "node-a", {})
    assert (stored()["spec"]["nodeName"], len(proxy.seen(BIND))) == ("node-a", sends)


async def test_a_refusal_is_not_final_while_an_earlier_try_may_land(writer, proxy, new_pod, stored):
    """With a shorter FIRST_TIMEOUT, the first try might end before it reaches the proxy."""
    first = proxy.inject(Hold(), BIND)
    proxy.inject(Answer(403), BIND, times=math.inf)
    binding = asyncio.create_task(writer.bind(new_pod(), "node-a", {}))
    await eventually(lambda: len(proxy.seen(BIND)) >= 3, "two refusals")
    first.release()
    await binding
    assert stored()["spec"]["nodeName"] == "node-a"


async def test_a_refusal_is_final_once_no_earlier_try_can_land(writer, proxy, new_pod, monkeypatch):
    monkeypatch.setattr(binder, "LANDING_TIME", 0.5)
    proxy.inject(LoseRequest(), BIND)
    proxy.inject(Answer(403, "denied"), BIND, times=math.inf)
    with pytest.raises(ApiError, match="denied"):
        await writer.bind(new_pod(), "node-a", {})


async def test_a_pod_that_would_outgrow_etcd_is_given_up_at_once(writer, proxy, new_pod, warnings):
    pod = new_pod(containers=[{"name": "main", "image": "pause", "args": ["x" * 1_400_000]}])
    annotations = {"record": "x" * 250_000}
    with pytest.raises(ApiError, match="etcdserver: request is too large") as caught:
        await writer.bind(pod, "node-a", annotations)
    writer.report_failure(pod, FailureReport("SchedulerError", "too large", "", annotations))
    await writer.flush(20)
    assert (caught.value.status, len(proxy.seen(BIND)), len(proxy.seen("PATCH"))) == (409, 1, 1)
    assert "the condition of pod default/web was not written" in warnings()[0]
