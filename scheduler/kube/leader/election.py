"""Acquires, renews and releases all of a replica's Leases. A process leads at most once."""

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


class _ChangeSignal:
    """An informer's sink that ignores the objects, and only signals that one has changed."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def put(self, kind: Kind[Any], obj: Object) -> None:
        self._changed.set()

    delete = put

    async def wait_for_room(self) -> None:
        pass

    async def wait(self, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        self._changed.clear()


class Elector:
    """Holds the election's Lease, if there is an election, and each scheduler name's Lease.

    `on_held` receives the monotonic time until which no other process can hold any of them.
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
        self._changes = _ChangeSignal()
        self.informers = [
            Informer(
                client,
                replace(LEASES, field_selector=f"metadata.name={terms.name}"),
                self._changes,
                namespace=terms.namespace,
                patient=self.has_standbys,
            )
            for terms in leases
        ]
        """The caller must run these informers. `win` also polls, in case a watch goes silent."""

    async def win(self, before_each_try: Callable[[], Awaitable[None]] | None = None) -> None:
        """Returns once all Leases are held. Raises a `BerthError` on a permanent refusal."""
        while True:
            if before_each_try:
                await before_each_try()
            if await self._try_to_win():
                break
            left, period = self._free_at - time.monotonic(), self._terms.retry_period
            await self._changes.wait(left if 0 < left < period else period)
        self._on_held(self._deadline)
        for lease in self._leases:
            log.info("holding the Lease %s as %s", lease.terms, self._identity)

    async def keep(self) -> NoReturn:
        """Renews the Leases until cancelled, or raises `LeaseLostError`.

        Without an election no standby is waiting, so the renewals continue through an outage. That
        is safe: a renewal is conditional, and fails if anyone else has held the Lease meanwhile.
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
        """Tries once to claim every Lease. All are read first, so that they expire in parallel."""
        if not all(await asyncio.gather(*(lease.look() for lease in self._leases))):
            return False
        if time.monotonic() < self._free_at:
            await self.resign()  # two Berths that each kept some Leases would deadlock
            self._refuse_to_stand_by()
            return False
        for lease in self._leases:  # every Berth claims in the same order, so one gets them all
            if not await lease.try_to_claim():
                return False
        return time.monotonic() < self._deadline

    def _refuse_to_stand_by(self) -> None:
        """Raises if there is no election, or this process would take over at a rival's restart."""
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
