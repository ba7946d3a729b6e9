"""Rules with `@depends_on` decide as they would without it, in far fewer calls."""

import copy
import re
from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from scheduler.config import ConfigError
from scheduler.engine.framework.rules import answers
from scheduler.plugins.inter_pod_affinity.namespaces import NAMESPACES
from scheduler.sdk import (
    Node,
    Plugin,
    Rejected,
    Wrapper,
    after,
    depends_on,
    scale_to_highest,
)
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.scheduling.test_batching import Teams, decisions
from tests.support.gangs import declared
from tests.support.plugins import plugin
from tests.support.work import metered

WHOLE = ("pod", "node")
NAMED = ("pod.labels", "pod.priority", "node.labels[tier]", "node.labels[disk]", "node.name")


def tiers(inputs):
    """A plugin whose reads depend on its inputs, and which raises for some of them."""
    declare = depends_on(*inputs) if inputs else lambda method: method

    class Tiers(Plugin):
        @declare
        def filter(self, cycle, node):
            wanted = cycle.pod.labels.get("wants")
            if wanted == "disk" and node.labels["disk"] != "ssd":
                return Rejected(f"{node.name} was slow")
            is_kept = node.labels.get("tier") == "gold" and not cycle.pod.priority
            return Rejected("node(s) were kept") if is_kept else None

        @declare
        def score(self, cycle, node):
            if "many" in cycle.pod.labels:
                return len(cycle.pod.labels) + int(node.name[-1])
            return 7 * (node.labels.get("tier") == cycle.pod.labels.get("wants"))

        def normalize_scores(self, cycle, scores):
            return scale_to_highest(scores)

        def signature(self, cycle):
            return ()

    return Tiers


NAMES = st.sampled_from([f"n{index}" for index in range(6)])
NODES = st.builds(
    node,
    NAMES,
    cpu=st.sampled_from([1, 4]),
    labels=st.fixed_dictionaries(
        {"disk": st.sampled_from(["ssd", "hdd"])},
        optional={"tier": st.sampled_from(["gold", "silver"])},
    ),
) | st.builds(node, NAMES, taints=st.sampled_from([[], [{"key": "t", "effect": "NoSchedule"}]]))
LABELS = st.fixed_dictionaries(
    {}, optional={"wants": st.sampled_from(["disk", "silver", "gold"]), "many": st.just("")}
)


@st.composite
def waves(draw, number):
    machine, labels, count = draw(NODES), draw(LABELS), draw(st.integers(1, 4))
    fields = {"cpu": draw(st.sampled_from(["100m", "1"])), "priority": draw(st.integers(0, 2))}
    pods = [pod(f"p{number}-{index}", labels=labels, **fields) for index in range(count)]
    if count > 1 and draw(st.booleans()):
        pods = declared(f"p{number}", count, count, labels=labels, **fields)
    earlier = pod(f"p{draw(st.integers(0, number))}-0")

    def relabel(cluster):
        if cluster.get(earlier):
            cluster.patch(earlier, {"metadata": {"labels": {"wants": None, **labels}}})

    change = draw(
        st.sampled_from(
            [
                lambda cluster: cluster.add(machine),
                lambda cluster: cluster.get(machine) and cluster.delete(machine),
                lambda cluster: cluster.get(earlier) and cluster.delete(earlier),
                relabel,
            ]
        )
    )
    return lambda cluster: (change(cluster), cluster.add(*pods), cluster.advance(2))


@settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    st.lists(NODES, min_size=3, max_size=8),
    st.tuples(*map(waves, range(5))),
    st.sampled_from([WHOLE, NAMED]),
)
def test_declared_rules_decide_as_undeclared_ones_while_nodes_and_pods_change(
    nodes, changes, inputs
):
    expected = decisions([tiers(())], {}, nodes, changes)
    assert decisions([tiers(inputs)], {}, nodes, changes) == expected


