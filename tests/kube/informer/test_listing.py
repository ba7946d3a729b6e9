import asyncio

from scheduler import config
from scheduler.cli.live import read_cluster
from tests.support.proxy import Hold
from tests.support.waiting import eventually


async def test_a_snapshot_lists_its_kinds_side_by_side(client, proxy, new_pod):
    new_pod()
    hold = proxy.inject(Hold(), "/(nodes|pods|services)", times=3)
    reading = asyncio.create_task(read_cluster(client, config.load(None).settings))
    await eventually(lambda: len(proxy.seen("/(nodes|pods|services)")) >= 3, "three open lists")
    hold.release()
    assert [each["kind"] for each in (await reading).items].count("Pod") == 1
