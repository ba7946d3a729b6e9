"""Reads a gang's PodGroup or workload from the API server before the members are bound.

Pods and PodGroups come through different watches. If a job raises its minimum and then creates more
pods, the pods may be seen first, and would be bound under the old minimum.
"""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Final

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.groups import Gangs
from scheduler.plugins.coscheduling.spec import GangSpec
from scheduler.sdk import ApiError, Handle, Rejected

log = logging.getLogger(__name__)

_AT_ONCE: Final = 16


class SourceChecks:
    """Puts a newer PodGroup or workload in the cache, as if the watch had delivered it."""

    def __init__(self, handle: Handle, gangs: Gangs) -> None:
        self._handle = handle
        self._gangs = gangs

    async def before_a_start(self, gang_ids: Sequence[str]) -> str:
        """Returns why the gangs must not start, or "". A changed spec aborts the start itself."""
        gangs = [*filter(None, map(self._gangs.get, gang_ids))]
        if len(gangs) == 1:  # a single read needs no extra task
            return await self._read(gangs[0])
        for at in range(0, len(gangs), _AT_ONCE):
            faults = await asyncio.gather(*map(self._read, gangs[at : at + _AT_ONCE]))
            if fault := next(filter(None, faults), ""):
                return fault
        return ""

    def before_one_member(self, gang: Gang, spec: GangSpec) -> Awaitable[Rejected | None] | None:
        """Checks a member that was placed alone under `spec`. One read covers earlier members."""
        is_known = gang.checked_arrivals == gang.arrivals or not self._gangs.source_of(gang)
        return None if is_known and gang.spec is spec else self._check(gang, spec, gang.arrivals)

    async def _check(self, gang: Gang, spec: GangSpec, arrivals: int) -> Rejected | None:
        async with gang.checking:
            fault = await self._read(gang) if gang.checked_arrivals < arrivals else ""
        new = gang.spec
        if not (fault or (new and new.minimum <= spec.minimum and new.roles == spec.roles)):
            fault = f"gang {gang.id}: its settings have changed"
        return Rejected(fault) if fault else None

    async def _read(self, gang: Gang) -> str:
        if (found := self._gangs.source_of(gang)) is None:
            return ""
        (kind, cached), arrivals = found, gang.arrivals
        try:
            path = kind.path(cached.namespace, cached.name)
            stored = kind.decode(await self._handle.request("GET", path))
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                return f"gang {gang.id}: its {kind.name} could not be read: {error}"
            _warn_once(kind.plural, kind.api_version)
            stored = cached
        if stored.uid != cached.uid:
            return f"gang {gang.id}: its {kind.name} has been replaced"
        if stored.resource_version != cached.resource_version:
            await self._handle.assume(kind, stored)
        gang.checked_arrivals = max(gang.checked_arrivals, arrivals)
        return ""


@lru_cache(maxsize=64)
def _warn_once(plural: str, api_version: str) -> None:
    log.warning(
        "Berth lacks the RBAC right to get %s in %s, so a gang whose minimum has just been raised "
        "can start with too few members; grant that right",
        plural,
        api_version,
    )
