"""What the shadow says of a pod, and how its report stays small."""

import json

import pytest
from rich.console import Console

from scheduler.explain.keys import SUMMARY
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Rejected
from scheduler.shadow import replay, report, screen
from tests.support.gangs import declared, nodes, owned
from tests.support.harness import merged
from tests.support.plugins import plugin

A, B = node("a"), node("b")
NOT_A = plugin("NotA", filter=lambda cycle, node: Rejected("no") if node.name == "a" else None)
LIKES_B = plugin("LikesB", score=lambda cycle, node: 40 * (node.name == "b"))


def schedule(shadow, node_name, *pods, **metadata):
    for each in pods:
        shadow.put(each)
        shadow.bind(each, node_name, **metadata)


def shown(shadow):
    console = Console(width=200, record=True)
    console.print(*screen.render(shadow.report), sep="\n")
    return console.export_text()


@pytest.mark.parametrize("real", ["a", "b"])
async def test_any_of_the_best_nodes_agrees(watched, real):
    schedule(shadow := watched(A, B), real, pod("p", cpu=1))
    assert await shadow.end() == {}
    assert (shadow.json["compared"], shadow.json["agreed"]) == (1, 1)


async def test_a_refusal_names_the_plugin_and_its_reason(watched):
    schedule(shadow := watched(A, B, plugins=[NOT_A]), "a", pod("p"))
    assert await shadow.end() == {"p": ("refused", "NotA")}
    (found,) = shadow.json["differences"]
    assert (found["message"], found["node"], found["berthNode"]) == ("a is refused: no", "a", "b")


async def test_a_preference_has_each_plugins_share(watched):
    shadow = watched(A, B, pod("old", nodeName="b", cpu=1, memory="4Gi"), plugins=[LIKES_B])
    schedule(shadow, "a", pod("p", cpu=1, memory="4Gi"))
    assert await shadow.end() == {"p": ("prefers", "LikesB")}
    assert shadow.json["differences"][0]["lead"] == {"NodeResourcesFit": -25, "LikesB": 40}


@pytest.mark.parametrize("hook", ["pre_enqueue", "pre_filter", "filter", "score", "claim"])
@pytest.mark.parametrize("pods", [[pod("p")], declared("g", 2, 2)], ids=["alone", "a gang"])
async def test_an_exception_is_reported_for_each_pod(watched, hook, pods):
    shadow = watched(A, B, plugins=[plugin("Typo", **{hook: lambda first, *_: first.lables})])
    shadow.put(*pods)
    for each in pods:
        shadow.bind(each, "a")
    found = await shadow.end()
    assert (len(found), found[pods[0]["metadata"]["name"]]) == (len(pods), ("error", "Typo"))
    assert "lables" in shadow.json["differences"][0]["message"]


async def test_no_hook_from_reserve_on_runs(watched):
    calls = []
    hooks = "reserve", "permit", "pre_bind", "bind", "post_bind", "unreserve", "on_failure"
    spy = plugin(**{name: lambda *_, name=name: calls.append(name) for name in hooks})
    schedule(shadow := watched(A, plugins=[spy]), "a", pod("p"))
    shadow.refuse(pod("large", cpu=9))
    await shadow.end()
    assert (shadow.report.agreed, calls) == (2, [])


async def test_only_a_pod_that_stays_pending_would_have_been_placed(watched):
    shadow = watched(A, pod("low", nodeName="a", cpu=2))
    for each in pod("stays"), pod("late"), pod("large", cpu=9), pod("evicts", cpu=4, priority=1):
        shadow.refuse(each)
    await shadow.wait(2)
    shadow.bind(pod("late"), "a")
    await shadow.wait(2)
    assert shadow.report.differing == 0
    await shadow.wait(replay.STAYED_PENDING)
    assert shadow.report.differing == 2
    assert await shadow.end() == {"stays": ("would-place", ""), "evicts": ("would-place", "")}
    assert shadow.report.compared == 4


async def test_a_pod_that_is_refused_and_later_bound_counts_once(watched):
    shadow = watched()
    shadow.refuse(pod("p"))
    await shadow.wait(5)
    shadow.put(A)
    shadow.bind(pod("p"), "a")
    assert (await shadow.end(), shadow.report.compared) == ({}, 1)


async def test_other_schedulers_and_namespaces_take_room_and_are_not_compared(watched):
    shadow = watched(A, B, node("c"), name="theirs", namespaces=["default"])
    schedule(shadow, "a", pod("other", cpu=1))
    schedule(shadow, "b", pod("aside", cpu=1, scheduler_name="theirs", namespace="aside"))
    schedule(shadow, "b", pod("p", cpu=1, scheduler_name="theirs"))
    assert await shadow.end() == {"p": ("prefers", "NodeResourcesFit")}
    assert (shadow.report.compared, shadow.json["differences"][0]["berthNode"]) == (1, "c")


async def test_the_profile_of_the_schedulers_name_comes_before_the_first(watched):
    strict = {"schedulerName": "berth", "plugins": {"multiPoint": {"enabled": [{"name": "NotA"}]}}}
    shadow = watched(A, B, plugins=[NOT_A], profiles=[{"schedulerName": "first"}, strict])
    schedule(shadow, "a", pod("p"))
    assert await shadow.end() == {"p": ("refused", "NotA")}


