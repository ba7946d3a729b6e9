"""A batch must decide just as ordinary cycles would, and ask the plugins far less."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine.recorder import Recorder
from scheduler.explain.record import ranking
from scheduler.plugins import LoadAwareScheduling
from scheduler.sandbox.manifests import priority_class
from scheduler.sdk import MAX_AMOUNT, Plugin, Rejected, Tally, format_time, scale_to_highest
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import declared
from tests.support.harness import merged

TEAMS = Tally(lambda pod: {pod.labels.get("team"): 1})
HOSTNAME = "kubernetes.io/hostname"


class Unsigned(Plugin):
    """It has a say, and no signature, so each pod gets an ordinary cycle."""

    def pre_filter(self, cycle):
        return None


class Signed(Unsigned):
    name = "Unsigned"

    def signature(self, cycle):
        return ()


class Teams(Plugin):
    """Its scores are normalized, so one placement changes every node's."""

    tallies = (TEAMS,)
    asked = 0

    def signature(self, cycle):
        return cycle.pod.labels.get("team", "")

    def filter_nodes(self, cycle, nodes):
        self.asked += 1
        return {Rejected("crowded"): nodes.tally(TEAMS, cycle.pod.labels.get("team")) >= 6}

    def score_nodes(self, cycle, nodes):
        team = cycle.pod.labels.get("team")
        return nodes.tally(TEAMS, team) * (team == "close")

    def normalize_scores(self, cycle, scores):
        return scale_to_highest(scores)


def whole(decision):
    results = decision.verdicts.results if decision.verdicts else []
    return {
        "pod": decision.pod.name,
        "node": decision.node_name,
        "failure": decision.failure,
        "feasible": decision.feasible_nodes(),
        "rejections": [
            (plugin, {reason: mask.tolist() for reason, mask in rejections.items()})
            for plugin, rejections in results
        ],
        "scores": [(p, w, raw.tolist(), fair.tolist()) for p, w, raw, fair in decision.scores],
        "totals": None if decision.totals is None else decision.totals.tolist(),
        "leaders": ranking(decision, 3),
        "results": decision.cycle.results,
    }


def decisions(plugins, args, nodes, waves):
    """They are read only at the end, which shows that later ones leave their arrays alone."""
    made, original = [], Recorder.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recorder, "open", lambda self, d: made.append(d) or original(self, d))
        with Cluster(*nodes, plugins=plugins, args=args) as cluster:
            for wave in waves:
                wave(cluster)
    return list(map(whole, made))


def report(name, cpu, cluster, lists=()):
    usage = {"resources": {"cpu": f"{cpu}m", "memory": "1Gi"}}
    pods = [{"namespace": "default", "name": each, "podUsage": usage} for each in lists]
    status = {"nodeMetric": {"nodeUsage": usage}, "podsMetric": pods}
    header = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric"}
    status["updateTime"] = format_time(cluster.now)
    return {**header, "metadata": {"name": name}, "status": status}


def term(team, key=HOSTNAME):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"team": team}}}


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def wish(kind, *terms):
    wishes = [{"weight": 9, "podAffinityTerm": each} for each in terms]
    return {"affinity": {kind: {PREFERRED: wishes}}}


SPREAD = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **term("a")}
FIELDS = [
    {},
    {"nodeSelector": {"disk": "ssd"}},
    {"tolerations": [{"operator": "Exists"}]},
    {"priorityClassName": "high"},
    {"affinity": {"podAntiAffinity": {REQUIRED: [term("a")]}}},
    wish("podAffinity", term("a")),
    wish("podAntiAffinity", term("a"), term("b")),
    wish("podAffinity", term("a", "disk")),
    {"topologySpreadConstraints": [SPREAD]},
    {"containers": [{"name": "c", "image": "i", "ports": [{"containerPort": 1, "hostPort": 1}]}]},
]
NODE_NAMES = st.sampled_from([f"n{index}" for index in range(6)])


@st.composite
def machines(draw, name):
    taints = draw(st.sampled_from([None, None, "PreferNoSchedule", "NoSchedule"]))
    return node(
        name,
        cpu=draw(st.sampled_from([2, 4, 16])),
        memory=draw(st.sampled_from(["4Gi", "32Gi"])),
        labels={"disk": draw(st.sampled_from(["ssd", "ssd", "hdd"]))},
        taints=[{"key": "t", "effect": taints}] if taints else [],
    )


