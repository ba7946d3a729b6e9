"""The engine in memory, with a meter that sees the scheduler's work and not the store's."""

import asyncio
from collections.abc import Mapping
from typing import Any, Final

from benchmarks.tenants.meters import Meter
from benchmarks.tenants.scene import Scene
from scheduler import config
from scheduler.model.formats import JSON, format_time
from scheduler.offline.run import OfflineRun
from scheduler.offline.simulation.writer import SimulationWriter
from scheduler.offline.store import Key, Manifest, Store
from scheduler.offline.virtual_time import VirtualTimeLoop
from scheduler.plugins import BUILT_IN

_EPOCH: Final = 1_900_000_000
_GRACE: Final = 20
"""Seconds. Long enough for all preemptors to be nominated at once."""


class MeteredRun(OfflineRun):
    writer: "_Writer"

    def __init__(self, scene: Scene, meter: Meter) -> None:
        added = {each.name: each for each in scene.plugins}
        profile = {"plugins": {"multiPoint": {"enabled": [{"name": name} for name in added]}}}
        settings = config.parse({"profiles": [profile]}, {**BUILT_IN, **added}).settings
        super().__init__(settings, epoch=_EPOCH)
        self.loop.close()
        self.loop = _Loop(meter)
        self.store = _Store(self, meter)
        self.writer = _Writer(self, victims_return=scene.victims_return)
        self._meter = meter

    def run_metered(self, seconds: float) -> None:
        """Runs until the scheduler has been idle for this long in all."""
        with self._meter.switched(on=True):
            self.run_for(seconds)
            self._meter.end_turn()


class _Loop(VirtualTimeLoop):
    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self._meter = meter
        self.on_busy_turn = meter.end_turn

    def time(self) -> float:
        return super().time() + self._meter.seconds()


class _Store(Store):
    def __init__(self, run: OfflineRun, meter: Meter) -> None:
        super().__init__(run.now)
        self._meter = meter
        self._deleted: list[Manifest] = []
        """Kept, so that the store's memory at the end covers its share of the peak."""

    def put(self, manifest: Mapping[str, Any]) -> Manifest:
        with self._meter.switched(on=False):
            return super().put(manifest)

    def patch(self, key: Key, changes: Mapping[str, Any]) -> Manifest:
        with self._meter.switched(on=False):
            return super().patch(key, changes)

    def delete(self, key: Key) -> Manifest:
        with self._meter.switched(on=False):
            self._deleted.append(super().delete(key))
            return self._deleted[-1]


class _Writer(SimulationWriter):
    """Also plays the kubelet, which ends a victim after its grace period, and its controller."""

    def __init__(self, run: OfflineRun, *, victims_return: bool) -> None:
        super().__init__(run.store)
        self._now = run.now
        self._victims_return = victims_return
        self.victims: set[str] = set()

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        if method != "DELETE" and not path.endswith("/eviction"):
            return await super().request(method, path, body, content_type=content_type)
        key, _ = self._locate(path)
        if key.name not in self.victims:
            self.victims.add(key.name)
            mark = {"deletionTimestamp": format_time(self._now() + _GRACE)}
            self._store.patch(key, {"metadata": mark})
            asyncio.get_running_loop().call_later(_GRACE, self._end, key)
        return b"{}"

    def _end(self, key: Key) -> None:
        if key not in self._store.objects:
            return
        victim = self._store.delete(key)
        if self._victims_return:
            metadata = {"name": f"after-{victim['metadata']['uid']}", "namespace": key.namespace}
            spec = {name: value for name, value in victim["spec"].items() if name != "nodeName"}
            self._store.put({**victim, "metadata": metadata, "spec": spec, "status": {}})
