"""Berth and the real kube-scheduler give devices to the same random claims.

Even seeds run with Kubernetes 1.34's default gates, and odd ones with those that 1.36 turns on.
"""

import os
from collections import Counter, namedtuple
from functools import cache

import pytest

from scheduler.plugins import BUILT_IN
from scheduler.plugins.devices.allocator import Search
from scheduler.plugins.devices.cel import Selector
from scheduler.sandbox.manifests import node
from scheduler.sdk.testing import Cluster
from tests.parity.devices.comparison import EXERCISED, compare
from tests.parity.devices.oracle import DeviceOracle
from tests.parity.devices.scenario import scenario
from tests.parity.faults import lets_one_node_through, rejects_one_node_too_many, says_nothing
from tests.parity.oracle import perform
from tests.support import devices
from tests.support.kubectl import node_of
from tests.support.waiting import wait_until

QUICK_SEEDS = range(12)
SEEDS = range(len(QUICK_SEEDS) * int(os.environ.get("BERTH_PARITY_SCALE", "1")))

Run = namedtuple("Run", "recording comparison")


@pytest.fixture(scope="module")
def play(sandbox, gated_sandbox):
    """Each seed is recorded and compared once, when a test first needs it."""

    @cache
    def play(seed):
        is_gated = seed % 2 == 1
        script = scenario(seed, is_gated=is_gated)
        recording = perform(gated_sandbox if is_gated else sandbox, seed, script, DeviceOracle)
        return Run(recording, compare(recording))

    return play


@pytest.mark.parametrize("seed", SEEDS, ids="seed-{:04}".format)
def test_berth_allocates_as_kube_scheduler_does(play, seed):
    if differences := play(seed).comparison.differences:
        pytest.fail("---\n".join(differences), pytrace=False)


@pytest.mark.timeout(30 * len(SEEDS))  # run alone, it plays every seed
def test_the_scenarios_exercise_every_feature(play, capsys):
    counts = Counter(dict.fromkeys(EXERCISED, 0))
    for seed in SEEDS:
        counts.update(play(seed).comparison.counts)
    with capsys.disabled():
        print(f"\nParity over {len(SEEDS)} clusters with devices, in numbers of pods:")
        for (heading, name), count in sorted(counts.items()):
            print(f"  {heading:18}{name:41}{count:6}")
    assert [each for each in EXERCISED if not counts[each]] == []
    excused = sum(count for (heading, _), count in counts.items() if heading == "known difference")
    assert excused < 0.05 * counts["pods", "judged alike"]


@pytest.mark.parametrize("counts", [(2,), (1, 1)], ids=["one request", "two requests"])
def test_only_berth_refuses_equal_values_of_a_distinct_attribute(gated_sandbox, counts):
    """Once kube-scheduler refuses them too, this known difference must be removed."""
    constraints = [{"distinctAttribute": f"{devices.DRIVER}/productName"}]
    claim = devices.claim("p", *map(devices.wanted, counts), constraints=constraints)
    objects = node("a"), devices.resource_slice("a", 2), devices.device_class(), claim
    with Cluster(*objects, devices.using("p")) as ours:
        assert "cannot allocate all claims" in ours.why_pending("p")
    with gated_sandbox.scratch():
        gated_sandbox.api.create_all([*objects, devices.using("p")])
        gated_sandbox.kube_scheduler({"profiles": [{"schedulerName": "berth"}]})
        assert wait_until(lambda: node_of(gated_sandbox, "p"), "kube-scheduler's bind") == "a"


def accepts_everything(check):
    return lambda *_: True


def takes_the_last_devices(init):
    def sabotaged(self, demand, candidates, *rest):
        init(self, demand, {ask: each[::-1] for ask, each in candidates.items()}, *rest)

    return sabotaged


def ignores(field, harmless):
    def sabotage(init):
        def sabotaged(self, demand, candidates, *rest):
            changed = {
                ask: [one._replace(**{field: harmless}) for one in each]
                for ask, each in candidates.items()
            }
            init(self, demand, changed, *rest)

        return sabotaged

    return sabotage


PLUGIN = BUILT_IN["DynamicResources"]
FAULTS = {
    "a node too many": (PLUGIN, "filter_nodes", lets_one_node_through),
    "a node too few": (PLUGIN, "filter_nodes", rejects_one_node_too_many),
    "no deallocation": (PLUGIN, "post_filter", says_nothing),
    "no claim written": (PLUGIN, "pre_bind", says_nothing),
    "selectors ignored": (Selector, "matches", accepts_everything),
    "constraints ignored": (Search, "_agrees", accepts_everything),
    "taints ignored": (Search, "__init__", ignores("is_tolerated", True)),
    "selectors' errors ignored": (Search, "__init__", ignores("fault", "")),
    "other devices": (Search, "__init__", takes_the_last_devices),
}


def notices(play, monkeypatch, owner, name, sabotage):
    """Whether a scenario that agrees stops agreeing once `sabotage` wraps this function."""
    for each in map(play, QUICK_SEEDS):
        if not each.comparison.differences:
            with monkeypatch.context() as patch:
                patch.setattr(owner, name, sabotage(getattr(owner, name)))
                if compare(each.recording, until_a_difference=True).differences:
                    return True
    return False


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_noticed(play, monkeypatch, fault):
    assert notices(play, monkeypatch, *FAULTS[fault])


def test_a_fault_that_changes_nothing_is_not_noticed(play, monkeypatch):
    assert not notices(play, monkeypatch, Search, "__init__", lambda init: init)
