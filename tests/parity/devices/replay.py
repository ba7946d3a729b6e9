"""Berth's engine in memory, scheduling a recording's pods and writing their claims."""

import dataclasses

import msgspec

from scheduler.config import parse
from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.sdk import PODS
from tests.parity.berth import placement
from tests.parity.devices.outcome import outcome
from tests.parity.generator.vocabulary import DEVICE_API, HOSTNAME
from tests.parity.recording import Answer

_EPOCH = 1_600_000_000


class Replay:
    def __init__(self, config):
        self._run = OfflineRun(parse(config).settings, epoch=_EPOCH)
        self._run.writer.report_failure = self._after_failure
        self._run.start()
        self._store = self._run.store
        self._kinds = {kind.plural: kind for kind in reversed(self._store.kinds)}
        self._failure = None

    def close(self):
        self._run.close()

    def hear(self, change):
        kind, obj = self._kinds.get(change.plural), msgspec.json.decode(change.json)
        if kind is None or (kind.name == "Pod" and "nodeName" not in obj["spec"]):
            return
        obj |= {"apiVersion": kind.api_version, "kind": kind.name}
        if change.is_deletion:
            self._store.delete(Key.of(obj))
        else:
            self._store.put(obj)

    def claim(self, name):
        return self._store.objects[Key(DEVICE_API, "ResourceClaim", "default", name)]

    def all(self, kind):
        return [obj for key, obj in self._store.objects.items() if key.kind == kind]

    def judge(self, pod):
        """The answer and the chosen node. What Berth wrote for them is undone."""
        before, self._failure = dict(self._store.objects), None
        decision = self._decide(pod)
        self._store.put(pod)
        self._run.run_for(0)
        pod = self._store.objects.get(Key.of(pod), pod)
        if self._failure:
            is_error = self._failure.reason == "SchedulerError"
            answer = Answer(message=self._failure.message, is_error=is_error)
        else:
            answer = Answer(message="no attempt") if decision.failure else placement(decision)
        answer = dataclasses.replace(answer, claims=outcome(pod, self.claim))
        self._undo(before)
        return answer, pod["spec"].get("nodeName", "")

    def errors_by_node(self, pod):
        """Of several nodes with an error, kube-scheduler reports whichever it meets first."""
        for node in self.all("Node"):
            only_there = {"nodeSelector": {HOSTNAME: node["metadata"]["name"]}}
            failure = self._decide(pod | {"spec": only_there | pod["spec"]}).failure
            if failure and failure.is_error:
                yield failure.message

    def _decide(self, pod):
        self._run.run_for(0)
        deciding = self._run.scheduler.decide(PODS.decode(msgspec.json.encode(pod)))
        return self._run.loop.run_until_complete(deciding)

    def _after_failure(self, pod, report):
        """A pod gets one attempt."""
        self._failure = report
        self._store.delete(Key("v1", "Pod", pod.namespace, pod.name))

    def _undo(self, before):
        for key, obj in list(self._store.objects.items()):
            if key not in before:
                self._store.delete(key)
            elif obj is not before[key]:
                self._store.put(before[key])
        self._run.run_for(0)
