"""Creates the pods for `berth explain -f`, as the API server and the controllers would."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from scheduler.model.kind import Kind
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.admission.objects import POD, as_new
from scheduler.offline.diagnosis.cluster import Cluster, as_pod
from scheduler.offline.inputs.entry import Entry, InputError, Inputs, Origin
from scheduler.offline.kinds import FOR_DEFAULTS
from scheduler.offline.store import Key, Manifest, merged
from scheduler.offline.workloads import WORKLOADS
from scheduler.sdk import NODES, PODS, Pod

_KEPT_IF_THERE = ("Namespace", "PersistentVolumeClaim")


def kinds_for(inputs: Inputs) -> Sequence[Kind[Any]]:
    """Returns the kinds that give new pods their defaults and, for a DaemonSet, their number."""
    has_daemons = any(each.manifest["kind"] == "DaemonSet" for each in inputs.entries)
    return (*FOR_DEFAULTS, NODES) if has_daemons else FOR_DEFAULTS


class NewPods:
    def __init__(
        self,
        inputs: Inputs,
        namespace: str,
        policies: Sequence[Manifest],
        kinds: Iterable[Kind[Any]],
    ) -> None:
        """`policies` are the cluster's objects of the kinds that `kinds_for` names."""
        given = [Entry(each, Origin("the cluster"), is_from_snapshot=True) for each in policies]
        own = [_as_new(each, namespace) for each in inputs.entries]
        inventory = Inventory(Inputs(given + own), kinds, namespace)
        self._objects = inventory.objects
        self.notes = inventory.notes
        self.left_out = [each.reason for each in inventory.left_out]
        self.pods: list[Pod] = [
            as_pod(merged(each, {"spec": {"nodeName": None}}))
            for key, each in self._objects.items()
            if key[:2] == POD
        ]
        if not self.pods:
            problem = "there is no pod in it, and no workload that would make one"
            raise InputError("-f", problem, *self.left_out[:1])
        if len(schedulers := sorted({pod.scheduler_name for pod in self.pods})) > 1:
            problem = f"its pods are for different schedulers ({', '.join(schedulers)})"
            raise InputError("-f", f"{problem}; ask about one at a time, or use `berth simulate`")

    def join(self, cluster: Cluster) -> None:
        """Adds the objects that come with the pods, such as their claims, Services and PodGroup."""
        for kind, known in cluster.objects.items():
            cluster.add(
                kind,
                [
                    msgspec.json.encode(manifest)
                    for key, manifest in self._objects.items()
                    if _is_of(key, kind)
                    and not (key.kind in _KEPT_IF_THERE and (key.namespace, key.name) in known)
                ],
            )


def _is_of(key: Key, kind: Kind[Any]) -> bool:
    return key[:2] == (kind.api_version, kind.name) and kind.name != PODS.name


def _as_new(entry: Entry, namespace: str) -> Entry:
    """Defaults the namespace for any kind, since a plugin's kind may be namespaced."""
    manifest = entry.manifest
    if not isinstance(metadata := manifest.get("metadata"), dict):
        return entry
    metadata = {**metadata, "namespace": metadata.get("namespace") or namespace}
    manifest = {**manifest, "metadata": metadata}
    makes_pods = (manifest["apiVersion"], manifest["kind"]) in (POD, *WORKLOADS)
    return entry.having(as_new(manifest) if makes_pods else manifest)
