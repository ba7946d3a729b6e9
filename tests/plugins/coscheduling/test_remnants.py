"""A gang that Berth's own eviction takes below its minimum goes as a whole."""

import asyncio
import json

import pytest

from scheduler.offline.writer import MemoryWriter
from scheduler.sdk import ApiError, Plugin, Rejected, format_time
from scheduler.sdk.testing import Cluster, pod
from tests.support import dialects
from tests.support.gangs import (
    GANG,
    PLUGINS,
    bound,
    declared,
    existing,
    group,
    holds,
    members,
    nodes,
    owned,
    places,
    reservation,
    set_phase,
    terminate,
)
from tests.support.quotas import quota, with_quotas

URGENT = pod("urgent", cpu=4, priority=9)
KEEP = {"scheduler.berth/gang-evict-rest": "false"}


def workers(count=3, name="w", **fields):
    return owned(members(name, count, cpu=4, **fields), "job")


def notes(cluster, name="w"):
    return [note for reason, note in cluster.events(name) if reason == "GangEvicted"]


def urgent_reservation():
    made = reservation(0)
    made["spec"]["template"]["spec"] = URGENT["spec"]
    return [made]


@pytest.mark.parametrize(
    "preemptor",
    [[URGENT], declared("g", 1, 1, cpu=4, priority=9), urgent_reservation()],
    ids=["a pod", "a gang", "a Reservation"],
)
def test_the_rest_follow_the_victim(preemptor):
    pods, args = workers(), {"Reservation": {"enablePreemption": True}}
    with Cluster(*nodes(3), group("w", 3), *pods, args=args) as cluster:
        cluster.add(*preemptor)
        cluster.advance(2)
        assert (existing(cluster, pods), holds(cluster)) == ([], {})
        (note,) = notes(cluster)
        assert note.startswith("Evicted 2 more member(s), as pod default/w-")


def test_so_they_do_when_a_team_reclaims_its_guarantee():
    pods, quotas = workers(), [quota("t", {"cpu": 4}), quota("default", {"cpu": 8})]
    with with_quotas(*nodes(3), *quotas, group("w", 3), *pods) as cluster:
        cluster.advance(3600)
        cluster.add(pod("own", cpu=4, namespace="t"))
        cluster.advance(2)
        assert (existing(cluster, pods), bool(cluster.node_of("own", "t"))) == ([], True)


def test_the_room_of_a_jobs_other_members_is_not_kept():
    objects, pods = dialects.job("w", 3, cpu=4)
    with Cluster(*nodes(3), *objects, *pods, pod("small", cpu=1)) as cluster:
        cluster.add(URGENT)
        assert (existing(cluster, pods), bound(cluster, [pod("small")])) == ([], 1)
        assert len(notes(cluster)) == 1


def test_its_gang_group_follows_too():
    listed = {f"{GANG}/groups": json.dumps(["default/a", "default/b"])}
    pods = owned([each for name in "ab" for each in declared(name, 2, 2, listed, cpu=4)], "job")
    with Cluster(*nodes(4), *pods) as cluster:
        cluster.add(URGENT)
        assert existing(cluster, pods) == []


@pytest.mark.parametrize(
    ("terms", "pods"),
    [
        (group("w", 2), workers()),
        (group("w", 3, annotations=KEEP), workers()),
        (group("w", 3), workers(annotations=KEEP)),
        (group("w", 3), workers(scheduler_name="other")),
    ],
    ids=["a spare member", "an opt-out", "an opt-out on the pods", "another scheduler's gang"],
)
def test_only_the_victim_goes(terms, pods):
    pods = [each | {"spec": each["spec"] | {"nodeName": f"n{i}"}} for i, each in enumerate(pods)]
    with Cluster(*nodes(3), terms, *pods) as cluster:
        cluster.add(URGENT)
        assert (len(existing(cluster, pods)), notes(cluster)) == (2, [])


def test_a_member_that_someone_else_removes_takes_no_other_along():
    pods = workers()
    with Cluster(*nodes(3), group("w", 3), *pods) as cluster:
        cluster.delete(pods[0])
        assert len(existing(cluster, pods)) == 2


