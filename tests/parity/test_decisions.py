"""Berth and the real kube-scheduler judge the same random pods in the same random clusters.

BERTH_PARITY_SCALE multiplies the number of clusters. A seed always gives the same scenario, so
this replays seed 137:

    BERTH_PARITY_SCALE=10 pytest tests/parity/test_decisions.py -k seed-0137
"""

import dataclasses
import os
from collections import Counter

import pytest

from scheduler.engine.handle import ProfileHandle
from scheduler.engine.preemption.budgets import Budgets
from scheduler.plugins import BUILT_IN
from tests.parity import oracle, stage
from tests.parity.comparison import compare
from tests.parity.faults import lets_one_node_through, rejects_one_node_too_many, says_nothing
from tests.parity.recording import Question

QUICK_SEEDS = range(20)
SEEDS = range(len(QUICK_SEEDS) * int(os.environ.get("BERTH_PARITY_SCALE", "1")))

# NodeName and DynamicResources filter too, but never a pending pod without resource claims.
# Pods with claims are in devices/.
FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
)
# VolumeBinding scores only behind a feature gate that is off.
SCORERS = (
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
)


class Runs:
    """kube-scheduler plays each seed once, when a test first needs it."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self.recordings = {}
        self._comparisons = {}

    async def comparison(self, seed):
        if seed not in self._comparisons:
            recording = oracle.record(self._sandbox, seed)
            self._comparisons[seed] = await compare(recording)
            if seed in QUICK_SEEDS:
                self.recordings[seed] = recording
        return self._comparisons[seed]

    async def notices(self, monkeypatch, owner, name, sabotage):
        """Whether a scenario that agrees stops agreeing once `sabotage` wraps this function."""
        for seed in QUICK_SEEDS:
            if not (await self.comparison(seed)).differences:
                with monkeypatch.context() as patch:
                    patch.setattr(owner, name, sabotage(getattr(owner, name)))
                    if (await compare(self.recordings[seed], until_a_difference=True)).differences:
                        return True
        return False


@pytest.fixture(scope="module")
def runs(sandbox):
    with sandbox.scratch():
        stage.prepare(sandbox.api)
        yield Runs(sandbox)


@pytest.mark.parametrize("seed", SEEDS, ids="seed-{:04}".format)
async def test_berth_answers_as_kube_scheduler_does(runs, seed):
    if differences := (await runs.comparison(seed)).differences:
        pytest.fail("---\n".join(differences), pytrace=False)


@pytest.mark.timeout(30 * len(SEEDS))  # run alone, it plays every seed
async def test_the_scenarios_exercise_every_plugin(runs, capsys):
    required = [
        ("pods", "placed"),
        ("pods", "unschedulable"),
        ("pods", "preempted others"),
        *(("rejected nodes", plugin) for plugin in FILTERS),
        *(("told nodes apart", plugin) for plugin in SCORERS),
    ]
    counts = Counter(dict.fromkeys(required, 0))
    for seed in SEEDS:
        counts.update((await runs.comparison(seed)).counts)
    with capsys.disabled():
        print(f"\nParity over {len(SEEDS)} clusters, in numbers of pods:")
        for (heading, name), count in sorted(counts.items()):
            print(f"  {heading:18}{name:33}{count:6}")
    assert [each for each in required if not counts[each]] == []
    excused = sum(count for (heading, _), count in counts.items() if heading == "known difference")
    assert excused < 0.02 * counts["pods", "judged alike"]


async def test_a_seed_gets_the_same_answers_again(runs, sandbox):
    def answers(recording):
        return [entry.answer for entry in recording.entries if isinstance(entry, Question)]

    await runs.comparison(0)
    assert answers(oracle.record(sandbox, 0)) == answers(runs.recordings[0])


def is_off_by_one_on_one_node(score_nodes):
    def sabotaged(self, cycle, nodes):
        scores = score_nodes(self, cycle, nodes).copy()
        scores[0] += -1 if scores[0] > 0 else 1
        return scores

    return sabotaged


def finds_none(over_budget):
    return lambda *_, **__: set()


def changes_options(change):
    def sabotage(find_victims):
        async def sabotaged(*args, **kwargs):
            found = await find_victims(*args, **kwargs)
            return dataclasses.replace(found, options=change(found.options))

        return sabotaged

    return sabotage


def second_best_first(options):
    return options[1:] or options


def one_victim_fewer(options):
    return [dataclasses.replace(o, victims=o.victims[1:] or o.victims) for o in options]


PLUGIN_FAULTS = [
    *((plugin, "filter_nodes", lets_one_node_through) for plugin in FILTERS),
    *((plugin, "filter_nodes", rejects_one_node_too_many) for plugin in (*FILTERS, "NodeName")),
    *((plugin, "score_nodes", is_off_by_one_on_one_node) for plugin in SCORERS),
    *(
        (plugin, "post_filter", says_nothing)
        for plugin in ("DynamicResources", "DefaultPreemption")
    ),
]


@pytest.mark.parametrize(
    ("plugin", "hook", "sabotage"),
    [pytest.param(*fault, id=f"{fault[0]} {fault[2].__name__}") for fault in PLUGIN_FAULTS],
)
async def test_a_fault_in_a_plugin_is_noticed(runs, monkeypatch, plugin, hook, sabotage):
    assert await runs.notices(monkeypatch, BUILT_IN[plugin], hook, sabotage)


@pytest.mark.parametrize("change", [second_best_first, one_victim_fewer])
async def test_a_wrong_choice_in_preemption_is_noticed(runs, monkeypatch, change):
    assert await runs.notices(monkeypatch, ProfileHandle, "find_victims", changes_options(change))


async def test_preemption_that_overlooks_budgets_is_noticed(runs, monkeypatch):
    assert await runs.notices(monkeypatch, Budgets, "violated_by", finds_none)


async def test_a_fault_that_changes_nothing_is_not_noticed(runs, monkeypatch):
    assert not await runs.notices(monkeypatch, ProfileHandle, "find_victims", changes_options(list))
