from dataclasses import replace

import msgspec
import pytest
from click.testing import CliRunner

from benchmarks.tenants import objects
from benchmarks.tenants.__main__ import main
from benchmarks.tenants.dimensions import DIMENSIONS, compose
from benchmarks.tenants.lines import LINES
from benchmarks.tenants.meters import CallMeter, CpuMeter, MemoryMeter, Meter
from benchmarks.tenants.play import WrongOutcomeError, play
from benchmarks.tenants.scene import Scene, Size, Stage
from benchmarks.tenants.trial import Figures, Growth
from scheduler.sdk import Plugin, Rejected

TINY = Size(pods=4, per_pod=2, nodes=10)
COMPOSED = [name for name in LINES if set(name.split("+")) <= DIMENSIONS.keys()]


class Remembers(Plugin):
    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.seen = []


class QuadraticWork(Remembers):
    def pre_filter(self, cycle):
        self.seen += [cycle.pod] * 100
        for each in self.seen:
            id(each)


class QuadraticMemory(Remembers):
    def pre_filter(self, cycle):
        self.seen.append(bytes(10_000 * len(self.seen)))


class RefusesAll(Plugin):
    def pre_filter(self, cycle):
        return Rejected("never")


def growth(new_meter, *plugins, name="pending", n=3):
    line, totals = LINES[name]._replace(n=n), []
    play(line.scene(TINY), Meter())
    for size in line.sizes():
        play(replace(line.scene(size), plugins=plugins), meter := new_meter())
        totals.append(meter.total)
    return Growth(line.n, *totals)


@pytest.mark.parametrize("name", COMPOSED)
def test_each_dimension_and_pair_ends_as_its_scene_says(name):
    play(LINES[name].scene(TINY), Meter())


@pytest.mark.parametrize("name", [name for name in COMPOSED if "groups" not in name])
def test_the_input_grows_tenfold(name):
    """But for a group, each of whose gangs must list all the others."""

    def length(size):
        stages = LINES[name].scene(size).stages
        return len(msgspec.json.encode([[*stage.add, *stage.delete] for stage in stages]))

    assert 9 < Growth(LINES[name].n, *map(length, LINES[name].sizes())).ratio < 11


def test_a_plugin_with_quadratic_work_is_a_miss():
    assert Figures(growth(CallMeter)).misses == []
    assert Figures(growth(CallMeter, QuadraticWork)).misses == ["work"]


def test_a_plugin_with_quadratic_memory_is_a_miss():
    assert Figures(memory=growth(MemoryMeter)).misses == []
    assert Figures(memory=growth(MemoryMeter, QuadraticMemory)).misses == ["memory"]


@pytest.mark.parametrize(("name", "n"), [("repairs", 30), ("nominations+quotas", 20)])
def test_waiting_pods_do_not_keep_what_their_decisions_needed(name, n):
    assert Figures(memory=growth(MemoryMeter, name=name, n=n)).misses == []


def test_a_long_turn_is_a_miss_and_moves_the_clock(monkeypatch):
    used, seen = [0.0], []
    monkeypatch.setattr("benchmarks.tenants.meters.time.thread_time", lambda: used[0])

    class Burns(Plugin):
        def pre_filter(self, cycle):
            before = self.handle.now()
            used[0] += 0.25
            seen.append(self.handle.now() - before)

    play(replace(compose([], TINY), plugins=[Burns]), meter := CpuMeter())

    assert seen == pytest.approx([0.25] * TINY.pods, abs=1e-3)
    assert (meter.total, meter.longest_turn) == (1, 0.25)
    assert Figures(longest_turn=meter.longest_turn).misses == ["turn"]


@pytest.mark.parametrize(
    ("cost", "ratio"),
    [
        (lambda n: n, 10),
        (lambda n: 15 + n, 10),
        (lambda n: n * n, 100),
        (lambda n: 1000, 1),
    ],
    ids=["linear", "a fixed cost does not flatter", "quadratic", "flat"],
)
def test_the_ratio(cost, ratio):
    assert Growth(20, cost(1), cost(20), cost(200)).ratio == pytest.approx(ratio)


PODS = objects.pods("p", 1)
WRONG = {
    "pod p-0 is not bound: .*never": ([Stage(PODS, bound=PODS)], {"plugins": [RefusesAll]}),
    "pod p-0 is not marked as unschedulable": ([Stage(PODS, pending=PODS)], {}),
    "pod p-0 is not in a Reservation": ([Stage(PODS, in_reservations=PODS)], {}),
    "0 pods were evicted, and 1 should be": ([Stage(PODS)], {"evictions": range(1, 2)}),
    "overcommitted": ([Stage(objects.pods("p", 1, cpu=5, nodeName="node-0"))], {}),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_outcome_is_no_result(fault):
    stages, fields = WRONG[fault]
    with pytest.raises(WrongOutcomeError, match=fault):
        play(Scene(objects.nodes(1), stages, **fields), Meter())


def test_the_command_runs_a_line_named_in_either_order():
    outcome = CliRunner().invoke(main, ["keys+pending", "--list"])
    assert outcome.output == "pending+keys\n"

    outcome = CliRunner().invoke(main, ["pending", "-n3", "--calls"])
    assert outcome.exit_code == 0, outcome.output
    assert outcome.output.split()[-1] == "ok"


def test_a_line_that_runs_away_is_cut_off_and_fails_the_command():
    outcome = CliRunner().invoke(main, ["many-owners", "-n1000", "--cut-off=0.05"])

    assert outcome.exit_code == 1
    assert "MISS: cut off after 0.05 s of CPU" in outcome.output


def test_an_unknown_line_is_named():
    assert "no line matches 'gnags'" in CliRunner().invoke(main, ["gnags"]).output
