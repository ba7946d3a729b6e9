"""The scheduling cycle: which hooks run, in which order, and what their answers mean."""

import asyncio

import numpy as np
import pytest

from scheduler.engine.framework import hooks
from scheduler.engine.framework.sampling import sample_size
from scheduler.model.errors import BerthError
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import NODES, SKIP, Code, Nomination, Rejected, Slot, WakeUp
from tests.support.harness import Harness, feasible, merged, reasons, scores
from tests.support.plugins import plugin
from tests.support.waiting import eventually

A, B = node("a"), node("b")


async def test_every_hook_runs_in_upstreams_order():
    log = []
    order = [
        "pre_enqueue",
        "plan",
        "before_pre_filter",
        "pre_filter",
        "after_pre_filter",
        "before_filter",
        "filter_nodes",
        "filter",
        "before_score",
        "pre_score",
        "score",
        "normalize_scores",
        "claim",
        "reserve",
        "permit",
        "pre_bind",
        "bind",
        "post_bind",
    ]
    answers = {"score": 1, "normalize_scores": np.array([0, 1]), "bind": SKIP}
    everything = plugin(
        **{name: lambda *_, name=name: log.append(name) or answers.get(name) for name in order}
    )
    plugins = {
        "multiPoint": {"enabled": [{"name": "Custom"}]},
        "bind": {"enabled": [{"name": "Custom"}]},
    }
    async with Harness(
        A, B, pod("p"), plugins=[everything], profiles=[{"plugins": plugins}]
    ) as harness:
        assert harness.bound == {"p": "b"}
    assert list(dict.fromkeys(log)) == order


async def test_the_per_node_and_array_forms_agree():
    def by_node(cycle, node):
        return Rejected("spot") if node.labels.get("spot") else None

    easy = plugin(
        filter=by_node, score=lambda cycle, node: cycle.view.free(node.name, "cpu") // 100
    )
    fast = plugin(
        filter_nodes=lambda cycle, nodes: {Rejected("spot"): nodes.label("spot").present},
        score_nodes=lambda cycle, nodes: nodes.free("cpu") // 100,
    )
    for form in easy, fast:
        cluster = A, node("b", cpu=8), node("c", labels={"spot": "yes"})
        async with Harness(*cluster, plugins=[form]) as harness:
            decision = await harness.decide(pod("p"))
        assert (reasons(decision), scores(decision, "Custom")) == (
            {"c": "spot"},
            {"a": 40, "b": 80},
        )


async def test_weights_decide_between_scores():
    likes = [plugin(f"Likes{n}", score=lambda c, node, n=n: 100 * (node.name == n)) for n in "ab"]
    for heavier in "ab":
        enabled = [{"name": f"Likes{n}", "weight": 1 + (n == heavier)} for n in "ab"]
        profiles = [{"plugins": {"multiPoint": {"enabled": enabled}}}]
        async with Harness(A, B, pod("p"), plugins=likes, profiles=profiles) as harness:
            assert harness.bound == {"p": heavier}


async def test_skip_leaves_out_the_plugins_filter_and_score():
    skipper = plugin(
        pre_filter=lambda cycle: SKIP,
        filter=lambda cycle, node: Rejected("no"),
        pre_score=lambda cycle, nodes: SKIP,
        score=lambda cycle, node: 1,
    )
    async with Harness(A, B, plugins=[skipper]) as harness:
        decision = await harness.decide(pod("p"))
    assert (feasible(decision), scores(decision, "Custom")) == (["a", "b"], None)


async def test_a_slot_carries_state_from_pre_filter_to_bind():
    slot = Slot("ticket")
    keeper = plugin(
        pre_filter=lambda cycle: cycle.__setitem__(slot, "7"),
        pre_bind=lambda cycle, node: cycle.annotations.update(ticket=cycle[slot]),
    )
    async with Harness(A, pod("p"), plugins=[keeper]) as harness:
        assert harness.annotations["p"]["ticket"] == "7"


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        pytest.param([Rejected("x"), Rejected("y")], "y.", id="the last rejection is reported"),
        pytest.param(
            [Rejected("x", Code.UNRESOLVABLE), Rejected("y")], "x.", id="unresolvable stops"
        ),
        pytest.param([set(), None], "node(s) didn't satisfy plugin P0.", id="no names"),
        pytest.param(
            [{"a"}, {"b"}],
            "node(s) didn't satisfy plugin(s) [P0 P1] simultaneously.",
            id="disjoint",
        ),
        pytest.param(
            [{"a", "b"}, {"a"}],
            "1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [P0 P1].",
            id="names are intersected",
        ),
    ],
)
async def test_pre_filter(answers, message):
    plugins = [plugin(f"P{n}", pre_filter=lambda c, a=a: a) for n, a in enumerate(answers)]
    async with Harness(A, B, plugins=plugins) as harness:
        decision = await harness.decide(pod("p", cpu=5))
    assert decision.failure.message == f"0/2 nodes are available: {message}"


