import itertools

import pytest
from prometheus_client import CollectorRegistry

from scheduler.engine.clock import Clock
from scheduler.sdk import PODS
from scheduler.shadow.follower import Follower
from tests.support.harness import configuration, decode, merged


class Watched:
    """A shadow of the scheduler `berth`, whose watches and clock are in the test's hands."""

    def __init__(self, *manifests, name="berth", namespaces=(), **options):
        self.now, self.versions, self.registry = 0.0, itertools.count(1), CollectorRegistry()
        settings = configuration(**options).settings
        self.follower = Follower(settings, [name], namespaces, self.registry, Clock(self._time))
        self.engine, self.report = self.follower.engine, self.follower.report
        self.put(*manifests)
        self.follower.start()

    def put(self, *manifests, version=None):
        for manifest in manifests:
            self.follower.put(*self._decoded(manifest, version))

    def delete(self, manifest):
        self.follower.delete(*self._decoded(manifest, None))

    def bind(self, manifest, node_name, **metadata):
        self.put(merged(manifest, spec={"nodeName": node_name}, metadata=metadata))

    def refuse(self, manifest, **status):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        self.put(merged(manifest, status={"conditions": [condition], **status}))

    async def wait(self, seconds):
        self.now += seconds
        self.engine.become_owner()
        await self.follower.replay.catch_up()

    async def end(self):
        """Returns the cause and the plugin of each pod that differs."""
        self.follower.replay.stop()
        await self.follower.run()
        self.json = self.report.as_json()
        return {e["name"]: (e["cause"], e["plugin"]) for e in self.json["differences"]}

    def _time(self):
        return self.now

    def _decoded(self, manifest, version):
        named = manifest["apiVersion"], manifest["kind"]
        kinds = [kind for kind in self.engine.kinds if (kind.api_version, kind.name) == named]
        kind = PODS if PODS in kinds else kinds[0]
        metadata = {"resourceVersion": str(version or next(self.versions))}
        return kind, decode(merged(manifest, metadata=metadata), kind)


@pytest.fixture
def watched():
    return Watched
