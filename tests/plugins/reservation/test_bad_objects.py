"""One bad Reservation or pod costs the others nothing, and the book goes on hearing of changes."""

import pytest

from scheduler.plugins.reservation import Reservation
from scheduler.sandbox.manifests import node
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import (
    ALLOCATED,
    WEB,
    home,
    intruder,
    owner,
    reservation,
    standing,
)
from tests.support.harness import merged

PLACED = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "1"}}
RULE = {
    "labelSelector": {"matchExpressions": [{"key": "k", "operator": "In", "values": ["v"] * 2}]}
}
MARK = {"type": "Ready", "status": "False", "reason": "Allocating"}


def bad(name="bad", status=None, **spec):
    others = {"owners": [{"object": {"name": "nobody"}}]}
    return reservation(name, status=PLACED | (status or {}), **others | spec)


CASES = {
    "two with one UID": [merged(bad(name), metadata={"uid": "same"}) for name in ("bad", "copy")],
    "repeated owners": [bad(owners=[RULE, RULE, {"object": {"name": "x", "uid": "x"}}])],
    "owners of the wrong shape": [bad(owners=[{"labelSelector": {"matchLabels": [WEB]}}])],
    "a template of the wrong shape": [bad(template={"containers": 7})],
    "a status of the wrong shape": [bad(status={"currentOwners": "all"})],
    "no node": [bad(status={"nodeName": "", "phase": "Waiting"})],
    "an unknown phase": [bad(status={"phase": "Later"})],
    "amounts that are none": [bad(status={"allocatable": {"cpu": "lots"}})],
    "amounts below zero": [bad(status={"allocatable": {"cpu": "-1", "pods": "-1"}})],
    "vast amounts": [bad(status={"allocatable": {"memory": "9e400"}})],
    "a mark of no pod": [bad(status={"conditions": [MARK], "currentOwners": [{}]})],
    "pods with broken links": [
        bad(),
        *(
            intruder(f"p{number}", annotations={ALLOCATED: text})
            for number, text in enumerate(["{", "[]", '{"uid": 1}', "[" * 5000])
        ),
    ],
    "a pod that cannot be read": [bad(), intruder("odd", cpu="lots", tolerations=7)],
}


@pytest.mark.parametrize("objects", CASES.values(), ids=CASES)
def test_the_others_are_served_while_it_is_there_and_after_it_has_gone(caplog, objects):
    with Cluster(node("a", cpu=8)) as cluster:
        cluster.add(*objects)
        cluster.add(*objects, reservation("during", cpu=1))
        assert standing(cluster, "during") == ("Available", "a")
        cluster.delete(*objects, reservation("during"))
        cluster.add(reservation(cpu=8))
        assert [
            each["name"] for each in cluster.plugin(Reservation).node_reservations("a")["items"]
        ] == ["r"]
        cluster.add(owner(cpu=8))
        assert home(cluster) == "r"
    assert [each.message for each in caplog.records if each.exc_info] == []
