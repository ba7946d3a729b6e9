"""Keeps plugins' kopf handlers running, for the kinds that the API server serves."""

import asyncio
import importlib
import logging
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, Final

from prometheus_client import CollectorRegistry, Counter

from scheduler.engine.framework.attachments import Controller
from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Backoff, one_line
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind

log = logging.getLogger(__name__)

CHECK_PERIOD: Final = 0.5
STEADY_AFTER: Final = 60


class ControllerHost:
    """Restarts kopf when it fails or the served kinds change, and imports it only if needed."""

    def __init__(
        self,
        client: Client,
        controllers: Sequence[Controller],
        is_served: Callable[[Kind[Any]], bool],
        registry: CollectorRegistry,
    ) -> None:
        self._client = client
        self._controllers = controllers
        self._is_served = is_served
        self._restarts = Counter(
            "berth_controller_restarts_total",
            "Times that plugins' controllers failed and were started again.",
            registry=registry,
        )

    async def run(self) -> None:
        """Runs until cancelled."""
        backoff = Backoff(first=0.5, longest=30)
        while True:
            started = time.monotonic()
            try:
                await self._run_until_the_kinds_change()
            except Exception as error:
                self._report(error)
                if time.monotonic() - started > STEADY_AFTER:
                    backoff.reset()
                await backoff.wait()

    def _report(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND:
            log.info("plugins' controllers will start again, since a definition was deleted")
            return
        self._restarts.inc()
        cause = one_line(str(error) or type(error).__name__)
        log.warning("plugins' controllers stopped, and will start again: %s", cause)

    async def _run_until_the_kinds_change(self) -> None:
        if not (wanted := self._wanted()):
            await asyncio.sleep(CHECK_PERIOD)
            return
        # The import is slow, and on the event loop it would delay a new leader's first binds.
        await asyncio.to_thread(importlib.import_module, "scheduler.kube.kopf_host.operator")
        from scheduler.kube.kopf_host.operator import Operator

        async with Operator(self._client, wanted) as operator:
            while self._wanted() == wanted:
                operator.check()
                await asyncio.sleep(CHECK_PERIOD)

    def _wanted(self) -> list[Controller]:
        return [each for each in self._controllers if self._is_served(each.kind)]
