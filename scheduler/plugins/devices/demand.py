"""Collects the requests of a pod's unallocated claims."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from scheduler.plugins.devices.objects import DeviceClass
from scheduler.sdk import DeviceRequest, ResourceClaim, parse_resources

MOST_DEVICES: Final = 32
"""The most devices that the API server allows in one claim."""
_MOST_ASKS: Final = 256
"""The limit for one pod. Each ask costs a pass over all devices, and Kubernetes sets no limit."""


class UnusableClaimError(Exception):
    """One of the pod's claims rules out every node."""


class Constraint(NamedTuple):
    key: tuple[int, int]
    """The claim's index in the pod, and the constraint's index in the claim."""
    attribute: str
    is_distinct: bool


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """A request with `exactly`, or one subrequest."""

    claim: ResourceClaim
    name: str
    """The name in allocation results: `request`, or `request/subrequest`."""
    request: DeviceRequest
    device_class: DeviceClass
    constraints: Sequence[Constraint]

    def __str__(self) -> str:
        return f"claim {self.claim}, request {self.name.rpartition('/')[2]}"

    @property
    def takes_all(self) -> bool:
        return self.request.allocation_mode == "All"


class Demand:
    def __init__(self, claims: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass]) -> None:
        self.claims = claims
        self.requests = [
            asks
            for position, claim in enumerate(claims)
            for asks in _asks(position, claim, classes)
        ]
        """The alternatives of each request, in order of preference."""
        self.asks = [ask for alternatives in self.requests for ask in alternatives]
        if max(len(self.asks), len(claims)) > _MOST_ASKS:
            raise UnusableClaimError(
                f"the pod's {len(claims)} unallocated claims have {len(self.asks)} requests and "
                f"subrequests; Berth takes at most {_MOST_ASKS} of either, so merge some"
            )

    @property
    def key(self) -> Hashable:
        """A cache key. Demands with equal keys are met by the same devices."""
        specs = (each.spec.devices for each in self.claims)
        return (
            tuple((each.requests, each.constraints) for each in specs),
            tuple(ask.device_class.spec.selectors for ask in self.asks),
        )


def _asks(
    position: int, claim: ResourceClaim, classes: Mapping[str, DeviceClass]
) -> Iterator[list[Ask]]:
    for parent in claim.spec.devices.requests:
        if not parent.alternatives:  # a later Kubernetes may add other forms of request
            raise UnusableClaimError(
                f"claim {claim}, request {parent.name}: set `exactly` or `firstAvailable`"
            )
        asks = []
        for name, request in parent.alternatives.items():
            if (device_class := classes.get(request.device_class_name)) is None:
                missing = request.device_class_name
                raise UnusableClaimError(f"request {name}: device class {missing} does not exist")
            for capacity, wanted in parse_resources(request.capacity.requests).items():
                if wanted < 0:
                    raise UnusableClaimError(
                        f"claim {claim}, request {name}: capacity {capacity} is negative"
                    )
            constraints = [
                Constraint(
                    (position, index),
                    each.match_attribute or each.distinct_attribute,
                    not each.match_attribute,
                )
                for index, each in enumerate(claim.spec.devices.constraints)
                if not each.requests or name in each.requests or parent.name in each.requests
            ]
            asks.append(Ask(claim, name, request, device_class, constraints))
        yield asks
