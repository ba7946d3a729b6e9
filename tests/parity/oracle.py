"""Playing a scenario to the real kube-scheduler, one pod at a time, and writing down its answers.

Each step ends only when kube-scheduler has heard of everything that the step changed, so the
recording holds the exact state that each pod was judged against.
"""

import re
from collections import defaultdict

import msgspec

from scheduler.sandbox import manifests
from tests.parity import stage
from tests.parity.generator.scenario import Nominate, Relabel, Remove, Schedule, scenario
from tests.parity.kube_scheduler import kube_scheduler
from tests.parity.recording import Answer, Change, Question, Recording

_BARRIER = manifests.pod("barrier", nodeName="nowhere")
_SELECTED_NODE = "volume.kubernetes.io/selected-node"

_CACHED = "Adding object to assume cache"
_UID_AND_VERSION = re.compile(r"ObjectMeta:\{[^}]*? ([0-9a-f-]{36}) (\d+) ")
_BOUND = "Successfully bound pod to node"
_BINDING_VOLUMES = "BindPodVolumes"
_FAILED = "Updating pod condition and nominated node name"


def record(sandbox, seed):
    """Needs `stage.prepare`, and leaves the sandbox as it found it."""
    return perform(sandbox, seed, scenario(seed), Oracle)


def perform(sandbox, seed, script, kind_of_oracle):
    with sandbox.scratch():
        sandbox.api.create(_BARRIER)
        objects = stage.build(sandbox.api, script, kind_of_oracle.COLLECTIONS)
        version = max(int(pod["metadata"]["resourceVersion"]) for pod in objects["pods"])
        with (
            sandbox.api.watch(stage.COLLECTIONS["pods"], resourceVersion=version) as watch,
            kube_scheduler(sandbox, script.config) as log,
        ):
            oracle = kind_of_oracle(sandbox.api, log, watch, objects)
            for step in script.steps:
                oracle.play(step)
    return Recording(seed, script.config, oracle.entries)


