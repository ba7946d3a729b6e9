"""Reads a pod's reservation affinity and exact-match annotations, and applies them."""

from collections.abc import Hashable, Mapping
from typing import Final, NamedTuple, TypeVar

import msgspec

from scheduler.plugins.reservation.model.annotations import AFFINITY, EXACT_MATCH
from scheduler.plugins.reservation.model.objects import CORDON, ReservationObject
from scheduler.plugins.reservation.model.resources import ports_clash
from scheduler.sdk import Frozen, NodeSelectorTerm, PluginError, Pod, Toleration, View

T = TypeVar("T")

OTHER_NAME: Final = "didn't match the requested reservation name"


class _Required(Frozen, frozen=True):
    reservation_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class Affinity(Frozen, frozen=True):
    name: str = ""
    reservation_selector: dict[str, str] = msgspec.field(default_factory=dict)
    required: _Required | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.reservation_selector.items() <= labels.items() and (
            self.required is None
            or any(term.matches(name, labels) for term in self.required.reservation_selector_terms)
        )


class _ExactMatch(Frozen, frozen=True):
    resource_names: tuple[str, ...] = ()


class Constraints(NamedTuple):
    pod: Pod
    affinity: Affinity | None
    """If set, even to `{}`, the pod runs in a Reservation or not at all."""
    exact: tuple[str, ...]

    @classmethod
    def of(cls, pod: Pod) -> "Constraints":
        exact = _read(pod, EXACT_MATCH, _ExactMatch)
        return cls(pod, _read(pod, AFFINITY, Affinity), exact.resource_names if exact else ())

    @property
    def key(self) -> Hashable:
        """A cache key that is equal for pods for which `objection` gives the same answers."""
        pod = self.pod
        exact = tuple((name, pod.requests.get(name)) for name in self.exact)
        return pod.annotations.get(AFFINITY), exact, frozenset(pod.requests), pod.host_ports

    def objection(self, reservation: ReservationObject, view: View) -> str:
        """Why the pod cannot use the Reservation, or "". The text follows `3 Reservation(s)`."""
        requests, reserved = self.pod.requests, reservation.reserved
        if self.exact and any(requests.get(name) != reserved.get(name) for name in self.exact):
            return "is not exact matched"
        is_closed = reservation.terms.unschedulable or reservation.terminating
        affinity = self.affinity
        if affinity is None:
            return "is unschedulable" if is_closed else self._why_irrelevant(reservation)
        if affinity.name:
            return "" if affinity.name == reservation.name else OTHER_NAME
        if is_closed and not CORDON.is_tolerated(affinity.tolerations):
            return "is unschedulable"
        for taint in reservation.terms.taints:
            if taint.is_hard and not taint.is_tolerated(affinity.tolerations):
                return f"had untolerated taint {{{taint.key}: {taint.value}}}"
        node = view.node(reservation.held_node)
        labels = {**(node.labels if node else {}), **reservation.labels}
        return "" if affinity.selects(reservation.name, labels) else "didn't match affinity rules"

    def _why_irrelevant(self, reservation: ReservationObject) -> str:
        reserved, pod = reservation.reserved, self.pod
        if not reserved or not reserved.keys().isdisjoint(pod.requests):
            return ""
        return "" if ports_clash(pod, reservation.stand_in) else "has nothing that the pod needs"


def _read(pod: Pod, key: str, shape: type[T]) -> T | None:
    text = pod.annotations.get(key)
    try:
        return None if text is None else msgspec.json.decode(text or "{}", type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise PluginError(f"correct the JSON in annotation {key} of pod {pod}: {error}") from None
