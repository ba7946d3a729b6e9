"""Sets up the `berth run` process: its replica, credentials, HTTP routes and signals."""

import asyncio
import gc
import logging
import random
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

from scheduler.cli.logs import log_loop_error
from scheduler.cli.replica import Replica
from scheduler.cli.tenure import ProcessHooks
from scheduler.config import Configuration
from scheduler.engine.clock import Clock
from scheduler.engine.scheduler import Scheduler
from scheduler.kube import ApiWriter, Elector, LoopThread, connect
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.server.debug import debug_routes
from scheduler.server.listener import Address, listening
from scheduler.server.metrics import new_registry
from scheduler.server.routes import public_routes
from scheduler.server.signals import stop_on_signal
from scheduler.server.watchdog import exit_now, exit_soon, watching_the_loop
from scheduler.server.web_page import add_replica

log = logging.getLogger(__name__)


class Daemon:
    scheduler: Scheduler
    """Set once `run` has its credentials."""

    def __init__(
        self,
        configuration: Configuration,
        kubeconfig: Path | None,
        listen: Address,
        debug_listen: Address | None = None,
        context: str | None = None,
    ) -> None:
        self._configuration = configuration
        self._kubeconfig = kubeconfig or configuration.kubeconfig
        self._context = context
        self._listen = listen
        self._debug_listen = debug_listen
        self._stopping = asyncio.Event()
        self._replica: Replica | None = None

    @property
    def is_ready(self) -> bool:
        return bool(self._replica and self._replica.is_warm) and not self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    async def run_until_signalled(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(log_loop_error)
        stop_on_signal(self.stop)
        # Freezing keeps modules and the cache out of GC passes. Reference counts still free pods.
        process = ProcessHooks(gc.freeze, partial(exit_soon, loop), exit_now)
        gc.freeze()
        gc.set_threshold(10_000)  # at 700, pods in flight would reach the oldest generation
        with watching_the_loop(), LoopThread("lease") as thread, thread.never_starved():
            await self._run(thread, process)

    async def run(self) -> None:
        """Runs inside another program, so it installs no signal handler and never exits."""
        with LoopThread("lease") as thread:
            await self._run(thread, ProcessHooks())

    async def _run(self, lease_thread: LoopThread, process: ProcessHooks) -> None:
        """Leases, credentials and probes run on `lease_thread`, where no plugin can block them."""
        settings = self._configuration
        for note in settings.notes:
            log.warning("%s", note)
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(
                connect(
                    self._kubeconfig,
                    context=self._context,
                    qps=settings.qps,
                    burst=settings.burst,
                    reload_on=lease_thread,
                )
            )
            log.info("Berth %s, for the API server at %s", version("berth-scheduler"), client)
            election = settings.election.lease(
                in_cluster=client.is_in_cluster, own_namespace=client.own_namespace
            )
            leases = filter(None, [election, *settings.election.name_leases(election)])
            writer = ApiWriter(client, needs_lease=True, outlasts_outages=election is None)
            lease_client = await stack.enter_async_context(
                lease_thread.entered(client.on_own_connections())
            )
            elector = Elector(lease_client, list(leases), writer.hold_lease_until)
            calls = extender_client(settings.settings.extenders, writer.check_may_bind)
            extenders = await stack.enter_async_context(calls)
            registry = new_registry()
            self.scheduler = Scheduler(
                settings.settings, writer, registry, Clock(), random.Random(), extenders
            )
            replica = self._replica = Replica(
                self.scheduler, client, writer, elector, registry, lease_thread, process
            )
            routes = public_routes(
                registry, lambda: self.is_ready, lambda: replica.liveness.is_alive
            )
            await _serve(stack, lease_thread.entered(listening(routes, self._listen)), "--listen")
            if self._debug_listen:
                routes = debug_routes(self.scheduler)
                add_replica(routes, replica)
                await _serve(stack, listening(routes, self._debug_listen), "--debug-listen")
                log.info("serving the web page and the debug API on %s", self._debug_listen)
            try:
                await replica.run(self._stopping, self._listen)
            except* BerthError as failures:  # every informer fails for the same reason
                raise failures.exceptions[0] from None
        log.info("stopped")


async def _serve(
    stack: AsyncExitStack, server: AbstractAsyncContextManager[None], flag: str
) -> None:
    try:
        await stack.enter_async_context(server)
    except BerthError as error:
        raise BerthError(f"{error}; choose another address with {flag}") from error