class Oracle:
    COLLECTIONS = stage.COLLECTIONS

    def __init__(self, api, log, watch, objects):
        self._api = api
        self._log = log
        self._watch = watch
        self._cached_storage = set()
        self._pods = {_key(pod) for pod in objects["pods"]}
        self._steps = 0
        self.entries = [_change(plural, obj) for plural, each in objects.items() for obj in each]
        self._read_until("Handlers synced")
        self._await_cached(objects["persistentvolumes"] + objects["persistentvolumeclaims"])

    def play(self, step):
        match step:
            case Schedule():
                self._schedule(step)
            case Nominate(pod, node_name):
                self._set_status(pod, nominatedNodeName=node_name)
            case Relabel(pod, labels) if _key(pod) in self._pods:
                self._api.patch(self._api.path(pod), {"metadata": {"labels": labels}})
            case Remove(pod):
                self._remove(_key(pod))
        self._catch_up()

    def _schedule(self, step):
        if step.is_gated:
            pod = self._api.patch(self._api.path(step.pod), {"spec": {"schedulingGates": None}})
        else:
            pod = self._api.create(step.pod)
        self._pods.add(_key(pod))
        position = len(self.entries)
        attempt = self._read_attempt(_key(pod))
        if _FAILED in attempt:
            answer, node_name = self._after_failure(step, attempt), ""
        else:
            answer, node_name = self._after_success(step, attempt)
        self.entries.insert(position, Question(msgspec.json.encode(pod), answer, node_name))

    def _read_attempt(self, key):
        """The fields of the records about this pod, by message."""
        attempt = defaultdict(list)
        while not attempt.keys() & {_BOUND, _BINDING_VOLUMES, _FAILED}:
            message, fields = self._read()
            if fields.get("pod") == key or message == "Assumed object":
                attempt[message].append(fields)
        return attempt

    def _after_success(self, step, attempt):
        (outcome,) = attempt[_BOUND] + attempt[_BINDING_VOLUMES]
        node_name = outcome["node"]
        scores = defaultdict(dict)
        for line in attempt["Plugin scored node for pod"]:
            scores[line["plugin"]][line["node"]] = int(line["score"])
        scored = {line["node"] for line in attempt["Calculated node's final score for pod"]}
        answer = Answer(frozenset(scored or {node_name}), dict(scores))

        written = [self._await_write(line["cacheKey"]) for line in attempt["Assumed object"]]
        if attempt[_BINDING_VOLUMES]:
            # It would wait a second or more for a volume controller, and none runs here.
            binding = {"metadata": {"name": step.pod["metadata"]["name"]}}
            binding["target"] = {"name": node_name}
            self._api.request("POST", f"{self._api.path(step.pod)}/binding", binding)
        if len(answer.best_nodes()) > 1:
            # It drew lots. Taking the pod back keeps the rest of the scenario the same on each run.
            self._remove(_key(step.pod))
            written = [self._restore(obj) for obj in written]
        else:
            self._set_status(step.pod, phase="Running", startTime=step.start_time)
            self.entries += [_change(_plural(obj), obj) for obj in written]
        self._await_cached(written)
        return answer, node_name

    def _after_failure(self, step, attempt):
        condition = None
        while not condition:
            pod = self._next_pod()
            condition = _key(pod) == _key(step.pod) and _failure(pod)
        victims = {line["victim"] for line in attempt["Preemptor Pod preempted victim Pod"]}
        nominated_node = pod["status"].get("nominatedNodeName", "")
        if not (nominated_node and step.stays_nominated):
            self._remove(_key(pod))
        if not step.victims_linger:
            for victim in sorted(victims):
                self._remove(victim)
        return Answer(
            message=condition["message"],
            is_error=condition["reason"] == "SchedulerError",
            nominated_node=nominated_node,
            victims=frozenset(victims),
        )

    def _set_status(self, pod, **status):
        self._api.patch(f"{self._api.path(pod)}/status", {"status": status})

    def _remove(self, key):
        if key in self._pods:
            path = "/api/v1/namespaces/{}/pods/{}".format(*key.split("/"))
            if self._api.delete(path)["metadata"].get("finalizers"):
                self._api.patch(path, {"metadata": {"finalizers": None}})

    def _catch_up(self):
        """Returns once the recording and kube-scheduler have heard of every change to a pod.

        Its handler of bound pods takes events in order, and logs each before acting on it. So when
        it logs the barrier's, it is done with all earlier ones. Pending pods need no such care, as
        the next pod to be judged goes through their handler.
        """
        self._steps += 1
        mark = {"metadata": {"annotations": {"step": str(self._steps)}}}
        version = _version(self._api.patch(self._api.path(_BARRIER), mark))
        while _version(self._next_pod()) != version:
            pass
        self._read_until("Update event for scheduled pod", pod=_key(_BARRIER))

    def _next_pod(self):
        event = next(self._watch)
        pod, is_deletion = event["object"], event["type"] == "DELETED"
        if is_deletion:
            self._pods.discard(_key(pod))
        if _key(pod) != _key(_BARRIER):
            self.entries.append(_change("pods", pod, is_deletion))
        return pod

    def _await_write(self, key):
        """The volume or claim that kube-scheduler reserved, once it has written that down."""
        namespace, _, name = key.rpartition("/")
        scope = f"namespaces/{namespace}/persistentvolumeclaims" if namespace else None
        while True:
            obj = self._api.get(f"/api/v1/{scope or 'persistentvolumes'}/{name}")
            if "claimRef" in obj["spec"] or _SELECTED_NODE in _annotations(obj):
                return obj
            self._read_until(_CACHED, cacheKey=key)

    def _restore(self, obj):
        """Puts a volume or a claim back as the recording last saw it."""
        changes = (each for each in reversed(self.entries) if isinstance(each, Change))
        known = (msgspec.json.decode(each.json) for each in changes if each.plural == _plural(obj))
        old = next(each for each in known if _key(each) == _key(obj))
        old["metadata"]["resourceVersion"] = obj["metadata"]["resourceVersion"]
        return self._api.request("PUT", self._api.path(obj), old)

    def _await_cached(self, volumes_and_claims):
        while not self._cached_storage.issuperset(map(_version, volumes_and_claims)):
            self._read()

    def _read_until(self, wanted, **wanted_fields):
        while True:
            message, fields = self._read()
            if message == wanted and wanted_fields.items() <= fields.items():
                return

    def _read(self):
        message, fields = next(self._log)
        if message == _CACHED:
            self._cached_storage.add(_UID_AND_VERSION.search(fields["assumeCache"]).groups())
        return message, fields


def _change(plural, obj, is_deletion=False):
    return Change(plural, msgspec.json.encode(obj), is_deletion)


def _failure(pod):
    conditions = pod["status"].get("conditions", ())
    failures = (c for c in conditions if c.get("reason") in ("Unschedulable", "SchedulerError"))
    return next(failures, None)


def _key(obj):
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def _version(obj):
    return obj["metadata"]["uid"], obj["metadata"]["resourceVersion"]


def _annotations(obj):
    return obj["metadata"].get("annotations", {})


def _plural(obj):
    return f"{obj['kind'].lower()}s"
