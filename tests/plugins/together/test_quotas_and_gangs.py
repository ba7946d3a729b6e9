"""Where a team's quota meets a gang's repair, its devices and its eviction."""

import pytest

from scheduler.sdk import DEVICES_OF_CLASS
from scheduler.sdk.testing import Cluster, node
from tests.support import devices
from tests.support.gangs import owned
from tests.support.quotas import (
    GPU,
    gone,
    in_gang,
    quota,
    running,
    slow_deletions,
    team,
    with_quotas,
)

CLASS = devices.DRIVER + DEVICES_OF_CLASS


class Gpus:
    """Builds nodes, quotas and pods for one of the two ways to ask for a GPU."""

    def __init__(self, way):
        self.has_claims = way == "claims"

    def nodes(self, count):
        for name in (f"n{i}" for i in range(count)):
            yield node(name, resources={GPU: 1})
            yield devices.resource_slice(name, 1)
        yield devices.device_class()

    def quota(self, name, least, most):
        resource = CLASS if self.has_claims else GPU
        return quota(name, {resource: least}, {resource: most})

    def add(self, cluster, namespace, indexes, **fields):
        pods = team(namespace, indexes, **fields)
        if self.has_claims:
            names = [each["metadata"]["name"] for each in pods]
            cluster.add(*(devices.claim(name, namespace=namespace) for name in names))
            pods = [devices.using(name, namespace=namespace, **fields) for name in names]
        cluster.add(*(pods := owned(pods, f"{namespace}-{indexes}", "ReplicaSet")))
        return pods

    def remove(self, cluster, *pods):
        """A claim that was made from a template goes with its pod."""
        cluster.delete(*pods)
        for each in pods:
            self.free_claim_of(cluster, each)

    def free_claim_of(self, cluster, pod):
        if self.has_claims:
            metadata = pod["metadata"]
            cluster.delete(devices.claim(metadata["name"], namespace=metadata["namespace"]))


@pytest.fixture(params=["device plugin", "claims"])
def gpus(request):
    return Gpus(request.param)


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_repair_keeps_the_quota_of_the_lost_member_until_it_ends(gpus, is_replaced):
    with with_quotas(*gpus.nodes(3), gpus.quota("a", 0, 2)) as cluster:
        gang = gpus.add(cluster, "a", 2, **in_gang(2))
        rival = gpus.add(cluster, "a", ["rival"])
        gpus.remove(cluster, gang[0])
        cluster.advance(100)
        assert not running(cluster, rival)
        if is_replaced:
            assert running(cluster, gpus.add(cluster, "a", [2], **in_gang(2)))
        cluster.advance(215)
        assert running(cluster, rival) == (not is_replaced)


def test_a_repair_does_not_keep_a_team_from_its_guarantee(gpus):
    with with_quotas(*gpus.nodes(2), gpus.quota("a", 0, 2), gpus.quota("b", 1, 2)) as cluster:
        gang = gpus.add(cluster, "a", 2, **in_gang(2))
        gpus.remove(cluster, gang[0])
        assert running(cluster, gpus.add(cluster, "b", 1))
        assert not gone(cluster, gang[1:])


def test_a_borrower_leaves_the_room_of_a_guaranteed_repair(gpus):
    with with_quotas(*gpus.nodes(2), gpus.quota("a", 2, 2), gpus.quota("b", 0, 2)) as cluster:
        gang = gpus.add(cluster, "a", 2, **in_gang(2))
        gpus.add(cluster, "b", 1)
        gpus.remove(cluster, gang[0])
        cluster.advance(30)
        assert running(cluster, gpus.add(cluster, "a", [2], **in_gang(2)))


def test_a_replacement_reclaims_its_guarantee_from_a_higher_priority(gpus):
    with with_quotas(*gpus.nodes(2), gpus.quota("a", 2, 2), gpus.quota("b", 0, 2)) as cluster:
        gang = gpus.add(cluster, "a", 2, **in_gang(2))
        gpus.remove(cluster, gang[0])
        borrower = gpus.add(cluster, "b", 1, priority=9)
        assert running(cluster, borrower)
        replacement = gpus.add(cluster, "a", [2], **in_gang(2))
        cluster.advance(5)
        devices.run_claim_controller(cluster)
        cluster.advance(15)
        assert running(cluster, replacement)