@pytest.mark.parametrize(
    ("answers", "ending", "nominated"),
    [
        ([Rejected("x"), Rejected("y")], " x, y", ""),
        ([Rejected("x"), Nomination("a"), Rejected("z")], "", "a"),
        ([Rejected("x"), Rejected("y", Code.UNRESOLVABLE), Nomination("a")], " y", ""),
        (
            [Rejected("x"), 7],
            ' running PostFilter plugin "P1": it returned 7, not None or Nomination or Rejected',
            "",
        ),
    ],
)
async def test_post_filter(answers, ending, nominated):
    plugins = [plugin(f"P{n}", post_filter=lambda c, d, a=a: a) for n, a in enumerate(answers)]
    only_these = {"disabled": [{"name": "*"}], "enabled": [{"name": each.name} for each in plugins]}
    profiles = [{"plugins": {"postFilter": only_these}}]
    async with Harness(A, pod("p", cpu=5), plugins=plugins, profiles=profiles) as harness:
        report = harness.reports["p"]
    assert report.message == f"0/1 nodes are available: 1 Insufficient cpu.{ending}"
    assert (report.reason, report.nominated_node) == ("Unschedulable", nominated)


async def test_without_nodes_a_pod_says_so_and_binds_when_one_comes():
    async with Harness(pod("p")) as harness:
        assert harness.reports["p"].message == "no nodes available to schedule pods"
        harness.put(A)
        await harness.settle()
        assert harness.bound == {"p": "a"}


async def test_nothing_is_scheduled_before_the_engine_is_opened():
    harness = Harness(A, pod("p"))
    open_, harness.scheduler.open = harness.scheduler.open, lambda: None
    async with harness:
        assert (harness.bound, harness.cache.node("a").name) == ({}, "a")
        open_()
        await harness.settle()
        assert harness.bound == {"p": "a"}


async def test_an_event_during_the_attempt_is_not_lost():
    async def room_appears_meanwhile(cycle):
        harness.put(node("big", cpu=8))
        await asyncio.sleep(0)

    harness = Harness(A, pod("p", cpu=8), plugins=[plugin(pre_filter=room_appears_meanwhile)])
    async with harness:
        assert (harness.attempts("p"), harness.bound) == (1, {"p": "big"})


async def test_status_updates_and_heartbeats_wake_no_one():
    refuser = plugin(filter=lambda cycle, node: Rejected("no"))
    running, heartbeat = pod("running", nodeName="a"), {"lastHeartbeatTime": "2030-01-01T00:00:00Z"}
    async with Harness(A, running, pod("p"), plugins=[refuser]) as harness:
        harness.put(
            merged(A, status={"conditions": [A["status"]["conditions"][0] | heartbeat]}),
            merged(running, status={"phase": "Running"}),
            merged(pod("p"), status={"conditions": [{"type": "PodScheduled", "status": "False"}]}),
        )
        await harness.settle()
        assert harness.attempts("p") == 1
        harness.put(node("a", annotations={"any": "change"}))
        await harness.settle()
        assert harness.attempts("p") == 2


