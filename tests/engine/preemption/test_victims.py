"""Which victims are chosen: the fewest, by a plugin's rules, and alike on both paths."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scheduler.sdk import Plugin, Rejected, Tally, VictimRules, hook
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.preemption.scenes import evicted, leave_slowly
from tests.plugins.volumes import storage
from tests.support.gangs import bound, declared, nodes
from tests.support.harness import Harness
from tests.support.plugins import plugin
from tests.support.specs import HOST, ZONE, apart, near, spread, term

# Each node is a list of its pods: cpu, priority, and a gang or none.
FULL_NODES = st.lists(
    st.lists(
        st.tuples(st.integers(1, 4), st.integers(0, 2), st.sampled_from(["", "", "a", "b"])),
        min_size=1,
        max_size=4,
    ),
    min_size=1,
    max_size=4,
)


@settings(deadline=None)
@example([[(1, 0, "")], [(4, 1, "")]], 2, 1, 0)
@example([[(1, 0, "a"), (1, 0, "a"), (1, 0, "")]], 1, 2, 0)
@example([[(1, 0, "a")], [(1, 1, "a")], [(1, 0, "")]], 2, 1, 0)
@given(FULL_NODES, st.integers(1, 4), st.integers(1, 4), st.integers(0, 1))
def test_no_victim_could_be_put_back(layout, size, cpu, spare):
    residents = {
        f"{gang}-{row}{index}" if gang else f"lone{row}{index}": (f"n{row}", amount, priority, gang)
        for row, pods in enumerate(layout)
        for index, (amount, priority, gang) in enumerate(pods)
    }
    sizes = Counter(gang for *_, gang in residents.values() if gang)
    minimum = {gang: max(count - spare, 1) for gang, count in sizes.items()}
    objects = [node(f"n{row}", cpu=sum(p[0] for p in pods)) for row, pods in enumerate(layout)]
    for name, (on, amount, priority, gang) in residents.items():
        fields = {"cpu": amount, "priority": priority, "nodeName": on}
        member = gang and declared(gang, [name[2:]], minimum[gang], **fields)
        objects += member or [pod(name, **fields)]
    urgent = declared("w", size, size, cpu=cpu, priority=9)
    if size == 1:
        urgent = [pod("w", cpu=cpu, priority=9)]

    with Cluster(*objects) as cluster:
        cluster.add(*urgent)
        cluster.advance(20)
        victims, has_started = set(evicted(cluster)), bound(cluster, urgent) == size

    def fits_without(names):
        room = Counter()
        for name in names:
            room[residents[name][0]] += residents[name][1]
        return sum(amount // cpu for amount in room.values()) >= size

    assert has_started == fits_without(residents) == bool(victims)
    losses = Counter(residents[name][3] for name in victims)
    broken = [gang for gang in sizes if sizes[gang] - losses[gang] < minimum[gang]]
    units = [{name for name in residents if residents[name][3] == gang} for gang in broken]
    lost = victims.union(*units)
    units += [{name} for name in victims if residents[name][3] not in broken]
    assert not any(fits_without(victims - {name}) for name in victims)
    if size > 1 or len(layout) == 1:  # a lone pod's nodes are ranked as by kube-scheduler
        assert not any(fits_without(lost - unit) for unit in units)


TEAMS = Tally(lambda pod: {pod.labels.get("team"): pod.requests.get("cpu", 0)})


class Quota(Plugin):
    """A team has 6 cpus. A pod with the label `reclaim` evicts its equals, by their `rank`."""

    tallies = (TEAMS,)
    uses_baseline = True

    def filter_nodes(self, cycle, nodes):
        team = cycle.pod.labels.get("team")
        used = nodes.baseline.total(TEAMS, team) + nodes.own_change(lambda n: n.tally(TEAMS, team))
        return {
            Rejected("over quota"): ~nodes.named([]) & (used + cycle.pod.requests["cpu"] > 6000)
        }

    @hook
    def victim_rules(self, cycle, pods):
        anywhere = cycle.pod.labels["reclaim"] == "anywhere"
        return [VictimRules(eligible=lambda victim: "rank" in victim.labels, anywhere=anywhere)]

    def judge_victim(self, cycle, victim):
        return int(victim.labels["rank"])


@pytest.mark.parametrize(
    ("reclaim", "cpu", "fields", "victims"),
    [
        pytest.param("here", 2, {}, ["p1"], id="the plugin's order goes before priorities"),
        pytest.param("here", 4, {}, [], id="no node's own pods are enough"),
        pytest.param("anywhere", 4, {}, ["p1", "p2"], id="victims on several nodes"),
        pytest.param("anywhere", 2, {"nodeSelector": {HOST: "n3"}}, ["p1"], id="on another node"),
        pytest.param("anywhere", 7, {}, [], id="no eviction would do"),
    ],
)
def test_a_plugin_says_which_victims_are_eligible_and_their_order(reclaim, cpu, fields, victims):
    placed = [
        pod(f"p{i}", cpu=2, nodeName=f"n{i}", priority=10 - i, labels={"team": "a", "rank": rank})
        for i, rank in enumerate("312")
    ]
    urgent = pod("urgent", cpu=cpu, labels={"team": "a", "reclaim": reclaim}, **fields)
    with Cluster(*nodes(4, cpu=8), *placed, urgent, plugins=[Quota]) as cluster:
        cluster.advance(5)
        assert (sorted(evicted(cluster)), bool(cluster.node_of("urgent"))) == (
            victims,
            bool(victims),
        )


def test_a_filter_that_stopped_only_the_search_wakes_the_pod():
    def filter_nodes(cycle, nodes):
        return {Rejected("the boss is in"): ~nodes.named([]) & bool(cycle.view.pods_on("small"))}

    boss = pod("boss", nodeName="small", priority=99)
    objects = node("a"), node("small", cpu=1), boss, pod("low", cpu=4, nodeName="a")
    with Cluster(*objects, plugins=[plugin(filter_nodes=filter_nodes)]) as cluster:
        cluster.add(pod("urgent", cpu=4, priority=10))
        cluster.delete(boss)
        cluster.advance(5)
        assert cluster.node_of("urgent") == "a"


def mounts(name):
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]}


RULES = st.sampled_from(
    [
        *({}, apart(term(ZONE, "x")), apart(term(HOST, "y")), near(term(ZONE, "x"))),
        *(spread(ZONE, "x"), spread(HOST, "x"), mounts("once"), mounts("late1"), mounts("late2")),
    ]
)
PODS = st.tuples(st.integers(0, 3), st.sampled_from([0, 0, 50, 100]), st.sampled_from("xy"), RULES)
STORAGE = [
    *storage.bound("once", modes=["ReadWriteOncePod"]),
    *(storage.storage_class(), storage.volume("free"), *map(storage.claim, ["late1", "late2"])),
]


@settings(deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from("abcd"), PODS), min_size=3, max_size=10),
    st.lists(PODS, min_size=1, max_size=4),
)
async def test_all_nodes_at_once_give_the_answers_of_one_node_at_a_time(placed, pending):
    cluster = [node(name, labels={ZONE: zone}) for name, zone in ("a1", "b1", "c2", "d3")]
    for number, (on, (cpu, priority, app, rule)) in enumerate(placed):
        fields = {"cpu": cpu, "priority": priority, "labels": {"app": app}, **rule}
        cluster.append(pod(f"placed{number}", nodeName=on, **fields))
    outcomes = []
    for at_once in True, False:
        harness = Harness(*cluster, *STORAGE)
        if not at_once:
            harness.scheduler.profiles["berth"].isolating.clear()
        async with harness:
            for number, (cpu, priority, app, rule) in enumerate(pending):  # victims never leave
                fields = {"cpu": cpu + 1, "priority": priority + 50, "labels": {"app": app}, **rule}
                harness.put(pod(f"pending{number}", **fields))
                await harness.settle()
            paths = [path for _, path, _ in harness.requests]
            outcomes.append((harness.reports, harness.bound, paths))
    assert outcomes[0] == outcomes[1]


def test_the_node_with_the_most_pods_is_not_judged_as_if_anothers_victims_were_gone():
    """Zone 1 must lose two pods, and the dry run on `b` is over before that on `a`."""

    def replicas(on, priority):
        fields = {"nodeName": on, "priority": priority, "labels": {"app": "x"}}
        return [pod(f"{on}{index}", **fields) for index in range(2)]

    objects = [node(name, labels={ZONE: zone}) for name, zone in ("a1", "b1", "c2")]
    objects += [*replicas("a", 0), *replicas("b", 1), *replicas("c", 99)]
    objects += [pod("hog", cpu=4, nodeName="c", priority=99)]
    objects += [pod(f"kept{index}", nodeName="a", priority=5) for index in range(2)]
    with Cluster(*objects) as cluster:
        leave_slowly(cluster)
        cluster.add(pod("urgent", cpu=1, priority=10, labels={"app": "x"}, **spread(ZONE, "x")))
        assert sorted(evicted(cluster)) == ["a0", "a1"]