def counting(*inputs):
    calls = Counter()

    @depends_on(*inputs)
    def rule(cycle, node):
        calls[cycle.pod.labels.get("class"), node.labels.get("zone")] += 1
        return Rejected("far") if node.labels.get("zone") == "0" else None

    return plugin(filter=rule), calls


def zoned(count):
    return [node(f"n{index}", labels={"zone": str(index % 3)}) for index in range(count)]


def test_each_distinct_input_costs_one_call_and_every_node_is_judged():
    rule, calls = counting("pod.labels[class]", "node.labels[zone]")
    with Cluster(*zoned(300), plugins=[rule]) as cluster:
        cluster.add(*(pod(f"p{i}", labels={"class": "ab"[i % 2], "i": str(i)}) for i in range(9)))
        cluster.add(node("n1", labels={"zone": "1", "more": ""}), node("x", labels={"zone": "x"}))
        assert len(cluster.decide(pod("q", labels={"class": "a"})).feasible_nodes()) == 201
        assert (len(calls), set(calls.values())) == (7, {1})


def test_a_rule_on_the_whole_pod_and_node_is_told_apart_by_what_it_reads():
    rule, calls = counting(*WHOLE)
    with Cluster(*zoned(300), *(pod(f"p{i}") for i in range(9)), plugins=[rule]):
        assert calls.total() == 4  # one finds the parts


def test_like_pods_still_share_their_answers():
    pods = [pod(f"p{index}", cpu="1m") for index in range(50)]
    with Cluster(*zoned(60), *pods, plugins=[counting(*WHOLE)[0], Teams]) as cluster:
        assert cluster.node_of("p49")
        assert cluster.plugin(Teams).asked < 10


def test_a_first_evaluation_lets_the_loop_turn():
    def slowly(answer):
        return depends_on("node.name")(lambda cycle, node: meter.spend(0.001) or answer)

    with (
        Cluster(*zoned(300), plugins=[plugin(filter=slowly(None), score=slowly(1))]) as cluster,
        metered(cluster) as meter,
    ):
        cluster.add(pod("p"))
        cluster.advance(1)
        assert cluster.node_of("p")
        assert meter.longest_turn < 0.05


def test_memory_is_bounded_whatever_pods_and_nodes_come(monkeypatch):
    monkeypatch.setattr(answers, "MOST_BYTES", 2000)
    monkeypatch.setattr(answers, "_SPARE_INPUTS", 0)
    by_any_key = depends_on(*WHOLE)(lambda c, n: len(n.labels.get(c.pod.name, n.name)))
    with Cluster(*zoned(10), plugins=[plugin(score=by_any_key)]) as cluster:
        for index in range(60):
            cluster.add(node("n0", labels={"version": str(index)}))
            assert cluster.decide(pod(f"p{index}")).scores_of("Custom")["n0"] == 2
        [rule] = cluster._run.scheduler.profiles["berth"].score_rules
        assert len(rule._parts) < 15
        assert len(rule._nodes) <= 21
        assert sum(each.by_input.nbytes for each in rule._kept._by_pod.values()) <= 2000


def swallowing(cycle, node):
    try:
        return len(node.taints)
    except Exception:
        return 0


@pytest.mark.parametrize(
    ("rule", "part"),
    [
        (lambda cycle, node: len(node.labels.get("disk", "")), '"node.labels[disk]"'),
        (lambda cycle, node: len(node.labels), '"node.labels"'),
        (lambda cycle, node: len(node.manifest()), '"node"'),
        (lambda cycle, node: cycle.pod.priority, '"pod.priority"'),
        (lambda cycle, node: cycle.view.free("a", "gpu"), '"cycle.view.free"'),
        (lambda cycle, node: len(cycle.view.find(NAMESPACES)), "the Kind of namespaces"),
        (lambda cycle, node: len(cycle.results), '"cycle.results"'),
        (swallowing, '"node.taints"'),
    ],
)
def test_reading_more_fails_the_attempt_and_the_test(rule, part):
    cluster = Cluster(*zoned(2), pod("p"), plugins=[plugin(score=depends_on("node.name")(rule))])
    cluster.__enter__()
    assert f"it uses {part}, which it has not declared" in cluster.why_pending("p")
    with pytest.raises(AssertionError, match=re.escape(f"Custom.score: it uses {part}")):
        cluster.__exit__()


