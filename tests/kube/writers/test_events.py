import asyncio
import math
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from scheduler.engine.ports import Event, FailureReport
from scheduler.kube.writers import events
from scheduler.kube.writers.event_format import cut
from scheduler.model.decode import NODES, PODS
from scheduler.model.kind import Object
from scheduler.sandbox.manifests import namespace
from tests.support.kubectl import EVENTS, all_events
from tests.support.proxy import Answer, Hold, LoseReply
from tests.support.waiting import eventually


def pod(name="web", namespace="default"):
    return Object(name=name, namespace=namespace, uid=f"uid-{name[:9]}", resource_version="7")


def failed(note="no room", regarding=None, kind=PODS):
    return Event(
        "berth", kind, regarding or pod(), "Warning", "FailedScheduling", "Scheduling", note
    )


@pytest.fixture
def written(cluster):
    """The count of each stored Event, with its note."""
    return lambda: sorted(
        (each["note"], each.get("series", {}).get("count", 1)) for each in all_events(cluster)
    )


@pytest.fixture
def idle(writer):
    return lambda: eventually(lambda: writer.event_backlog == 0, "the backlog to empty")


@pytest.fixture
async def stuck_bind(writer, proxy, new_pod, background):
    hold = proxy.inject(Hold(), "/binding")
    background(writer.bind(new_pod(), "node-a", {}))
    await eventually(lambda: proxy.seen("/binding"), "the bind")
    return hold


async def test_an_event_has_kube_schedulers_fields(cluster, writer, idle):
    writer.record(
        Event("berth", PODS, pod(), "Normal", "Preempted", "Preempting", "%s", pod("vip"))
    )
    await idle()
    [event] = all_events(cluster)
    assert event.pop("metadata")["name"].startswith("web.")
    assert event.pop("eventTime")
    reference = {"apiVersion": "v1", "kind": "Pod", "namespace": "default"}
    assert {key: value for key, value in event.items() if value} == {
        "reportingController": "berth",
        "reportingInstance": f"berth-{socket.gethostname()}",
        "type": "Normal",
        "reason": "Preempted",
        "action": "Preempting",
        "note": "%s",
        "regarding": reference | {"name": "web", "uid": "uid-web", "resourceVersion": "7"},
        "related": reference | {"name": "vip", "uid": "uid-vip"},
    }


async def test_awkward_names_and_notes_are_accepted(writer, idle, written):
    writer.record(failed("long name", pod("a" * 253)))
    writer.record(failed("cut at a dot", pod("a." * 126 + "a")))
    writer.record(failed("cut at a dash", pod("aa" + "-" * 250 + "a")))
    writer.record(failed("not a DNS name", pod("system:Thing")))
    writer.record(failed("no namespace", pod(namespace=""), NODES))
    writer.record(failed("x" + "€" * 1000))
    writer.record(failed("\ud800"))
    writer.record(replace(failed("long reason"), reason="Ü" * 65))
    writer.record(replace(failed("long profile"), controller="a." * 126 + "a"))
    writer.record(replace(failed("profile cut at a dash"), controller="a" + "-" * 99 + "a"))
    await idle()
    assert (len(written()), writer.events_dropped) == (10, 0)
    assert ("x" + "€" * 339 + " ...", 1) in written()


@given(st.text(), st.integers(0, 1100))
def test_a_note_is_cut_only_if_it_must_be_and_between_characters(text, padding):
    note = "x" * padding + text * 20
    kept = cut(note, 1024)
    if len(note.encode()) <= 1024:
        assert kept == note
    else:
        assert 1021 <= len(kept.encode()) <= 1024
        assert note.startswith(kept.removesuffix(" ..."))


async def test_repeats_are_folded_and_a_new_note_is_a_new_event(writer, proxy, idle, written):
    for note in ["no room"] * 5 + ["no GPU"]:
        writer.record(failed(note))
        await idle()
    assert (written(), len(proxy.seen())) == ([("no GPU", 1), ("no room", 2)], 3)
    await writer.flush(20)
    assert written() == [("no GPU", 1), ("no room", 5)]


@pytest.mark.parametrize("period", ["SERIES_IDLE", "SERIES_REFRESH"])
async def test_a_count_is_written_in_time(client, background, written, monkeypatch, period):
    monkeypatch.setattr(events, period, 0)
    monkeypatch.setattr(events, "SWEEP_PERIOD", 1)
    recorder = events.EventWriter(client, must_yield=lambda: False)
    background(recorder.run())
    recorder.record(failed()), recorder.record(failed())
    await eventually(lambda: not recorder.backlog, "the series")
    recorder.record(failed())
    await eventually(lambda: sum(count for _, count in written()) == 3, "the third to be counted")


async def test_a_series_that_is_pushed_out_is_written_first(writer, idle, written, monkeypatch):
    monkeypatch.setattr(events, "MAX_SERIES", 1)
    for note in "aaaba":
        writer.record(failed(note))
        await idle()
    assert written() == [("a", 1), ("a", 3), ("b", 1)]


