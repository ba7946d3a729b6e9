"""Collects the logged errors for the report.

An error in `on_change`, `reconcile`, `background`, a transformer, a tally or a summary fails no
pod. The engine only logs such errors, so the report reads them from the log.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from scheduler.engine.framework.hooks import HookError
from scheduler.model.errors import BerthError

MOST_FROM_ONE_LINE: Final = 20
"""The most messages kept from one line of code, so that a flood cannot hide other errors."""
_LONGEST_MESSAGE: Final = 500


class LoggedErrors(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        """The distinct messages."""
        self._kept = Counter[tuple[str, int]]()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        logging.getLogger().addHandler(self)
        try:
            yield
        finally:
            logging.getLogger().removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        line = record.pathname, record.lineno
        if self._kept[line] < MOST_FROM_ONE_LINE:
            try:
                message = _error_in(record)[:_LONGEST_MESSAGE]
            except Exception:  # a plugin's own log call may have the wrong arguments
                self.handleError(record)
                return
            if message and message not in self.messages:
                self._kept[line] += 1
                self.messages.append(message)


def _error_in(record: logging.LogRecord) -> str:
    for each in record.args or ():
        if isinstance(each, HookError):
            had_traceback = each.__cause__ and not isinstance(each.__cause__, BerthError)
            return "" if had_traceback else str(each)
    if record.levelno < logging.ERROR:
        return ""
    error = record.exc_info[1] if record.exc_info else None
    return record.getMessage() + (f": {type(error).__name__}: {error}" if error else "")
