"""Writes grants into claims, and takes them back.

The API server lets two claims have one device. So a grant is checked before it is written, and
again once the watch has delivered the write: by then the cache has every earlier write by any
scheduler. The pod is bound only after that. Writes to one claim take turns.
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
    """A pod's reservation of a claim that is to end, and with the last one the allocation."""

    pod: Pod
    doubtful: Grant | None = None
    """A new grant that may have been written."""
    is_forced: bool = False
    """Whether to deallocate also a claim that no scheduler allocated for this pod."""


@dataclass(slots=True)
class _Turns:
    """The tasks that are busy with one claim."""

    key: ClaimKey
    tasks: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    reply: ResourceClaim | None = None
    """The last version that the API server gave, which the cache may not have yet."""
    deleted_uid: str = ""


class ClaimWriter:
    """There is one for all profiles."""

    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._handle = handle
        self._inventory = inventory
        self._turns: dict[ClaimKey, _Turns] = {}
        self._releases: dict[ClaimKey, list[Release]] = {}
        self.conflicts = Conflicts(handle, inventory)
        self.on_dismissal: list[Callable[[], None]] = []
        """Each is called when a doubtful grant turns out to hold its devices no longer."""

    async def reserve(
        self, pod: Pod, grant: Grant, manifest: Mapping[str, Any] | None, written: set[Grant]
    ) -> None:
        """Makes the claim have the grant and be reserved for the pod. `manifest` can create it.

        The grant is added to `written` just before the write is sent.
        """
        with self._busy_with(grant.claim) as turns:
            async with turns.lock:
                await self._release(turns)
                if manifest and not self._latest(turns):
                    await self._create(turns, manifest)
                write = partial(self._reserve, turns, pod, grant, written)
                claim = await self._retried(turns, write)
            await self._until_watched(turns, claim)
        self.conflicts.check(grant)

    async def until(self, key: ClaimKey, test: Callable[[ResourceClaim | None], bool]) -> None:
        """Waits until the cached claim passes the test."""
        with self._busy_with(key) as turns:
            while not test(self._cached(key)):
                turns.changed.clear()
                await turns.changed.wait()

    def plan_release(self, key: ClaimKey, release: Release) -> None:
        """Notes it for `release`, which also runs before any further write to the claim."""
        planned = self._releases.setdefault(key, [])
        if release.doubtful:
            self._inventory.doubt(release.doubtful)
        elif any(
            r.pod.uid == release.pod.uid and r.is_forced >= release.is_forced for r in planned
        ):
            return
        planned.append(release)

    async def release(self, key: ClaimKey) -> None:
        with self._busy_with(key) as turns:
            async with turns.lock:
                await self._release(turns)

    async def release_all_but(self, pod: Pod, kept: Collection[ClaimKey]) -> None:
        """After a crash, a pod may have a claim for a resource that its new node has itself."""
        for key in map(key_of, self._inventory.reserved_for(pod)):
            if key not in kept:
                self.plan_release(key, Release(pod))
                await self.release(key)

    def heard(self, old: ResourceClaim | None, new: ResourceClaim | None) -> Iterator[None] | None:
        """Takes each change of a claim from the watch, once or more. It may leave steps to run."""
        claim = new or old
        assert claim
        if turns := self._turns.get(key_of(claim)):
            turns.deleted_uid = "" if new else claim.uid
            turns.changed.set()
        elif new and new.allocated and old and old.allocated != new.allocated:
            return self.conflicts.look_into(new)
        return None

    # With the claim's lock

    async def _create(self, turns: _Turns, manifest: Mapping[str, Any]) -> None:
        body = {**manifest, "metadata": {**manifest["metadata"], "finalizers": [FINALIZER]}}
        try:
            reply = await self._handle.request("POST", RESOURCE_CLAIMS.path(turns.key[0]), body)
            turns.reply = RESOURCE_CLAIMS.decode(reply)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            await self._read(turns)

    async def _reserve(
        self, turns: _Turns, pod: Pod, grant: Grant, written: set[Grant]
    ) -> ResourceClaim:
        claim, name = self._latest(turns), "/".join(grant.claim)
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
                claim = await self._patch(turns, claim, finalizers=[*claim.finalizers, FINALIZER])
            self.conflicts.check(grant, with_grants=True)
            status["allocation"] = self._allocation(grant)
        else:
            raise PluginError(f"claim {name} got deallocated in the meantime")
        written.add(grant)
        try:
            return await self._patch(turns, claim, status)
        except ApiError as error:
            what = "allocation and reservation" if "allocation" in status else "reservation"
            raise ApiError(f"add {what} to claim {name}: {error}", error.status) from error

    async def _release(self, turns: _Turns) -> None:
        while planned := self._releases.get(turns.key):
            await self._read(turns)
            claim = await self._retried(turns, lambda: self._unreserve(turns, planned[0]))
            if claim:
                await self._until_watched(turns, claim)
            if doubtful := planned.pop(0).doubtful:
                self._inventory.dismiss(doubtful)
                for listener in self.on_dismissal:
                    listener()
        self._releases.pop(turns.key, None)

    async def _unreserve(self, turns: _Turns, release: Release) -> ResourceClaim | None:
        claim, pod = turns.reply, release.pod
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
            return claim  # someone else has bound the pod, with these devices
        return await self._patch(turns, claim, status)

    async def _retried(self, turns: _Turns, write: Callable[[], Awaitable[Any]]) -> Any:
        for _ in range(_TRIES - 1):
            try:
                return await write()
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
                await self._read(turns)
        return await write()

    async def _patch(
        self, turns: _Turns, claim: ResourceClaim, status: object = None, **metadata: object
    ) -> ResourceClaim:
        """A cancelled task still waits for the reply, so that no release overtakes the write."""
        path = RESOURCE_CLAIMS.path(*turns.key) + ("/status" if status else "")
        patch: dict[str, Any] = {
            "metadata": {"resourceVersion": claim.resource_version, **metadata}
        }
        patch |= {"status": status} if status else {}
        sent = asyncio.ensure_future(
            self._handle.request("PATCH", path, patch, content_type=MERGE_PATCH)
        )
        try:
            turns.reply = RESOURCE_CLAIMS.decode(await asyncio.shield(sent))
        except asyncio.CancelledError:
            await asyncio.wait([sent])
            raise
        return turns.reply

    async def _read(self, turns: _Turns) -> None:
        stored = await self._get(RESOURCE_CLAIMS.path(*turns.key))
        turns.reply = RESOURCE_CLAIMS.decode(stored) if stored else None

    async def _get(self, path: str) -> bytes | None:
        try:
            return await self._handle.request("GET", path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    # Without the lock

    def _allocation(self, grant: Grant) -> Any:
        waits = any(each.binding_conditions for each in grant.devices)
        devices = {"results": grant.devices, "config": grant.config}
        allocation = {
            "devices": {name: value for name, value in devices.items() if value},
            "nodeSelector": grant.node_selector,
            "allocationTimestamp": format_time(self._handle.now()) if waits else None,
        }
        return msgspec.to_builtins({k: v for k, v in allocation.items() if v is not None})

    async def _until_watched(self, turns: _Turns, written: ResourceClaim) -> None:
        def has_arrived(cached: ResourceClaim | None) -> bool:
            return not _is_older(cached, written) if cached else turns.deleted_uid == written.uid

        try:
            async with asyncio.timeout(_WATCH_TIMEOUT):
                await self.until(turns.key, has_arrived)
        except TimeoutError:
            raise PluginError(
                f"the watch has not shown the write to claim {written} after {_WATCH_TIMEOUT} s"
            ) from None

    def _cached(self, key: ClaimKey) -> ResourceClaim | None:
        return self._handle.cluster.get(RESOURCE_CLAIMS, key[1], key[0])

    def _latest(self, turns: _Turns) -> ResourceClaim | None:
        cached, reply = self._cached(turns.key), turns.reply
        return reply if reply and (cached is None or _is_older(cached, reply)) else cached

    @contextmanager
    def _busy_with(self, key: ClaimKey) -> Iterator[_Turns]:
        turns = self._turns.get(key) or self._turns.setdefault(key, _Turns(key))
        turns.tasks += 1
        try:
            yield turns
        finally:
            turns.tasks -= 1
            if not turns.tasks:
                del self._turns[key]


def _is_older(one: Object, other: Object) -> bool:
    return int(one.resource_version) < int(other.resource_version)
