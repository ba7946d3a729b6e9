import json
import math

import pytest

from scheduler.engine.ports import FailureReport
from scheduler.model.decode import decode_pod
from scheduler.model.errors import ApiError
from scheduler.model.nomination import WAITS_ON, node_kept_for
from tests.support.proxy import Answer, Hold, LoseReply
from tests.support.waiting import eventually

POD = "/api/v1/namespaces/default/pods/web"
PATCH = "PATCH .*/status"


def failure(message="no room", nominated="", **annotations):
    return FailureReport("Unschedulable", message, nominated, annotations)


@pytest.fixture
def fresh(stored):
    return lambda: decode_pod(json.dumps(stored()).encode())


@pytest.fixture
def report(writer):
    async def write(pod, *reports):
        for each in reports:
            writer.report_failure(pod, each)
        await writer.flush(20)

    return write


async def test_a_report_sets_the_condition_and_keeps_the_others(cluster, report, new_pod, stored):
    pod, other = new_pod(), {"type": "Other", "status": "True"}
    cluster.api.patch(f"{POD}/status", {"status": {"conditions": [other]}})  # `pod` is now stale
    await report(pod, failure(nominated="node-a", why="full"))
    conditions = {each["type"]: each for each in stored()["status"]["conditions"]}
    assert conditions["PodScheduled"].pop("lastTransitionTime")
    if int(cluster.api.get("/version")["minor"]) >= 34:
        assert conditions["PodScheduled"].pop("observedGeneration") == 1
    assert conditions.keys() == {"Other", "PodScheduled"}
    assert conditions["PodScheduled"] == {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "no room",
        "lastProbeTime": None,
    }
    assert stored()["status"]["nominatedNodeName"] == "node-a"
    assert stored()["metadata"]["annotations"] == {"why": "full"}


async def test_only_what_changed_is_sent(cluster, proxy, report, new_pod, fresh):
    new_pod()
    since = "2020-01-01T00:00:00Z"
    condition = {"type": "PodScheduled", "status": "False", "lastTransitionTime": since}
    status = {"conditions": [condition], "nominatedNodeName": "node-a"}
    cluster.api.patch(f"{POD}/status", {"status": status})
    await report(fresh(), failure(nominated="node-a"))
    await report(fresh(), failure())
    first, second = (each.body["status"] for each in proxy.seen(PATCH))
    assert (first.keys(), second) == ({"conditions"}, {"nominatedNodeName": None})
    assert fresh().scheduled_condition.last_transition_time == since


async def test_nothing_is_sent_when_nothing_changed(proxy, report, new_pod, fresh):
    stale = new_pod()
    await report(stale, failure(why="full"))
    await report(stale, failure(why="full"))
    await report(fresh(), failure(why="full"))
    assert len(proxy.seen()) == 1


@pytest.mark.parametrize("lose_reply", [False, True])
async def test_a_stale_pod_that_shows_the_report_does_not_hide_a_change(
    proxy, writer, report, new_pod, fresh, lose_reply
):
    await report(new_pod(), failure("first"))
    stale = fresh()
    if lose_reply:
        proxy.inject(LoseReply(), PATCH)
    writer.report_failure(stale, failure("second"))
    await eventually(lambda: fresh().scheduled_condition.message == "second", "the second report")
    await report(stale, failure("first"))
    assert fresh().scheduled_condition.message == "first"


async def test_the_latest_report_wins_in_order(proxy, writer, new_pod, fresh):
    pod, hold = new_pod(), proxy.inject(Hold(), PATCH)
    writer.report_failure(pod, failure("1"))
    await eventually(lambda: proxy.seen(PATCH), "the first patch")
    for message in "234":
        writer.report_failure(pod, failure(message))
    hold.release()
    await writer.flush(20)
    sent = [each.body["status"]["conditions"][0]["message"] for each in proxy.seen(PATCH)]
    assert (sent, fresh().scheduled_condition.message) == (["1", "4"], "4")


async def test_a_late_patch_leaves_a_bound_pod_alone(cluster, proxy, writer, new_pod, fresh):
    hold = proxy.inject(Hold(), PATCH)
    writer.report_failure(new_pod(), failure())
    await eventually(lambda: proxy.seen(PATCH), "the patch")
    binding = {"metadata": {"name": "web"}, "target": {"name": "node-a"}}
    cluster.api.request("POST", f"{POD}/binding", binding)
    hold.release()
    await writer.flush(20)
    assert fresh().scheduled_condition.status == "True"


