"""Deletes a scheduler's pending pods, if their controllers will replace them."""

from collections.abc import AsyncIterator
from dataclasses import replace
from http import HTTPStatus
from typing import Final

from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import is_transient
from scheduler.kube.hand_back.replacements import Replacements, decode_manifest
from scheduler.kube.informer.listing import pages
from scheduler.model.decode import PODS, decode_pod
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.formats import STRATEGIC_MERGE_PATCH
from scheduler.model.nesting import at_any_depth
from scheduler.model.pod import Pod

_JOB_TRACKING: Final = "batch.kubernetes.io/job-tracking"
_TRIES: Final = 5
_decode_pod: Final = at_any_depth(decode_pod)


class HandBack:
    def __init__(self, client: Client, scheduler: str, is_dry_run: bool) -> None:
        self._client = client
        self._scheduler = scheduler
        self._is_dry_run = is_dry_run
        self._replacements = Replacements(client)

    async def run(self, namespace: str) -> AsyncIterator[tuple[Pod, str]]:
        """Yields each pending pod with the reason why it was kept, or with "" if it was deleted."""
        if namespace:  # a misspelt namespace must fail, not look empty
            await self._client.request("GET", f"/api/v1/namespaces/{namespace}")
        unbound = replace(PODS, field_selector="spec.nodeName=,status.phase=Pending")
        async for page in pages(self._client, unbound, namespace):
            for pod in map(_decode_pod, page.items or ()):
                waits = pod.scheduler_name == self._scheduler and not pod.terminating
                if waits and (obstacle := await self.hand_back(pod)) is not None:
                    yield pod, obstacle

    async def hand_back(self, pod: Pod) -> str | None:
        """Returns why the pod was kept, "" if it was deleted, or None if it is not pending."""
        uid = pod.uid
        for _ in range(_TRIES):
            try:
                obstacle = await self._replacements.obstacle(pod)
                if obstacle or self._is_dry_run:
                    return obstacle
                if await self._delete(pod):
                    return ""
                pod = _decode_pod(await self._client.request("GET", _path(pod)))
            except ApiError as error:
                if not error.status:
                    raise
                return None if error.status == HTTPStatus.NOT_FOUND else str(error)
            if pod.uid != uid or pod.node_name or pod.terminating or pod.finished:
                return None
        return "it keeps changing: try again"

    async def _delete(self, pod: Pod) -> bool:
        """Deletes the pod. Returns False if it changed since it was read, such as by a bind."""
        version = pod.resource_version
        is_tracked = _JOB_TRACKING in decode_manifest(pod.json)["metadata"].get("finalizers", ())
        try:
            if is_tracked:  # with the finalizer, the Job would count the deletion as a failure
                removal = {"$deleteFromPrimitiveList/finalizers": [_JOB_TRACKING]}
                untracked = await self._patch(pod, {"resourceVersion": version, **removal})
                version = untracked.resource_version
            preconditions = {"uid": pod.uid, "resourceVersion": version}
            await self._client.request("DELETE", _path(pod), {"preconditions": preconditions})
        except BaseException as error:
            if is_tracked:
                await self._track_again(pod)
            if isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT:
                return False
            raise
        return True

    async def _track_again(self, pod: Pod) -> None:
        try:
            await self._patch(pod, {"uid": pod.uid, "finalizers": [_JOB_TRACKING]})
        except ApiError as error:
            if not is_transient(error):
                return  # the pod is gone or going, or no patch was allowed in the first place
            raise BerthError(
                f"pod {pod} may have lost its finalizer {_JOB_TRACKING}, without which its Job "
                f"would not count it: run the command again, to have it replaced ({error})"
            ) from error

    async def _patch(self, pod: Pod, metadata: object) -> Pod:
        body, patch = {"metadata": metadata}, STRATEGIC_MERGE_PATCH
        return _decode_pod(
            await self._client.request("PATCH", _path(pod), body, content_type=patch)
        )


def _path(pod: Pod) -> str:
    return PODS.path(pod.namespace, pod.name)
