"""Carries out the engine's writes on manifests in memory."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler.engine.ports import WAITING_ON_PERMIT, Event, FailureReport
from scheduler.model.errors import ApiError
from scheduler.model.formats import JSON
from scheduler.model.nomination import WAITS_ON
from scheduler.model.pod import Pod
from scheduler.offline.store import Key, Store

_PATH: Final = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)/(?P<name>[^/?]+)(?:/(?P<part>\w+))?"
)


class MemoryWriter:
    """Implements `scheduler.engine.ports.Writer`. A deleted pod is gone at once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.events: list[Event] = []

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        key = self._pending(pod)
        if key is None:
            raise ApiError(f"pod {pod} is gone, or bound already", HTTPStatus.CONFLICT)
        # The new manifest is built by hand, since a merge patch costs several times as much.
        stored = self._store.objects[key]
        metadata = stored["metadata"]
        annotations = {**(metadata.get("annotations") or {}), **annotations}
        changes = {
            "metadata": {**metadata, "annotations": annotations},
            "spec": {**stored["spec"], "nodeName": node_name},
            "status": {**(stored.get("status") or {}), **self._scheduled(status="True")},
        }
        self._store.put(stored | changes)

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        if key := self._pending(pod):
            status = self._scheduled(status="False", reason=report.reason, message=report.message)
            status["nominatedNodeName"] = report.nominated_node or None
            annotations = {**report.annotations, WAITS_ON: None}
            self._store.patch(key, {"metadata": {"annotations": annotations}, "status": status})

    def report_wait(self, pod: Pod, node_name: str, on_permit: str = "") -> None:
        if not (key := self._pending(pod)):
            return
        stored = self._store.objects[key].get("status") or {}
        status: dict[str, Any] = {}
        changes: dict[str, Any] = {}
        if not (node_name and node_name == stored.get("nominatedNodeName")):
            changes["metadata"] = {"annotations": {WAITS_ON: node_name or None}}
            status["nominatedNodeName"] = node_name or None
        if on_permit:
            status |= self._scheduled(status="False", reason=WAITING_ON_PERMIT, message=on_permit)
        elif any(c.get("reason") == WAITING_ON_PERMIT for c in stored.get("conditions") or ()):
            status["conditions"] = None
        if status:
            self._store.patch(key, {**changes, "status": status})

    def record(self, event: Event) -> None:
        self.events.append(event)

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        if method == "POST" and isinstance(body, Mapping) and self._is_collection(path, body):
            if Key.of(body) in self._store.objects:
                raise ApiError(f"{Key.of(body).name} is in {path} already", HTTPStatus.CONFLICT)
            return msgspec.json.encode(self._store.put(msgspec.to_builtins(body)))
        key, part = self._locate(path)
        match method, part, msgspec.to_builtins(body):
            case "GET", None | "status", _:
                return msgspec.json.encode(self._store.objects[key])
            case "PATCH", None | "status", dict() as changes:
                self._check_preconditions(key, changes.get("metadata"), path)
                return msgspec.json.encode(self._store.patch(key, changes))
            case ("DELETE", None, options) | ("POST", "eviction", options):
                options = (options or {}).get("deleteOptions", options) or {}
                self._check_preconditions(key, options.get("preconditions"), path)
                return msgspec.json.encode(self._store.delete(key))
        raise ApiError(f"{method} {path} needs a real API server", HTTPStatus.METHOD_NOT_ALLOWED)

    def _check_preconditions(self, key: Key, wanted: Mapping[str, Any] | None, path: str) -> None:
        metadata = self._store.objects[key]["metadata"]
        for field, title in ("uid", "UID"), ("resourceVersion", "ResourceVersion"):
            if wanted and wanted.get(field, metadata[field]) != metadata[field]:
                message = f"the {title} in the precondition is not that of {path}"
                raise ApiError(message, HTTPStatus.CONFLICT)

    def _is_collection(self, path: str, manifest: Mapping[str, Any]) -> bool:
        namespace = (manifest.get("metadata") or {}).get("namespace", "")
        kinds = (each for each in self._store.kinds if each.name == manifest.get("kind"))
        return any(each.path(namespace) == path for each in kinds)

    def _locate(self, path: str) -> tuple[Key, str | None]:
        if found := _PATH.fullmatch(path):
            version = "/".join(filter(None, found.group("group", "version")))
            for kind in self._store.kinds:
                key = Key(version, kind.name, found["namespace"] or "", found["name"])
                if kind.plural == found["plural"] and key in self._store.objects:
                    return key, found["part"]
        raise ApiError(f"{path} does not exist, or its kind is not watched", HTTPStatus.NOT_FOUND)

    def _pending(self, pod: Pod) -> Key | None:
        key = Key("v1", "Pod", pod.namespace, pod.name)
        stored = self._store.objects.get(key)
        is_same = stored is not None and stored["metadata"]["uid"] == pod.uid
        return key if stored and is_same and not stored["spec"].get("nodeName") else None

    def _scheduled(self, **fields: str) -> dict[str, Any]:
        since = self._store.timestamp()
        return {"conditions": [{"type": "PodScheduled", "lastTransitionTime": since, **fields}]}