@st.composite
def bursts(draw, number):
    """Pods of one or two shapes, in runs, which may be a gang."""
    shapes = st.fixed_dictionaries(
        {
            "cpu": st.sampled_from(["100m", "700m", "2"]),
            "memory": st.sampled_from(["100Mi", "2Gi"]),
            "labels": st.sampled_from([{"team": "a"}, {"team": "b"}, {"team": "close"}]),
        }
    )
    first = draw(shapes) | draw(st.sampled_from(FIELDS[:1] * 4 + FIELDS))
    second = first | draw(shapes | st.sampled_from(FIELDS))
    specs = [first] * draw(st.integers(1, 12)) + [second] * draw(st.integers(0, 4))
    pods = [pod(f"p{number}-{index}", **spec) for index, spec in enumerate(specs)]
    if draw(st.integers(0, 3)) == 0:
        gang = "gang.scheduling.koordinator.sh"
        terms = {f"{gang}/name": f"g{number}", f"{gang}/min-available": str(len(pods))}
        pods = [merged(each, metadata={"annotations": terms}) for each in pods]
    return lambda cluster: cluster.add(*pods)


@st.composite
def upsets(draw, number):
    name, cpu = draw(NODE_NAMES), draw(st.integers(0, 3000))
    machine, lists = draw(machines(name)), draw(st.sampled_from([[], [f"p{number + 1}-1"]]))
    foreign = pod(f"foreign{number}", cpu=1, labels={"team": "a"}, nodeName=name)
    return draw(
        st.sampled_from(
            [
                lambda cluster: None,
                lambda cluster: cluster.add(machine),
                lambda cluster: cluster.add(foreign),
                lambda cluster: cluster.delete(pod(f"p{number}-0")),
                lambda cluster: cluster.add(report(name, cpu, cluster, lists)),
                lambda cluster: cluster.advance(200),
            ]
        )
    )


@st.composite
def stories(draw):
    nodes = [draw(machines(f"n{index}")) for index in range(6)]
    uses = {f"n{index}": draw(st.integers(0, 2000)) for index in range(5)}
    waves = [lambda cluster: cluster.add(*(report(*each, cluster) for each in uses.items()))]
    for number in range(draw(st.integers(1, 4))):
        burst = draw(bursts(number))
        waves += [burst, draw(upsets(number))]
    return [*nodes, priority_class("high", 1000)], waves


STRATEGIES = st.sampled_from(["LeastAllocated", "MostAllocated"])


@settings(max_examples=40, deadline=None)
@given(stories(), STRATEGIES, st.booleans())
def test_a_batch_decides_as_ordinary_cycles_do(story, strategy, minds_load):
    plugins, args = [Teams], {"NodeResourcesFit": {"scoringStrategy": {"type": strategy}}}
    if minds_load:
        plugins.append(LoadAwareScheduling)
        args["LoadAwareScheduling"] = {"source": "NodeMetric"}
    expected = decisions([*plugins, Unsigned], args, *story)
    assert decisions([*plugins, Signed], args, *story) == expected


def replicas(count, **fields):
    return [pod(f"p{index}", **fields) for index in range(count)]


