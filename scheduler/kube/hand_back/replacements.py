"""Decides whether a deleted pod would be replaced by a pod for another scheduler."""

from http import HTTPStatus
from typing import Any, Final
from urllib.parse import quote

import msgspec

from scheduler.kube.client.client import Client
from scheduler.model.errors import ApiError
from scheduler.model.nesting import at_any_depth
from scheduler.model.pod import Pod

Manifest = dict[str, Any]

OPT_IN_LABEL: Final = "scheduler.berth/scheduler-name"

_REPLACING: Final = {
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers",
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets",
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets",
    ("apps/v1", "DaemonSet"): "/apis/apps/v1/namespaces/{}/daemonsets",
    ("batch/v1", "Job"): "/apis/batch/v1/namespaces/{}/jobs",
}
"""The controllers known to replace a deleted pod. Other controllers might fail the workload."""
_REVISIONS: Final = "/apis/apps/v1/namespaces/{}/controllerrevisions"
_BY_HAND: Final = "save it, and create it again with another schedulerName"

decode_manifest: Final = at_any_depth(msgspec.json.Decoder(Manifest).decode)


class Replacements:
    """Checks pods against their controllers and namespaces, and reads each object only once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._read: dict[str, Manifest] = {}

    async def obstacle(self, pod: Pod) -> str:
        """Returns why the pod must not be deleted and what to do, or "" if it may be deleted."""
        if not (owner := pod.controller):
            return f"no controller would replace it: {_BY_HAND}"
        controller = f"{owner.kind} {owner.name}"
        if not (collection := _REPLACING.get((owner.api_version, owner.kind))):
            return f"{controller} might not replace it: restart that workload, or delete the pod"
        workload = await self._get(collection.format(pod.namespace), owner.name)
        metadata = workload.get("metadata", {})
        if metadata.get("uid") != owner.uid or "deletionTimestamp" in metadata:
            return f"{controller} is gone, and would not replace it: {_BY_HAND}"
        scheduler = _scheduler_of(workload)
        if scheduler == pod.scheduler_name:
            return f"the template of {controller} names {scheduler}: change it in the workload"
        if owner.kind == "StatefulSet" and _keeps_old_revision(pod, workload):
            revision = workload["status"].get("currentRevision", "")
            old = await self._get(_REVISIONS.format(pod.namespace), revision)
            if (scheduler := _scheduler_of(old.get("data", workload))) == pod.scheduler_name:
                return f"{controller} would use its old template: set its partition to 0"
        namespace = await self._get("/api/v1/namespaces", pod.namespace)
        labels = namespace.get("metadata", {}).get("labels", {})
        if scheduler == "default-scheduler" and labels.get(OPT_IN_LABEL) == pod.scheduler_name:
            removal = f"kubectl label namespace {pod.namespace} {OPT_IN_LABEL}-"
            return f"its namespace is opted in: first run `{removal}`"
        return ""

    async def _get(self, collection: str, name: str) -> Manifest:
        """Returns the object, or an empty dict if it does not exist."""
        path = f"{collection}/{quote(name, safe='')}"
        if path not in self._read:
            try:
                self._read[path] = decode_manifest(await self._client.request("GET", path))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                self._read[path] = {}
        return self._read[path]


def _scheduler_of(workload: Manifest) -> str:
    return str(workload["spec"]["template"]["spec"].get("schedulerName", "default-scheduler"))


def _keeps_old_revision(pod: Pod, stateful_set: Manifest) -> bool:
    """Whether the controller would make the pod from its current revision, not its template."""
    spec, ordinal = stateful_set["spec"], pod.name.rpartition("-")[2]
    strategy = spec["updateStrategy"]
    if strategy["type"] != "RollingUpdate" or not ordinal.isdecimal():
        return False
    current = stateful_set["status"].get("currentReplicas", 0)
    kept: int = strategy.get("rollingUpdate", {}).get("partition", current)
    first: int = spec.get("ordinals", {}).get("start", 0)
    return int(ordinal) < first + kept
