"""From Reserve to Bind, and life after the start."""

import asyncio

import pytest

from scheduler.plugins.coscheduling import Coscheduling
from scheduler.plugins.default_binder import DefaultBinder
from scheduler.plugins.volumes import VolumeBinding
from scheduler.sdk import ApiError, Plugin, Rejected, Wait, format_time
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import (
    GANG,
    KOORDINATOR,
    PLUGINS,
    bound,
    declared,
    group,
    holds,
    members,
    nodes,
    owned,
    reasons,
    set_phase,
)

DIALECTS = pytest.mark.parametrize("dialect", [PLUGINS, KOORDINATOR])


class Approval(Plugin):
    def permit(self, cycle, node):
        return Wait(600) if cycle.pod.name == "w-1" else None

    def answer(self, reason=None):
        (waiting,) = (each for each in self.handle.waiting_pods() if each.pod.name == "w-1")
        waiting.reject(self, reason) if reason else waiting.allow(self)


def test_no_member_is_bound_while_another_plugin_keeps_one_waiting():
    pods = members("w", 4)
    with Cluster(node("a"), group("w", 3), *pods, plugins=[Approval]) as cluster:
        cluster.advance(30)
        assert bound(cluster, pods) == 0
        assert cluster.plugin(Coscheduling).gang("default", "w")["stage"] == "starting"
        cluster.plugin(Approval).answer()
        cluster.advance(0.2)
        assert bound(cluster, pods) == 4


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ("refusal", "its member w-1 failed before it was bound"),
        ("timeout", "its timeout has passed"),
        ("a deleted member", "its member w-1 has gone"),
        ("a deleted PodGroup", "its settings have changed"),
    ],
)
def test_a_start_that_cannot_be_completed_frees_every_node(end, words):
    pods, terms = members("w", 3, cpu=1), group("w", 3, scheduleTimeoutSeconds=20)
    with Cluster(node("a"), terms, *pods, plugins=[Approval]) as cluster:
        cluster.advance(19.5)
        assert len(cluster.view.pods_on("a")) == 3
        if end == "refusal":
            cluster.plugin(Approval).answer("no")
        elif end != "timeout":
            cluster.delete(pods[1] if "member" in end else terms)
        cluster.advance(0.6)
        assert (cluster.view.pods_on("a"), holds(cluster)) == ((), {})
        assert words in cluster.why_pending("w-0")


def test_a_gang_tries_again_after_a_false_start():
    pods = members("w", 3)
    with Cluster(node("a"), group("w", 3), *pods, plugins=[Approval]) as cluster:
        cluster.plugin(Approval).answer("no")
        cluster.advance(2)
        cluster.plugin(Approval).answer()
        cluster.advance(0.2)
        assert bound(cluster, pods) == 3


@pytest.mark.parametrize("outcome", [None, Rejected("no volume")], ids=["succeeds", "fails"])
def test_no_member_is_bound_before_the_volumes_of_all_are(monkeypatch, outcome):
    async def provision(self, cycle, node):
        return await asyncio.sleep(10, outcome) if cycle.pod.name == "w-1" else None

    monkeypatch.setattr(VolumeBinding, "pre_bind", provision)
    pods = declared("w", 3, 3)
    with Cluster(node("a"), *pods) as cluster:
        cluster.advance(9)
        assert bound(cluster, pods) == 0
        cluster.advance(1.5)
        assert bound(cluster, pods) == len(cluster.view.pods_on("a")) == (0 if outcome else 3)


def test_the_timeout_also_ends_the_wait_for_volumes(monkeypatch):
    async def provision(self, cycle, node):
        await asyncio.sleep(0 if cycle.pod.name == "other" else 500)

    monkeypatch.setattr(VolumeBinding, "pre_bind", provision)
    pods, terms = members("w", 2, cpu=4), group("w", 2, scheduleTimeoutSeconds=20)
    with Cluster(*nodes(2), terms, *pods, pod("other", cpu=1)) as cluster:
        cluster.advance(20.5)
        assert cluster.node_of("other")
        assert "its timeout has passed" in cluster.why_pending("w-0")


@pytest.fixture
def refused(monkeypatch):
    """The names of the pods whose binds fail, each with how often it has."""
    counts, bind = {}, DefaultBinder.bind

    def refusing(self, cycle, node):
        if cycle.pod.name in counts:
            counts[cycle.pod.name] += 1
            raise ApiError("a webhook said no", 403)
        return bind(self, cycle, node)

    monkeypatch.setattr(DefaultBinder, "bind", refusing)
    return counts


@DIALECTS
def test_a_member_whose_bind_fails_keeps_its_room(refused, dialect):
    pods = members("w", 3, dialect, cpu=4)
    refused["w-1"] = 0
    with Cluster(*nodes(3), group("w", 3, dialect), *pods, pod("rival", cpu=4)) as cluster:
        cluster.advance(20)
        assert (bound(cluster, pods), cluster.node_of("rival")) == (2, None)
        assert refused.pop("w-1") < 10
        cluster.advance(11)
        assert (bound(cluster, pods), holds(cluster)) == (3, {})


def test_but_not_for_ever(refused):
    pods, terms = members("w", 2, cpu=4), group("w", 2, scheduleTimeoutSeconds=15)
    refused["w-1"] = 0
    with Cluster(*nodes(2), terms, *pods, pod("rival", cpu=4)) as cluster:
        cluster.advance(30)
        assert cluster.node_of("rival")


