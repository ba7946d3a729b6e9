"""VolumeBinding's PreBind: writes the chosen bindings, and waits until the claims are bound."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, Final, TypeVar

from scheduler.plugins.volumes.matching import Choice
from scheduler.plugins.volumes.objects import (
    CLAIMS,
    SELECTED_NODE,
    VOLUMES,
    Claim,
    PersistentVolume,
)
from scheduler.plugins.volumes.reach import node_can_mount
from scheduler.sdk import MERGE_PATCH, ApiError, Handle, Kind, Node, Object, PluginError, View

T = TypeVar("T", bound=Object)

# The pause grows with the wait, so that thousands of pods behind a stuck provisioner cost little.
_FIRST_PAUSE: Final = 0.05
_PAUSE_GROWTH: Final = 1.1
_LONGEST_PAUSE: Final = 0.5


class VolumeBinder:
    """Binds one pod's claims. Writes are never undone: a later attempt reuses them."""

    def __init__(self, handle: Handle, view: View, node: Node) -> None:
        self._handle = handle
        self._view = view
        self._node = node

    async def run(self, choices: Sequence[Choice], seconds: float) -> None:
        written = [await self._write(choice) for choice in choices]
        pause = _FIRST_PAUSE
        try:
            async with asyncio.timeout(seconds):
                # Every claim is checked each time, so that a slow claim does not hide a failed one.
                while written := [each for each in written if not self._is_bound(each)]:
                    await asyncio.sleep(pause)
                    pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE)
        except TimeoutError:
            raise _failure("context deadline exceeded") from None

    async def _write(self, choice: Choice) -> Choice:
        """Returns the choice with the object that it wrote, as the API server now has it."""
        claim, volume = choice.claim, choice.volume
        if volume is None:
            node_name = self._node_to_select(choice)
            patch: dict[str, Any] = {"metadata": {"annotations": {SELECTED_NODE: node_name}}}
            written = await self._ensure(CLAIMS, claim, _selects(node_name), patch)
            return choice._replace(claim=written)

        ref = {
            "apiVersion": CLAIMS.api_version,
            "kind": CLAIMS.name,
            "namespace": claim.namespace,
            "name": claim.name,
            "uid": claim.uid,
            "resourceVersion": claim.resource_version,
        }
        patch = {"spec": {"claimRef": ref}}
        if not volume.is_reserved_for(claim):  # a volume that a user pre-bound is not annotated
            patch["metadata"] = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
        return Choice(claim, await self._ensure(VOLUMES, volume, _refers_to(claim), patch))

    async def _ensure(
        self, kind: Kind[T], obj: T, is_done: Callable[[T], bool], patch: Mapping[str, Any]
    ) -> T:
        """Patches `obj` unless `is_done`, on condition that its version has not changed."""
        if is_done(obj):
            return obj
        path = kind.path(obj.namespace, obj.name)
        metadata = {**patch.get("metadata", {}), "resourceVersion": obj.resource_version}
        try:
            reply = await self._handle.request(
                "PATCH",
                path,
                {**patch, "metadata": metadata},
                content_type=MERGE_PATCH,
            )
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            reply = await self._handle.request("GET", path)
            # A pod that shares the claim may have made the same write.
            if not is_done(kind.decode(reply)):
                raise
        written = kind.decode(reply)
        # Without this, the wait would read the old object and fail.
        await self._handle.assume(kind, written)
        return written

    def _is_bound(self, written: Choice) -> bool:
        claim = self._view.get(CLAIMS, written.claim.name, written.claim.namespace)
        if claim is None or claim.uid != written.claim.uid:
            what = "binding" if written.volume else "provisioning pvc"
            raise _missing(what, CLAIMS, written.claim)
        if written.volume:
            volume = self._view.get(VOLUMES, written.volume.name)
            if volume is None:
                raise _missing("binding", VOLUMES, written.volume)
            self._check_reach(volume)
            if not _refers_to(claim)(volume):
                raise _failure(f'ClaimRef got reset for pv "{volume}"')
        elif claim.annotations.selected_node != self._node_to_select(written):
            # A provisioner removes the annotation to ask for another node.
            raise _failure(f'provisioning failed for PVC "{claim.name}"')

        bound_to = self._view.get(VOLUMES, claim.spec.volume_name)
        if bound_to is None:
            return False
        self._check_reach(bound_to)
        return claim.is_bound

    def _node_to_select(self, choice: Choice) -> str:
        return choice.provisioned_for or self._node.name

    def _check_reach(self, volume: PersistentVolume) -> None:
        node = self._view.node(self._node.name) or self._node
        if not node_can_mount(volume, self._view, node):
            raise _failure(
                f'pv "{volume}" node affinity doesn\'t match node "{node}": '
                "no matching NodeSelectorTerms"
            )


def _selects(node_name: str) -> Callable[[Claim], bool]:
    return lambda claim: claim.annotations.selected_node == node_name


def _refers_to(claim: Claim) -> Callable[[PersistentVolume], bool]:
    return lambda volume: bool(volume.spec.claim_ref and volume.spec.claim_ref.uid == claim.uid)


def _missing(what: str, kind: Kind[Any], obj: Object) -> PluginError:
    return _failure(f'failed to check {what}: could not find v1.{kind.name} "{obj}"')


def _failure(cause: str) -> PluginError:
    return PluginError(f"binding volumes: {cause}")
