"""Answers about pods in small clusters, from the real engine in memory."""

import asyncio
import json
import time

import pytest

from scheduler.model.formats import format_time
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.inquiry import about_recorded
from scheduler.offline.diagnosis.trials import ExternalAccess
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, Rejected, hook
from tests.support.explaining import asked, gang, inquiry, patched, stored
from tests.support.harness import configuration, merged
from tests.support.simulating import manifest, simulated
from tests.support.specs import HOST, ZONE, apart, host_port, near, spread, term

GPU = "nvidia.com/gpu"
TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}
WEB = {"labels": {"app": "web"}}
AFFINITY = "scheduling.koordinator.sh/reservation-affinity"


def wanting(*expressions, part="matchExpressions"):
    terms = [{part: [{"key": k, "operator": "In", "values": [v]} for k, v in expressions]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def containers(*cpus):
    return [{"name": f"c{n}", "resources": {"requests": {"cpu": c}}} for n, c in enumerate(cpus)]


def changes(answer):
    return [each.changes for each in answer.suggestions]


def plugins_by_node(answer):
    return {
        n: [r.plugin for r in group.reasons] for group in answer.rejections for n in group.nodes
    }


CASES = {
    "a request is lowered to the most that any node has": (
        pod("p", cpu=5),
        [node("a", cpu=2), node("b"), pod("q", nodeName="b", cpu="500m")],
        ["lower the cpu request from 5 to 3500m"],
    ),
    "containers share the cut, and overhead takes none": (
        pod("p", containers=containers("4", "2"), overhead={"cpu": "1"}),
        [node("a")],
        ["lower the cpu request from 7 to 4"],
    ),
    "two resources are lowered together": (
        pod("p", memory="17Gi", resources={GPU: 4}),
        [node("a", resources={GPU: 2})],
        ["lower the memory request from 17Gi to 16Gi", f"lower the {GPU} request from 4 to 2"],
    ),
    "room that is kept for a nominated pod is not offered": (
        pod("p", cpu=4),
        [node("a"), merged(pod("q", cpu=3), status={"nominatedNodeName": "a"})],
        ["lower the cpu request from 4 to 1"],
    ),
    "a taint is tolerated": (
        pod("p"),
        [node("a", taints=[TAINT])],
        ["tolerate the taint team=ml:NoSchedule"],
    ),
    "a cordoned node is opened, not tolerated": (
        pod("p"),
        [
            node(
                "a",
                unschedulable=True,
                taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}],
            )
        ],
        ["uncordon a"],
    ),
    "only the selector's unmet key goes": (
        pod("p", nodeSelector={"disk": "ssd", HOST: "a"}),
        [node("a")],
        ["remove disk=ssd from the nodeSelector"],
    ),
    "a term that would be left empty goes whole": (
        pod("p", **wanting((ZONE, "1"))),
        [node("a")],
        [f"remove {ZONE}=1 from the required node affinity"],
    ),
    "of several terms only the one to blame goes": (
        pod("p", **apart(term(HOST, "web"), term(HOST, "db"))),
        [node("a"), pod("q", nodeName="a", **WEB)],
        [f"remove the required pod anti-affinity to app=web by {HOST}"],
    ),
    "an affinity that no pod meets goes": (
        pod("p", **near(term(HOST, "db"))),
        [node("a")],
        [f"remove the required pod affinity to app=db by {HOST}"],
    ),
    "a spread becomes a wish": (
        pod("p", **spread(ZONE, "web"), **WEB),
        [node("a")],
        [f"make the spread over {ZONE} ScheduleAnyway"],
    ),
    "a host port is given up": (
        pod("p", **host_port(80)),
        [node("a"), pod("q", nodeName="a", **host_port(80))],
        ["give up hostPort 80"],
    ),
    "a gate is removed": (
        pod("p", schedulingGates=[{"name": "later"}]),
        [node("a")],
        ["remove the schedulingGates"],
    ),
    "a gate is not all that is in the way": (
        pod("p", cpu=5, schedulingGates=[{"name": "later"}]),
        [node("a")],
        ["lower the cpu request from 5 to 4", "remove the schedulingGates"],
    ),
    "a Reservation that is not there is not waited for": (
        pod("p", annotations={AFFINITY: '{"name": "gone"}'}),
        [node("a")],
        [f"remove the annotation {AFFINITY}"],
    ),
}


