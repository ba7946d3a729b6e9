"""Reads and writes one Lease, in the way that client-go's leader election does."""

import math
import time
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler.kube.client.client import Client
from scheduler.model.errors import ApiError
from scheduler.model.formats import format_micro_time
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.lease import LeaseTerms
from scheduler.model.nesting import at_any_depth

LEASES: Final = Kind("coordination.k8s.io/v1", "Lease", "leases", decoder_for(Object))

ELECTION: Final = "scheduler.berth/election"
"""An annotation on a scheduler name's Lease, which names the election Lease of its last holder."""

_LONGEST: Final = 2**31 - 1


class LeaseSpec(msgspec.Struct, frozen=True, rename="camel"):
    """A Lease's spec. The times come from other clocks, so they are only tested for equality."""

    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(msgspec.Struct, frozen=True):
    metadata: dict[str, Any]
    """Sent back whole, so that the resourceVersion guards the write and labels are kept."""
    spec: LeaseSpec = LeaseSpec()

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.get("annotations") or {}


class LeaseLock:
    """Reads and writes one Lease. A write raises a 409 if the Lease changed since it was read."""

    def __init__(self, client: Client, terms: LeaseTerms, identity: str) -> None:
        self.identity = identity
        self._client = client
        self._terms = terms

    async def read(self) -> Lease | None:
        try:
            return await self._request("GET")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def claim(self, lease: Lease | None) -> Lease:
        """Creates, takes or renews the Lease. Unlike a POST, a PUT lets RBAC limit the name."""
        before = lease or Lease({"name": self._terms.name})
        now, old, metadata = format_micro_time(time.time()), before.spec, before.metadata
        is_ours = old.holder_identity == self.identity
        claim = LeaseSpec(
            holder_identity=self.identity,
            lease_duration_seconds=min(math.ceil(self._terms.duration), _LONGEST),
            acquire_time=old.acquire_time if is_ours else now,
            renew_time=now,
            lease_transitions=old.lease_transitions + (lease is not None and not is_ours),
        )
        if self._terms.scheduler_name:
            annotations = before.annotations | {ELECTION: self._terms.election}
            metadata = metadata | {"annotations": annotations}
        try:
            return await self._request("PUT", Lease(metadata, claim))
        except ApiError as error:
            # If a rival has just created the Lease, the server answers 422 instead of 409.
            is_invalid = error.status == HTTPStatus.UNPROCESSABLE_ENTITY
            if lease is None and is_invalid and await self.read():
                raise ApiError(str(error), HTTPStatus.CONFLICT) from None
            raise

    async def vacate(self, lease: Lease) -> None:
        now = format_micro_time(time.time())
        vacant = LeaseSpec("", 1, now, now, lease.spec.lease_transitions)
        await self._request("PUT", Lease(lease.metadata, vacant))

    async def _request(self, method: str, body: Lease | None = None) -> Lease:
        path = LEASES.path(self._terms.namespace, self._terms.name)
        # One request on a dead connection must leave time for another.
        timeout = self._terms.renew_deadline / 2
        reply = await self._client.request(method, path, body, timeout=timeout)
        try:
            return at_any_depth(msgspec.json.Decoder(Lease).decode)(reply)
        except msgspec.DecodeError as error:
            raise ApiError(f"the API server's reply is not a Lease: {error}") from None
