"""Writes grants into ResourceClaims, and releases them when a bind fails.

The API server lets two claims have the same device. So a grant is checked before it is written, and
again once the watch has delivered the write, when the cache has every scheduler's earlier writes.
Only then is the pod bound. A lock serializes the writes to each claim.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any, Final, NamedTuple

import msgspec

from scheduler.plugins.devices.conflicts import Conflicts
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import FINALIZER, ClaimKey, Grant, key_of
from scheduler.sdk import (
    MERGE_PATCH,
    PODS,
    RESOURCE_CLAIMS,
    ApiError,
    Handle,
    Object,
    PluginError,
    Pod,
    ResourceClaim,
    format_time,
)

_TRIES: Final = 5
_WATCH_TIMEOUT: Final = 30


class Release(NamedTuple):
    """A pod to remove from a claim's `reservedFor`. Removing the last pod also deallocates."""

    pod: Pod
    uncertain: Grant | None = None
    """A new grant that may have been written."""
    is_forced: bool = False
    """Whether to deallocate the claim even if it was not allocated for this pod."""


@dataclass(slots=True)
class _ClaimState:
    """The state shared by the tasks that work on one claim."""

    key: ClaimKey
    tasks: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    reply: ResourceClaim | None = None
    """The API server's latest reply, which may be newer than the cache."""
    deleted_uid: str = ""