async def test_a_terminating_pod_is_dropped_with_an_event():
    leaving = merged(pod("p"), metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    async with Harness(A, leaving) as harness:
        assert [event.note for event in harness.events] == ["skip schedule deleting pod: default/p"]
        assert (harness.bound, harness.reports) == ({}, {})


async def test_a_pod_that_cannot_be_understood_is_reported_and_if_bound_still_counts(caplog):
    damage = {"tolerations": "all"}
    pods = pod("bound", cpu=3, nodeName="a", **damage), pod("odd", **damage)
    async with Harness(A, *pods, pod("big", cpu=2), pod("small", cpu=1)) as harness:
        assert harness.bound == {"small": "a"}
        assert "pod default/odd is refused: " in harness.reports["odd"].message
        assert "$.spec.tolerations" in harness.reports["odd"].message
    assert "pod default/bound may be undercounted on its node" in caplog.text


async def test_profiles_have_their_own_plugins_and_handles_and_share_the_cluster():
    mark = plugin()
    mark.filter = lambda self, cycle, node: (
        None if node.name in self.handle.profile_name else Rejected("no")
    )
    enabled = {"multiPoint": {"enabled": [{"name": "Custom"}]}}
    profiles = [
        {"schedulerName": name, "plugins": enabled} for name in ("to-a", "to-b", "to-a-too")
    ]
    pods = [
        pod(each["schedulerName"], cpu=3, scheduler_name=each["schedulerName"]) for each in profiles
    ]
    async with Harness(A, B, *pods, plugins=[mark], profiles=profiles) as harness:
        assert harness.bound == {"to-a": "a", "to-b": "b"}
        assert "Insufficient cpu" in harness.reports["to-a-too"].message
        assert {event.controller for event in harness.events} == {"to-a", "to-b", "to-a-too"}


async def test_nominated_room_is_kept_from_equal_and_lower_priorities_only():
    nominee = merged(
        pod("nominee", cpu=3, priority=5, schedulingGates=[{"name": "later"}]),
        status={"nominatedNodeName": "a"},
    )
    async with Harness(A, nominee) as harness:
        fits = [(await harness.decide(pod("p", cpu=2, priority=p))).node_name for p in (4, 5, 6)]
    assert fits == [None, None, "a"]


async def test_a_nominated_pod_takes_its_node_unscored():
    nominee = merged(pod("p", cpu=1), status={"nominatedNodeName": "a"})
    async with Harness(node("a", cpu=1), node("b", cpu=64), nominee) as harness:
        assert harness.bound == {"p": "a"}


@pytest.mark.parametrize(
    ("nodes", "percentage", "size"),
    [
        (99, 10, 99),
        (100, 0, 100),
        (1000, 0, 420),
        (5000, 0, 500),
        (50_000, 0, 2500),
        (500, 100, 500),
    ],
)
def test_the_sample_size(nodes, percentage, size):
    assert sample_size(nodes, percentage) == size


async def test_only_per_node_plugins_cause_sampling_and_every_node_gets_its_turn():
    cluster = [node(f"n{number}") for number in range(300)]
    async with Harness(*cluster, percentageOfNodesToScore=10) as harness:
        assert len(feasible(await harness.decide(pod("p")))) == 300
    for hook in {"filter": lambda cycle, node: None}, {"score": lambda cycle, node: 0}:
        async with Harness(
            *cluster, plugins=[plugin(**hook)], percentageOfNodesToScore=10
        ) as harness:
            samples = [feasible(await harness.decide(pod("p"))) for _ in range(3)]
        assert [len(sample) for sample in samples] == [100] * 3
        assert len({name for sample in samples for name in sample}) == 300


# Containment

FAILING_HOOKS = [
    "pre_enqueue", "plan", "before_pre_filter", "pre_filter", "after_pre_filter", "before_filter",
    "filter", "filter_nodes", "before_score", "pre_score", "score", "score_nodes", "claim",
    "reserve", "permit", "pre_bind",
]  # fmt: skip


@pytest.mark.parametrize("hook", FAILING_HOOKS)
@pytest.mark.parametrize("error", [KeyError("oops"), SystemExit("oops")], ids=repr)
async def test_a_plugin_that_raises_fails_that_attempt_alone(hook, error):
    def raise_for_bad(subject, *_):
        if getattr(subject, "pod", subject).name == "bad":
            raise error
        return {"score": 0, "score_nodes": np.zeros(2, int)}.get(hook)

    plugins = [plugin("Faulty", **{hook: raise_for_bad})]
    async with Harness(A, B, pod("bad", cpu=4), pod("good"), plugins=plugins) as harness:
        report = harness.reports["bad"]
        assert list(harness.bound) == ["good"]
        assert harness.cache.nodes.free("cpu").tolist() == [4000, 4000]
    assert report.reason == "SchedulerError"
    assert '"Faulty"' in report.message
    assert "oops" in report.message


async def _async_filter(cycle, node):
    return None


async def _await_something_cancelled(cycle):
    future = asyncio.Future()
    future.cancel()
    await future


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (
            {"filter": lambda c, n: False},
            'running "Custom" filter plugin: it returned False, not None or Rejected',
        ),
        ({"filter": lambda c, n: _async_filter(c, n)}, "must be a plain `def`"),
        ({"filter_nodes": lambda c, n: {"no": n.free("cpu") > 0}}, "is 'no', not Rejected"),
        ({"filter_nodes": lambda c, n: {Rejected("no"): np.ones(3, bool)}}, "array of 2 booleans"),
        ({"pre_filter": lambda c: Code.WAIT}, "not None or SKIP or Rejected or Set"),
        ({"pre_filter": lambda c: Rejected("x", Code.PENDING)}, "cannot answer PENDING"),
        ({"pre_filter": lambda c: c[Slot("my state")]}, "my state is not set"),
        ({"pre_filter": _await_something_cancelled}, "CancelledError"),
        ({"score": lambda c, n: 101}, "node a scored 101, but scores lie between 0 and 100"),
        ({"score": lambda c, n: -1}, "node a scored -1"),
        ({"score": lambda c, n: 0.5}, "it returned 0.5, not int"),
        ({"score": lambda c, n: 10**30}, "not 2 integers"),
        (
            {"score_nodes": lambda c, n: n.free("cpu") / 100},
            "float64 values of shape (2,), not 2 integers",
        ),
    ],
)
async def test_a_wrong_answer_is_an_error_that_says_what_is_right(hook, message):
    async with Harness(A, B, pod("p"), plugins=[plugin(**hook)]) as harness:
        assert message in harness.reports["p"].message
        assert '"Custom"' in harness.reports["p"].message


