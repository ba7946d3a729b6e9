"""An owner costs no more for more Reservations, and what it reuses changes no decision."""

import math
import random

import pytest

from scheduler.cache import view
from scheduler.plugins.reservation import Reservation
from scheduler.plugins.reservation.scheduling import finder
from scheduler.sdk import Hold, Pod
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import DEFAULTS, WEB, intruder, link, owner, reservation
from tests.support.work import calls_made, metered

GANG = "gang.scheduling.koordinator.sh"


def gang(name, size):
    return {f"{GANG}/name": name, f"{GANG}/min-available": str(size)}


def cost(count, once, private=False, named=False, together=False):
    def labels(number):
        return WEB | ({"n": str(number)} if private else {})

    rules = ([{"labelSelector": {"matchLabels": labels(n)}}] for n in range(count))
    rooms = [
        reservation(f"r{n}", cpu=1, allocateOnce=once, owners=each) for n, each in enumerate(rules)
    ]
    owners = [
        owner(
            f"o{n}",
            cpu=1,
            labels=labels(n),
            affinity={"name": f"r{n}"} if named else {},
            annotations=gang("g", count) if together else {},
        )
        for n in range(count)
    ]
    with Cluster(*(node(f"n{n}") for n in range(100)), *rooms) as cluster:
        calls = calls_made(lambda: cluster.add(*owners))
        assert len({link(cluster.get(each)) for each in owners} - {None}) == count
    return calls


@pytest.mark.parametrize("once", [True, False], ids=["allocateOnce", "reusable"])
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param({"private": True}, id="each with its own rule"),
        pytest.param({"named": True}, id="each naming its own"),
        pytest.param({}, id="one rule in common"),
        pytest.param({"together": True}, id="a gang with one rule"),
        pytest.param({"together": True, "private": True}, id="a gang with a rule each"),
    ],
)
def test_ten_times_the_owners_and_reservations_cost_at_most_twelve_times(kind, once):
    assert cost(120, once, **kind) < 12 * cost(12, once, **kind)


def history(seed):
    """Yields lists of objects to add, and numbers, each of which picks an object to delete."""
    chance = random.Random(seed)
    for step in range(60):
        name, cpu, where = f"x{step}", chance.randint(1, 3), f"n{chance.randrange(6)}"
        terms = {
            "allocateOnce": chance.random() < 0.4,
            "allocatePolicy": chance.choice(["Aligned", "Restricted"]),
            "template": {"nodeSelector": {"small": "yes"}},
        }
        wishes = {"cpu": chance.randint(1, 2), "affinity": chance.choice([None, {}])}
        yield chance.choice(
            [
                *[[reservation(name, cpu=cpu, **terms)]] * 4,
                *[[owner(name, priority=chance.randrange(3), **wishes)]] * 3,
                [owner(f"{name}-{n}", annotations=gang(name, 3), **wishes) for n in range(3)],
                [pod(name, cpu=cpu, priority=5, nodeSelector={"small": "yes"})],
                [intruder(name, where, cpu=cpu)],
                [node(name, cpu=0)],
                *[chance.randrange(1000)] * 2,
            ]
        )


def outcomes(seed):
    nodes = [node(f"n{n}", cpu=6, labels={"small": "yes"}) for n in range(6)]
    made, seen = [], []
    with Cluster(*nodes, *(node(f"idle{n}", cpu=0) for n in range(90))) as cluster:
        for step in history(seed):
            if isinstance(step, list):
                cluster.add(*step)
                made += step
            elif alive := list(filter(cluster.get, made)):
                cluster.delete(alive[step % len(alive)])
            pods = (each for each in map(cluster.get, made) if each and each["kind"] == "Pod")
            seen.append([(each["spec"].get("nodeName"), link(each)) for each in pods])
    return seen


@pytest.mark.parametrize("seed", range(4))
def test_kept_offers_give_the_same_placements_as_new_ones(seed, monkeypatch):
    monkeypatch.setattr(finder, "_FEW", math.inf)
    afresh = outcomes(seed)
    monkeypatch.setattr(finder, "_FEW", 0)
    monkeypatch.setattr(view, "SMALLEST_GROUP", 2)
    assert outcomes(seed) == afresh
    assert any(home for placed in afresh for _, home in placed)


def test_a_policy_that_affects_many_templates_does_not_stall_the_loop():
    rooms = [reservation(f"r{n}", cpu=1) for n in range(200)]
    for each in rooms:
        each["spec"]["template"]["metadata"] = {"namespace": "default"}
    with Cluster(*(node(f"n{n}") for n in range(50)), *rooms) as cluster:
        with metered(cluster, seconds_per_call=1e-5) as meter:
            cluster.add(DEFAULTS)
        assert meter.calls > 20_000
        assert meter.longest_turn < 0.1


def test_kept_offers_follow_a_change_that_happened_while_room_was_held():
    rooms = [reservation(f"r{n}", cpu=4, on=f"n{n}") for n in range(20)]
    nodes = (node(f"n{n}", cpu=4 * (n < 20)) for n in range(100))
    with Cluster(*nodes, *rooms) as cluster:
        plugin, terms, asking = cluster.plugin(Reservation), Hold("x", priority=0), owner(cpu=4)
        assert "n0" in cluster.decide(asking).feasible_nodes()
        plugin.handle.hold(plugin, Pod(name="held", uid="held"), "n99", terms=terms)
        cluster.delete(rooms[0])
        cluster.add(intruder(on="n0", cpu=4))
        assert "n0" not in cluster.decide(asking).feasible_nodes()
        plugin.handle.end_hold(terms)
        cluster.advance(0)
        assert "n0" not in cluster.decide(asking).feasible_nodes()
