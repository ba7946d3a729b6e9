"""Decides which errors to retry and how long to wait, and logs outages."""

import asyncio
import logging
import random
import time
from http import HTTPStatus

from scheduler.model.backoff import exponential_backoff
from scheduler.model.errors import ApiError

STARTUP_TIME = 30.0
"""The seconds for which a restarted API server may answer 403, until it has loaded its roles."""


def is_transient(error: ApiError) -> bool:
    """Whether the same request may succeed later, without anyone's intervention."""
    passing = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    is_servers_fault = error.status >= HTTPStatus.INTERNAL_SERVER_ERROR and not is_too_large(error)
    return error.status in passing or is_servers_fault


def is_too_large(error: ApiError) -> bool:
    """Whether the object exceeds etcd's size limit. Only the error's text shows that."""
    text = str(error)
    return "etcdserver: request is too large" in text or "send message larger than max" in text


def one_line(text: str) -> str:
    return " ".join(text.split())


class Backoff:
    """Exponential backoff, with jitter so that clients do not retry at the same time."""

    def __init__(self, first: float = 0.1, longest: float = 5.0) -> None:
        self._first, self._longest = first, longest
        self._retries = 0

    async def wait(self) -> None:
        retries = self._retries
        delay = exponential_backoff(retries, self._first, self._longest)
        await asyncio.sleep(random.uniform(delay / 2, delay))
        # Counting after the sleep makes concurrent failures count as one.
        self._retries = retries + 1

    def reset(self) -> None:
        self._retries = 0


class Outage:
    """Logs one line when an activity starts to fail, and one when it works again."""

    def __init__(self, log: logging.Logger, activity: str) -> None:
        self._log = log
        self._activity = activity
        self._failing = False
        self._starting_until = 0.0

    def absorbs(self, error: ApiError) -> bool:
        """Returns whether to retry because the error is part of an outage, and logs the outage."""
        if is_transient(error):
            self._starting_until = time.monotonic() + STARTUP_TIME
        elif error.status != HTTPStatus.FORBIDDEN or time.monotonic() >= self._starting_until:
            return False
        self.failed(error)
        return True

    def failed(self, cause: object) -> None:
        if not self._failing:
            self._failing = True
            self._log.warning("%s failed and will be retried: %s", self._activity, cause)

    def over(self) -> None:
        if self._failing:
            self._failing = False
            self._log.info("%s works again", self._activity)


class Refusals:
    """Logs writes that failed permanently, at most once a minute for each HTTP status."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._quiet_until: dict[int, float] = {}

    def note(self, what: str, error: ApiError) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(error.status, now):
            self._quiet_until[error.status] = now + 60
            self._log.warning("%s was not written: %s", what, error)
