"""Simulates, in one thread for all nodes, the part of a kubelet that a scheduler can observe."""

import threading
import time
from collections import Counter, defaultdict
from typing import Self

from scheduler.model.errors import ApiError
from scheduler.model.formats import STRATEGIC_MERGE_PATCH, format_time
from scheduler.sandbox import amounts
from scheduler.sandbox.api import Api, Object, Watch

_BOUND = "spec.nodeName!="


class Kubelet:
    """Starts bound pods, fails those that do not fit, and removes those that are being deleted."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._admitted: defaultdict[str, dict[str, amounts.Amounts]] = defaultdict(dict)
        """The requests of each node's pods, by UID."""
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)
        self._stopping = threading.Event()
        self._watch: Watch | None = None
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._watch:
            self._watch.interrupt()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow()
            except ApiError:
                self._stopping.wait(0.1)  # the API server may be restarting
            except Exception as error:
                self._failure = error
                return

    def _follow(self) -> None:
        listing = self._api.get("/api/v1/pods", fieldSelector=_BOUND)
        self._admitted.clear()
        # Pods that already run keep their room, whatever their names.
        for pod in sorted(listing["items"], key=lambda pod: pod["status"]["phase"] != "Running"):
            self._sync(pod)
        version = listing["metadata"]["resourceVersion"]
        self._watch = self._api.watch(
            "/api/v1/pods", timeout=None, fieldSelector=_BOUND, resourceVersion=version
        )
        with self._watch as events:
            while not self._stopping.is_set() and (event := next(events, None)):
                self._sync(event["object"], gone=event["type"] == "DELETED")

    def _sync(self, pod: Object, *, gone: bool = False) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        uid, admitted = metadata["uid"], self._admitted[pod["spec"]["nodeName"]]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        try:
            if gone or phase in ("Succeeded", "Failed") or "deletionTimestamp" in metadata:
                admitted.pop(uid, None)
                if not gone and metadata.get("deletionGracePeriodSeconds"):
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                    self._api.request("DELETE", path, options)
            elif phase == "Running":
                admitted[uid] = amounts.requests(pod)
            else:
                # The version makes this a no-op if the pod has moved on: its next event follows.
                version = {"resourceVersion": metadata["resourceVersion"]}
                patch = {"metadata": version, "status": self._admit(pod)}
                self._api.patch(f"{path}/status", patch, STRATEGIC_MERGE_PATCH)
        except ApiError as error:
            if error.status not in (404, 409):  # the pod or its node went, or the pod changed
                raise

    def _admit(self, pod: Object) -> Object:
        """Take room for a pod if its node has it, and return the pod's new status."""
        name, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
        allocatable = amounts.allocatable(self._api.get(f"/api/v1/nodes/{name}"))
        used: amounts.Amounts = Counter()
        for other, taken in self._admitted[name].items():
            if other != uid:
                used.update(taken)

        requests = amounts.requests(pod)
        for resource, amount in requests.items():
            capacity = allocatable[resource]
            if used[resource] + amount > capacity:
                figures = f"requested: {amount}, used: {used[resource]}, capacity: {capacity}"
                return {
                    "phase": "Failed",
                    "reason": f"OutOf{resource}",
                    "message": f"Pod was rejected: Node didn't have enough resource: "
                    f"{resource}, {figures}",
                }
        self._admitted[name][uid] = requests
        now = format_time(time.time())
        return {
            "phase": "Running",
            "startTime": pod["status"].get("startTime", now),
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
            "containerStatuses": [_running(each, now) for each in pod["spec"]["containers"]],
        }


def _running(container: Object, since: str) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "ready": True,
        "state": {"running": {"startedAt": since}},
        # The API server refuses a resize without this field. While it is empty, the spec counts.
        "resources": {},
    }
