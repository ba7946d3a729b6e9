"""Applies `--add-nodes`, `--drain` and `--reschedule` to a cluster before it is simulated."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Final

from scheduler.model.taints import CORDON
from scheduler.offline.admission import resource_claims
from scheduler.offline.admission.objects import POD, is_active, uid_for
from scheduler.offline.inputs.entry import InputError
from scheduler.offline.omissions import Omission
from scheduler.offline.simulation.devices import SLICE
from scheduler.offline.store import Key, Manifest, merged
from scheduler.offline.workloads import daemon_set
from scheduler.offline.workloads.owners import controller_of

_HOSTNAME: Final = "kubernetes.io/hostname"

Objects = dict[Key, Manifest]


def add_nodes(objects: Objects, name: str, count: int) -> list[Omission]:
    """Adds uncordoned copies of a node, with its CSINode, ResourceSlices and daemon pods."""
    node = _node(objects, name, "--add-nodes")
    taints = [each for each in node.get("spec", {}).get("taints", ()) if each["key"] != CORDON]
    node = merged(node, {"spec": {"unschedulable": None, "taints": taints}})
    labels = node["metadata"].get("labels", {})
    csi_node = objects.get(Key("storage.k8s.io/v1", "CSINode", "", name))
    daemons = [
        pod
        for pod in _active_pods(objects)
        if _belongs_to_its_node(pod) and daemon_set.node_of(pod) == name
    ]
    slices = [each for key, each in objects.items() if key[:2] == SLICE]
    own_slices = [each for each in slices if each["spec"].get("nodeName") == name]
    names = (f"{name}-copy-{number}" for number in itertools.count(1))
    for new in itertools.islice(
        (n for n in names if Key("v1", "Node", "", n) not in objects), count
    ):
        own = {key: new for key, value in labels.items() if value == name or key == _HOSTNAME}
        copies = [_renamed(node, new, labels=own), *([_renamed(csi_node, new)] if csi_node else [])]
        copies += (_slice_on(each, new) for each in own_slices)
        copies += (_daemon_on(each, new) for each in daemons)
        objects.update((Key.of(each), each) for each in copies)
    return list(_not_copied(name, slices, daemons))


def drain(objects: Objects, names: Collection[str]) -> None:
    """Cordons the nodes, and makes their pods pending, except DaemonSet pods and static pods."""
    for name in names:
        node = _node(objects, name, "--drain")
        objects[Key.of(node)] = merged(node, {"spec": {"unschedulable": True}})
    drained = set(names)
    _unbind(objects, [p for p in _active_pods(objects) if p["spec"].get("nodeName") in drained])


def reschedule(objects: Objects, namespaces: Collection[str]) -> None:
    """Makes the namespaces' pods pending, except DaemonSet pods and static pods."""
    for namespace in namespaces:
        pods = [each for each in _active_pods(objects) if Key.of(each).namespace == namespace]
        if not pods:
            raise InputError("--reschedule", f"the files have no pod in the namespace {namespace}")
        _unbind(objects, [each for each in pods if each["spec"].get("nodeName")])


def with_profile(manifest: Manifest, profiles: Sequence[str]) -> Manifest:
    """Assigns a pending pod or a Reservation of another scheduler to the first profile."""
    spec, change = manifest.get("spec", {}), {"schedulerName": profiles[0]}
    if manifest["kind"] == "Pod":
        if not spec.get("nodeName") and spec.get("schedulerName") not in profiles:
            return {**manifest, "spec": spec | change}
    elif manifest["kind"] == "Reservation" and _template_scheduler(spec) not in profiles:
        manifest = merged(manifest, {"spec": {"template": {"spec": change}}})
    return manifest


def _template_scheduler(spec: Any) -> object:
    for step in ("template", "spec", "schedulerName"):
        spec = spec.get(step) if isinstance(spec, dict) else None
    return spec


def _unbind(objects: Objects, pods: Iterable[Manifest]) -> None:
    """Makes the pods pending again. They keep their ResourceClaims, which are deallocated."""
    for pod in itertools.filterfalse(_belongs_to_its_node, pods):
        resource_claims.release(pod, objects)
        status = {"resourceClaimStatuses": pod.get("status", {}).get("resourceClaimStatuses", [])}
        objects[Key.of(pod)] = merged(pod, {"spec": {"nodeName": None}}) | {"status": status}


def _slice_on(original: Manifest, node_name: str) -> Manifest:
    pool = {"name": f"{original['spec']['pool']['name']}/{node_name}"}
    if original["spec"]["pool"]["name"] == original["spec"]["nodeName"]:
        pool = {"name": node_name}
    copy = merged(original, {"spec": {"nodeName": node_name, "pool": pool}})
    return _renamed(copy, f"{Key.of(original).name}-{node_name}")


def _daemon_on(original: Manifest, node_name: str) -> Manifest:
    changes = {"nodeName": original["spec"].get("nodeName") and node_name, "resourceClaims": None}
    pod = merged(original, {"spec": changes, "status": {"resourceClaimStatuses": None}})
    daemon_set.pin(pod, node_name)
    return _renamed(pod, f"{Key.of(original).name}-{node_name}")


def _not_copied(name: str, slices: list[Manifest], daemons: list[Manifest]) -> Iterator[Omission]:
    lacking = [
        f"the devices that {Key.of(each).title} assigns to it with a per-device `nodeName`"
        for each in slices
        if any(device.get("nodeName") == name for device in each["spec"].get("devices", ()))
    ]
    lacking += (
        f"the claims of {Key.of(p).title}" for p in daemons if p["spec"].get("resourceClaims")
    )
    for each in lacking:
        yield Omission("object", f"Node {name}", f"The copies of node {name} lack {each}.")


def _node(objects: Objects, name: str, flag: str) -> Manifest:
    if node := objects.get(Key("v1", "Node", "", name)):
        return node
    known = [key.name for key in objects if key.kind == "Node"]
    examples = ", ".join(known[:3]) + (", ..." if len(known) > 3 else "")
    raise InputError(flag, f"there is no node {name}; the files have {examples or 'none'}")


def _active_pods(objects: Objects) -> Iterator[Manifest]:
    return (each for key, each in objects.items() if key[:2] == POD and is_active(each))


def _belongs_to_its_node(pod: Manifest) -> bool:
    is_static = "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})
    return is_static or ((owner := controller_of(pod)) is not None and owner.kind == "DaemonSet")


def _renamed(manifest: Manifest, name: str, **metadata: Any) -> Manifest:
    copy: Manifest = merged(manifest, {"metadata": {"name": name, **metadata}})
    copy["metadata"]["uid"] = uid_for(copy)
    return copy
