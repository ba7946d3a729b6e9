"""Extends the in-memory writer with controllers' reactions, and counts of binds and attempts."""

from collections.abc import Mapping
from typing import Any

import msgspec

from scheduler.engine.ports import Event, FailureReport
from scheduler.model.formats import JSON
from scheduler.model.pod import Pod
from scheduler.offline.admission.objects import POD
from scheduler.offline.admission.resource_claims import released_by
from scheduler.offline.simulation import devices
from scheduler.offline.simulation.volumes import VolumeController
from scheduler.offline.store import Key, Manifest, Store
from scheduler.offline.writer import MemoryWriter


class SimulationWriter(MemoryWriter):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.volumes = VolumeController(store)
        self.tried: set[str] = set()
        """The UIDs of the pods that have been bound or rejected."""
        self.messages: dict[str, str] = {}
        """Each pod's latest failure message, by UID."""
        self.preemptions: list[Event] = []
        self.moves = 0
        """How many pods have been bound or preempted."""

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        await super().bind(pod, node_name, annotations)
        self.tried.add(pod.uid)
        self.moves += 1

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        super().report_failure(pod, report)
        self.tried.add(pod.uid)
        self.messages[pod.uid] = report.message

    def record(self, event: Event) -> None:
        if event.reason == "Preempted":
            self.preemptions.append(event)
            self.moves += 1

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        reply = await super().request(method, path, body, content_type=content_type)
        if method == "PATCH":
            self.follow(msgspec.json.decode(reply))
        elif method == "DELETE" or path.endswith("/eviction"):
            self.follow_deletion(msgspec.json.decode(reply))
        return reply

    def follow(self, written: Manifest) -> None:
        """Does what controllers and drivers do once the scheduler has written to an object."""
        self.volumes.follow(written)
        devices.attach(written, self._store)

    def follow_deletion(self, gone: Manifest) -> None:
        for claim in released_by(gone, self._store.objects) if Key.of(gone)[:2] == POD else ():
            self._store.put(claim)
