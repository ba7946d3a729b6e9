"""One run of kopf. It takes over its loop's signals and tasks, so it gets a thread of its own."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Final, Self

import kopf
import uvloop

from scheduler.engine.attachments import Controller, contained
from scheduler.kube.client import Client
from scheduler.model.errors import BerthError

START_PATIENCE: Final = 30
_CHECK_PERIOD: Final = 0.2
_STOP_PATIENCE: Final = 5
_WATCH_SECONDS: Final = 90


class Operator:
    def __init__(self, client: Client, controllers: Sequence[Controller]) -> None:
        self._client = client
        self._controllers = controllers
        self._stopping = threading.Event()
        self._ended = Future[None]()

    async def __aenter__(self) -> Self:
        # It would report each event that it handles, and each retry with a traceback.
        logging.getLogger("kopf").setLevel(logging.CRITICAL)
        self._ended.set_running_or_notify_cancel()
        threading.Thread(target=self._in_thread, name="kopf", daemon=True).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        with suppress(TimeoutError):  # a handler that blocks must not hold up a shutdown
            await asyncio.to_thread(self._ended.exception, _STOP_PATIENCE)

    def check(self) -> None:
        """Raises if the handlers no longer hear of every change."""
        if self._ended.done():
            raise self._ended.exception() or BerthError("kopf exited")

    def _in_thread(self) -> None:
        try:
            uvloop.run(self._run())
        except BaseException as error:
            self._ended.set_exception(BerthError(f"{type(error).__name__}: {error}"))
        else:
            self._ended.set_result(None)

    async def _run(self) -> None:
        stop = asyncio.Event()
        operator = kopf.operator(
            registry=self._registry(),
            settings=_settings(),
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
        task = asyncio.create_task(operator)
        try:
            await self._follow_watchers(task)
        finally:
            stop.set()
            await task

    async def _follow_watchers(self, operator: asyncio.Task[None]) -> None:
        """kopf lives on when one of its watchers has died, and only their tasks show it."""
        loop = asyncio.get_running_loop()
        wanted = len({(each.kind.api_version, each.kind.plural) for each in self._controllers})
        give_up_at = loop.time() + START_PATIENCE
        watchers: set[asyncio.Task[Any]] = set()
        while not (self._stopping.is_set() or operator.done()):
            watchers |= {t for t in asyncio.all_tasks() if t.get_name().startswith("watcher for")}
            for dead in filter(asyncio.Task.done, watchers):
                cause = "it was cancelled" if dead.cancelled() else repr(dead.exception())
                raise BerthError(f"kopf's {dead.get_name()} ended: {cause}")
            if len(watchers) < wanted and loop.time() > give_up_at:
                raise BerthError(f"kopf watches only {len(watchers)} of {wanted} kinds")
            await asyncio.sleep(_CHECK_PERIOD)

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._client.read_only_session()
            return kopf.AiohttpSession(aiohttp_session=session, server=self._client.server)

        # Event handlers that return nothing are the ones for which kopf writes nothing.
        for number, each in enumerate(self._controllers):
            group, _, version = each.kind.api_version.rpartition("/")
            name = f"{each.plugin}-{number}"
            on_event = kopf.on.event(group, version, each.kind.plural, id=name, registry=registry)
            on_event(_handler(each))
        return registry


def _handler(controller: Controller) -> Callable[..., Awaitable[None]]:
    call = contained(controller)

    async def handler(*, patch: object, **arguments: Any) -> None:
        await call(**arguments)

    return handler


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # which would need the right to watch definitions
    # Under the default name it would remove the finalizers of other operators built on kopf.
    settings.persistence.finalizer = "scheduler.berth/never-set"
    settings.process.ultimate_exiting_timeout = None  # or a failure would later kill the process
    settings.networking.error_backoffs = (0.5, 1, 2)
    settings.networking.request_timeout = 60
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.client_timeout = _WATCH_SECONDS + 15
    return settings
