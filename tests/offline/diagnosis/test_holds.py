"""Held room in an answer: whose it is, and until when."""

import pytest

from scheduler.offline.diagnosis import holds
from scheduler.sandbox.manifests import node, pod
from tests.plugins.reservation.bookings import owner, reservation
from tests.support.explaining import COMMAND, asked, gang
from tests.support.harness import merged
from tests.support.simulating import manifest
from tests.support.specs import HOST, ZONE, apart, host_port, term

BUSY = node("a"), pod("running", nodeName="a", cpu=2)


def held(answer):
    return [(each.owner, each.nodes) for each in answer.held]


def created(members, day):
    time = f"2020-01-{day:02}T00:00:00Z"
    return [merged(each, metadata={"creationTimestamp": time}) for each in members]


def test_a_pod_does_not_fit_in_the_room_of_a_waiting_gang(capsys):
    answer = asked(pod("p", cpu=1), *BUSY, *gang(2, 2, cpu=2))
    assert (answer.state, held(answer)) == ("pending", [("gang default/job", ["a"])])
    assert "had room held for gang default/job" in answer.message
    assert "keeps 4 cpu for gang default/job" in answer.nearest[0].details
    assert "was recomputed" in answer.notes[0]
    COMMAND.show(answer, "table")
    assert f"a  for gang default/job until {answer.held[0].until}" in capsys.readouterr().out
    assert answer.held[0].until


def test_a_pod_that_outranks_the_gang_fits():
    answer = asked(pod("p", cpu=1, priority=1), *BUSY, *gang(2, 2, cpu=2))
    assert (answer.state, answer.held, answer.notes) == ("fits", [], [])


def test_a_pod_goes_around_the_hold_and_hears_of_it():
    answer = asked(pod("p", cpu=1), *BUSY, node("b", cpu=1), *gang(2, 2, cpu=2))
    assert (answer.node, held(answer)) == ("b", [("gang default/job", ["a"])])


def test_advice_leaves_the_held_room_alone():
    others = node("a"), pod("running", nodeName="a", labels={"app": "db"})
    answer = asked(pod("p", cpu=2), *others, *gang(1, 1, cpu=3, **apart(term(HOST, "db"))))
    assert [each.changes for each in answer.suggestions] == [["lower the cpu request from 2 to 1"]]


@pytest.mark.parametrize(("day", "state"), [(1, "fits"), (3, "pending")])
def test_a_gang_meets_the_hold_of_an_older_gang_only(day, state):
    first, second = created(gang(2, 2, name="small", prefix="s", cpu=1), day)
    assert asked(first, *BUSY, second, *created(gang(2, 2, cpu=2), 2)).state == state


def test_a_gang_that_is_too_large_to_try_is_owned_up_to(monkeypatch):
    monkeypatch.setattr(holds, "MOST_MEMBERS", 1)
    (note,) = asked(pod("p", cpu=1), *BUSY, *gang(2, 2, cpu=2)).notes
    assert note.startswith("1 pending gang(s) were not tried")


def test_a_nominee_is_named_also_when_it_keeps_a_port():
    nominee = merged(pod("q", **host_port(80)), status={"nominatedNodeName": "a"})
    answer = asked(pod("p", **host_port(80)), node("a"), node("b", unschedulable=True), nominee)
    assert (answer.state, held(answer)) == ("pending", [("the nominated pod default/q", ["a"])])


def test_a_hold_on_another_node_of_the_zone_is_told_apart():
    nodes = node("a", labels={ZONE: "1"}), node("b", cpu=1, labels={ZONE: "1"})
    members = gang(2, 2, cpu=2, labels={"app": "web"})
    answer = asked(pod("p", **apart(term(ZONE, "web"))), *nodes, BUSY[1], *members)
    assert held(answer) == [("gang default/job", ["a"]), ("pods on other nodes", ["b"])]


def test_a_reservation_is_shown_with_its_expiry_unless_the_node_is_too_small_anyway():
    spec = {
        "ttl": "24h",
        "owners": [{"labelSelector": {"matchLabels": {"app": "web"}}}],
        "template": {"spec": pod("t", cpu=3)["spec"]},
    }
    status = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "3"}}
    version = "scheduling.koordinator.sh/v1alpha1"
    born = {"creationTimestamp": "2998-12-31T00:00:00Z"}
    spare = manifest(version, "Reservation", "spare", born, spec=spec, status=status)
    (room,) = asked(pod("p", cpu=2), node("a"), spare).held
    assert (room.owner, room.until) == ("Reservation spare", "2999-01-01T00:00:00Z")
    assert not asked(pod("p", cpu=5), node("a"), spare).held


@pytest.mark.parametrize("once", [True, False], ids=["allocateOnce", "Restricted"])
def test_new_owners_do_not_all_get_the_same_room_of_a_reservation(once):
    status = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "1"}}
    room = reservation(cpu=1, allocateOnce=once, allocatePolicy="Restricted", status=status)
    room = merged(room, metadata={"creationTimestamp": "2998-12-31T00:00:00Z"})
    answer = asked([owner(name, cpu=1, affinity={}) for name in "pq"], node("a"), room)
    assert (answer.state, answer.name, answer.peers.fitting) == ("pending", "q", 1)
