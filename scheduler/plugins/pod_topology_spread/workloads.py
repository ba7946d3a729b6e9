"""Derives the selector of the default constraints from a pod's Services and controller."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar, Final

from scheduler.sdk import Frozen, Kind, LabelSelector, Object, Pod, View, decoder_for


class _LabelsSpec(Frozen, frozen=True):
    selector: Mapping[str, str] = {}


class _ByLabels(Object, frozen=True, kw_only=True):
    spec: _LabelsSpec = _LabelsSpec()


class _SelectorSpec(Frozen, frozen=True):
    selector: LabelSelector = LabelSelector()


class _BySelector(Object, frozen=True, kw_only=True):
    spec: _SelectorSpec = _SelectorSpec()


def _one_label(service: _ByLabels) -> Iterable[Hashable]:
    return [(service.namespace, label) for label in service.spec.selector.items()][:1]


_SERVICES: Final = Kind("v1", "Service", "services", decoder_for(_ByLabels), index=_one_label)
_REPLICATION_CONTROLLERS: Final = Kind(
    "v1", "ReplicationController", "replicationcontrollers", decoder_for(_ByLabels)
)
_SETS: Final = (
    Kind("apps/v1", "ReplicaSet", "replicasets", decoder_for(_BySelector)),
    Kind("apps/v1", "StatefulSet", "statefulsets", decoder_for(_BySelector)),
)
KINDS: Final = (_SERVICES, _REPLICATION_CONTROLLERS, *_SETS)
_CACHE_SIZE: Final = 1024


class _SelectorCache:
    """Replicas share a selector, so it is cached until a Service or a controller changes."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = KINDS

    def __init__(self) -> None:
        self.by_pod: dict[Hashable, LabelSelector | None] = {}

    def update(self, old: object, new: object) -> None:
        self.by_pod.clear()


def default_selector(pod: Pod, view: View) -> LabelSelector | None:
    """The selectors of the pod's Services and controller, combined. None if that is empty."""
    cache, key = view.summary(_SelectorCache).by_pod, (pod.namespace, pod.labels, pod.owners)
    if key not in cache:
        if len(cache) >= _CACHE_SIZE:
            cache.clear()
        cache[key] = _build_selector(pod, view)
    return cache[key]


def _build_selector(pod: Pod, view: View) -> LabelSelector | None:
    labels: dict[str, str] = {}
    for label in pod.labels.items():
        for service in view.find(_SERVICES, (pod.namespace, label)):
            if service.spec.selector.items() <= pod.labels.items():
                labels |= service.spec.selector
    selectors = []
    if owner := pod.controller:
        owner_kind = owner.api_version, owner.kind
        if owner_kind == ("v1", "ReplicationController") and (
            controller := view.get(_REPLICATION_CONTROLLERS, owner.name, pod.namespace)
        ):
            labels |= controller.spec.selector
        for kind in _SETS:
            if owner_kind == (kind.api_version, kind.name) and (
                found := view.get(kind, owner.name, pod.namespace)
            ):
                selectors.append(found.spec.selector)
    if not (labels or selectors):
        return None
    selector = LabelSelector.all_of([LabelSelector(labels), *selectors])
    return None if selector.is_empty else selector
