"""Sets up logging, as text or as JSON."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from scheduler.model.errors import BerthError
from scheduler.offline.text import printable

if TYPE_CHECKING:
    from scheduler.engine.settings import Settings

log = logging.getLogger(__name__)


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


def include_plugin_loggers(settings: "Settings") -> None:
    """Applies --log-level to each plugin's package, which would otherwise count as a library."""
    of_profiles = (each for profile in settings.profiles for each in profile.plugins.values())
    for each in (*settings.transformers, *of_profiles):
        package = each.type.__module__.partition(".")[0]
        logging.getLogger(package).setLevel(logging.getLogger("scheduler").level)


@contextmanager
def fatal_errors_as(style: str) -> Iterator[None]:
    """Logs a `BerthError` and exits if the style is JSON, since click would print plain text."""
    try:
        yield
    except BerthError as error:
        if style == "text":
            raise
        log.error("%s", error)
        raise SystemExit(1) from None


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Logs the event loop's errors, except a harmless one from uvloop.

    If a request is cancelled just as its TLS handshake ends, uvloop reads from the closed
    connection and reports a traceback, although nothing waits for that connection.
    """
    on_tls = context["message"] == "Fatal error on SSL protocol"
    if not (on_tls and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)
