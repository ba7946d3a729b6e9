"""Stops a long-running command on SIGTERM or SIGINT."""

import asyncio
import signal
from collections.abc import Callable
from typing import Final

_SIGNALS: Final = signal.SIGTERM, signal.SIGINT


def stop_on_signal(stop: Callable[[], object]) -> None:
    """Calls `stop` at the first SIGTERM or SIGINT. A second one ends the process at once."""
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        stop()
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        loop.add_signal_handler(number, on_signal)