async def test_a_fault_outside_any_hook_costs_one_attempt_too():
    vandal = plugin(after_post_filter=lambda cycle, decision: setattr(decision, "verdicts", 7))
    bad = pod("bad", cpu=9, annotations={"scheduler.berth/explain": "full"})
    async with Harness(A, bad, pod("good"), plugins=[vandal]) as harness:
        assert harness.reports["bad"].message.startswith("internal error: AttributeError")
        assert harness.bound == {"good": "a"}


async def test_an_awaited_hook_that_hangs_is_cut_off(monkeypatch):
    contract = hooks._CONTRACTS["pre_filter"]._replace(timeout=0.01)
    monkeypatch.setitem(hooks._CONTRACTS, "pre_filter", contract)
    hanger = plugin(pre_filter=lambda cycle: asyncio.Future() if cycle.pod.name == "bad" else None)
    async with Harness(A, pod("bad"), pod("good"), plugins=[hanger]) as harness:
        await eventually(lambda: harness.bound, "the next pod to be bound")
        assert harness.reports["bad"].message.endswith('"Custom": no answer within 0.01 s')


@pytest.mark.parametrize("key", [lambda: 1 / 0, lambda: (None,), lambda: ("text",)])
async def test_an_odd_sort_key_sends_only_that_pod_to_the_back(key):
    sorter = plugin(queue_sort=lambda pod, at: key() if pod.name == "odd" else (at,))
    swap = {"enabled": [{"name": "Custom"}], "disabled": [{"name": "PrioritySort"}]}
    profiles = [{"plugins": {"multiPoint": swap}}]
    async with Harness(
        A, pod("odd"), pod("p"), pod("q"), plugins=[sorter], profiles=profiles
    ) as harness:
        assert list(harness.bound) == ["p", "q", "odd"]


async def test_an_error_is_retried_after_backoff():
    answers = iter([7, None])
    flaky = plugin(pre_filter=lambda cycle: next(answers))
    async with Harness(A, pod("p"), plugins=[flaky]) as harness:
        assert harness.bound == {}
        await harness.skip(1)
        assert harness.bound == {"p": "a"}


def test_a_plugin_that_cannot_start_stops_the_start():
    with pytest.raises(BerthError, match="it listed 'nodes', not a WakeUp"):
        Harness(plugins=[plugin(filter=print, wake_ups=lambda: [WakeUp(NODES), "nodes"])])
    with pytest.raises(BerthError, match='plugin "Custom": ZeroDivisionError'):
        Harness(plugins=[plugin(filter=print, wake_ups=lambda: (1 / 0 for _ in "x"))])
    with pytest.raises(BerthError, match="profile berth: plugin Custom could not start"):
        Harness(plugins=[plugin(filter=print, __init__=lambda *_: 1 / 0)])
