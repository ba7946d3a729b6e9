"""Wins a Berth's Leases together, keeps them, and gives them up. A process leads at most once."""

import asyncio
import logging
import math
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final, NoReturn

from scheduler.kube.client.client import Client
from scheduler.kube.informer.informer import Informer
from scheduler.kube.leader.candidacy import Candidacy, LeaseLostError
from scheduler.kube.leader.lease import LEASES
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.kind import Kind, Object
from scheduler.model.lease import LeaseTerms

log = logging.getLogger(__name__)

RELEASE_TIMEOUT: Final = 3


class _Doorbell:
    """A sink that only says that something has changed."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def put(self, kind: Kind[Any], obj: Object) -> None:
        self._rung.set()

    delete = put

    async def wait_for_room(self) -> None:
        pass

    async def wait(self, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._rung.wait()
        self._rung.clear()


class Elector:
    """Holds the Lease of the election, if there is one, and then that of each scheduler name.

    `on_held` is told until when, by the monotonic clock, nobody else can hold any of them.
    """

    def __init__(
        self, client: Client, leases: Sequence[LeaseTerms], on_held: Callable[[float], None]
    ) -> None:
        self._terms = leases[0]  # all the Leases have the same durations
        self.has_standbys = not self._terms.scheduler_name
        """Whether there is an election. Without one, this process expects to be the only one."""
        self._on_held = on_held
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._leases = [Candidacy(client, terms, self._identity) for terms in leases]
        self._doorbell = _Doorbell()
        self.informers = [
            Informer(
                client,
                replace(LEASES, field_selector=f"metadata.name={terms.name}"),
                self._doorbell,
                namespace=terms.namespace,
                patient=self.has_standbys,
            )
            for terms in leases
        ]
        """The caller runs these. If one of their watches goes silent, `win` still polls."""

    async def win(self, before_each_try: Callable[[], Awaitable[None]] | None = None) -> None:
        """Waits out any outage. Raises a BerthError if a Lease is refused for good."""
        while True:
            if before_each_try:
                await before_each_try()
            if await self._try_to_win():
                break
            left, period = self._free_at - time.monotonic(), self._terms.retry_period
            await self._doorbell.wait(left if 0 < left < period else period)
        self._on_held(self._deadline)
        for lease in self._leases:
            log.info("holding the Lease %s as %s", lease.terms, self._identity)

    async def keep(self) -> NoReturn:
        """Renews until cancelled, or raises LeaseLostError.

        With no standby to make way for, it outlasts an outage. A renewal is conditional, so one
        that succeeds late proves that nobody else has held the Lease meanwhile.
        """
        period = min(self._terms.retry_period, self._terms.renew_deadline / 2)
        while (give_up_at := self._deadline if self.has_standbys else math.inf) > time.monotonic():
            is_retry = any(lease.failure for lease in self._leases)
            left = give_up_at - time.monotonic() if self.has_standbys else None
            try:
                async with asyncio.timeout(left), asyncio.TaskGroup() as group:
                    await asyncio.sleep(period / 4 if is_retry else period)
                    for lease in self._leases:
                        group.create_task(self._renew(lease, give_up_at))
            except* LeaseLostError as lost:
                raise lost.exceptions[0] from None
            except* TimeoutError:
                pass
        lease = min(self._leases, key=lambda each: each.deadline)
        cause = lease.failure or "the API server gave no answer, or this process did not get to run"
        limit = f"renewDeadline ({self._terms.renew_deadline:g} s)"
        raise LeaseLostError(lease.terms, f"it was not renewed within {limit}: {cause}")

    async def resign(self) -> None:
        """Releases the Leases, so that the next leader need not wait. `keep` must have ended."""
        await asyncio.gather(*map(_give_up, self._leases))

    @property
    def _deadline(self) -> float:
        return min(lease.deadline for lease in self._leases)

    @property
    def _free_at(self) -> float:
        return max(lease.free_at for lease in self._leases)

    async def _try_to_win(self) -> bool:
        """Returns whether it won. It reads all Leases, so a dead leader's expire in parallel."""
        if not all(await asyncio.gather(*(lease.look() for lease in self._leases))):
            return False
        if time.monotonic() < self._free_at:
            await self.resign()  # two Berths that each kept a part would both wait for ever
            self._refuse_to_stand_by()
            return False
        for lease in self._leases:  # every Berth claims in the same order, so one gets them all
            if not await lease.try_to_claim():
                return False
        return time.monotonic() < self._deadline

    def _refuse_to_stand_by(self) -> None:
        """Raises with no election: a waiting run would take the name when its holder restarts."""
        for lease in self._leases:
            if lease.rival_is_alive and not self.has_standbys:
                raise BerthError(
                    f"{lease.rival}. Stop that Berth, or give this one's profile another "
                    "schedulerName in a --config file"
                )

    async def _renew(self, lease: Candidacy, not_after: float) -> None:
        before = self._deadline
        await lease.renew(not_after)
        if self._deadline > before:
            self._on_held(self._deadline)


async def _give_up(lease: Candidacy) -> None:
    cause = f"no answer within {RELEASE_TIMEOUT} s"
    with suppress(TimeoutError):
        async with asyncio.timeout(RELEASE_TIMEOUT):
            while True:
                try:
                    await lease.vacate()
                    return
                except ApiError as error:  # a cancelled renewal may have landed after the read
                    cause = str(error)
                    await asyncio.sleep(0.1)
    log.warning("the Lease %s was not given up, and has to expire: %s", lease.terms, cause)
