import asyncio
import math

import pytest

from scheduler.engine.ports import Event, FailureReport
from scheduler.kube import ApiWriter, Elector, connect
from scheduler.kube.writers import binder, events
from scheduler.model.decode import PODS
from scheduler.model.lease import LeaseTerms
from tests.support.kubectl import all_events, condition
from tests.support.proxy import Hold
from tests.support.waiting import eventually

STUCK = 101
"""More than the hundred connections at which a client's pool is commonly capped."""
TERMS = LeaseTerms("default", "berth", duration=3600, renew_deadline=3000, retry_period=1)


@pytest.mark.parametrize("qps", [None, 0.001], ids=["no throttle", "a throttle that is used up"])
async def test_other_writes_get_past_binds_that_hang(cluster, proxy, new_pod, monkeypatch, qps):
    monkeypatch.setattr(binder, "FIRST_TIMEOUT", 600)
    monkeypatch.setattr(events, "MAX_DEFERRAL", 0)
    hanging, pending = new_pod("hanging"), new_pod("pending")
    proxy.inject(Hold(), "/binding", times=math.inf)
    async with (
        connect(proxy.kubeconfig, qps=qps, burst=2) as client,
        client.on_own_connections() as lease_client,
        asyncio.TaskGroup() as group,
    ):
        writer = ApiWriter(client)
        binds = [group.create_task(writer.bind(hanging, "node-a", {})) for _ in range(STUCK)]
        running = group.create_task(writer.run())
        await eventually(lambda: len(proxy.seen("/binding")) == (2 if qps else STUCK), "the binds")

        await asyncio.wait_for(Elector(lease_client, [TERMS], lambda _: None).win(), 30)
        writer.record(Event("berth", PODS, pending, "Warning", "Failed", "Scheduling", "no room"))
        await eventually(lambda: all_events(cluster), "the Event")
        if not qps:  # conditions share the binds' rate, as in kube-scheduler
            writer.report_failure(pending, FailureReport("Unschedulable", "no room", ""))
            await eventually(lambda: condition(cluster, "pending"), "the condition")

        assert not any(each.done() for each in binds)
        for task in running, *binds:
            task.cancel()
