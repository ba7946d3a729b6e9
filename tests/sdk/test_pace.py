import asyncio

from scheduler.sdk import pace, paced


async def test_other_tasks_get_a_turn_only_once_some_time_has_passed(monkeypatch):
    now, order = 1.0, []
    monkeypatch.setattr(pace, "perf_counter", lambda: now)
    async for seconds in paced([0.001, 0.0015, 1, 0]):
        if not order:
            asyncio.get_running_loop().call_soon(order.append, "another task")
        order.append(seconds)
        now += seconds
    assert order == [0.001, 0.0015, 1, "another task", 0]