@pytest.mark.parametrize(
    ("better", "percentage", "scored_by_berth", "cause"),
    [
        pytest.param(20, 0, None, "sampled", id="the sample can have left them all out"),
        pytest.param(21, 0, None, "prefers", id="one of them must have been in the sample"),
        pytest.param(1, 100, None, "prefers", id="all nodes were scored"),
        pytest.param(1, 0, 120, "prefers", id="a live Berth scored all"),
        pytest.param(1, 0, 100, "sampled", id="a live Berth took a sample"),
    ],
)
async def test_sampling_is_kept_apart(watched, better, percentage, scored_by_berth, cause):
    machines = *nodes(120 - better), *nodes(better, "large", cpu=64, memory="256Gi")
    shadow = watched(*machines, name="theirs", percentageOfNodesToScore=percentage)
    noted = {SUMMARY: json.dumps({"feasible": scored_by_berth})} if scored_by_berth else {}
    schedule(shadow, "n0", pod("p", cpu=1, scheduler_name="theirs"), annotations=noted)
    assert len(await shadow.end()) == (cause == "prefers")
    assert [each["cause"] for each in shadow.json["groups"]] == [cause]
    assert ("That is expected" in shown(shadow)) == (cause == "sampled")


async def test_the_report_groups_by_workload_and_is_bounded(watched, monkeypatch):
    monkeypatch.setattr(report, "MOST_LISTED", 3)
    monkeypatch.setattr(report, "MOST_GROUPS", 2)
    web = [pod(f"web-{i}", labels={"pod-template-hash": "7c"}) for i in range(3)]
    pods = *owned(web, "web-7c", "ReplicaSet"), *owned([pod("j")], "[b]\x1b"), pod("x"), pod("y")
    schedule(shadow := watched(A, B, plugins=[NOT_A]), "a", *pods)
    assert (len(await shadow.end()), shadow.json["omitted"]) == (3, 3)
    groups = [(each["workload"], each["pods"]) for each in shadow.json["groups"]]
    assert groups == [("Deployment/web", 3), ("other workloads", 2), ("Job/[b]\x1b", 1)]
    assert "Berth would refuse the node: 6 pods" in shown(shadow)
    assert r"Job/[b]\x1b" in shown(shadow)
    labels = {"cause": "refused", "plugin": "NotA"}
    assert shadow.registry.get_sample_value("berth_shadow_differences_total", labels) == 6


@pytest.mark.parametrize(
    "limits", [{"LAG_TO_SKIP": 1}, {"BACKLOG_TO_HURRY": 0, "BACKLOG_TO_SKIP": 0}]
)
async def test_a_shadow_that_is_behind_skips_pods_and_follows_them(watched, monkeypatch, limits):
    schedule(shadow := watched(A, B), "a", pod("p", cpu=1), pod("q", cpu=1))
    with monkeypatch.context() as patch:
        for name, value in limits.items():
            patch.setattr(replay, name, value)
        await shadow.wait(5)
    schedule(shadow, "a", pod("r", cpu=1))
    assert await shadow.end() == {"r": ("prefers", "NodeResourcesFit")}
    assert (shadow.json["compared"], shadow.report.skipped) == (1, {"behind": 2})


async def test_pods_that_were_bound_in_a_gap_are_counted(watched):
    shadow = watched(A, B, pod("seen"), old := pod("old", nodeName="a"))
    pods = shadow.engine.kinds[1]
    shadow.follower.list_began(pods)
    shadow.put(pod("seen", nodeName="a"), pod("unseen", nodeName="a"))
    shadow.put(merged(old, status={"phase": "Running"}))
    shadow.follower.list_ended(pods)
    await shadow.end()
    assert shadow.json["compared"] == 0
    assert shadow.json["skipped"] == {"behind": 0, "gap": 2, "pinned": 0}


async def test_a_pod_is_not_judged_on_nodes_whose_watch_is_broken(watched):
    shadow = watched(A)
    shadow.follower.misses_changes = lambda: True
    schedule(shadow, "unheard-of", pod("p"))
    assert (await shadow.end(), shadow.report.skipped) == ({}, {"gap": 1})


async def test_a_pod_whose_bind_is_skipped_no_longer_agrees_for_having_been_pending(watched):
    shadow = watched()
    shadow.refuse(pod("p"))
    await shadow.wait(5)
    assert shadow.report.agreed == 1
    shadow.put(A)
    shadow.bind(pod("p"), "a")
    await shadow.wait(replay.LAG_TO_SKIP + 1)
    assert (shadow.report.agreed, shadow.report.skipped) == (0, {"behind": 1})


async def test_nothing_is_kept_of_pods_that_have_gone(watched):
    shadow, pods = watched(A), [pod(f"p{i}") for i in range(30)]
    schedule(shadow, "a", *pods[:10])
    shadow.put(*pods[10:])
    for each in pods[10:20]:
        shadow.refuse(each)
    await shadow.wait(2)
    for each in pods:
        shadow.delete(each)
    await shadow.wait(40)
    played, turns = shadow.follower.replay, shadow.follower.replay._turns
    kept = played.timeline, played._rechecks, turns.open, turns.latest, turns._queues, turns._ended
    assert not any((*kept, shadow.engine.cache.pods_on("a"), list(shadow.engine.queue)))
