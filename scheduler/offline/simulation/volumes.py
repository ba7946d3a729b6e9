"""Simulates the PersistentVolume controller, and provisioners that never fail."""

from typing import Final

import msgspec

from scheduler.model.quantity import to_nanos
from scheduler.model.selectors import LabelSelector
from scheduler.offline.store import Key, Manifest, Store

_SELECTED_NODE: Final = "volume.kubernetes.io/selected-node"
_BOUND: Final = "pv.kubernetes.io/bind-completed"
_ZONE: Final = "topology.kubernetes.io/zone"
_NO_PROVISIONER: Final = "kubernetes.io/no-provisioner"
_CLAIM: Final = ("v1", "PersistentVolumeClaim")
_VOLUME: Final = ("v1", "PersistentVolume")


class VolumeController:
    def __init__(self, store: Store) -> None:
        self._store = store

    def follow(self, written: Manifest) -> None:
        """Binds a claim once the scheduler has chosen its volume or its node."""
        spec, annotations = written.get("spec", {}), written["metadata"].get("annotations", {})
        if Key.of(written)[:2] == _VOLUME and (ref := spec.get("claimRef")):
            claim = self._store.objects.get(Key(*_CLAIM, ref.get("namespace"), ref.get("name")))
            if claim and not _is_bound(claim) and ref.get("uid") == claim["metadata"]["uid"]:
                self._bind(claim, written)
        elif Key.of(written)[:2] == _CLAIM and _SELECTED_NODE in annotations:
            self.admit(written)

    def admit(self, claim: Manifest) -> None:
        """Binds a claim, unless it waits for its first consumer or no volume can serve it."""
        if _is_bound(claim):
            return
        annotations = claim["metadata"].get("annotations", {})
        spec, node_name = claim.get("spec", {}), annotations.get(_SELECTED_NODE)
        key = Key("storage.k8s.io/v1", "StorageClass", "", str(spec.get("storageClassName")))
        storage_class = self._store.objects.get(key, {})
        provisioner = storage_class.get("provisioner", _NO_PROVISIONER)
        waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
        if waits and not (node_name or spec.get("volumeName")):
            return
        if not node_name and (volume := self._smallest_match(claim)):
            self._bind(claim, volume)
        elif provisioner != _NO_PROVISIONER and not spec.get("volumeName"):
            self._bind(claim, self._provision(claim, provisioner, node_name))

    def _smallest_match(self, claim: Manifest) -> Manifest | None:
        volumes = (each for key, each in self._store.objects.items() if key[:2] == _VOLUME)
        matches = (volume for volume in volumes if _serves(volume, claim))
        return min(matches, key=lambda volume: _size(volume["spec"].get("capacity")), default=None)

    def _provision(self, claim: Manifest, driver: str, node_name: str | None) -> Manifest:
        """Creates a volume for the claim. It is limited to the selected node's zone, if any."""
        name = f"pvc-{claim['metadata']['uid']}"
        spec = {
            "accessModes": claim["spec"].get("accessModes", []),
            "capacity": claim["spec"].get("resources", {}).get("requests", {}),
            "storageClassName": claim["spec"]["storageClassName"],
            "csi": {"driver": driver, "volumeHandle": name},
        }
        node = self._store.objects.get(Key("v1", "Node", "", node_name or ""))
        zone = node and node["metadata"].get("labels", {}).get(_ZONE)
        if zone:
            term = {"matchExpressions": [{"key": _ZONE, "operator": "In", "values": [zone]}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        header = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        return self._store.put({**header, "spec": spec})

    def _bind(self, claim: Manifest, volume: Manifest) -> None:
        ref = {name: claim["metadata"][name] for name in ("namespace", "name", "uid")}
        bound = {"status": {"phase": "Bound"}}
        self._store.patch(Key.of(volume), {"spec": {"claimRef": ref}, **bound})
        changes = {"metadata": {"annotations": {_BOUND: "yes"}}, **bound}
        self._store.patch(Key.of(claim), {"spec": {"volumeName": Key.of(volume).name}, **changes})


def _is_bound(claim: Manifest) -> bool:
    return _BOUND in claim["metadata"].get("annotations", {})


def _serves(volume: Manifest, claim: Manifest) -> bool:
    has, wants = volume.get("spec", {}), claim.get("spec", {})
    if not has or wants.get("volumeName", Key.of(volume).name) not in ("", Key.of(volume).name):
        return False
    if ref := has.get("claimRef"):
        return (ref.get("namespace"), ref.get("name")) == Key.of(claim)[2:]
    selector = msgspec.convert(wants.get("selector", {}), LabelSelector)
    return (
        has.get("storageClassName", "") == wants.get("storageClassName", "")
        and has.get("volumeMode", "Filesystem") == wants.get("volumeMode", "Filesystem")
        and set(has.get("accessModes", ())) >= set(wants.get("accessModes", ()))
        and selector.matches(volume["metadata"].get("labels", {}))
        and _size(has.get("capacity")) >= _size(wants.get("resources", {}).get("requests"))
    )


def _size(amounts: Manifest | None) -> int:
    return to_nanos((amounts or {}).get("storage", 0))