@pytest.mark.parametrize(("subject", "others", "expected"), CASES.values(), ids=CASES)
def test_the_smallest_change_is_found_and_works(subject, others, expected):
    answer = asked(subject, *others)
    assert (answer.state, changes(answer)) == ("pending", [expected])
    (suggestion,) = answer.suggestions
    others = [node("a") if e["metadata"]["name"] in suggestion.uncordon else e for e in others]
    after = asked(patched(subject, suggestion.patch), *others)
    assert (after.state, after.node) == ("fits", suggestion.node)


HOPELESS = {
    "a node that is not ready": (
        pod("p"),
        [node("a", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])],
    ),
    "no GPU at all": (pod("p", resources={GPU: 1}), [node("a")]),
    "another pod's anti-affinity": (
        pod("p", **WEB, **apart(term(HOST, "db"))),
        [node("a"), pod("q", nodeName="a", **apart(term(HOST, "web")))],
    ),
    "no node": (pod("p"), []),
}


@pytest.mark.parametrize(("subject", "others"), HOPELESS.values(), ids=HOPELESS)
def test_nothing_is_suggested_that_would_not_help(subject, others):
    answer = asked(subject, *others)
    assert (answer.state, answer.suggestions) == ("pending", [])
    assert answer.message


def test_the_gentlest_change_comes_first_and_none_contains_another():
    nodes = node("a", taints=[TAINT], cpu=8), node("b"), node("c", taints=[TAINT])
    assert changes(asked(pod("p", cpu="4100m"), *nodes)) == [
        ["lower the cpu request from 4100m to 4"],
        ["tolerate the taint team=ml:NoSchedule"],
    ]


class First(Plugin):
    def filter(self, cycle, node):
        return Rejected("first")


class Second(First):
    pass


def test_every_failing_filter_is_named_also_those_that_go_node_by_node():
    nodes = node("a", taints=[TAINT]), node("b", cpu=8)
    assert plugins_by_node(asked(pod("p", cpu=5), *nodes, plugins=[First, Second])) == {
        "a": ["TaintToleration", "NodeResourcesFit", "First", "Second"],
        "b": ["First", "Second"],
    }


def test_a_missing_claim_does_not_hide_that_the_pod_is_too_large():
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "gone"}}]
    answer = asked(pod("p", cpu=5, volumes=volumes), node("a"))
    reasons = [each.reason for each in answer.rejections[0].reasons]
    assert reasons == ['persistentvolumeclaim "gone" not found', "Insufficient cpu"]


def test_no_sample_is_taken():
    class Anywhere(Plugin):
        def filter(self, cycle, node):
            return None

    nodes = (node(f"n{number}") for number in range(150))
    assert asked(pod("p"), *nodes, plugins=[Anywhere]).feasible == 150


def test_the_nearest_miss_is_first_and_in_numbers():
    nearest = asked(pod("p", cpu="4500m"), node("far", cpu=1), node("node-7")).nearest
    assert [(e.node, e.lacks, e.details) for e in nearest] == [
        ("node-7", {"cpu": 500}, ["lacks 500m cpu"]),
        ("far", {"cpu": 3500}, ["lacks 3500m cpu"]),
    ]


