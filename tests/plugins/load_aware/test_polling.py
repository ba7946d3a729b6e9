"""Polling, with `metrics.k8s.io` as the source."""

import asyncio
import json
import logging
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.plugins.load_aware import monitor
from scheduler.plugins.load_aware.plugin import STALE
from scheduler.plugins.load_aware.sources import decoding
from scheduler.sdk import ApiError, parse_resources
from scheduler.sdk.testing import pod
from tests.plugins.load_aware.loads import (
    CPU_EXCEEDED,
    EXPIRED,
    Polling,
    big,
    node_metrics,
    p,
    placed,
    pod_metrics,
    running,
)
from tests.support.harness import reasons
from tests.support.waiting import eventually


async def test_a_pod_adds_what_the_report_does_not_show_of_it():
    now = int(time.time())
    times = {"settled": now - 60, "new": now - 10, "unlisted": now - 60, "namesake": now + 1}
    pods = [placed(p(name), at=at) for name, at in {**times, "old-unlisted": now - 900}.items()]
    async with Polling(big(), *pods) as harness:
        harness.nodes = [node_metrics("a", 5000, now), node_metrics("unknown", 1, now)]
        harness.pods = [pod_metrics(n, 300, 200, at=now) for n in ("settled", "new", "namesake")]
        await harness.poll()
        load = harness.load.one_node("a")
        assert load["measured"] == {"cpu": 5000, "memory": 2**20}
        assert load["estimated"]["cpu"] == 1200 + 1700 + 1700
        assert load["estimatedPods"] == ["default/new", "default/unlisted", "default/namesake"]
        assert await harness.load.all_nodes() == {
            "a": {**load, "ageSeconds": pytest.approx(0, abs=60)}
        }


@pytest.mark.parametrize(("with_system", "expected"), [(False, {}), (True, {"a": CPU_EXCEEDED})])
async def test_what_no_pod_uses_is_the_systems(with_system, expected):
    now = time.time()
    pods = placed(p("prod"), at=now - 99), placed(pod("best-effort"), at=now - 99)
    args = {"prodUsageThresholds": {"cpu": 40}, "prodUsageIncludeSys": with_system}
    async with Polling(big(), *pods, **args) as harness:
        harness.nodes = [node_metrics("a", 15000, now)]
        harness.pods = [pod_metrics("prod", 5900, at=now), pod_metrics("best-effort", 7100, at=now)]
        await harness.poll()
        assert reasons(await harness.decide(p())) == expected


async def test_the_first_pods_wait_for_the_first_report():
    async def slowly(*request):
        await answered.wait()
        return harness.answer(*request)

    harness, answered = Polling(big("a"), big("b"), p()), asyncio.Event()
    harness.nodes = [node_metrics(name, 19000, time.time()) for name in "ab"]
    harness.on_request = slowly
    async with running(harness.scheduler.run_background()), harness:
        assert not harness.bound
        answered.set()
        await eventually(lambda: harness.reports, "the attempt")
        assert f"2 {CPU_EXCEEDED}" in harness.reports["p"].message


async def test_but_not_for_long(monkeypatch):
    monkeypatch.setattr(monitor, "FIRST_READ_WAIT", 0.01)
    harness = Polling(big(), p())
    harness.on_request = lambda *_: asyncio.Event().wait()
    async with running(harness.scheduler.run_background()), harness:
        await eventually(lambda: harness.bound, "the bind")


async def test_a_report_wakes_the_pods_that_it_makes_room_for():
    async with Polling(big("a"), big("b")) as harness:
        harness.nodes = [node_metrics(name, 15000, time.time()) for name in "ab"]
        await harness.poll()
        harness.put(
            p(), p("large", cpu=12), p("picky", nodeSelector={"kubernetes.io/hostname": "b"})
        )
        await harness.settle()
        await harness.skip(11)
        harness.nodes[0] = node_metrics("a", 9000, time.time())
        await harness.poll()
        assert harness.bound == {"p": "a"}
        assert harness.attempts("large") == harness.attempts("picky") == 1


async def test_a_node_that_joins_between_reports_is_held_to_its_estimates():
    async with Polling(big("a")) as harness:
        harness.nodes = [node_metrics("a", 15000, time.time())]
        await harness.poll()
        harness.put(big("new"), *(p(f"p{number}") for number in range(10)))
        await harness.settle()
        assert list(harness.bound.values()) == ["new"] * 7