@DIALECTS
def test_a_gang_that_a_crash_left_half_bound_is_completed_first(refused, dialect):
    pods, rivals = members("w", 4, dialect, cpu=4), [pod(f"r{i}", cpu=4) for i in range(2)]
    gated = [{**p, "spec": {**p["spec"], "schedulingGates": [{"name": "g"}]}} for p in rivals]
    refused.update({"w-2": 0, "w-3": 0})
    with Cluster(*nodes(4), *gated, group("w", 4, dialect), *pods) as cluster:
        cluster.add(*rivals)  # which keep their early places in the list
        refused.clear()
        cluster.restart()
        assert (bound(cluster, pods), bound(cluster, rivals)) == (4, 0)


def test_a_gang_larger_than_the_limit_on_binds_in_flight():
    pods = declared("w", 300, 300)
    with Cluster(*nodes(3), *pods, pod("after")) as cluster:
        assert bound(cluster, [*pods, pod("after")]) == 301


@DIALECTS
@pytest.mark.parametrize("restart", [False, True])
def test_replacements_go_singly_and_may_preempt(dialect, restart):
    pods = members("w", 5, dialect, cpu=4, priority=5)
    with Cluster(*nodes(3), group("w", 3, dialect), *pods[:3]) as cluster:
        set_phase(cluster, pods[:2], "Failed")
        cluster.add(pod("low0", cpu=4), pod("low1", cpu=4))
        if restart:
            cluster.restart()
        cluster.add(pods[3])
        assert cluster.node_of("w-3")


def test_members_that_succeeded_still_count_after_a_restart():
    pods = owned(members("w", 4), "job")
    with Cluster(node("a"), group("w", 3), *pods[:3]) as cluster:
        set_phase(cluster, pods[:3], "Succeeded")
        cluster.restart()
        cluster.add(pods[3])
        assert cluster.node_of("w-3")


@pytest.mark.parametrize("end", ["terminating", "Failed"])
def test_when_all_members_go_the_next_need_a_new_quorum(end):
    pods = owned(declared("w", 4, 2), "job")
    with Cluster(node("a"), *pods[:2]) as cluster:
        for each in pods[:2]:
            leaving = {"metadata": {"deletionTimestamp": format_time(cluster.now + 30)}}
            cluster.patch(each, leaving if end == "terminating" else {"status": {"phase": end}})
        cluster.add(pods[2])
        cluster.advance(2)
        assert cluster.why_pending("w-2") == "gang default/w: 1 of 2 members exist"
        cluster.add(pods[3])
        assert bound(cluster, pods) == 4


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("owners", "new_group"),
    [(("old", "new"), False), (("job", "job"), True), (None, False)],
    ids=["another Job", "another PodGroup", "bare pods"],
)
def test_a_namesake_starts_afresh(owners, new_group, restart):
    old, new = members("w", 2), members("w", [2, 3])
    if owners:
        old, new = owned(old, owners[0]), owned(new, owners[1])
    with Cluster(node("a"), group("w", 2), *old) as cluster:
        set_phase(cluster, old, "Succeeded")
        if new_group:
            cluster.delete(group("w", 2))
            cluster.add(group("w", 2))
        if restart:
            cluster.restart()
        cluster.add(new[0])
        cluster.advance(2)
        assert reasons(cluster, new[:1]) == {"gang default/w: 1 of 2 members exist"}
        cluster.add(new[1])
        assert bound(cluster, new) == 2


def test_a_gang_that_has_gone_is_forgotten():
    pods = declared("w", 2, 2, {f"{GANG}/groups": '["default/w"]'})
    with Cluster(node("a"), *pods) as cluster:
        set_phase(cluster, pods[:1], "Succeeded")
        cluster.delete(*pods)
        assert cluster.plugin(Coscheduling).gangs() == []


@pytest.mark.parametrize(
    ("dialect", "waiting", "placed"),
    [(PLUGINS, "Scheduling", "Scheduling"), (KOORDINATOR, "PreScheduling", "Scheduled")],
)
def test_the_status_through_a_gangs_life(dialect, waiting, placed):
    terms, pods = group("w", 3, dialect), owned(members("w", 4, dialect), "job")

    def status():
        cluster.advance(3)
        return cluster.get(terms)["status"]

    with Cluster(terms) as cluster:
        cluster.add(pods[0])
        assert status() == {"phase": "Pending"}
        cluster.add(*pods[1:3])
        assert (status()["phase"], status()["occupiedBy"]) == (waiting, "default/job")
        cluster.add(node("a"))
        assert status()["phase"] == placed
        assert status().get("scheduled") == (3 if dialect == KOORDINATOR else None)
        version = cluster.get(terms)["metadata"]["resourceVersion"]
        cluster.restart()
        status()
        assert cluster.get(terms)["metadata"]["resourceVersion"] == version
        set_phase(cluster, pods[:3], "Running")
        assert (status()["phase"], status()["running"]) == ("Running", 3)
        set_phase(cluster, pods[:1], "Failed")
        assert status()["phase"] == "Failed"
        cluster.add(pods[3])
        set_phase(cluster, pods[3:], "Running")
        assert status()["phase"] == "Running"
        set_phase(cluster, pods[1:], "Succeeded")
        assert status()["phase"] == "Finished"
        cluster.delete(*pods)
        assert (status()["phase"], status()["succeeded"]) == ("Finished", 3)


def test_the_podgroup_of_another_schedulers_gang_is_left_alone():
    with Cluster(group("w", 1), *members("w", 1, scheduler_name="other")) as cluster:
        cluster.advance(10)
        assert "status" not in cluster.get(group("w", 1))
