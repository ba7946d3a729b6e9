"""Wake-ups that the volume plugins share."""

from collections.abc import Callable, Iterator
from typing import Any

from scheduler.plugins.volumes.objects import CLAIMS, claims_of, is_its_claim
from scheduler.sdk import Change, ClusterEvent, Kind, Pod, View, WakeUp


def for_its_claims(change: Change) -> WakeUp:
    return WakeUp(
        CLAIMS,
        change,
        is_its_claim,
        pod_keys=lambda pod: ((pod.namespace, name) for name, _ in claims_of(pod)),
        event_keys=lambda event: [(event.latest.namespace, event.latest.name)],
    )


def for_every_pod(
    kind: Kind[Any], change: Change, hint: Callable[[Pod, ClusterEvent[Any]], bool]
) -> WakeUp:
    """Returns a wake-up whose hint reads only the event, and so runs once for all pods."""
    return WakeUp(kind, change, hint, alike=lambda _: None)


def volume_names(pod: Pod, view: View) -> Iterator[str]:
    """The volumes that the pod's claims name."""
    claims = (view.get(CLAIMS, name, pod.namespace) for name, _ in claims_of(pod))
    return (claim.spec.volume_name for claim in claims if claim and claim.spec.volume_name)
