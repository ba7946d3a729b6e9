import subprocess
import sys

import pytest

from scheduler.server import watchdog
from tests.support.waiting import wait_until


async def test_a_call_that_blocks_the_loop_is_logged_with_its_stack(monkeypatch, caplog):
    def a_hook_that_blocks():
        with watchdog.watching_the_loop():  # in here, or a pause before the call is reported
            wait_until(lambda: caplog.records, "the report")

    monkeypatch.setattr(watchdog, "TIMEOUT", 0.05)
    a_hook_that_blocks()
    (record,) = caplog.records
    assert f"a_hook_that_blocks ({__file__}:" in record.getMessage()


@pytest.mark.parametrize("stall", ["await asyncio.Event().wait()", "time.sleep(600)"])
def test_a_task_that_does_not_end_cannot_keep_the_process(stall):
    program = f"""if True:
        import asyncio, time
        from scheduler.server import watchdog
        async def stubborn():
            watchdog.EXIT_TIMEOUT = 0.01
            watchdog.exit_soon(asyncio.get_running_loop(), ValueError("the cause"))
            {stall}
        asyncio.run(stubborn())
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, b"stubborn()" in result.stderr) == (1, True)
    assert result.stderr.endswith(b"the cause\n")
