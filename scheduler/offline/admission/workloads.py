"""The pods that a workload's controller would create."""

import itertools
import zlib
from collections.abc import Container, Iterator, Sequence
from typing import Annotated, Any, Final

import msgspec
from msgspec import field

from scheduler.model.frozen import Frozen
from scheduler.model.pod import Condition
from scheduler.offline.admission.objects import Metadata, controller_of, owned_by, uid_for
from scheduler.offline.admission.pods import admitted
from scheduler.offline.admission.policies import Policies
from scheduler.offline.inputs.entry import Entry
from scheduler.offline.store import Key, Manifest

WORKLOADS: Final = (
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
)
MOST_PODS: Final = 500_000

_HASH: Final = "pod-template-hash"
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class _Template(Frozen, frozen=True):
    spec: dict[str, Any]
    metadata: Metadata = field(default_factory=Metadata)


class _Ordinals(Frozen, frozen=True):
    start: _Count = 0


class _Selector(Frozen, frozen=True):
    match_labels: dict[str, str] = field(default_factory=dict)


class _Spec(Frozen, frozen=True):
    template: _Template
    selector: _Selector | None = None
    replicas: _Count = 1
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[_Template, ...] = ()
    parallelism: _Count = 1
    completions: _Count | None = None
    completion_mode: str = ""
    suspend: bool = False


class _Status(Frozen, frozen=True):
    succeeded: _Count = 0
    conditions: tuple[Condition, ...] = ()


class _Fields(Frozen, frozen=True):
    spec: _Spec
    status: _Status = _Status()


def workload_of(pod: Manifest) -> tuple[str, str]:
    """Returns the kind and name of the pod's workload. A Deployment is inferred from the hash."""
    kind, name = controller_of(pod)
    revision = pod["metadata"].get("labels", {}).get(_HASH)
    if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        return "Deployment", name.removesuffix(f"-{revision}")
    return kind, name


class Workload:
    def __init__(self, entry: Entry, policies: Policies, running: Sequence[Manifest] = ()) -> None:
        """`entry` is normalized and has a UID. `running` are the workload's existing pods."""
        self._entry = entry
        self._kind: str = entry.manifest["kind"]
        with entry.error_context():
            fields = msgspec.convert(entry.manifest, _Fields)
        self._spec, self._status = fields.spec, fields.status
        self._labels = dict(self._spec.template.metadata.labels)
        self.owner = self._replica_set(running) if self._kind == "Deployment" else entry.manifest
        """What its pods name as their controller."""
        self.missing = max(self._wanted() - len(running), 0)
        self._policies = policies

    def pods(self, taken: Container[Key]) -> Iterator[tuple[Manifest, list[Manifest]]]:
        """Yields ever more pods, each with the claims that are made for it."""
        model, owner = self._model(), self._entry.manifest["metadata"]
        for ordinal in itertools.count(self._spec.ordinals.start):
            name = f"{owner['name']}-{ordinal}"
            if Key("v1", "Pod", owner["namespace"], name) in taken:
                continue
            labels = self._labels | self._labels_of_one(name, ordinal)
            pod = {**model, "metadata": {**model["metadata"], "name": name, "labels": labels}}
            pod["metadata"]["uid"] = uid_for(pod)
            yield pod, self._attach_claims(pod)

    def _wanted(self) -> int:
        spec, status = self._spec, self._status
        if self._kind != "Job":
            return spec.replicas
        ended = {each.type for each in status.conditions if each.status == "True"}
        if spec.suspend or ended & {"Complete", "Failed"}:
            return 0
        if spec.completions is None:
            return 0 if status.succeeded else spec.parallelism
        return min(spec.parallelism, spec.completions - status.succeeded)

    def _model(self) -> Manifest:
        """Returns the pod that all replicas copy, so that their spec is checked and stored once."""
        owner = self._entry.manifest["metadata"]
        if self._kind == "Job":
            for prefix in ("", "batch.kubernetes.io/"):
                self._labels.setdefault(f"{prefix}job-name", owner["name"])
                self._labels.setdefault(f"{prefix}controller-uid", owner["uid"])
        metadata = {
            "namespace": owner["namespace"],
            "labels": self._labels,
            "annotations": self._spec.template.metadata.annotations,
            "ownerReferences": owned_by(self.owner),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        with self._entry.error_context(".spec.template"):
            return admitted({**pod, "spec": self._spec.template.spec}, self._policies)

    def _replica_set(self, running: Sequence[Manifest]) -> Manifest:
        """Returns a Deployment's ReplicaSet, whose selector default topology spreading needs."""
        deployment = self._entry.manifest
        with self._entry.error_context():
            template = msgspec.json.encode(deployment["spec"]["template"], order="sorted")
        revision = f"{zlib.crc32(template):08x}"
        latest = running[-1]["metadata"].get("labels", {}) if running else {}
        self._labels[_HASH] = latest.get(_HASH, revision)
        selector = dict(deployment["spec"].get("selector", {}))
        selector["matchLabels"] = selector.get("matchLabels", {}) | {_HASH: self._labels[_HASH]}
        metadata = {
            "name": f"{deployment['metadata']['name']}-{self._labels[_HASH]}",
            "namespace": deployment["metadata"]["namespace"],
        }
        replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata}
        metadata["uid"] = uid_for(replica_set)
        return {**replica_set, "spec": {"selector": selector}}

    def _labels_of_one(self, name: str, ordinal: int) -> dict[str, str]:
        if self._kind == "StatefulSet":
            index = {"apps.kubernetes.io/pod-index": str(ordinal)}
            return {"statefulset.kubernetes.io/pod-name": name, **index}
        if self._spec.completion_mode == "Indexed":
            return {"batch.kubernetes.io/job-completion-index": str(ordinal)}
        return {}

    def _attach_claims(self, pod: Manifest) -> list[Manifest]:
        templates = {each.metadata.name: each for each in self._spec.volume_claim_templates}
        if not templates:
            return []
        names = {name: f"{name}-{pod['metadata']['name']}" for name in templates}
        volumes = [each for each in pod["spec"].get("volumes", ()) if each["name"] not in names]
        volumes += [{"name": n, "persistentVolumeClaim": {"claimName": names[n]}} for n in names]
        pod["spec"] = {**pod["spec"], "volumes": volumes}
        return [claim(pod, names[name], each.spec) for name, each in templates.items()]


def claim(pod: Manifest, name: str, spec: Manifest, **metadata: Any) -> Manifest:
    metadata = {"name": name, "namespace": pod["metadata"]["namespace"], **metadata}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def ephemeral_claims(pod: Manifest) -> Iterator[Manifest]:
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            template = msgspec.convert(volume["ephemeral"].get("volumeClaimTemplate"), _Template)
            name = f"{pod['metadata']['name']}-{volume['name']}"
            yield claim(pod, name, template.spec, ownerReferences=owned_by(pod))