class ClaimWriter:
    """All profiles share one instance."""

    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._handle = handle
        self._inventory = inventory
        self._states: dict[ClaimKey, _ClaimState] = {}
        self._releases: dict[ClaimKey, list[Release]] = {}
        self.conflicts = Conflicts(handle, inventory)
        self.on_cleared: list[Callable[[], None]] = []
        """Called after an uncertain grant is cleared, which may free its devices."""

    async def reserve(
        self, pod: Pod, grant: Grant, manifest: Mapping[str, Any] | None, written: set[Grant]
    ) -> None:
        """Allocates the claim and reserves it for the pod. A missing claim is made from `manifest`.

        The grant is added to `written` just before the write is sent.
        """
        with self._busy_with(grant.claim) as state:
            async with state.lock:
                await self._release(state)
                if manifest and not self._latest(state):
                    await self._create(state, manifest)
                write = partial(self._reserve, state, pod, grant, written)
                claim = await self._retried(state, write)
            await self._until_watched(state, claim)
        self.conflicts.check(grant)

    async def until(self, key: ClaimKey, test: Callable[[ResourceClaim | None], bool]) -> None:
        """Waits until the cached claim passes the test."""
        with self._busy_with(key) as state:
            while not test(self._cached(key)):
                state.changed.clear()
                await state.changed.wait()

    def plan_release(self, key: ClaimKey, release: Release) -> None:
        """Queues a release, which runs in `release` or before the next write to the claim."""
        planned = self._releases.setdefault(key, [])
        if release.uncertain:
            self._inventory.mark_uncertain(release.uncertain)
        elif any(
            r.pod.uid == release.pod.uid and r.is_forced >= release.is_forced for r in planned
        ):
            return
        planned.append(release)

    async def release(self, key: ClaimKey) -> None:
        with self._busy_with(key) as state:
            async with state.lock:
                await self._release(state)

    async def release_all_but(self, pod: Pod, kept: Collection[ClaimKey]) -> None:
        """Releases the pod's other claims, which an attempt before a crash may have left."""
        for key in map(key_of, self._inventory.reserved_for(pod)):
            if key not in kept:
                self.plan_release(key, Release(pod))
                await self.release(key)

    def claim_changed(
        self, old: ResourceClaim | None, new: ResourceClaim | None
    ) -> Iterator[None] | None:
        """Handles a claim's event, once for each profile. Returns any steps left to run."""
        claim = new or old
        assert claim
        if state := self._states.get(key_of(claim)):
            state.deleted_uid = "" if new else claim.uid
            state.changed.set()
        elif new and new.allocated and old and old.allocated != new.allocated:
            return self.conflicts.check_rival(new)
        return None

    # Called with the claim's lock held

    async def _create(self, state: _ClaimState, manifest: Mapping[str, Any]) -> None:
        body = {**manifest, "metadata": {**manifest["metadata"], "finalizers": [FINALIZER]}}
        try:
            reply = await self._handle.request("POST", RESOURCE_CLAIMS.path(state.key[0]), body)
            state.reply = RESOURCE_CLAIMS.decode(reply)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            await self._read(state)

    async def _reserve(
        self, state: _ClaimState, pod: Pod, grant: Grant, written: set[Grant]
    ) -> ResourceClaim:
        claim, name = self._latest(state), "/".join(grant.claim)
        if claim is None or claim.deletion_timestamp or grant.uid not in ("", claim.uid):
            raise PluginError(f"claim {name} got deleted in the meantime")
        consumers = claim.status.reserved_for
        mine = {"resource": "pods", "name": pod.name, "uid": pod.uid}
        status: dict[str, Any] = {"reservedFor": [*consumers, mine]}
        if claim.status.allocation:
            if [each.id for each in claim.allocated] != [each.id for each in grant.devices] or (
                claim.status.allocation.node_selector != grant.node_selector
            ):
                raise PluginError(f"claim {name} got allocated elsewhere in the meantime")
            if any(each.uid == pod.uid for each in consumers):
                return claim
        elif grant.is_new:
            if FINALIZER not in claim.finalizers:
                claim = await self._patch(state, claim, finalizers=[*claim.finalizers, FINALIZER])
            self.conflicts.check(grant, with_grants=True)
            status["allocation"] = self._allocation(grant)
        else:
            raise PluginError(f"claim {name} got deallocated in the meantime")
        written.add(grant)
        try:
            return await self._patch(state, claim, status)
        except ApiError as error:
            what = "allocation and reservation" if "allocation" in status else "reservation"
            raise ApiError(f"add {what} to claim {name}: {error}", error.status) from error

    async def _release(self, state: _ClaimState) -> None:
        while planned := self._releases.get(state.key):
            await self._read(state)
            claim = await self._retried(state, lambda: self._unreserve(state, planned[0]))
            if claim:
                await self._until_watched(state, claim)
            if uncertain := planned.pop(0).uncertain:
                self._inventory.clear_uncertain(uncertain)
                for listener in self.on_cleared:
                    listener()
        self._releases.pop(state.key, None)

    async def _unreserve(self, state: _ClaimState, release: Release) -> ResourceClaim | None:
        claim, pod = state.reply, release.pod
        if claim is None or not claim.status.allocation:
            return claim
        others = [each for each in claim.status.reserved_for if each.uid != pod.uid]
        is_reserved = len(others) < len(claim.status.reserved_for)
        status: dict[str, Any] = {"reservedFor": others or None}
        if not others and (release.is_forced or (is_reserved and FINALIZER in claim.finalizers)):
            status |= {"allocation": None, "devices": None}
        elif not is_reserved:
            return claim
        stored = await self._get(PODS.path(pod.namespace, pod.name))
        if stored and (latest := PODS.decode(stored)).uid == pod.uid and latest.node_name:
            return claim  # the pod was bound after all, and needs the devices
        return await self._patch(state, claim, status)

    async def _retried(self, state: _ClaimState, write: Callable[[], Awaitable[Any]]) -> Any:
        for _ in range(_TRIES - 1):
            try:
                return await write()
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
                await self._read(state)
        return await write()

    async def _patch(
        self, state: _ClaimState, claim: ResourceClaim, status: object = None, **metadata: object
    ) -> ResourceClaim:
        """Waits for the reply even when cancelled, so that no release overtakes the write."""
        path = RESOURCE_CLAIMS.path(*state.key) + ("/status" if status else "")
        patch: dict[str, Any] = {
            "metadata": {"resourceVersion": claim.resource_version, **metadata}
        }
        patch |= {"status": status} if status else {}
        sent = asyncio.ensure_future(
            self._handle.request("PATCH", path, patch, content_type=MERGE_PATCH)
        )
        try:
            state.reply = RESOURCE_CLAIMS.decode(await asyncio.shield(sent))
        except asyncio.CancelledError:
            await asyncio.wait([sent])
            raise
        return state.reply

    async def _read(self, state: _ClaimState) -> None:
        stored = await self._get(RESOURCE_CLAIMS.path(*state.key))
        state.reply = RESOURCE_CLAIMS.decode(stored) if stored else None

    async def _get(self, path: str) -> bytes | None:
        try:
            return await self._handle.request("GET", path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    # These methods need no lock

    def _allocation(self, grant: Grant) -> Any:
        waits = any(each.binding_conditions for each in grant.devices)
        devices = {"results": grant.devices, "config": grant.config}
        allocation = {
            "devices": {name: value for name, value in devices.items() if value},
            "nodeSelector": grant.node_selector,
            "allocationTimestamp": format_time(self._handle.now()) if waits else None,
        }
        return msgspec.to_builtins({k: v for k, v in allocation.items() if v is not None})

    async def _until_watched(self, state: _ClaimState, written: ResourceClaim) -> None:
        def has_arrived(cached: ResourceClaim | None) -> bool:
            return not _is_older(cached, written) if cached else state.deleted_uid == written.uid

        try:
            async with asyncio.timeout(_WATCH_TIMEOUT):
                await self.until(state.key, has_arrived)
        except TimeoutError:
            raise PluginError(
                f"the watch has not shown the write to claim {written} after {_WATCH_TIMEOUT} s"
            ) from None

    def _cached(self, key: ClaimKey) -> ResourceClaim | None:
        return self._handle.cluster.get(RESOURCE_CLAIMS, key[1], key[0])

    def _latest(self, state: _ClaimState) -> ResourceClaim | None:
        cached, reply = self._cached(state.key), state.reply
        return reply if reply and (cached is None or _is_older(cached, reply)) else cached

    @contextmanager
    def _busy_with(self, key: ClaimKey) -> Iterator[_ClaimState]:
        state = self._states.get(key) or self._states.setdefault(key, _ClaimState(key))
        state.tasks += 1
        try:
            yield state
        finally:
            state.tasks -= 1
            if not state.tasks:
                del self._states[key]


def _is_older(one: Object, other: Object) -> bool:
    return int(one.resource_version) < int(other.resource_version)
