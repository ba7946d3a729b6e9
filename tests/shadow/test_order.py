"""Each pod is decided on the cluster that its own scheduler saw, however the news arrives."""

import json
import random

import pytest

from scheduler.explain.keys import SUMMARY
from scheduler.sandbox.manifests import node, pod
from scheduler.shadow.turns import OUTCOME_TIMEOUT
from tests.support.gangs import REQUIRED, declared, nodes
from tests.support.harness import Harness, merged
from tests.support.plugins import plugin

LARGE, SMALL = node("large", cpu=8, memory="32Gi"), node("small", cpu=6, memory="24Gi")


def sized(name, **fields):
    """The first such pod goes to the large node, and the second to the small one."""
    return pod(name, cpu=2, memory="8Gi", **fields)


async def placed(machines, pods):
    async with Harness(*machines, *pods) as harness:
        return harness.bound


def workload(seed):
    chance = random.Random(seed)
    machines = [node(f"n{i}", cpu=chance.choice([16, 32]), memory="64Gi") for i in range(6)]
    sizes = [f"{chance.randrange(200, 2000)}m" for _ in range(40)]
    return chance, machines, [pod(f"p{i:02}", cpu=cpu, memory="1Gi") for i, cpu in enumerate(sizes)]


@pytest.mark.parametrize("seed", range(3))
async def test_a_rule_is_reported_for_exactly_the_pods_it_moves_in_any_order_of_binds(
    watched, seed
):
    chance, machines, pods = workload(seed)
    real = await placed(machines, pods)
    rule = plugin("Nudge", score=lambda cycle, node: 2 * (node.name == "n0"))
    moved = set()
    async with Harness(*machines, plugins=[rule]) as oracle:
        for name, each in zip(sorted(real), pods, strict=True):
            decision = await oracle.decide(each)
            if decision.totals[decision.feasible_nodes().index(real[name])] < max(decision.totals):
                moved.add(name)
            oracle.put(merged(each, spec={"nodeName": real[name]}))
    shadow = watched(*machines, plugins=[rule])
    shadow.put(*pods)
    for each in chance.sample(pods, len(pods)):
        shadow.bind(each, real[each["metadata"]["name"]])
    assert 0 < len(moved) < len(pods)
    assert (await shadow.end()).keys() == moved
    assert {each["lead"]["Nudge"] for each in shadow.json["differences"]} == {2}


@pytest.mark.parametrize("by_name", [True, False], ids=["a restart", "a standby"])
async def test_pods_that_piled_up_are_taken_as_the_returning_scheduler_took_them(watched, by_name):
    chance, machines, pods = workload(0)
    created = chance.sample(pods, len(pods))
    decided = pods if by_name else created
    real = await placed(machines, decided)
    shadow = watched(*machines, *created)
    await shadow.wait(5)
    for index in sorted(range(len(pods)), key=lambda index: index + chance.uniform(0, 4)):
        shadow.bind(decided[index], real[decided[index]["metadata"]["name"]])
    assert (await shadow.end(), shadow.report.compared) == ({}, len(pods))


async def test_slow_binds_do_not_pass_for_a_restart_that_put_urgent_pods_first(watched):
    _, machines, pods = workload(0)
    real = await placed(machines, pods)  # as if each had been decided before the next came
    pods[4::5] = [merged(each, spec={"priority": 9}) for each in pods[4::5]]
    shadow = watched(*machines)
    shadow.put(*pods)
    await shadow.wait(3)
    for each in pods:
        shadow.bind(each, real[each["metadata"]["name"]])
    assert (await shadow.end(), shadow.report.compared) == ({}, len(pods))


async def test_a_pod_that_is_slow_to_bind_is_waited_for_but_not_for_ever(watched):
    shadow = watched(LARGE, SMALL)
    shadow.put(sized("slow"), pod("never"), sized("quick"))
    shadow.bind(sized("quick"), "small")
    await shadow.wait(OUTCOME_TIMEOUT - 5)
    assert shadow.report.compared == 0
    shadow.bind(sized("slow"), "large")
    await shadow.wait(6)
    assert (shadow.report.compared, shadow.report.agreed) == (2, 2)


@pytest.mark.parametrize("first", ["low", "high"])
@pytest.mark.parametrize("binds", [("low", "high"), ("high", "low")])
async def test_a_later_pod_of_higher_priority_may_or_may_not_have_overtaken(watched, first, binds):
    shadow, pods = watched(LARGE, SMALL), {"low": sized("low"), "high": sized("high", priority=9)}
    shadow.put(*pods.values())
    for name in binds:
        shadow.bind(pods[name], "large" if name == first else "small")
    assert (await shadow.end(), shadow.report.compared) == ({}, 2)


@pytest.mark.parametrize(("on_large", "differing"), [("second", []), ("first", ["second"])])
async def test_the_times_that_a_live_berth_notes_settle_the_order(watched, on_large, differing):
    shadow = watched(LARGE, SMALL)
    shadow.put(sized("first"), sized("second", priority=9))
    for name, time in ("first", 2), ("second", 1):
        noted = {SUMMARY: json.dumps({"feasible": 2, "decidedAt": time})}
        shadow.bind(sized(name), "large" if name == on_large else "small", annotations=noted)
    assert (list(await shadow.end()), shadow.report.compared) == (differing, 2)


