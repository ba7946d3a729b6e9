"""The real engine, with its writes kept in memory.

async with Harness(node("a"), plugins=[MyPlugin]) as harness:
    decision = await harness.decide(pod("p", cpu=1))   # changes nothing
    harness.put(pod("q"))
    await harness.settle()
    assert harness.bound == {"q": "a"}
"""

import asyncio
import copy
import itertools
import random
import time

import msgspec
from prometheus_client import CollectorRegistry

from scheduler import config
from scheduler.engine.clock import Clock
from scheduler.engine.scheduler import Scheduler
from scheduler.plugins import BUILT_IN
from scheduler.sdk import PODS, Decision, Object

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def configuration(plugins=(), args=None, profiles=None, transformers=(), own=None, **fields):
    """The default profile with further plugin classes, and args by plugin name."""
    profiles = profiles or [
        {
            "plugins": {"multiPoint": {"enabled": [{"name": each.name} for each in plugins]}},
            "pluginConfig": [{"name": name, "args": value} for name, value in (args or {}).items()],
        }
    ]
    known = {**BUILT_IN, **{each.name: each for each in (*plugins, *transformers)}}
    own = {"transformers": [{"name": each.name} for each in transformers], **(own or {})}
    return config.parse({**HEADER, "profiles": profiles, **fields}, known, own)


def decode(manifest, kind=PODS):
    """The manifest as the engine would get it. Its UID is its namespace and name, unless given."""
    meta = manifest["metadata"]
    uid = f"{meta.get('namespace', '')}/{meta['name']}"
    return kind.decode(msgspec.json.encode({**manifest, "metadata": {"uid": uid, **meta}}))


def merged(manifest, **sections):
    """A copy with further fields, as in `merged(pod("p"), status={"phase": "Failed"})`."""
    result = copy.deepcopy(manifest)
    for name, fields in sections.items():
        result[name] = {**result.get(name, {}), **fields}
    return result


feasible, scores, reasons = Decision.feasible_nodes, Decision.scores_of, Decision.reasons_by_node


class Harness:
    """It is the engine's `Writer` too. A bind is confirmed at once, as a watch would."""

    def __init__(self, *manifests, transport=None, **options):
        self.bound = {}
        self.annotations = {}
        self.reports = {}
        self.waits = []
        self.events = []
        self.requests = []
        self.on_request = lambda method, path, body: b"{}"
        self.registry = CollectorRegistry()
        self._skipped = 0
        # On real time, a busy machine would end backoffs early and make attempts look costly.
        readings = itertools.count(time.monotonic(), 1e-6)
        self.clock = Clock(
            lambda: next(readings) + self._skipped, lambda: time.time() + self._skipped
        )
        settings = configuration(**options).settings
        self.scheduler = Scheduler(
            settings, self, self.registry, self.clock, random.Random(0), transport
        )
        self.cache = self.scheduler.cache
        self.put(*manifests)

    async def __aenter__(self):
        self._task = asyncio.create_task(self.scheduler.run())
        self.scheduler.open()
        await self.settle()
        return self

    async def __aexit__(self, *_):
        self.scheduler.stop(0)
        await self._task

    def plugin(self, plugin, profile="berth"):
        return self.scheduler.profiles[profile].plugins[plugin.name]

    def put(self, *manifests):
        for manifest in manifests:
            for kind in self._kinds(manifest):
                self.scheduler.put(kind, decode(manifest, kind))

    def delete(self, *manifests):
        for manifest in manifests:
            for kind in self._kinds(manifest):
                obj = decode(manifest, kind)
                gone = Object(name=obj.name, namespace=obj.namespace, uid=obj.uid)
                self.scheduler.delete(kind, gone)

    async def decide(self, manifest, profile="berth"):
        await self.settle()
        return await self.scheduler.deciders[profile].decide(decode(manifest), self.cache)

    async def settle(self):
        """Returns when all that is left to do waits on a timer or on the test."""
        loop, quiet = asyncio.get_running_loop(), 0
        while quiet < 2:
            await asyncio.sleep(0)
            quiet = 0 if loop._ready else quiet + 1
        assert not self._task.done(), self._task.exception()

    async def skip(self, seconds):
        """Moves the engine's clock, which otherwise stands still, but not Permit's timers."""
        self._skipped += seconds
        self.scheduler.inbox.post(lambda: None)
        await self.settle()

    def attempts(self, name):
        """How often the pod has been reported as failed."""
        return sum(e.regarding.name == name and e.reason == "FailedScheduling" for e in self.events)

    def _kinds(self, manifest):
        kinds = [kind for kind in self.scheduler.kinds if kind.name == manifest["kind"]]
        assert kinds, f"no plugin watches {manifest['kind']}"
        return [PODS] if PODS in kinds else kinds  # and not also to the watch of finished pods

    async def bind(self, pod, node_name, annotations):
        self.bound[pod.name] = node_name
        self.annotations[pod.name] = dict(annotations)
        self.scheduler.put(PODS, pod.replace(node_name=node_name, json=b""))

    def report_failure(self, pod, report):
        self.reports[pod.name] = report

    def report_wait(self, pod, node_name, on_permit=""):
        self.waits.append((pod.name, node_name))

    def record(self, event):
        self.events.append(event)

    async def request(self, method, path, body=None, *, content_type="application/json"):
        self.requests.append((method, path, body))
        return self.on_request(method, path, body)
