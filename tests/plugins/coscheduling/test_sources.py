"""No member is bound under terms that a lagging watch has not updated yet."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from scheduler.offline.store import Key, Store
from scheduler.offline.writer import MemoryWriter
from scheduler.plugins.coscheduling.dialects import KINDS
from scheduler.sdk import ApiError
from scheduler.sdk.testing import Cluster
from tests.support import dialects
from tests.support.gangs import KOORDINATOR, PLUGINS, bound, group, members, nodes, told


def in_a_pod_group(dialect):
    def make(name, size, **fields):
        return [group(name, size, dialect)], members(name, size, dialect, **fields)

    return make


@contextmanager
def lagging_watch():
    with patch.object(Store, "_announce"):
        yield


@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        in_a_pod_group(PLUGINS),
        in_a_pod_group(KOORDINATOR),
        dialects.volcano,
        dialects.kai,
        dialects.native,
        dialects.job,
        dialects.job_set,
    ],
    ids=["scheduler-plugins", "Koordinator", "Volcano", "KAI", "Kubernetes", "Job", "JobSet"],
)
def test_a_minimum_that_has_risen_counts(make, has_started, request):
    (before, _), (after, pods) = make("w", 2), make("w", 4, cpu=4)
    first = pods[:2] if has_started else []
    with Cluster(*nodes(3), *before, *first) as cluster:
        with lagging_watch():
            cluster.add(*after)
        cluster.add(*pods[len(first) :])
        cluster.advance(10)
        goes_singly = has_started and "Koordinator" in request.node.name  # by its match policy
        assert bound(cluster, pods) == len(first) + goes_singly


def test_a_pod_group_that_is_gone_starts_no_gang():
    pods = members("w", 2)
    with Cluster(*nodes(1), group("w", 2)) as cluster:
        with lagging_watch():
            cluster._run.store.delete(Key.of(group("w", 2)))
        cluster.add(*pods)
        assert bound(cluster, pods) == 0
        assert "its PodGroup could not be read" in told(cluster, pods)


@pytest.mark.parametrize(("status", "expected"), [(None, 40), (403, 40), (503, 0)])
def test_one_read_serves_all_members(monkeypatch, status, expected):
    request, reads = MemoryWriter.request, []

    async def counting(self, method, path, *args, **options):
        if method == "GET":
            reads.append(path)
            if status:
                raise ApiError("no", status)
        return await request(self, method, path, *args, **options)

    monkeypatch.setattr(MemoryWriter, "request", counting)
    pods = members("w", 40)
    with Cluster(*nodes(1), group("w", 20), *pods) as cluster:
        assert (bound(cluster, pods), len(reads)) == (expected, 1)


@pytest.mark.parametrize(
    "make", [dialects.volcano, dialects.kai, dialects.job, dialects.job_set, dialects.lws]
)
def test_members_are_told_the_right_that_berth_lacks(make):
    (source,), pods = make("w", 2)
    (kind,) = (
        k for k in KINDS if (k.api_version, k.name) == (source["apiVersion"], source["kind"])
    )
    assert kind.dispensable
    with Cluster(*nodes(1), *pods) as cluster:
        cluster.advance(5)
        cluster._run.scheduler.list_forbidden(kind)
        assert f"Berth may not list {kind.plural} in {kind.api_version}" in told(cluster, pods)
        cluster._run.scheduler.list_ended(kind)
        assert told(cluster, pods).endswith("does not exist")
