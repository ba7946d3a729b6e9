"""Logging, as text or as JSON."""

import asyncio
import json
import logging
from datetime import UTC, datetime
from typing import Any

from scheduler.offline.text import printable


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return f"{_time(record)} {record.levelname:<7} {printable(record.message)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def log_to_stderr(style: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if style == "json" else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("scheduler").setLevel(level.upper())  # libraries' debug lines hold tokens


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The loop's exception handler.

    When a request is cancelled just as its TLS handshake ends, uvloop still reads from the closed
    connection, and reports that with a traceback. No one is waiting for it any more.
    """
    on_tls = context["message"] == "Fatal error on SSL protocol"
    if not (on_tls and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)