def test_a_test_catches_a_rule_that_reads_the_plugins_state():
    prices = {"n0": 1, "n1": 2}
    rule = plugin(score=depends_on("node")(lambda cycle, node: prices[node.name]))
    with (
        pytest.raises(AssertionError, match=r"gave 1 for pod default/p on node n0, and now .* 5"),
        Cluster(*zoned(2), pod("p"), plugins=[rule]),
    ):
        prices["n0"] = 5


def test_a_rule_can_treat_its_arguments_as_the_real_ones():
    @depends_on(*WHOLE)
    def rule(cycle, node):
        assert isinstance(node, Node)
        assert isinstance(node.labels, dict)
        assert copy.deepcopy(node).labels == copy.copy(node.labels)
        assert [*reversed(node.labels)] == [*node.labels][::-1]
        assert node.labels == dict(node.labels) == {} | node.labels
        return Rejected(f"{node} {cycle.pod} {cycle.pod.controller} {node.replace().name}")

    with Cluster(node("a"), plugins=[plugin(filter=rule)]) as cluster:
        assert cluster.decide(pod("p")).reasons_by_node() == {"a": "a default/p None a"}


def test_a_fault_is_not_kept():
    results = iter([1 / 2, 2**70, 5, 5])
    with Cluster(
        *zoned(2), plugins=[plugin(score=depends_on("pod")(lambda c, n: next(results)))]
    ) as cluster:
        assert "it returned 0.5, not int" in cluster.decide(pod("p")).failure.message
        assert "does not fit 64 bits" in cluster.decide(pod("p")).failure.message
        assert cluster.decide(pod("p")).scores_of("Custom") == {"n0": 5, "n1": 5}


def test_a_wrapped_rule_is_called_each_time():
    seen = []
    note = after("filter")(lambda self, cycle, node, result: seen.append(node.name))
    around = type("Around", (Wrapper,), {"wraps": "Custom", "note": note})
    with Cluster(*zoned(2), pod("p"), pod("q"), plugins=[counting(*WHOLE)[0], around]):
        assert len(seen) == 4


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), "name what the hook reads"),
        ((len,), "is no input of a rule"),
        (("pods",), "is no input of a rule"),
        (("node.label[zone]",), "did you mean `labels`?"),
        (("pod.name[0]",), "pod.name has no keys"),
    ],
)
def test_a_wrong_declaration_says_what_is_right(inputs, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        depends_on(*inputs)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [("reserve", WHOLE, "works only on `filter`"), ("filter", [NAMESPACES], "are in `watches`")],
)
def test_a_misplaced_declaration_is_refused_at_the_start(name, inputs, message):
    with pytest.raises(ConfigError, match=message):
        Cluster(plugins=[plugin(**{name: depends_on(*inputs)(lambda cycle, node: None)})])


def test_a_declared_kind_drops_the_answers_even_if_the_rule_reads_it_by_another_way():
    class Favourite(Plugin):
        watches = (NAMESPACES,)
        favourite = ""

        def on_change(self, event):
            self.favourite = event.latest.labels.get("node")

        @depends_on("node.name", NAMESPACES)
        def score(self, cycle, node):
            return int(node.name == self.favourite)

    with Cluster(*zoned(2), plugins=[Favourite]) as cluster:
        for name in ("n0", "n1"):
            metadata = {"name": "default", "labels": {"node": name}}
            cluster.add({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
            assert cluster.decide(pod("p")).scores_of("Favourite")[name] == 1
