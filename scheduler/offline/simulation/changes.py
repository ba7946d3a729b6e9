"""Changes to a cluster, made before it is simulated."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, Final

from scheduler.model.taints import CORDON
from scheduler.offline.admission.inventory import POD, is_active
from scheduler.offline.admission.objects import controller_of, uid_for
from scheduler.offline.inputs.entry import InputError
from scheduler.offline.store import Key, Manifest, merged

_HOSTNAME: Final = "kubernetes.io/hostname"

Objects = dict[Key, Manifest]


def add_nodes(objects: Objects, name: str, count: int) -> None:
    """Adds uncordoned copies of a node, each with its CSINode, DaemonSet pods and static pods."""
    node = _node(objects, name, "--add-nodes")
    taints = [each for each in node.get("spec", {}).get("taints", ()) if each["key"] != CORDON]
    node = merged(node, {"spec": {"unschedulable": None, "taints": taints}})
    labels = node["metadata"].get("labels", {})
    csi_node = objects.get(Key("storage.k8s.io/v1", "CSINode", "", name))
    daemons = [pod for pod in _pods_on(objects, [name]) if _belongs_to_its_node(pod)]
    names = (f"{name}-copy-{number}" for number in itertools.count(1))
    for new in itertools.islice(
        (n for n in names if Key("v1", "Node", "", n) not in objects), count
    ):
        own = {key: new for key, value in labels.items() if value == name or key == _HOSTNAME}
        copies = [_renamed(node, new, labels=own), *([_renamed(csi_node, new)] if csi_node else [])]
        for daemon in daemons:
            pod = merged(daemon, {"spec": {"nodeName": new}})
            copies.append(_renamed(pod, f"{pod['metadata']['name']}-{new}"))
        objects.update((Key.of(each), each) for each in copies)


def drain(objects: Objects, names: Collection[str]) -> None:
    """Cordons the nodes, and makes their pods pending, except DaemonSet pods and static pods."""
    for name in names:
        node = _node(objects, name, "--drain")
        objects[Key.of(node)] = merged(node, {"spec": {"unschedulable": True}})
    for pod in _pods_on(objects, set(names)):
        if not _belongs_to_its_node(pod):
            objects[Key.of(pod)] = merged(pod, {"spec": {"nodeName": None}, "status": None})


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


def _node(objects: Objects, name: str, flag: str) -> Manifest:
    if node := objects.get(Key("v1", "Node", "", name)):
        return node
    known = [key.name for key in objects if key.kind == "Node"]
    examples = ", ".join(known[:3]) + (", ..." if len(known) > 3 else "")
    raise InputError(flag, f"there is no node {name}; the files have {examples or 'none'}")


def _pods_on(objects: Objects, node_names: Collection[str]) -> list[Manifest]:
    pods = (each for key, each in objects.items() if key[:2] == POD)
    return [pod for pod in pods if pod["spec"].get("nodeName") in node_names and is_active(pod)]


def _belongs_to_its_node(pod: Manifest) -> bool:
    is_static = "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})
    return is_static or controller_of(pod)[0] == "DaemonSet"


def _renamed(manifest: Manifest, name: str, **metadata: Any) -> Manifest:
    copy: Manifest = merged(manifest, {"metadata": {"name": name, **metadata}})
    copy["metadata"]["uid"] = uid_for(copy)
    return copy