async def test_a_bind_drops_the_report_even_if_it_fails(proxy, writer, new_pod, fresh):
    pod = new_pod()
    proxy.inject(Answer(403), "/binding")
    writer.report_failure(pod, failure())
    with pytest.raises(ApiError, match="403"):
        await writer.bind(pod, "node-a", {})
    await writer.flush(20)
    assert fresh().scheduled_condition is None


async def test_a_deleted_pod_and_its_namesake_are_left_alone(
    cluster, report, new_pod, fresh, warnings
):
    first = new_pod()
    cluster.api.delete(POD)
    second = new_pod()
    await report(first, failure())
    assert fresh().scheduled_condition is None
    cluster.api.delete(POD)
    await report(second, failure())
    assert warnings() == []


async def test_a_report_outlasts_an_outage(proxy, writer, new_pod, fresh, warnings):
    proxy.go_down()
    writer.report_failure(new_pod(), failure())
    await eventually(warnings, "the outage to be noticed")
    proxy.inject(Answer(500))
    proxy.inject(Answer(403, "the roles are not loaded yet"))
    proxy.come_up()
    await writer.flush(20)
    assert (fresh().scheduled_condition.message, len(warnings())) == ("no room", 1)


async def test_a_refusal_is_logged_once_and_not_retried(proxy, report, new_pod, warnings):
    proxy.inject(Answer(403, "denied"), times=math.inf)
    await report(new_pod("a"), failure())
    await report(new_pod("b"), failure())
    assert (len(proxy.seen()), len(warnings())) == (2, 1)


async def test_a_bad_annotation_or_character_does_not_cost_the_condition(report, new_pod, fresh):
    await report(new_pod(), failure("odd \ud800", **{"a b": "c"}))
    assert (fresh().scheduled_condition.message, dict(fresh().annotations)) == ("odd ?", {})


@pytest.fixture
def report_wait(writer):
    async def write(pod, node_name, on_permit=""):
        writer.report_wait(pod, node_name, on_permit)
        await writer.flush(20)

    return write


async def test_a_wait_is_told_and_taken_back_without_touching_conditions(
    report, report_wait, new_pod, fresh, stored
):
    stale = new_pod()
    await report(stale, failure())
    conditions = stored()["status"]["conditions"]
    for node_name, annotations in ("node-a", {WAITS_ON: "node-a"}), ("", {}):
        await report_wait(stale, node_name)
        assert (fresh().nominated_node, fresh().annotations) == (node_name, annotations)
        assert stored()["status"]["conditions"] == conditions


@pytest.mark.parametrize("kept", ["", "node-a"], ids=["alone", "after a preemption"])
async def test_a_wait_on_permit_has_a_condition_while_it_lasts(
    kept, report, report_wait, new_pod, fresh
):
    stale = new_pod()
    await report(stale, failure(nominated=kept))
    await report_wait(stale, "node-a", "for Gate")
    condition = fresh().scheduled_condition
    assert (condition.reason, condition.message) == ("WaitingOnPermit", "for Gate")
    await report_wait(stale, "node-a")
    assert (fresh().scheduled_condition, fresh().nominated_node) == (None, "node-a")
    assert node_kept_for(fresh()) == kept


async def test_a_preemption_on_the_node_of_an_earlier_wait_keeps_room(
    report, report_wait, new_pod, fresh
):
    stale = new_pod()
    await report_wait(stale, "node-a")
    assert node_kept_for(fresh()) == ""
    await report(stale, failure(nominated="node-a"))
    assert node_kept_for(fresh()) == "node-a"


async def test_a_wait_on_the_nominated_node_costs_no_write(
    proxy, report, report_wait, new_pod, fresh
):
    await report(new_pod(), failure(nominated="node-a"))
    await report_wait(fresh(), "node-a")
    assert len(proxy.seen()) == 1


async def test_a_late_nomination_leaves_a_bound_pod_alone(proxy, writer, new_pod, stored):
    pod, hold = new_pod(), proxy.inject(Hold(), PATCH)
    writer.report_wait(pod, "node-a")
    await eventually(lambda: proxy.seen(PATCH), "the patch")
    await writer.bind(pod, "node-a", {})
    as_bound = stored()
    hold.release()
    await writer.flush(20)
    assert stored() == as_bound
