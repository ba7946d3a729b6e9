"""Detects gang annotations that are on a workload's own metadata, and not on its pod template."""

import re
from collections.abc import Awaitable, Iterator, Mapping
from http import HTTPStatus
from typing import Any, Final, NamedTuple

from scheduler.plugins.coscheduling.dialects import job, job_set, leader_worker_set
from scheduler.plugins.coscheduling.dialects import operator_keys as keys
from scheduler.plugins.coscheduling.dialects.lone import HOLD_ROOM
from scheduler.plugins.coscheduling.dialects.workload import GANG, for_pods
from scheduler.sdk import ApiError, ClusterEvent, Code, Handle, Kind, Pod, Rejected, WakeUp

_BY_LABEL: Final[Mapping[str, Kind[Any]]] = {
    keys.JOB_SET: job_set.JOB_SETS,
    keys.LWS_NAME: leader_worker_set.SETS,
}
_NAME: Final = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
"""Tenants write owner references, so a name is checked before it goes into a request's path."""


class _Workload(NamedTuple):
    kind: Kind[Any]
    name: str
    uid: str = ""
    """Empty if the pod names its workload only in a label."""


class Misplaced:
    """Keeps the workload's pods pending, since they would otherwise not be scheduled as a gang."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._cluster = handle.cluster

    def refusal(self, pod: Pod) -> str:
        """Why the pod must stay pending, or ""."""
        for workload in _workloads_of(pod):
            found = self._cached(pod, workload)
            if found and found.annotations and (reason := _reason(pod, workload, found)):
                return reason
        return ""

    def before_bind(self, pod: Pod) -> Awaitable[Rejected | None] | None:
        """Checks again before Bind, and asks the API server if the workload is not cached yet."""
        for workload in _workloads_of(pod):
            if found := self._cached(pod, workload):
                is_in_doubt = bool(found.annotations and _reason(pod, workload, found))
            else:
                is_in_doubt = not self._handle.why_forbidden(workload.kind)
            if is_in_doubt:
                return self._check(pod)
        return None

    def wake_ups(self) -> Iterator[WakeUp]:
        for kind in job.JOBS, *_BY_LABEL.values():
            yield WakeUp(
                kind,
                only_for=lambda pod: bool(pod.owners and _workloads_of(pod)),
                pod_keys=lambda pod: [(pod.namespace, each.name) for each in _workloads_of(pod)],
                event_keys=_corrected,
            )

    async def _check(self, pod: Pod) -> Rejected | None:
        for workload in _workloads_of(pod):
            found = self._cached(pod, workload) or await self._read(pod, workload)
            if found and (reason := _reason(pod, workload, found)):
                return Rejected(reason, Code.UNRESOLVABLE)
        return None

    def _cached(self, pod: Pod, workload: _Workload) -> Any:
        found = self._cluster.get(workload.kind, workload.name, pod.namespace)
        return found if found and workload.uid in ("", found.uid) else None

    async def _read(self, pod: Pod, workload: _Workload) -> Any:
        kind, name, uid = workload
        if not _NAME.fullmatch(name):
            return None
        try:
            found = kind.decode(await self._handle.request("GET", kind.path(pod.namespace, name)))
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                raise
            return None
        return found if uid in ("", found.uid) else None


def _workloads_of(pod: Pod) -> list[_Workload]:
    found = [_Workload(job.JOBS, owner.name, owner.uid)] if (owner := job.job_of(pod)) else []
    for label in _BY_LABEL:
        if label in pod.labels:
            found.append(_Workload(_BY_LABEL[label], pod.labels[label]))
    return found


def _reason(pod: Pod, workload: _Workload, found: Any) -> str:
    for key, value in sorted(for_pods(found.annotations).items()):
        if key not in pod.annotations and not (key in (GANG, HOLD_ROOM) and value == "false"):
            return (
                f"pod's {workload.kind.name} {workload.name} has the annotation {key} in its own "
                "metadata, where it has no effect; move it to the pod template, or remove it"
            )
    return ""


def _corrected(event: ClusterEvent[Any]) -> list[tuple[str, str]]:
    old, new = event.old, event.new
    had = for_pods(old.annotations) if old else None
    is_changed = had and not (new and had == for_pods(new.annotations))
    return [(event.latest.namespace, event.latest.name)] if is_changed else []
