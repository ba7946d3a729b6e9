"""Builds the message that says why a Reservation was displaced."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from scheduler.plugins.reservation.model.objects import ReservationObject
from scheduler.plugins.reservation.model.resources import ports_clash, quantities, requested
from scheduler.sdk import Node, Pod, Resources

_MOST_NAMED: Final = 3
_SHRANK: Final = "shrank"


class _Loss(NamedTuple):
    """One way in which a node lost some of a resource."""

    suspicion: tuple[float, ...]
    """A sort key. The loss with the highest value is blamed first."""
    amount: float
    pod: Pod | None = None
    """None if the node shrank."""


@dataclass(slots=True)
class History:
    """When a node's pods grew and when it shrank. No stored object records these times."""

    grew_at: dict[str, float] = field(default_factory=dict)
    """When each pod's requests last grew, by UID."""
    shrank: dict[str, tuple[float, int]] = field(default_factory=dict)
    """When the node's allocatable last shrank, and by how much, for each resource."""

    def note_pod(self, old: Pod, new: Pod | None, now: float) -> None:
        if new is None:
            self.grew_at.pop(old.uid, None)
        elif any(amount > old.requests.get(name, 0) for name, amount in new.requests.items()):
            self.grew_at[new.uid] = now

    def note_node(self, old: Node, new: Node, now: float) -> None:
        for name, amount in old.allocatable.items():
            if (lost := amount - new.allocatable.get(name, 0)) > 0:
                self.shrank[name] = now, lost
            elif lost:
                self.shrank.pop(name, None)

    def explain(
        self,
        reservation: ReservationObject,
        lacking: Resources,
        port_conflicts: Sequence[Pod],
        pods: Sequence[Pod],
        owners: Container[str],
    ) -> str:
        """Returns a message that names the latest losses that add up to what is lacking.

        Causes in the stored message come first, so that a restart does not change the message.
        `owners` has the UIDs of the pods in any Reservation. They are blamed last, unless they
        grew.
        """
        reported = reported_words(reservation)
        blamed: dict[str, None] = dict.fromkeys(map(str, port_conflicts))
        has_shrunk = False
        for name, amount in lacking.items():
            unexplained: float = amount
            for loss in self._losses(name, pods, owners, reported):
                if loss.pod:
                    blamed[str(loss.pod)] = None
                has_shrunk |= loss.pod is None
                if (unexplained := unexplained - loss.amount) <= 0:
                    break
        node_name = reservation.held_node
        causes = [f"node {node_name} {_SHRANK}"] if has_shrunk else []
        if blamed:
            causes.append(f"{_listed(list(blamed))} took its room on node {node_name}")
        missing = [f"{amount} {name}" for name, amount in quantities(lacking).items()]
        missing += [
            f"host port {port.port}"
            for port in reservation.stand_in.host_ports
            if any(
                ports_clash(pod, reservation.stand_in.replace(host_ports=(port,)))
                for pod in port_conflicts
            )
        ]
        return f"{', and '.join(causes)}: it lacks {', '.join(missing)}"

    def _losses(
        self, resource: str, pods: Sequence[Pod], owners: Container[str], reported: Container[str]
    ) -> list[_Loss]:
        when, amount = self.shrank.get(resource, (0, math.inf))
        losses = [_Loss((_SHRANK in reported, bool(when), when, math.inf), amount)]
        for position, pod in enumerate(pods):
            if request := requested(pod.requests, resource):
                grew_at = self.grew_at.get(pod.uid, 0)
                is_suspect = bool(grew_at) or pod.uid not in owners
                since = grew_at or pod.scheduled_time or 0
                order = len(pods) if grew_at else position  # stored times are whole seconds
                losses.append(_Loss((str(pod) in reported, is_suspect, since, order), request, pod))
        return sorted(losses, key=lambda loss: loss.suspicion, reverse=True)


def reported_words(reservation: ReservationObject) -> set[str]:
    """The words of the stored `Ready` message, among them the pods and resources that it names."""
    return set(re.split("[ ,:;]+", reservation.ready.message))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"pod{'s' * (len(names) > 1)} {', '.join(names[:_MOST_NAMED])}{more}"
