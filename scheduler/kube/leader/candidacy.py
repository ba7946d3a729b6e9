"""Observes, claims, renews and releases one Lease."""

import logging
import time
from http import HTTPStatus
from typing import Final

from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Outage
from scheduler.kube.leader.lease import ELECTION, Lease, LeaseLock, LeaseSpec
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.lease import LeaseTerms

log = logging.getLogger(__name__)

HEAD_START: Final = 5.0
"""The seconds for which only the last holder's standbys may claim a released scheduler name."""


class LeaseLostError(BerthError):
    def __init__(self, terms: LeaseTerms, cause: str) -> None:
        super().__init__(f"lost the Lease {terms}, so this replica stops: {cause}")


class Candidacy:
    """This process's candidacy for one Lease. All times are from the monotonic clock."""

    def __init__(self, client: Client, terms: LeaseTerms, identity: str) -> None:
        self.terms = terms
        self.deadline = 0.0
        """The time until which no other process can hold the Lease."""
        self.free_at = 0.0
        """The time from which this process may claim the Lease."""
        self.rival = ""
        """A sentence that names the other holder of the Lease, or ""."""
        self.rival_is_alive = False
        """Whether the rival has been seen to write the Lease."""
        self.failure = ""
        """Why the last renewal failed, if it did."""
        self._lock = LeaseLock(client, terms, identity)
        self._outage = Outage(log, f"claiming the Lease {terms}")
        self._latest: Lease | None = None
        self._seen: LeaseSpec | None = None
        self._may_hold = False
        """True once a claim has been sent, since it may succeed although its reply is lost."""

    async def look(self) -> bool:
        """Reads the Lease, and returns whether that worked."""
        try:
            self._latest = await self._lock.read()
        except ApiError as error:  # the Lease could be listed earlier, so keep trying
            if not self._outage.absorbs(error):
                self._outage.failed(error)
            return False
        # If the Lease was deleted, `free_at` stands, because the holder may still be leading.
        if self._latest and self._latest.spec != self._seen:
            self._observe(self._latest)
        if time.monotonic() < self.free_at:
            self._outage.over()
        return True

    async def try_to_claim(self) -> bool:
        """Claims the Lease that `look` read. Raises an `ApiError` if the refusal is permanent."""
        try:
            await self._claim(self._latest)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT and not self._outage.absorbs(error):
                problem = f"cannot claim the Lease {self.terms}: {error}"
                raise ApiError(problem, error.status) from None
            return False
        return True

    async def renew(self, not_after: float) -> None:
        """Extends `deadline` or sets `failure`. Raises `LeaseLostError` if the holder changed."""
        lease, self._latest = self._latest, None  # after any failure, the next try reads first
        try:
            lease = lease or await self._lock.read()
            if lease and (holder := lease.spec.holder_identity) != self._lock.identity:
                raise LeaseLostError(self.terms, f"{holder or 'nobody'} holds it now")
            if time.monotonic() < not_after:  # a frozen process may resume past the deadline
                await self._claim(lease)
            self.failure = ""
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                self._outage.failed(error)
            self.failure = str(error)

    async def vacate(self) -> None:
        """Releases the Lease if this process holds it. Raises an `ApiError` if a request fails."""
        if not self._may_hold:
            return
        lease = await self._lock.read()
        if lease and lease.spec.holder_identity == self._lock.identity:
            await self._lock.vacate(lease)
            log.info("gave up the Lease %s", self.terms)
        self._may_hold = False

    def _observe(self, lease: Lease) -> None:
        holder, election = lease.spec.holder_identity, lease.annotations.get(ELECTION, "")
        is_taken = holder not in ("", self._lock.identity)
        is_another_berths = election != self.terms.election
        wait = lease.spec.lease_duration_seconds if is_taken else 0
        self.free_at = (
            time.monotonic() + wait + (HEAD_START if election and is_another_berths else 0)
        )
        self.rival_is_alive = is_taken and self._seen is not None
        self._seen = lease.spec
        before, self.rival = self.rival, self._describe(holder, election) if is_taken else ""
        if self.rival not in ("", before):
            level = logging.WARNING if is_another_berths else logging.INFO
            log.log(level, "standing by: %s", self.rival)

    def _describe(self, holder: str, election: str) -> str:
        if not (name := self.terms.scheduler_name):
            return f"{holder} holds the Lease {self.terms}"
        who = f"{holder}, the leader of {election}," if election else holder
        return f"{who} holds the scheduler name {name!r} (the Lease {self.terms})"

    async def _claim(self, lease: Lease | None) -> None:
        self._may_hold = True
        sent_at = time.monotonic()  # no rival can start timing the Lease before this
        self._latest = await self._lock.claim(lease)
        self.deadline = sent_at + self.terms.renew_deadline
        self._outage.over()
