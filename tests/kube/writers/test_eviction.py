"""How the evictor reads the real API server's refusals."""

from types import SimpleNamespace

import pytest

from scheduler.engine.clock import Clock
from scheduler.engine.inbox import Inbox
from scheduler.engine.preemption.evictor import Evictor
from scheduler.queue.nominations import Nominations
from scheduler.sdk import Eviction, Pod, Preemption
from tests.support.proxy import Answer

pytestmark = pytest.mark.parametrize("within_budgets", [False, True])


async def evict(writer, victim, within_budgets):
    queue = SimpleNamespace(get=bool, activate=None, nominations=Nominations(lambda *_: None))
    evictor = Evictor(queue, None, SimpleNamespace(waiting_pod={}.get), Inbox(), writer, Clock())
    eviction = Eviction(Preemption("node", (victim,), 0, 0, within_budgets))
    evictor.start(Pod(name="urgent", uid="urgent"), eviction)
    await evictor.stop(30)
    return eviction.error


async def test_a_namesake_is_spared_and_is_no_error(writer, new_pod, stored, within_budgets):
    assert not await evict(writer, new_pod().replace(uid="earlier"), within_budgets)
    assert "conditions" not in stored()["status"]


async def test_another_conflict_is_an_error_whatever_the_name(
    proxy, writer, new_pod, within_budgets
):
    victim = new_pod("druid")
    proxy.inject(Answer(409), "druid")
    assert "could not evict pod default/druid" in await evict(writer, victim, within_budgets)
