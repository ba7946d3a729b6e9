"""Computes the objects that a cluster would hold once all the input was applied."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final

import msgspec

from scheduler.model.kind import Kind
from scheduler.offline.admission import objects, resource_claims, scaling
from scheduler.offline.admission.expansion import Expansion
from scheduler.offline.admission.objects import POD
from scheduler.offline.admission.policies import Policies
from scheduler.offline.admission.replica_cache import ReplicaCache
from scheduler.offline.admission.skipping import name_of_skipped, omission_of
from scheduler.offline.admission.volume_claims import ephemeral_claims
from scheduler.offline.inputs.coverage import gaps_in_snapshots
from scheduler.offline.inputs.entry import Entry, Inputs
from scheduler.offline.kinds import FOR_DEFAULTS
from scheduler.offline.omissions import Omission
from scheduler.offline.store import Key, Manifest, merged
from scheduler.offline.workloads import WORKLOADS

# The time for files without timestamps. It is long ago, so that nothing in them has expired.
_DEFAULT_NOW: Final = datetime(2000, 1, 1, tzinfo=UTC).timestamp()


class Inventory:
    """The admitted objects. Their manifests share parts, so none may be changed in place."""

    def __init__(
        self, inputs: Inputs, kinds: Iterable[Kind[Any]], namespace: str = "default"
    ) -> None:
        """`kinds` are those that the engine watches. Raises `InputError`."""
        self.watched = tuple(kinds)
        self.namespace = namespace
        """The namespace for objects that name none."""
        self.objects: dict[Key, Manifest] = {}
        self.skipped = Counter[str]()
        """How many objects of each kind were not used."""
        self.notes = list(inputs.notes)
        self.left_out = list(gaps_in_snapshots(inputs, self.watched))
        self.with_node_name: dict[Key, Entry] = {}
        """The new pods that set `nodeName`, each with the pod or workload that it comes from."""
        self.policies = Policies()
        self._kinds = defaultdict[tuple[str, str], list[Kind[Any]]](list)
        for kind in (*self.watched, *FOR_DEFAULTS):
            self._kinds[kind.api_version, kind.name].append(kind)
        self._known = frozenset((*self._kinds, *WORKLOADS))
        self._uids: set[str] = set()
        self._replica_cache = ReplicaCache(self.policies, namespace)
        self._unknown: list[Entry] = []
        self._autoscalers: list[Entry] = []
        self._replaced_pods: list[Manifest] = []

        entries = self._latest(inputs.entries)
        for entry in entries.values():
            with entry.error_context():
                self.policies.learn(entry.manifest)
        for key, entry in entries.items():
            self._add(key, entry)
        for pod in self._replaced_pods:
            resource_claims.release(pod, self.objects)
        self._report_unknown_kinds()
        self._expand({k: e for k, e in entries.items() if k[:2] in WORKLOADS and k in self.objects})
        self.left_out += resource_claims.create_from_templates(self.objects)
        self._add_namespaces()
        self.now = inputs.taken_at or max(_times(self.objects.values()), default=_DEFAULT_NOW)

    def _latest(self, entries: Sequence[Entry]) -> dict[Key, Entry]:
        latest: dict[Key, Entry] = {}
        for serial, entry in enumerate(entries):
            with entry.error_context():
                if not self._matters(entry):
                    continue
                manifest = self._replica_cache.normalized(entry.manifest, serial)
            key = Key.of(manifest)
            if key in latest and not _is_replaced_whole(key):
                # As with `kubectl apply`: a claim stays bound, and a node keeps its status.
                manifest = merged(latest[key].manifest, manifest)
            elif key in latest and not latest[key].is_from_snapshot:
                self.notes.append(f"{key.title} is given twice; the later one counts.")
            elif key in latest and key[:2] == POD and not manifest["metadata"].get("uid"):
                self._replaced_pods.append(latest[key].manifest)
            latest[key] = entry.having(manifest)
        return latest

    def _matters(self, entry: Entry) -> bool:
        api_version, kind = entry.manifest["apiVersion"], entry.manifest["kind"]
        if (api_version, kind) in self._known:
            return True
        if kind == scaling.AUTOSCALER:
            self._autoscalers.append(entry)
            return False
        self.skipped[name_of_skipped(api_version, kind, self._known)] += 1
        if not entry.is_from_snapshot:  # a snapshot already has all the pods
            self._unknown.append(entry)
        return False

    def _report_unknown_kinds(self) -> None:
        """Reports skipped objects that may matter, unless the files have their children."""
        if not self._unknown:
            return
        metadata = (each["metadata"] for each in self.objects.values())
        owners = {ref.get("uid") for each in metadata for ref in each.get("ownerReferences", ())}
        for entry in self._unknown:
            match entry.manifest:
                case {"metadata": {"uid": str(uid)}} if uid in owners:
                    continue
            if omission := omission_of(entry, self._known):
                self.left_out.append(omission)

    def _add(self, key: Key, entry: Entry) -> None:
        manifest = entry.manifest
        with entry.error_context():
            if key[:2] == POD and not entry.is_stored:
                self._put_pod(entry, self._identified(self._replica_cache.admitted(manifest)), [])
                return
            if key[:2] == POD:
                manifest.setdefault("spec", {})
            elif not entry.is_stored:
                self._set_defaults(manifest)
            try:
                objects.check(manifest, self._kinds.get(key[:2], ()))
            except (ValueError, msgspec.ValidationError) as error:
                if not (entry.is_from_snapshot and "." in key.api_version):
                    raise
                # The API server may store a malformed custom resource, and Berth skips it too.
                reason = f"{key.title} is left out: {error}"
                self.left_out.append(Omission("object", key.title, reason))
                return
        self.objects[key] = self._identified(manifest)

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

    def _expand(self, workloads: Mapping[Key, Entry]) -> None:
        minimums = scaling.minimums_of(self._autoscalers, self.namespace)
        expansion = Expansion(self.objects, self.policies, minimums)
        for key, plan in expansion.plan(workloads).items():
            for text, is_omission in plan.remarks:
                if is_omission:
                    self.left_out.append(Omission("object", key.title, f"{key.title} {text}."))
                else:
                    self.notes.append(f"{key.title} {text}.")
            for made in plan.objects:
                self._put_made(plan.entry, made)
            for pod, claims in expansion.pods(plan):
                self._put_pod(plan.entry, pod, claims)

    def _put_pod(self, entry: Entry, pod: Manifest, claims: list[Manifest]) -> None:
        """Stores the pod after its volume claims. A StatefulSet's existing claims are reused."""
        if pod["spec"].get("volumes"):
            claims = [each for each in claims if Key.of(each) not in self.objects]
            try:
                claims += ephemeral_claims(pod)
            except msgspec.ValidationError as error:
                raise entry.origin.error("the template of a volume claim", str(error)) from None
            for claim in claims:
                claim["metadata"]["uid"] = objects.uid_for(claim)
                self._put_made(entry, claim)
        self.objects[key := Key.of(pod)] = pod
        if pod["spec"].get("nodeName"):
            self.with_node_name[key] = entry

    def _put_made(self, entry: Entry, made: Manifest) -> None:
        """Stores an object that a controller would make for the entry."""
        key = Key.of(made)
        try:
            self._set_defaults(made)
            objects.check(made, self._kinds.get(key[:2], ()))
        except (ValueError, msgspec.ValidationError) as error:
            is_claim = key.kind == "PersistentVolumeClaim"
            part = "the template of a volume claim" if is_claim else f"its {key.kind}"
            raise entry.origin.error(entry.title, part, str(error)) from None
        self.objects[key] = made

    def _add_namespaces(self) -> None:
        for name in dict.fromkeys(key.namespace for key in self.objects if key.namespace):
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            objects.set_defaults(namespace)
            self.objects.setdefault(Key.of(namespace), namespace)


def _is_replaced_whole(key: Key) -> bool:
    """A quota is not merged, since a limit that it no longer states must be removed."""
    return key[:2] == POD or key[:2] in WORKLOADS or key.kind == "ElasticQuota"


def _times(manifests: Iterable[Manifest]) -> Iterator[float]:
    """Yields the objects' timestamps. The latest approximates the time of the export."""
    for manifest in manifests:
        created = manifest["metadata"].get("creationTimestamp")
        for text in filter(None, (created, manifest.get("status", {}).get("updateTime"))):
            with suppress(msgspec.ValidationError):
                yield msgspec.convert(text, objects.Time).timestamp()