def test_the_pods_that_anti_affinity_keeps_it_from_are_named():
    others = {"db": {"labels": {"app": "db"}}, "shy": apart(term(HOST, "web")), "plain": {}}
    placed = (pod(name, nodeName="a", **fields) for name, fields in others.items())
    answer = asked(pod("p", **WEB, **apart(term(HOST, "db"))), node("a"), *placed)
    assert answer.nearest[0].pods == ["default/db", "default/shy"]


def test_victims_are_named():
    others = node("a"), pod("low", nodeName="a", cpu=3), pod("small", nodeName="a", cpu=1)
    (preemption,) = asked(pod("p", cpu=2, priority=9), *others).preemptions
    assert (preemption.node, preemption.pods) == ("a", ["default/low"])


def test_nothing_after_the_choice_of_a_node_runs():
    calls = []

    class Acts(Plugin):
        def reserve(self, cycle, node):
            calls.append(node)

    assert (asked(pod("p"), node("a"), plugins=[Acts]).node, calls) == ("a", [])


def test_a_change_lets_every_replica_run():
    answer = asked([pod(f"p{n}", cpu=2) for n in range(4)], node("a"))
    assert (answer.name, answer.peers.fitting, answer.peers.pods) == ("p2", 2, 4)
    assert changes(answer) == [["lower the cpu request from 2 to 1"]]


def test_a_bound_pod_is_ranked_without_its_own_weight_and_its_node_is_always_shown():
    bound = pod("p", nodeName="small", cpu=4)
    nodes = node("small"), *(node(f"n{cpu}", cpu=cpu) for cpu in (8, 16, 32))
    answer = asyncio.run(inquiry(*nodes, bound).about_bound(stored(bound)))
    assert (answer.state, answer.source, answer.node) == ("bound", "computed", "small")
    assert [each.node for each in answer.ranking] == ["n32", "n16", "n8", "small"]
    for each in answer.ranking:
        assert sum(each.scores.values()) == each.total
        assert sum(each.behind.values()) == answer.ranking[0].total - each.total


def test_a_bound_pod_hears_why_its_node_would_not_take_it_now():
    bound = pod("p", nodeName="a")
    answer = asyncio.run(inquiry(node("a", taints=[TAINT]), bound).about_bound(stored(bound)))
    assert answer.nearest[0].details == ["has the taint team=ml:NoSchedule"]