async def test_a_node_that_goes_takes_its_report_along_and_one_left_out_expires():
    async with Polling(big("a"), big("b")) as harness:
        harness.nodes = [node_metrics(name, 15000, time.time()) for name in "ab"]
        await harness.poll()
        harness.delete(big("a"))
        harness.put(big("a"))
        harness.nodes = [{"metadata": {"name": "b"}, "timestamp": None, "usage": None}]
        await harness.poll()
        assert reasons(await harness.decide(p())) == {"b": CPU_EXCEEDED}
        await harness.skip(180)
        harness.nodes = [node_metrics("a", 0, 2**33)]
        await harness.poll()
        assert reasons(await harness.decide(p())) == {"b": EXPIRED}


async def test_a_list_that_is_short_is_logged_once_and_again_if_it_loses_a_node(caplog):
    async def poll(names):
        caplog.clear()
        harness.nodes = [node_metrics(name, 0, time.time()) for name in names]
        await harness.poll()
        return [each.message.partition("no series for ")[2] for each in caplog.records]

    async with Polling(*map(big, "abcd")) as harness:
        assert await poll("abcd") == []
        assert await poll("abc") == ["1 of 4 nodes, such as d"]
        assert await poll("abc") == []
        harness.put(big("new"))
        await harness.settle()
        assert await poll("abc") == []
        assert await poll("bc") == ["3 of 5 nodes, such as a"]


async def test_a_read_has_a_deadline():
    async with Polling(big(), pollTimeoutSeconds=1) as harness:
        harness.on_request = lambda *_: asyncio.Event().wait()
        await harness.poll()
        assert (
            harness.load.source_state()["error"] == "no full answer within pollTimeoutSeconds (1)"
        )


def refuse(*_):
    raise ApiError("GET got 503", 503)


FAILURES = {
    "is metrics-server running?": refuse,
    "not in the expected form": lambda *_: b"<html>",
}


@pytest.mark.parametrize(("why", "answer"), FAILURES.items(), ids=FAILURES)
async def test_a_failure_is_told_once_and_the_last_report_stands(why, answer, caplog):
    caplog.set_level(logging.INFO, "scheduler.plugins.load_aware")
    async with Polling(big(), enableScheduleWhenNodeMetricsExpired=True) as harness:
        harness.nodes = [node_metrics("a", 15000, time.time())]
        await harness.poll()
        harness.on_request = answer
        await harness.poll()
        harness.put(p())
        decision = await harness.decide(p("q"))
        assert reasons(decision) == {"a": CPU_EXCEEDED}
        assert why in decision.cycle.results[STALE]
        await harness.skip(180)
        await harness.poll()
        assert harness.bound == {"p": "a"}
        assert harness.metric("berth_load_read_errors_total") == 2
        assert harness.metric("berth_load_stale_nodes") == 1
        harness.on_request, harness.nodes = harness.answer, [node_metrics("a", 0, 2**33)]
        await harness.poll()
        assert harness.load.one_node("a")["ageSeconds"] >= 0
    stale, outage, fresh = (each.message for each in caplog.records if "load_aware" in each.name)
    assert why in stale
    assert "has an outage" in outage
    assert "fresh again" in fresh


TEXT = st.sampled_from(['},{"metadata":', '"items":[{"a"', "\\", "]}", "x"])


@given(st.lists(TEXT, max_size=8), TEXT, st.sampled_from([None, 2]), st.integers(1, 120))
def test_slices_hold_every_item_once(texts, note, indent, size):
    items = [{"metadata": {"name": text}, "containers": [{"a": 1}, {"a": text}]} for text in texts]
    reply = json.dumps({"kind": note, "items": items, "last": note}, indent=indent).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_SLICE_BYTES", size)
        documents = [json.loads(each) for each in decoding.slices(reply, "items", b"]}")]
    assert [item for each in documents for item in each["items"]] == items
    assert documents[-1]["last"] == note
    assert size > 20 or len(documents) == max(len(items), 1)


@given(st.integers(0, 10**15), st.sampled_from(["n", "u", "m", "", "Ki", "Mi"]))
def test_the_short_way_to_read_a_quantity_agrees_with_the_long_one(number, unit):
    quantities = dict.fromkeys(("cpu", "memory"), f"{number}{unit}")
    assert decoding.parse_usage(quantities) == parse_resources(quantities)