def test_bare_pods_stay():
    pods = members("w", 3, cpu=4)
    with Cluster(*nodes(3), group("w", 3), *pods) as cluster:
        cluster.add(URGENT)
        assert len(existing(cluster, pods)) == 2
        assert notes(cluster)[0].endswith("2 stay: no controller would replace them.")


def test_no_budget_is_broken():
    spec = {"selector": {"matchLabels": {f"{PLUGINS}/pod-group": "w"}}}
    budget = dialects.resource("policy/v1", "PodDisruptionBudget", "b", spec)
    pods = workers()
    with Cluster(*nodes(3), group("w", 3), budget, *pods) as cluster:
        cluster.add(URGENT)
        assert len(existing(cluster, pods)) == 2
        assert notes(cluster)[0].endswith("2 stay: a disruption budget forbids it.")


def test_a_plugins_veto_holds():
    class Checkpointing(Plugin):
        def judge_victim(self, cycle, victim):
            return Rejected("it is saving") if victim.name == "w-1" else None

    pods = workers()
    with Cluster(*nodes(3), group("w", 3), *pods, plugins=[Checkpointing]) as cluster:
        cluster.add(URGENT)
        assert existing(cluster, pods) == ["w-1"]


def refusing(monkeypatch, method, status, times):
    request, left = MemoryWriter.request, [times]

    async def refuse(self, verb, path, *args, **options):
        if verb == method and left[0]:
            left[0] -= 1
            raise ApiError("no", status)
        return await request(self, verb, path, *args, **options)

    monkeypatch.setattr(MemoryWriter, "request", refuse)


@pytest.mark.parametrize(
    ("method", "status", "times", "left"),
    [("DELETE", 403, 99, 3), ("POST", 503, 3, 0), ("POST", 429, 1, 1)],
    ids=[
        "the victim cannot be evicted",
        "the server is down for a while",
        "the server refuses one",
    ],
)
def test_when_an_eviction_fails(monkeypatch, method, status, times, left):
    pods = workers()
    with Cluster(*nodes(3), group("w", 3), *pods) as cluster:
        refusing(monkeypatch, method, status, times)
        cluster.add(URGENT)
        cluster.advance(5)
        assert len(existing(cluster, pods)) == left


def test_a_victim_that_could_not_be_evicted_and_then_succeeds_takes_no_other_along(monkeypatch):
    objects, pods = dialects.job("w", 3, cpu=4)
    with Cluster(*nodes(3), *objects, *pods) as cluster:
        refusing(monkeypatch, "DELETE", 403, 99)
        pinned = {"kubernetes.io/hostname": places(cluster, pods)[0]}
        cluster.add(pod("urgent", cpu=4, priority=9, nodeSelector=pinned))
        set_phase(cluster, pods[:1], "Succeeded")
        cluster.advance(5)
        assert (len(existing(cluster, pods)), notes(cluster)) == (3, [])


def preempt_unseen(cluster, victim, scheduler_name):
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{scheduler_name}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": format_time(cluster.now),
    }
    cluster.patch(victim, {"status": {"conditions": [condition]}})
    terminate(cluster, [victim], grace=3600)


@pytest.mark.parametrize(
    ("evictor", "minimum", "seconds", "left"),
    [("berth", 3, 5, 0), ("other", 3, 5, 2), ("berth", 2, 5, 2), ("berth", 3, 900, 2)],
    ids=["Berth's victim", "another scheduler's", "a spare one", "an old one"],
)
def test_a_new_process_evicts_the_rest_that_the_last_one_left(evictor, minimum, seconds, left):
    victim, *rest = pods = workers()
    with Cluster(*nodes(3), group("w", minimum), *pods) as cluster:
        preempt_unseen(cluster, victim, evictor)
        cluster.advance(seconds)
        cluster.add(pod("pending", cpu=99))
        cluster.restart()
        assert len(existing(cluster, rest)) == left


def test_but_not_after_the_victim_was_replaced():
    victim, lost, *rest = workers(4)
    with Cluster(*nodes(4), group("w", 3), victim, lost, rest[0]) as cluster:
        preempt_unseen(cluster, victim, "berth")
        cluster.advance(5)
        cluster.add(rest[1], pod("pending", cpu=99))
        cluster.delete(lost)
        cluster.restart()
        assert len(existing(cluster, rest)) == 2


