"""Computes the objects that a cluster would hold once all the input was applied."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final

import msgspec

from scheduler.model.kind import Kind
from scheduler.offline.admission import objects
from scheduler.offline.admission.pods import admitted
from scheduler.offline.admission.policies import Policies
from scheduler.offline.admission.replica_cache import ReplicaCache
from scheduler.offline.admission.skipping import name_of_skipped
from scheduler.offline.admission.workloads import (
    MOST_PODS,
    WORKLOADS,
    Workload,
    ephemeral_claims,
    workload_of,
)
from scheduler.offline.inputs.entry import Entry, Inputs
from scheduler.offline.kinds import FOR_DEFAULTS
from scheduler.offline.store import Key, Manifest, merged

POD: Final = ("v1", "Pod")

# For files that hold no time. It is long ago, so that nothing in them has expired.
_DEFAULT_NOW: Final = datetime(2000, 1, 1, tzinfo=UTC).timestamp()


class Inventory:
    """The admitted objects. Their manifests share parts, so none may be changed in place."""

    def __init__(self, inputs: Inputs, kinds: Iterable[Kind[Any]]) -> None:
        """`kinds` are those that the engine watches. Raises `InputError`."""
        self.objects: dict[Key, Manifest] = {}
        self.skipped = Counter[str]()
        """How many objects of each kind have no bearing on scheduling."""
        self.notes = list(inputs.notes)
        self.policies = Policies()
        self._kinds = defaultdict[tuple[str, str], list[Kind[Any]]](list)
        for kind in (*kinds, *FOR_DEFAULTS):
            self._kinds[kind.api_version, kind.name].append(kind)
        self._known = frozenset((*self._kinds, *WORKLOADS))
        self._uids: set[str] = set()
        self._replica_cache = ReplicaCache(self.policies)

        entries = self._latest(inputs.entries)
        for entry in entries.values():
            with entry.error_context():
                self.policies.learn(entry.manifest)
        for key, entry in entries.items():
            self._add(key, entry)
        self._expand([(key, entry) for key, entry in entries.items() if key[:2] in WORKLOADS])
        self._add_namespaces()
        self.now = inputs.taken_at or max(_times(self.objects.values()), default=_DEFAULT_NOW)

    def replicas(self, entry: Entry) -> Iterator[list[Manifest]]:
        """Yields ever more replicas of a pod or workload, each as its claims and the pod."""
        with entry.error_context():
            if (entry.manifest["apiVersion"], entry.manifest["kind"]) not in (POD, *WORKLOADS):
                raise ValueError("must be a Pod, Deployment, ReplicaSet, StatefulSet or Job")
            manifest = objects.normalized(entry.manifest, 0)
            manifest["metadata"].setdefault("uid", objects.uid_for(manifest))
            if manifest["kind"] != "Pod":
                workload = Workload(entry.having(manifest), self.policies)
                return self._of_workload(entry, workload)
            manifest.get("spec", {}).pop("nodeName", None)
            return self._like(entry, admitted(manifest, self.policies))

    def _latest(self, entries: Sequence[Entry]) -> dict[Key, Entry]:
        latest: dict[Key, Entry] = {}
        for serial, entry in enumerate(entries):
            with entry.error_context():
                if not self._matters(entry.manifest):
                    continue
                manifest = self._replica_cache.normalized(entry.manifest, serial)
            key = Key.of(manifest)
            if key in latest and key[:2] not in (POD, *WORKLOADS):
                # As with `kubectl apply`: a claim stays bound, and a node keeps its status.
                manifest = merged(latest[key].manifest, manifest)
            elif key in latest and not latest[key].is_from_snapshot:
                self.notes.append(f"{key.kind} {_name(key)} is given twice; the later one counts.")
            latest[key] = entry.having(manifest)
        return latest

    def _matters(self, manifest: Manifest) -> bool:
        api_version, kind = manifest["apiVersion"], manifest["kind"]
        if (api_version, kind) in self._known:
            return True
        self.skipped[name_of_skipped(api_version, kind, self._known)] += 1
        return False

    def _add(self, key: Key, entry: Entry) -> None:
        manifest = entry.manifest
        is_stored = bool(manifest["metadata"].get("uid"))
        if key.kind in ("JobSet", "LeaderWorkerSet") and not entry.is_from_snapshot:
            self.notes.append(f"{key.kind} {_name(key)} makes no pods here: give its pods too.")
        with entry.error_context():
            if key[:2] == POD and not is_stored:
                pod = self._identified(self._replica_cache.admitted(manifest))
                self._put(*self._with_claims(entry, pod, []))
                return
            if key[:2] == POD:
                manifest.setdefault("spec", {})
            elif not is_stored:
                self._set_defaults(manifest)
            try:
                objects.check(manifest, self._kinds.get(key[:2], ()))
            except (ValueError, msgspec.ValidationError) as error:
                if not (entry.is_from_snapshot and "." in key.api_version):
                    raise
                # The server may store any custom resource, and the daemon passes over a bad one.
                self.notes.append(f"{key.kind} {_name(key)} is left out: {error}")
                return
        self._put(self._identified(manifest))

    def _identified(self, manifest: Manifest) -> Manifest:
        """Returns the manifest with a unique UID. A renamed copy may have the original's."""
        uid = manifest["metadata"].get("uid")
        if not uid or uid in self._uids:
            uid = objects.uid_for(manifest)
        self._uids.add(uid)
        return {**manifest, "metadata": {**manifest["metadata"], "uid": uid}}

    def _set_defaults(self, manifest: Manifest) -> None:
        objects.set_defaults(manifest)
        if manifest["kind"] == "PersistentVolumeClaim":
            default = {"storageClassName": self.policies.default_storage_class}
            manifest["spec"] = default | manifest.get("spec", {})

    def _put(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            self.objects[Key.of(manifest)] = manifest

    def _expand(self, workloads: Sequence[tuple[Key, Entry]]) -> None:
        if not workloads:
            return
        pods = defaultdict[tuple[str, ...], list[Key]](list)
        for key, pod in self.objects.items():
            if key[:2] == POD:
                for owner in {workload_of(pod), objects.controller_of(pod)}:
                    pods[*owner, key.namespace].append(key)
        given = {(key.kind, key.name, key.namespace) for key, _ in workloads}
        planned: list[tuple[Entry, Workload]] = []
        total = 0
        for key, entry in workloads:
            is_managed = (*objects.controller_of(entry.manifest), key.namespace) in given
            if entry.is_from_snapshot or is_managed:
                continue
            running = self._running(key, entry, pods[key.kind, key.name, key.namespace])
            workload = Workload(entry.having(self.objects[key]), self.policies, running)
            planned.append((entry, workload))
            if (total := total + workload.missing) > MOST_PODS:
                with entry.error_context(".spec.replicas"):
                    raise ValueError(f"the workloads make more than {MOST_PODS:,} pods, the limit")
        for entry, workload in planned:
            replicas = self._of_workload(entry, workload)
            self._put(*itertools.chain(*itertools.islice(replicas, workload.missing)))

    def _running(self, key: Key, entry: Entry, pods: Sequence[Key]) -> list[Manifest]:
        """Returns a workload's running pods. One without a UID is new, and replaces them all."""
        present = {each: self.objects[each] for each in pods if each in self.objects}
        if entry.manifest["metadata"].get("uid"):
            running = {each: pod for each, pod in present.items() if is_active(pod)}
        else:
            running = {}
            if present:
                self.notes.append(f"{key.kind} {_name(key)} replaces the pods that it had.")
        # An ended pod of a StatefulSet must go, since its successor has the same name.
        for gone in present.keys() - running.keys():
            if not running or key.kind == "StatefulSet":
                del self.objects[gone]
        return list(running.values())

    def _of_workload(self, entry: Entry, workload: Workload) -> Iterator[list[Manifest]]:
        owner = [] if Key.of(workload.owner) in self.objects else [workload.owner]
        with entry.error_context():
            objects.check(workload.owner, self._kinds.get(Key.of(workload.owner)[:2], ()))
        for pod, claims in workload.pods(self.objects):
            yield [*owner, *self._with_claims(entry, pod, claims)]
            owner = []

    def _like(self, entry: Entry, model: Manifest) -> Iterator[list[Manifest]]:
        kept = ("namespace", "labels", "annotations", "ownerReferences")
        metadata = {name: value for name, value in model["metadata"].items() if name in kept}
        for number in itertools.count():
            name = f"{model['metadata']['name']}-{number}"
            pod = {**model, "metadata": {**metadata, "name": name}, "status": {}}
            pod["metadata"]["uid"] = objects.uid_for(pod)
            if Key.of(pod) not in self.objects:
                yield self._with_claims(entry, pod, [])

    def _with_claims(self, entry: Entry, pod: Manifest, claims: list[Manifest]) -> list[Manifest]:
        """Returns the pod's new claims and the pod. A StatefulSet's existing claims are reused."""
        if not pod["spec"].get("volumes"):
            return [pod]
        try:
            claims = [each for each in claims if Key.of(each) not in self.objects]
            claims += ephemeral_claims(pod)
            for claim in claims:
                self._set_defaults(claim)
                claim["metadata"]["uid"] = objects.uid_for(claim)
                objects.check(claim, self._kinds.get(Key.of(claim)[:2], ()))
        except (ValueError, msgspec.ValidationError) as error:
            raise entry.origin.error("the template of a volume claim", str(error)) from None
        return [*claims, pod]

    def _add_namespaces(self) -> None:
        for name in dict.fromkeys(key.namespace for key in self.objects if key.namespace):
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            objects.set_defaults(namespace)
            self.objects.setdefault(Key.of(namespace), namespace)


def is_active(pod: Manifest) -> bool:
    has_finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not (has_finished or "deletionTimestamp" in pod["metadata"])


def _times(manifests: Iterable[Manifest]) -> Iterator[float]:
    """Yields the objects' timestamps. The latest approximates the time of the export."""
    for manifest in manifests:
        created = manifest["metadata"].get("creationTimestamp")
        for text in filter(None, (created, manifest.get("status", {}).get("updateTime"))):
            with suppress(msgspec.ValidationError):
                yield msgspec.convert(text, objects.Time).timestamp()


def _name(key: Key) -> str:
    return f"{key.namespace}/{key.name}".removeprefix("/")