NODES = [node(f"n{index}", cpu=8) for index in range(20)]
SMALL = {"name": "c", "image": "i", "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}}
PLAIN = {"labels": {"team": "b"}, "containers": [SMALL]}
SSD = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
PORT = {"containerPort": 1, "hostPort": 1}
MIXED = [
    node("n0", cpu=8, labels={"disk": "ssd"}),
    node("n1", cpu=8, labels={"disk": "ssd"}),
    node("n2", cpu=8, taints=[{"key": "t", "effect": "NoSchedule"}]),
    merged(node("n3", cpu=8), spec={"unschedulable": True}),
    merged(node("n4", cpu=8), status={"images": [{"names": ["big:1"], "sizeBytes": 2**31}]}),
    pod("shy", nodeName="n0", affinity={"podAntiAffinity": {REQUIRED: [term("a")]}}),
    pod("server", nodeName="n1", containers=[SMALL | {"ports": [PORT]}]),
]


def later(**fields):
    return lambda cluster: cluster.add(*(pod(f"q{i}", **PLAIN | fields) for i in range(3)))


def then(change):
    return lambda cluster: (change(cluster), later()(cluster))


DIFFERENCES = {
    "other requests": later(containers=[SMALL | {"resources": {"requests": {"cpu": 3}}}]),
    "a node selector": later(nodeSelector={"disk": "ssd"}),
    "node affinity": later(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [SSD]}}}),
    "tolerations": later(tolerations=[{"operator": "Exists"}]),
    "a host port": later(containers=[SMALL | {"ports": [PORT]}]),
    "another image": later(containers=[SMALL | {"image": "big:1"}]),
    "labels that a placed pod avoids": later(labels={"team": "a"}),
    "a missing claim": later(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]),
    "a changed node": then(lambda cluster: cluster.add(node("n0", cpu=64))),
    "a new node": then(lambda cluster: cluster.add(node("n9", cpu=64))),
    "a deleted pod": then(lambda cluster: cluster.delete(pod("p0"))),
    "a new report": then(lambda cluster: cluster.add(report("n0", 7000, cluster))),
    "expired reports": then(lambda cluster: cluster.advance(20)),
    "a name that reports list": lambda cluster: cluster.add(
        pod("listed", **PLAIN), *(pod(f"q{index}", **PLAIN) for index in range(3))
    ),
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_batch_does_not_outlast(difference):
    def begin(cluster):
        cluster.add(*(report(f"n{index}", 100, cluster, ["listed"]) for index in range(5)))
        cluster.add(*replicas(5, **PLAIN))

    args = {"LoadAwareScheduling": {"source": "NodeMetric", "nodeMetricExpirationSeconds": 10}}
    story = args, MIXED, [begin, DIFFERENCES[difference]]
    expected = decisions([LoadAwareScheduling, Unsigned], *story)
    assert decisions([LoadAwareScheduling, Signed], *story) == expected


TERMS = {
    "drawn to its like": wish("podAffinity", term("a")),
    "driven from its like": wish("podAntiAffinity", term("a")),
    "kept from its like": {"affinity": {"podAntiAffinity": {REQUIRED: [term("a")]}}},
    "drawn to others": wish("podAffinity", term("b")),
    "driven from its zone": wish("podAntiAffinity", term("a", "zone")),
    "kept from its zone": {"affinity": {"podAntiAffinity": {REQUIRED: [term("a", "zone")]}}},
    "driven from a label that some nodes lack": wish("podAntiAffinity", term("a", "slot")),
    "bound to its like": {"affinity": {"podAffinity": {REQUIRED: [term("a")]}}},
}
ZONED = [
    node(f"n{i}", cpu=4, labels={"zone": f"z{i % 4}"} | ({"slot": f"s{i}"} if i > 1 else {}))
    for i in range(8)
]


@pytest.mark.parametrize("terms", TERMS)
def test_a_batch_of_pods_with_terms_decides_as_ordinary_cycles_do(terms):
    def run(name, team):
        fields = TERMS[terms] | {"cpu": 1, "labels": {"team": team}}
        return [pod(f"{name}{index}", **fields) for index in range(5)]

    # It makes the terms known before any node has a pod that holds them.
    astray = pod("astray", nodeName="gone", labels={"team": "a"}, **TERMS[terms])
    waves = [lambda cluster: cluster.add(astray, *run("p", "a"), *run("q", "b"), *run("r", "a"))]
    assert decisions([Signed], {}, ZONED, waves) == decisions([Unsigned], {}, ZONED, waves)


def test_pods_that_avoid_each_others_nodes_share_their_answers():
    fields = TERMS["kept from its like"] | {"labels": {"team": "a"}}
    with Cluster(*NODES, plugins=[Teams]) as cluster:
        cluster.add(*replicas(15, **fields))
        assert cluster.plugin(Teams).asked == 1 + 1 + 1