RESERVATION = manifest(
    "scheduling.koordinator.sh/v1alpha1",
    "Reservation",
    "spare",
    spec={
        "ttl": "0s",
        "owners": [{"labelSelector": {"matchLabels": WEB["labels"]}}],
        "template": {"spec": pod("t", cpu=3)["spec"]},
    },
    status={"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "3"}},
)


def test_a_stranger_hears_of_the_reservation_and_an_owner_gets_it():
    (miss,) = asked(pod("p", cpu=2), node("a"), RESERVATION).nearest
    assert miss.details == ["lacks 1 cpu", "keeps 3 cpu for Reservation spare"]
    owner = asked(pod("p", cpu=2, **WEB), node("a"), RESERVATION)
    assert (owner.node, owner.reservation) == ("a", "spare")


def test_a_gang_member_that_would_fit_alone_is_pending_for_its_gang():
    first, *others = gang(4, 4, cpu=2)
    answer = asked(first, node("a"), *others)
    assert (answer.name, answer.state) == ("m0", "pending")
    assert (answer.peers.gang, answer.peers.fitting, answer.peers.pods) == ("default/job", 2, 4)
    assert answer.message.startswith("gang default/job")
    assert changes(answer) == [["lower the cpu request from 2 to 1"]]


def test_a_gang_that_lacks_members_gets_no_advice_on_its_size():
    first, *others = gang(2, 3, cpu=5)
    answer = asked(first, node("a"), *others)
    assert answer.message == "gang default/job: 2 of 3 members exist"
    assert not answer.suggestions


def test_a_gang_fits_once_its_minimum_does():
    first, *others = gang(3, 2, cpu=2)
    answer = asked(first, node("a"), *others)
    assert (answer.state, answer.suggestions) == ("fits", [])


def test_a_member_beyond_the_minimum_comes_after_the_others():
    *others, last = gang(3, 2, cpu=2)
    assert asked(last, node("a", cpu=6), *others).state == "fits"
    answer = asked(last, node("a"), *others)
    assert answer.message.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert changes(answer) == [["lower the cpu request from 2 to 1333m"]]


def test_a_gang_names_the_victims_on_every_node():
    first, *others = gang(2, 2, cpu=4, priority=9)
    full = [each for n in "ab" for each in (node(n), pod(f"low-{n}", nodeName=n, cpu=4))]
    preemptions = asked(first, *full, *others).preemptions
    assert sorted(each.pods for each in preemptions) == [["default/low-a"], ["default/low-b"]]


def test_load_counts_only_when_it_may_be_read():
    paths = []

    async def get(path):
        paths.append(path)
        usage = {"cpu": "2", "memory": "1Gi"}
        item = {"metadata": {"name": "a"}, "timestamp": format_time(time.time()), "usage": usage}
        return json.dumps({"items": [item] if path.endswith("nodes") else []}).encode()

    def ask(subject, *sources):
        access = ExternalAccess(get, metrics=sources)
        return asked(subject, node("a"), plugins=[LoadAwareScheduling], access=access)

    blind = ask(pod("p", cpu=2))
    assert (blind.state, paths) == ("fits", [])
    assert "Load from MetricsAPI was left out; see --read-metrics." in blind.notes
    answer = ask(pod("p", cpu=2), "MetricsAPI")
    assert plugins_by_node(answer) == {"a": ["LoadAwareScheduling"]}
    assert ask(patched(pod("p", cpu=2), answer.suggestions[0].patch), "MetricsAPI").state == "fits"


@pytest.mark.parametrize("resource", ["hugepages-2MB", "hugepages-0"])
def test_a_size_of_page_that_does_not_exist_is_lacking_like_any_resource(resource):
    answer = asked(pod("p", resources={resource: 4096}), node("a"))
    assert [each.lacks for each in answer.nearest] == [{resource: 4096}]


def test_a_workload_of_several_gangs_does_not_fit_because_its_first_gang_does():
    first, second = gang(2, 2, "one", "a", cpu=2), gang(2, 2, "two", "b", cpu=2)
    mixed = [first[0], second[0], first[1], second[1]]
    answer = asked(mixed, node("n", cpu=6))
    assert (answer.state, answer.name, answer.peers.fitting) == ("pending", "b1", 3)
    answer = asked(mixed, node("n", cpu=8))
    assert answer.headline.endswith("fits now, and would go to n, based on partial information.")


def test_nor_does_one_whose_gang_leaves_no_room_for_its_other_pod():
    pods = [*gang(2, 2, cpu=2), pod("submitter", cpu=1)]
    assert asked(pods, node("n")).headline == "default/submitter cannot be scheduled."
    assert asked(pods, node("n", cpu=5)).missing == []


def test_plugins_are_prefetched_for_and_closed():
    class Asks(Plugin):
        @hook
        def prefetch_key(self, pod):
            return "key"

        @hook
        async def prefetch(self, key):
            return "b"

        def filter(self, cycle, node):
            return None if node.name == cycle.prefetched(self) else Rejected("no")

        @hook
        async def close(self):
            closed.append(self)

    closed = []
    assert asked(pod("p"), node("a", cpu=64), node("b"), plugins=[Asks]).node == "b"
    assert simulated(pod("p"), node("a", cpu=64), node("b"), plugins=[Asks]).placed[0].node == "b"
    record = {"scheduler.berth/decision": '{"node": "a", "feasible": 1}'}
    bound = as_pod(pod("p", nodeName="a", annotations=record))
    assert asyncio.run(about_recorded(bound, configuration([Asks]).settings, 0))
    assert len(closed) == 3