async def test_no_order_that_the_queue_rules_out_excuses_a_pod(watched):
    shadow = watched(LARGE, SMALL)
    shadow.put(sized("first"), sized("second"))
    shadow.bind(sized("second"), "large")
    shadow.bind(sized("first"), "small")
    assert await shadow.end() == {"first": ("prefers", "NodeResourcesFit")}


@pytest.mark.parametrize("real", ["large", "small"])
async def test_a_deletion_before_the_bind_may_or_may_not_have_been_seen(watched, real):
    shadow = watched(LARGE, SMALL, old := sized("old", nodeName="large"))
    shadow.put(sized("p"))
    shadow.delete(old)
    shadow.bind(sized("p"), real)
    assert (await shadow.end(), shadow.report.compared) == ({}, 1)


async def test_a_change_after_the_bind_excuses_nothing(watched):
    shadow = watched(LARGE, SMALL, old := sized("old", nodeName="large"))
    shadow.put(sized("p"))
    shadow.bind(sized("p"), "large")
    shadow.delete(old)
    assert await shadow.end() == {"p": ("prefers", "NodeResourcesFit")}


async def test_watches_of_different_kinds_are_put_in_the_order_of_their_writes(watched):
    shadow = watched(SMALL)
    shadow.put(merged(SMALL, spec={"unschedulable": True}), version=20)
    for version, (name, node_name) in (11, ("p", "large")), (13, ("q", "small")):
        shadow.put(sized(name), version=version)
        shadow.put(sized(name, nodeName=node_name), version=version + 1)
    assert await shadow.end() == {"p": ("refused", "")}  # no node is called large

    shadow = watched(SMALL)
    shadow.put(sized("p"), version=11)
    shadow.put(sized("p", nodeName="large"), version=12)
    shadow.put(LARGE, version=10)
    assert (await shadow.end(), shadow.report.compared) == ({}, 1)


async def test_a_preemptor_is_compared_on_its_nominated_node_once_its_victim_has_gone(watched):
    victim, urgent = pod("victim", cpu=5, nodeName="small"), pod("urgent", cpu=5, priority=9)
    shadow = watched(LARGE, SMALL, victim, other := pod("other", cpu=8, nodeName="large"))
    shadow.put(urgent)
    shadow.refuse(urgent, nominatedNodeName="small")
    await shadow.wait(20)
    assert shadow.report.compared == 0
    shadow.delete(victim)
    shadow.delete(other)
    shadow.bind(urgent, "small")
    assert (await shadow.end(), shadow.report.compared) == ({}, 1)


async def test_a_gang_agrees_with_its_own_plan_whichever_way_the_ties_fell(watched):
    racks = [node(f"n{i}", labels={"rack": "one" if i < 4 else "two"}) for i in range(10)]
    members = declared("g", 8, 8, {REQUIRED: "rack"}, cpu=2)
    real, shadow = await placed(racks, members), watched(*racks)
    shadow.put(*members)
    for each in reversed(members):
        shadow.bind(each, real[each["metadata"]["name"]])
        await shadow.wait(0.4)
    assert (await shadow.end(), shadow.report.compared) == ({}, 8)


async def test_a_gang_is_planned_once_it_is_complete_and_not_at_its_first_member(watched):
    shadow, (first, last) = watched(LARGE, SMALL), declared("g", 2, 2, cpu=1, memory="4Gi")
    shadow.put(first, sized("p"), last)
    shadow.bind(first, "small")
    shadow.bind(last, "small")
    shadow.bind(sized("p"), "large")
    assert (await shadow.end(), shadow.report.compared) == ({}, 3)


async def test_a_member_beyond_the_minimum_may_be_bound_before_the_others(watched):
    shadow, members = watched(*nodes(3)), declared("g", 3, 2, cpu=3)
    shadow.put(*members)
    for index in 2, 0, 1:
        shadow.bind(members[index], f"n{index}")
    assert (await shadow.end(), shadow.report.compared) == ({}, 3)


async def test_only_the_member_that_a_rule_moves_differs(watched):
    rule = plugin("NotN1", score=lambda cycle, node: 5 * (node.name != "n1"))
    shadow, members = watched(*nodes(4), plugins=[rule]), declared("g", 3, 3, cpu=3)
    shadow.put(*members)
    for index, each in enumerate(members):
        shadow.bind(each, f"n{index}")
    assert await shadow.end() == {"g-1": ("prefers", "NotN1")}


async def test_a_member_that_was_bound_without_its_gang_is_refused(watched):
    shadow, (member,) = watched(LARGE), declared("g", 1, 2)
    shadow.put(member)
    shadow.bind(member, "large")
    assert await shadow.end() == {"g-0": ("refused", "Coscheduling")}
