"""Reads and writes one Lease, in the way that client-go's leader election does."""

import math
import socket
import uuid
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler.kube.client import Client
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.lease import LeaseTerms
from scheduler.model.nesting import at_any_depth

LEASES: Final = Kind("coordination.k8s.io/v1", "Lease", "leases", decoder_for(Object))

_LONGEST: Final = 2**31 - 1


class Claim(msgspec.Struct, frozen=True, rename="camel"):
    """A Lease's spec. Its times are other machines' clocks, so they are only seen to change."""

    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(msgspec.Struct, frozen=True):
    metadata: dict[str, Any]
    """It goes back whole: its version makes a write conditional, and its labels survive."""
    spec: Claim = Claim()


class LeaseLock:
    """A write raises an ApiError with 409 if the Lease is no longer the one that it was given."""

    def __init__(self, client: Client, terms: LeaseTerms) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client
        self._terms = terms

    async def read(self) -> Lease | None:
        try:
            return await self._request("GET", self._terms.name)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def claim(self, lease: Lease | None) -> Lease:
        """Creates, takes or renews it."""
        now, old = _now(), lease.spec if lease else Claim()
        is_ours = old.holder_identity == self.identity
        claim = Claim(
            holder_identity=self.identity,
            lease_duration_seconds=min(math.ceil(self._terms.duration), _LONGEST),
            acquire_time=old.acquire_time if is_ours else now,
            renew_time=now,
            lease_transitions=old.lease_transitions + (lease is not None and not is_ours),
        )
        if lease is None:
            return await self._request("POST", "", Lease({"name": self._terms.name}, claim))
        return await self._request("PUT", self._terms.name, Lease(lease.metadata, claim))

    async def vacate(self, lease: Lease) -> None:
        now = _now()
        vacant = Claim("", 1, now, now, lease.spec.lease_transitions)
        await self._request("PUT", self._terms.name, Lease(lease.metadata, vacant))

    async def _request(self, method: str, name: str, body: Lease | None = None) -> Lease:
        path = LEASES.path(self._terms.namespace, name)
        # One request on a dead connection must leave time for another.
        timeout = self._terms.renew_deadline / 2
        reply = await self._client.request(method, path, body, timeout=timeout)
        try:
            return at_any_depth(msgspec.json.Decoder(Lease).decode)(reply)
        except msgspec.DecodeError as error:
            raise ApiError(f"the API server's reply is not a Lease: {error}") from None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