@pytest.mark.parametrize("plugins", [[], [LoadAwareScheduling]], ids=["default", "with load"])
def test_plugins_are_asked_once_for_each_pod_that_a_node_gets(plugins):
    args = {each.name: {"source": "NodeMetric"} for each in plugins}
    with Cluster(*NODES, plugins=[Teams, *plugins], args=args) as cluster:
        cluster.add(pod("first"))
        cluster.add(*replicas(60, cpu=1))
        assert cluster.plugin(Teams).asked == 1 + 1 + 3


def waiting_gang(size):
    """It holds half of each of the first nodes, and waits for a pod to leave one of them."""
    hosts = [node(f"n{i}", cpu=8, labels={"gang": str(i < size)}) for i in range(size + 2)]
    anti = {"affinity": {"podAntiAffinity": {REQUIRED: [term("w"), term("a")]}}}
    gang = declared(
        "w", size, size, cpu=4, labels={"team": "w"}, nodeSelector={"gang": "True"}, **anti
    )
    return [*hosts, pod("old", cpu=5, nodeName="n0"), *gang]


def test_a_batch_beside_a_hold_decides_as_ordinary_cycles_do():
    def run(name, count, team, **fields):
        return [pod(f"{name}{i}", cpu=1, labels={"team": team}, **fields) for i in range(count)]

    pods = *run("p", 4, "b"), *run("q", 4, "a"), *run("r", 22, "b")
    waves = [lambda c: c.add(*pods), lambda c: c.add(*run("s", 5, "b", priority=1))]
    batched = decisions([Signed], {}, waiting_gang(4), waves)
    assert batched == decisions([Unsigned], {}, waiting_gang(4), waves)
    assert any("room held" in str(each["failure"]) for each in batched)


def test_pods_beside_a_hold_share_their_answers():
    with Cluster(*waiting_gang(18), plugins=[Teams]) as cluster:
        cluster.plugin(Teams).asked = 0
        cluster.add(*replicas(19, cpu=1))
        assert cluster.plugin(Teams).asked == 2 * (1 + 1)  # each time with and without the hold


def test_one_plugin_without_a_signature_turns_batching_off():
    with Cluster(*NODES, plugins=[Teams, Unsigned]) as cluster:
        cluster.add(*replicas(10, cpu=1))
        assert cluster.plugin(Teams).asked == 10


def test_a_subclass_that_decides_otherwise_does_not_inherit_the_signature():
    class Stricter(Teams):
        def filter_nodes(self, cycle, nodes):
            return {Rejected("too late"): np.full(len(nodes), cycle.pod.name == "p2")}

    with Cluster(*NODES, plugins=[Stricter]) as cluster:
        cluster.add(*replicas(3, cpu=1))
        assert cluster.node_of("p2") is None


def test_a_pod_that_asks_for_the_whole_record_gets_an_ordinary_cycle():
    asking = {"annotations": {"scheduler.berth/explain": "full"}}
    with Cluster(*NODES, plugins=[Teams]) as cluster:
        cluster.add(*(merged(each, metadata=asking) for each in replicas(10, cpu=1)))
        assert cluster.plugin(Teams).asked == 10


def test_a_plugin_that_fails_on_an_imagined_cluster_costs_no_pod():
    class Literal(Plugin):
        def signature(self, cycle):
            return ()

        def score_nodes(self, cycle, nodes):
            assert not np.any(nodes.imagined_pods)
            return np.zeros(len(nodes), dtype=np.int64)

    with Cluster(*NODES, plugins=[Literal]) as cluster:
        cluster.add(*replicas(5, cpu=1))
        assert all(cluster.node_of(f"p{index}") for index in range(5))


@pytest.mark.parametrize(
    "sign", [lambda: {}["team"], lambda: np.arange(2)], ids=["raises", "array"]
)
def test_a_broken_signature_costs_no_pod(sign):
    class Broken(Unsigned):
        def signature(self, cycle):
            return sign()

    with Cluster(*NODES, plugins=[Broken]) as cluster:
        cluster.add(*replicas(3, cpu=1))
        assert all(cluster.node_of(f"p{index}") for index in range(3))


def test_imagined_pods_do_not_wrap_a_total():
    huge = [node(f"n{index}", memory=str(MAX_AMOUNT)) for index in range(3)]
    with Cluster(*huge) as cluster:
        cluster.add(*replicas(7, memory="3Ei"))
        assert sum(cluster.node_of(f"p{index}") is None for index in range(7)) == 1
