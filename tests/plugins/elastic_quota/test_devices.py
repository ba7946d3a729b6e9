"""Devices from claims count by class, and a shared claim once."""

import pytest

from scheduler.sdk.testing import node
from tests.support.devices import (
    claim,
    device_class,
    resource_slice,
    run_claim_controller,
    using,
    wanted,
)
from tests.support.quotas import (
    condition,
    figures,
    gone,
    in_gang,
    quota,
    reasons,
    running,
    with_quotas,
)

GPUS = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"


def machines(count, gpus):
    names = [f"n{index}" for index in range(count)]
    return [device_class(), *map(node, names), *(resource_slice(name, gpus) for name in names)]


def team(namespace, count, *requests, sharing=1, **fields):
    """Returns claims, and pods of which so many use each claim."""
    claims = [claim(f"c{i}", *requests, namespace=namespace) for i in range(count // sharing)]
    pods = [
        using(f"{namespace}-{i}", f"c{i // sharing}", namespace=namespace, **fields)
        for i in range(count)
    ]
    return claims, pods


def used(cluster, name):
    return int(figures(cluster)[name]["used"][GPUS])


def test_a_max_limits_the_devices_of_a_class_also_after_a_restart():
    claims, pods = team("a", 3, wanted(2))
    with with_quotas(*machines(1, 8), quota("a", max={GPUS: 5}), *pods, *claims) as cluster:
        cluster.restart()
        reason, message = condition(cluster, pods[2])
        assert (running(cluster, pods), reason) == (2, "OverQuota")
        assert f"uses 4 of its max of 5 {GPUS}, and the pod needs 2" in message
        cluster.delete(pods[0])
        assert running(cluster, pods) == 2


@pytest.mark.parametrize("fields", [{}, in_gang(4)], ids=["pods", "a gang"])
def test_a_shared_claim_counts_once_until_its_last_pod_has_gone(fields):
    claims, pods = team("a", 4, wanted(2), sharing=4, **fields)
    with with_quotas(*machines(1, 8), quota("a", max={GPUS: 2}), *claims, *pods) as cluster:
        assert (running(cluster, pods), used(cluster, "a")) == (4, 2)
        cluster.delete(*pods[:3])
        assert used(cluster, "a") == 2
        cluster.delete(pods[3])
        assert used(cluster, "a") == 0


def test_a_claim_that_two_teams_share_counts_once_for_their_department():
    tree = [quota("d", max={GPUS: 9}, is_parent=True), *(quota(n, parent="d") for n in "ab")]
    claims, (first, second) = team("a", 2, wanted(2), sharing=2)
    second["metadata"]["labels"] = {"quota.scheduling.koordinator.sh/name": "b"}
    with with_quotas(*machines(1, 8), *tree, *claims, first, second) as cluster:
        assert [used(cluster, name) for name in "abd"] == [2, 2, 2]


def test_a_claim_for_all_devices_counts_for_32_until_it_has_its_own():
    claims, pods = team("a", 3, wanted("All"))
    with with_quotas(*machines(3, 4), quota("a", max={GPUS: 37}), *claims, *pods) as cluster:
        cluster.advance(20)
        assert (running(cluster, pods), used(cluster, "a")) == (2, 8)
        assert reasons(cluster, pods[2:]) == ["OverQuota"]


def test_teams_share_the_devices_by_weight():
    (ours, first), (theirs, second) = team("a", 8), team("b", 8)
    quotas = quota("a", weight={GPUS: 3}), quota("b", weight={GPUS: 1})
    with with_quotas(*machines(2, 4), *quotas, *ours, *theirs, *first, *second) as cluster:
        assert (running(cluster, first), running(cluster, second)) == (6, 2)


@pytest.mark.parametrize("sharing", [1, 3], ids=["own claims", "shared claims"])
def test_a_guarantee_of_devices_is_reclaimed_and_no_more(sharing):
    (theirs, borrowers), (ours, claimants) = team("a", 4 * sharing, sharing=sharing), team("b", 2)
    quotas = quota("a", {GPUS: 3}), quota("b", {GPUS: 1})
    with with_quotas(*machines(2, 2), *quotas, *theirs, *ours, *borrowers) as cluster:
        cluster.add(*claimants)
        for _ in range(3):
            run_claim_controller(cluster)
            cluster.advance(200)
        assert (len(gone(cluster, borrowers)), running(cluster, claimants)) == (sharing, 1)


def test_guarantees_are_scaled_to_the_devices_that_there_are():
    with with_quotas(*machines(2, 4), quota("a", {GPUS: 6}), quota("b", {GPUS: 2})) as cluster:
        assert figures(cluster)["a"]["guarantee"] == {GPUS: "6"}
        cluster.delete(resource_slice("n0", 4))
        assert figures(cluster)["a"]["guarantee"] == {GPUS: "3"}
        assert "GuaranteeScaled" in dict(cluster.events("a"))