async def test_a_series_whose_event_expired_is_made_again(cluster, writer, idle, written):
    writer.record(failed())
    await idle()
    cluster.api.delete(EVENTS)
    writer.record(failed())
    await idle()
    assert written() == [("no room", 2)]


async def test_a_burst_waits_for_the_binds_and_loses_nothing(
    writer, proxy, stuck_bind, idle, written
):
    notes = [f"{number:03}" for number in range(300)]
    for note in notes:
        writer.record(failed(note))
    await writer.request("GET", "/version")
    assert (proxy.seen("/events"), writer.event_backlog) == ([], 300)
    proxy.inject(LoseReply(), "/events", times=10)
    proxy.inject(Answer(500), "/events", times=10)
    stuck_bind.release()
    await idle()
    assert (written(), writer.events_dropped) == ([(note, 1) for note in notes], 0)


async def test_an_event_waits_for_the_conditions(writer, proxy, new_pod, idle, written):
    held = proxy.inject(Hold(), "PATCH .*/status")
    writer.report_failure(new_pod(), FailureReport("Unschedulable", "no room", ""))
    writer.record(failed())
    await eventually(lambda: proxy.seen("PATCH .*/status"), "the condition")
    assert (proxy.seen("/events"), writer.event_backlog) == ([], 1)
    held.release()
    await idle()
    assert written() == [("no room", 1)]


async def test_an_event_waits_for_an_eviction(writer, proxy, new_pod, idle, written):
    held, victim = proxy.inject(Hold(), "DELETE "), new_pod()
    async with asyncio.TaskGroup() as group:
        group.create_task(writer.request("DELETE", PODS.path(victim.namespace, victim.name)))
        await eventually(lambda: proxy.seen("DELETE "), "the eviction")
        writer.record(failed())
        await writer.request("GET", "/version")
        early = proxy.seen("/events")
        held.release()
    await idle()
    assert (early, written()) == ([], [("no room", 1)])


async def test_an_old_event_stops_yielding(writer, stuck_bind, written, monkeypatch):
    monkeypatch.setattr(events, "MAX_DEFERRAL", 0.1)
    writer.record(failed())
    await eventually(written, "the Event", timeout=8)  # before the bind times out


async def test_a_nearly_full_queue_stops_yielding(writer, stuck_bind, written, monkeypatch):
    monkeypatch.setattr(events, "MAX_BACKLOG", 4)
    for note in "abc":
        writer.record(failed(note))
    assert await eventually(written, "an Event", timeout=8) == [("a", 1)]


async def test_a_full_queue_counts_its_drops(client, monkeypatch, warnings):
    monkeypatch.setattr(events, "MAX_BACKLOG", 2)
    recorder = events.EventWriter(client, must_yield=lambda: False)
    for note in "abcde":
        recorder.record(failed(note))
    assert (recorder.backlog, recorder.dropped, len(warnings())) == (2, 3, 1)


async def test_an_event_in_a_deleted_namespace_is_no_loss(cluster, writer, proxy, idle, warnings):
    path = cluster.api.path(cluster.api.create(namespace("going")))
    cluster.api.delete(path)  # no controller runs, so it stays in the phase Terminating
    writer.record(failed(regarding=pod(namespace="gone")))

    def is_refused():
        writer.record(failed(regarding=pod(f"web-{len(proxy.seen())}", "going")))
        return {403, 404} <= {each.status for each in proxy.seen()}

    await eventually(is_refused, "admission to hear of the deletion")
    await idle()
    assert (writer.events_dropped, warnings()) == (0, [])


async def test_a_refused_event_is_counted_and_the_rest_go_on(writer, idle, written, warnings):
    writer.record(replace(failed("lost"), reason=""))
    writer.record(failed("kept"))
    await idle()
    assert (written(), writer.events_dropped) == ([("kept", 1)], 1)
    assert "reason: Required value" in warnings()[0]


async def test_a_flush_gives_up_in_time_and_the_event_outlasts_the_outage(
    writer, proxy, idle, written, warnings
):
    proxy.inject(Answer(503), times=math.inf)
    writer.record(failed())
    await asyncio.wait_for(writer.flush(0.2), 20)
    assert any("1 Events and 0 pod conditions" in line for line in warnings())
    proxy.heal()
    await idle()
    assert written() == [("no room", 1)]


async def test_the_moment_between_two_binds_is_no_pause(writer, proxy, new_pod, background, idle):
    async def bind_both():
        await writer.bind(new_pod("first"), "node-a", {})
        writer.record(failed())
        await writer.bind(new_pod("second"), "node-a", {})

    hold = proxy.inject(Hold(), "second/binding")
    background(bind_both())
    await eventually(lambda: proxy.seen("second/binding"), "the second bind")
    await writer.request("GET", "/version")
    assert (proxy.seen("/events"), writer.event_backlog) == ([], 1)
    hold.release()
    await idle()
