import asyncio

import pytest

from scheduler import config
from scheduler.cli.live import read_cluster
from scheduler.kube import listing
from scheduler.kube.ledger import identify
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind
from scheduler.sandbox.manifests import namespace
from tests.support.proxy import Hold
from tests.support.waiting import eventually

# The one kind that the API server does not cache, so that its pages come from etcd.
EVENTS = Kind("v1", "Event", "events", identify)


async def test_a_list_outlives_a_compaction_only_if_it_may_drift(cluster, client, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    cluster.api.create(namespace("team"))  # the API server's own Events go to `default`
    for name in "abcd":
        event = {"apiVersion": "v1", "kind": "Event", "involvedObject": {"namespace": "team"}}
        cluster.api.create(event | {"metadata": {"namespace": "team", "name": name}})

    async def names(**options):
        found = []
        async for page in listing.pages(client, EVENTS, "team", **options):
            found += [identify(item).name for item in page.items]
            cluster.etcd.compact()
        return found

    assert await names(may_drift=True) == list("abcd")
    with pytest.raises(ApiError, match="got 410"):
        await names(may_drift=False)


async def test_a_snapshot_lists_its_kinds_side_by_side(client, proxy, new_pod):
    new_pod()
    hold = proxy.inject(Hold(), "/(nodes|pods|services)", times=3)
    reading = asyncio.create_task(read_cluster(client, config.load(None).settings))
    await eventually(lambda: len(proxy.seen("/(nodes|pods|services)")) >= 3, "three open lists")
    hold.release()
    assert [each["kind"] for each in (await reading).items].count("Pod") == 1