def test_a_standby_remembers_a_victim_that_has_left():
    pods = [
        each | {"spec": each["spec"] | {"nodeName": f"n{i}"}} for i, each in enumerate(workers())
    ]
    with Cluster(*nodes(3), group("w", 3), *pods) as cluster:  # which has had no cycle yet
        preempt_unseen(cluster, pods[0], "berth")
        cluster.delete(pods[0])
        cluster.add(pod("first"))
        assert existing(cluster, pods) == []


@pytest.mark.parametrize("mode", ["PodGroup", {"all": {}}])
def test_kubernetes_own_group_can_ask_to_go_as_one(mode):
    spec = {"schedulingPolicy": {"gang": {"minCount": 1}}, "disruptionMode": mode}
    objects, pods = dialects.native("w", 3, spec, cpu=4)
    with Cluster(*nodes(4), *objects, *pods, pod("lone", cpu=4, priority=1)) as cluster:
        cluster.add(URGENT)
        assert (len(existing(cluster, pods)), cluster.get(pod("lone"))) == (3, None)
        cluster.add(pod("second", cpu=4, priority=9))
        assert existing(cluster, pods) == []


def test_a_bad_opt_out_is_reported():
    pods = members("w", 1, annotations=dict.fromkeys(KEEP, "no"))
    with Cluster(*nodes(1), group("w", 1), *pods) as cluster:
        cluster.advance(2)
        assert 'gang-evict-rest is \'no\', not "true" or "false"' in cluster.why_pending("w-0")


def test_a_gang_evicts_on_no_node_if_it_is_refused_on_one():
    class LastMinute(Plugin):
        def judge_victim(self, cycle, victim):
            return Rejected("it has begun to save") if self.evictions > 1 else None

    low = [pod(f"low{index}", cpu=4, nodeName=f"n{index}") for index in range(2)]
    with Cluster(*nodes(2), *low, plugins=[LastMinute]) as cluster:
        plugin = cluster.plugin(LastMinute)
        plugin.evictions, evict = 0, plugin.handle.evict

        def counting(*args):
            plugin.evictions += 1
            return evict(*args)

        plugin.handle.evict = counting
        cluster.add(*declared("g", 2, 2, cpu=4, priority=9))
        assert (plugin.evictions, len(existing(cluster, low))) == (2, 2)


@pytest.mark.parametrize("late", [["n0"], ["n1"], ["n0", "n1", "n2"]], ids=str)
def test_the_rest_follow_a_victim_while_bindings_are_on_their_way(late):
    pods = workers()
    with Cluster(*nodes(3), group("w", 3)) as cluster:
        writer = cluster._run.writer

        async def bind(member, node_name, annotations):
            await asyncio.sleep(5 if node_name in late else 0)
            await MemoryWriter.bind(writer, member, node_name, annotations)

        writer.bind = bind
        cluster.add(*pods)
        cluster.add(pod("urgent", cpu=4, priority=9, nodeSelector={"kubernetes.io/hostname": "n0"}))
        cluster.advance(15)
        assert cluster.node_of("urgent") == "n0"
        assert (existing(cluster, pods), holds(cluster)) == ([], {})


def test_a_binding_that_lands_before_its_pods_eviction_opens_no_repair():
    objects, pods = dialects.job("w", 3, cpu=4)
    with Cluster(*nodes(3), *objects) as cluster:
        writer = cluster._run.writer

        async def bind(member, node_name, annotations):
            await asyncio.sleep(1 if node_name == "n1" else 0)
            await MemoryWriter.bind(writer, member, node_name, annotations)

        async def request(verb, *args, **options):
            await asyncio.sleep(5 if verb == "POST" else 0)
            return await MemoryWriter.request(writer, verb, *args, **options)

        writer.bind, writer.request = bind, request
        cluster.add(*pods)
        cluster.add(pod("urgent", cpu=4, priority=9, nodeSelector={"kubernetes.io/hostname": "n0"}))
        cluster.advance(30)
        cluster.add(pod("other", cpu=4))
        cluster.advance(2)
        assert (existing(cluster, pods), bound(cluster, [pod("other")])) == ([], 1)
