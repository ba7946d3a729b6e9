"""A gang's annotation on a workload's own metadata is never ignored."""

import pytest

from scheduler.offline.writer import MemoryWriter
from scheduler.sdk.testing import Cluster
from tests.plugins.coscheduling.test_sources import lagging_watch
from tests.support import dialects
from tests.support.gangs import REQUIRED, bound, nodes, told
from tests.support.harness import merged

GANG, HOLD_ROOM = "scheduler.berth/gang", "scheduler.berth/hold-room"
WORKLOADS = [dialects.job, dialects.job_set, dialects.lws]


def annotated(make, annotations, name="w", *, is_a_gang=False):
    (workload,), pods = make(name, 3)
    owner = dialects.resource("apps/v1", "StatefulSet", name, {}, uid="between")
    for each in pods:
        each["metadata"].setdefault("ownerReferences", dialects.reference(owner))
        kept = each["metadata"]["annotations"].items()
        each["metadata"]["annotations"] = {k: v for k, v in kept if is_a_gang or k != GANG}
    return merged(workload, metadata={"annotations": annotations}), pods


@pytest.mark.parametrize("make", WORKLOADS)
@pytest.mark.parametrize(
    ("key", "value"), [(GANG, "true"), (HOLD_ROOM, "true"), (REQUIRED, "rack")]
)
def test_pods_wait_until_the_annotation_is_removed(make, key, value):
    workload, pods = annotated(make, {key: value}, is_a_gang=key == REQUIRED)
    plain, alike = annotated(make, {GANG: "false", HOLD_ROOM: "false"}, "plain")
    with Cluster(*nodes(3), plain, workload, *alike, *pods) as cluster:
        assert (bound(cluster, alike), bound(cluster, pods)) == (3, 0)
        assert f"{workload['kind']} w has the annotation {key} in its own" in told(cluster, pods)
        cluster.patch(workload, {"metadata": {"annotations": {key: None}}})
        cluster.advance(15)
        assert bound(cluster, pods) == 3


@pytest.mark.parametrize("make", WORKLOADS)
@pytest.mark.parametrize(("annotations", "expected"), [({GANG: "true"}, 0), ({}, 3)])
def test_pods_that_are_seen_before_their_workload(make, annotations, expected):
    workload, pods = annotated(make, annotations)
    with Cluster(*nodes(3)) as cluster:
        with lagging_watch():
            cluster.add(workload)
        cluster.add(*pods)
        assert bound(cluster, pods) == expected
        assert expected or "move it to the pod template" in told(cluster, pods)


def test_an_annotation_in_both_places_makes_a_gang():
    workload, pods = annotated(dialects.job, {GANG: "true"}, is_a_gang=True)
    with Cluster(*nodes(3), workload, *pods) as cluster:
        assert bound(cluster, pods) == 3


def test_a_plain_jobs_pods_cost_no_request(monkeypatch):
    monkeypatch.delattr(MemoryWriter, "request")
    workload, pods = annotated(dialects.job, {})
    with Cluster(*nodes(3), workload, *pods) as cluster:
        assert bound(cluster, pods) == 3


def test_a_topology_needs_a_gang():
    pods = dialects.copies("p", 2, annotations={REQUIRED: "rack"})
    with Cluster(*nodes(1), *pods) as cluster:
        assert f"{REQUIRED}, but is in no gang" in told(cluster, pods)
