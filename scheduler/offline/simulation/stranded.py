"""Finds stranded GPUs: free GPUs, of a device plugin or a DRA driver, that no pod can use."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

import msgspec
import numpy as np

from scheduler.model.quantity import CPU, MEMORY, POD_SLOTS, is_extended
from scheduler.offline.simulation import usage
from scheduler.offline.simulation.report import Stranded
from scheduler.offline.simulation.services import answer_of
from scheduler.offline.store import Key, Manifest
from scheduler.sdk import RESOURCE_CLAIMS, Amounts, Nodes, Plugin, Pod, View

_CLASS: Final = ("resource.k8s.io/v1", "DeviceClass")
_OF_A_CLASS: Final = "deviceclass.resource.kubernetes.io/"
"""With a DeviceClass's name appended, the extended resource that the class always serves."""

Shape = Mapping[str, int]
"""What a pod asks for: resources, and devices under the name of their driver."""


class _OnNode(msgspec.Struct):
    node: str
    driver: str
    devices: int
    used: float


class _Devices(msgspec.Struct):
    items: list[_OnNode]


async def stranded_gpus(
    view: View, plugins: Iterable[Plugin], objects: Mapping[Key, Manifest], pending: Sequence[Pod]
) -> list[Stranded]:
    """Returns the free GPUs on nodes where no pending pod that asks for such GPUs fits.

    If no pending pod asks for such GPUs, the placed pods serve as examples of future pods.
    """
    nodes = view.nodes
    placed = [pod for node in nodes for pod in view.pods_on(node.name)]
    found: list[Stranded] = []
    for gpu in filter(_is_gpu, usage.allocatable(nodes)):
        shapes = ({pod.requests for pod in pods} for pods in (pending, placed))
        found += _stranded(nodes, gpu, nodes.free(gpu), shapes)
    for driver, free in (await _free_devices(nodes, plugins)).items():
        names = _names_for(driver, objects)
        with_devices = (
            [_shape(p, driver, names, view) for p in pods] for pods in (pending, placed)
        )
        found += _stranded(nodes, driver, free, with_devices)
    return found


def _stranded(
    nodes: Nodes, gpu: str, free: Amounts, groups: Iterable[Iterable[Shape]]
) -> Iterator[Stranded]:
    """Judges by the first of `groups` in which some pod asks for this type of GPU."""
    wanting = ({frozenset(each.items()) for each in group if each.get(gpu)} for group in groups)
    usable = np.zeros(len(nodes), dtype=np.bool_)
    for shape in next(filter(None, wanting), [((gpu, 1), (CPU, 1), (MEMORY, 1))]):
        needs = (*shape, (POD_SLOTS, 1))
        usable |= np.all([(free if r == gpu else nodes.free(r)) >= n for r, n in needs], axis=0)
    for row in np.flatnonzero(usage.open_nodes(nodes) & ~usable & (free > 0)).tolist():
        yield Stranded(nodes[row].name, gpu, int(free[row]))


async def _free_devices(nodes: Nodes, plugins: Iterable[Plugin]) -> dict[str, Amounts]:
    """Returns, for each GPU driver, how many whole GPUs are free on each node."""
    free = defaultdict[str, Counter[str]](Counter)
    devices = await answer_of(plugins, "DynamicResources", "nodes", _Devices)
    for each in devices.items if devices else ():
        if "gpu" in each.driver:
            free[each.driver][each.node] = math.floor(each.devices - each.used)
    return {name: np.array([free[name][node.name] for node in nodes]) for name in sorted(free)}


def _names_for(driver: str, objects: Mapping[Key, Manifest]) -> set[str]:
    """Returns the classes that name the driver, and the extended resources that they serve."""
    names = set()
    for key, manifest in objects.items():
        if key[:2] == _CLASS:
            spec = manifest.get("spec", {})
            if key.name == driver or driver in str(spec.get("selectors")):
                names |= {key.name, _OF_A_CLASS + key.name, spec.get("extendedResourceName", "")}
    return names


def _shape(pod: Pod, driver: str, names: set[str], view: View) -> Shape:
    wanted = Counter(pod.requests)
    for ref in (each for each in pod.claim_refs if not each.is_extended):
        if claim := view.get(RESOURCE_CLAIMS, ref.name, pod.namespace):
            wanted.update({k: n for k, n in claim.devices_by_class().items() if k in names})
    devices = sum(wanted.pop(name, 0) for name in names)
    return {**wanted, driver: devices}


def _is_gpu(resource: str) -> bool:
    """Whether the resource counts whole GPUs, and not their memory or a share of their cores."""
    is_share = any(word in resource.rpartition("/")[2] for word in ("mem", "core", "ratio"))
    return is_extended(resource) and not is_share and ("gpu" in resource or "/mig-" in resource)
