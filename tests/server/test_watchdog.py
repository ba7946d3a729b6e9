import subprocess
import sys

from scheduler.server import watchdog
from tests.support.waiting import wait_until


async def test_a_call_that_blocks_the_loop_is_logged_with_its_stack(monkeypatch, caplog):
    def a_hook_that_blocks():
        wait_until(lambda: caplog.records, "the report")

    monkeypatch.setattr(watchdog, "TIMEOUT", 0.05)
    with watchdog.watching_the_loop():
        a_hook_that_blocks()
    (record,) = caplog.records
    assert f"a_hook_that_blocks ({__file__}:" in record.getMessage()


def test_a_task_that_ignores_its_cancellation_cannot_keep_the_process():
    program = """if True:
        import asyncio
        from scheduler.server import watchdog
        async def stubborn():
            watchdog.EXIT_TIMEOUT = 0.01
            watchdog.exit_soon_whatever_happens()
            await asyncio.Event().wait()
        asyncio.run(stubborn())
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, b"stubborn()" in result.stderr) == (1, True)