@pytest.mark.parametrize("restart", ["never", "while victims leave", "before claims are freed"])
@pytest.mark.parametrize("size", [1, 2])
def test_reclaimed_room_goes_to_the_claimant_and_costs_no_more_victims(gpus, size, restart):
    with with_quotas(*gpus.nodes(4), gpus.quota("a", 2, 4), gpus.quota("b", 0, 9)) as cluster:
        slow_deletions(cluster)
        borrowers = gpus.add(cluster, "b", 4, priority=9)
        waiting = gpus.add(cluster, "b", [4, 5], priority=9)
        claimants = gpus.add(cluster, "a", size, **(in_gang(size) if size > 1 else {}))
        cluster.advance(5)
        victims = leaving(cluster, borrowers)
        assert len(victims) == size
        if restart == "while victims leave":
            cluster.restart()
        cluster.delete(*victims)
        if restart == "before claims are freed":
            cluster.restart()
        cluster.advance(2)
        devices.run_claim_controller(cluster)
        cluster.advance(15)
        assert (running(cluster, claimants), running(cluster, waiting)) == (size, 0)
        assert not leaving(cluster, borrowers)


def leaving(cluster, pods):
    stored = filter(None, map(cluster.get, pods))
    return [each for each in stored if "deletionTimestamp" in each["metadata"]]


@pytest.mark.parametrize("left_at_the_restart", [0, 1, 2])
@pytest.mark.parametrize("others", [0, 2], ids=["no other victim", "other victims"])
@pytest.mark.parametrize("right", ["guarantee", "priority", "priority in one quota"])
def test_a_gang_keeps_the_room_that_its_victims_free_one_by_one_after_a_restart(
    gpus, right, others, left_at_the_restart
):
    quotas = [gpus.quota("a", 2, 9), gpus.quota("b", 0, 9)] if right != "priority" else []
    theirs, priority = ("b", 9) if right == "guarantee" else ("a", 0)
    with with_quotas(*gpus.nodes(2 + others), *quotas) as cluster:
        slow_deletions(cluster)
        running_first = gpus.add(cluster, theirs, range(10, 12 + others), priority=priority)
        waiting = gpus.add(cluster, theirs, [8, 9], priority=priority)
        launcher = team("a", ["launcher"], gpus=0, priority=5, **in_gang(3))
        cluster.add(*launcher)
        gang = gpus.add(cluster, "a", 2, priority=5, **in_gang(3))
        cluster.advance(5)
        victims = leaving(cluster, running_first)
        assert len(victims) == 2
        cluster.delete(*victims[left_at_the_restart:])
        cluster.restart()
        for each in reversed(victims):
            cluster.advance(2)
            cluster.delete(*leaving(cluster, [each]))
            cluster.advance(2)
            gpus.free_claim_of(cluster, each)
        cluster.advance(5)
        assert (running(cluster, gang), running(cluster, waiting)) == (2, 0)
        assert not leaving(cluster, running_first)


def test_a_gang_does_not_wait_for_ever_for_claims_that_nothing_frees():
    gpus = Gpus("claims")
    with Cluster(*gpus.nodes(4)) as cluster:
        slow_deletions(cluster)
        low = gpus.add(cluster, "b", 4)
        cluster.delete(*low[:2])
        gpus.add(cluster, "a", 2, priority=5, **in_gang(2))
        cluster.advance(110)
        assert not leaving(cluster, low)
        cluster.advance(20)
        assert len(leaving(cluster, low)) == 2


def test_reclaim_takes_no_other_victim_while_the_rest_of_a_gang_leaves(gpus):
    with with_quotas(*gpus.nodes(4), gpus.quota("a", 2, 4), gpus.quota("b", 0, 4)) as cluster:
        first = gpus.add(cluster, "b", 2, **in_gang(2, "first"))
        second = gpus.add(cluster, "b", [2, 3], **in_gang(2, "second"))
        slow_deletions(cluster)
        claimants = gpus.add(cluster, "a", 2)
        for _ in range(3):
            cluster.advance(5)
            cluster.delete(*leaving(cluster, first + second))
            devices.run_claim_controller(cluster)
        assert running(cluster, claimants) == 2
        assert sorted([running(cluster, first), running(cluster, second)]) == [0, 2]
