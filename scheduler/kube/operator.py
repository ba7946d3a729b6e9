"""One run of kopf. It takes over its loop's signals and tasks, so it gets a thread of its own."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Final, Self

import kopf
import uvloop

from scheduler.engine.framework.attachments import Controller, contained
from scheduler.kube.client import Client
from scheduler.model.errors import ApiError, BerthError

START_PATIENCE: Final = 30
_CHECK_PERIOD: Final = 0.2
_STOP_PATIENCE: Final = 5
_WATCH_SECONDS: Final = 90
# Only peering would use it. kopf's default needs the user's name, and a container's user has none.
_IDENTITY: Final[Any] = "berth"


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
        self._on_loop_error = asyncio.get_running_loop().get_exception_handler()
        threading.Thread(target=self._in_thread, name="kopf", daemon=True).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        with suppress(TimeoutError):  # a handler that blocks must not hold up a shutdown
            await asyncio.to_thread(self._ended.exception, _STOP_PATIENCE)

    def check(self) -> None:
        """Raises if the handlers no longer hear of every change: an ApiError if a kind is gone."""
        if self._ended.done():
            raise self._ended.exception() or BerthError("kopf exited")

    def _in_thread(self) -> None:
        try:
            uvloop.run(self._run())
        except BaseException as error:
            cause = f"{type(error).__name__}: {error}"
            is_gone = getattr(error, "status", None) == HTTPStatus.NOT_FOUND
            failure = ApiError(cause, HTTPStatus.NOT_FOUND) if is_gone else BerthError(cause)
            self._ended.set_exception(failure)
        else:
            self._ended.set_result(None)

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(self._on_loop_error)
        watchers = _Watchers(loop)
        stop = asyncio.Event()
        operator = kopf.operator(
            registry=self._registry(),
            settings=_settings(),
            identity=_IDENTITY,
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
        task = asyncio.create_task(operator)
        try:
            await self._follow(watchers, task)
        finally:
            stop.set()
            await watchers.end(task)
            await task

    async def _follow(self, watchers: "_Watchers", operator: asyncio.Task[None]) -> None:
        """kopf lives on when one of its watchers has died, and only their tasks show it."""
        loop = asyncio.get_running_loop()
        wanted = len({(each.kind.api_version, each.kind.plural) for each in self._controllers})
        give_up_at = loop.time() + START_PATIENCE
        while not (self._stopping.is_set() or operator.done()):
            started = watchers.started()
            for dead in filter(asyncio.Task.done, started):
                cause = None if dead.cancelled() else dead.exception()
                raise cause or BerthError(f"kopf's {dead.get_name()} ended")
            if len(started) < wanted and loop.time() > give_up_at:
                raise BerthError(f"kopf watches only {len(started)} of {wanted} kinds")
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


class _Watchers:
    """kopf's tasks that each watch a kind. They are noted at birth, since one may die at once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._born: list[asyncio.Task[Any]] = []
        self._watchers: list[asyncio.Task[Any]] = []
        loop.set_task_factory(self._create_task)

    def started(self) -> list[asyncio.Task[Any]]:
        self._watchers += [t for t in self._born if t.get_name().startswith("watcher for")]
        self._born.clear()
        return self._watchers

    async def end(self, operator: asyncio.Task[None]) -> None:
        """Cancels the watchers until the operator has ended, and collects their errors.

        When one watcher fails, kopf abandons the others. It later cancels them together with their
        helper tasks, upon which they may log tracebacks and never end.
        """
        while not operator.done():
            await asyncio.wait([operator], timeout=_CHECK_PERIOD)
            for watcher in self.started():
                watcher.cancel()
        await asyncio.gather(*self.started(), return_exceptions=True)

    def _create_task(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._born.append(task)
        return task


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
