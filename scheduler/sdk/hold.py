"""Capacity on nodes that is held for pods which are not there yet."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Final

from scheduler.model.pod import Pod
from scheduler.sdk.tally import Claims, Tally


@dataclass(frozen=True, eq=False)
class Hold:
    """The terms on which `Handle.hold` holds capacity.

    Pods that are given the same object share the hold, and may use each other's capacity. Of two
    holds with equal priority, the pods of the older may use the capacity of the younger.

    Every hook sees a stand-in as a placed pod. The pods of a hold with a priority are seen only by
    filters and `claim`, like nominated pods: a node must pass both with and without them. So they
    count for volumes, spread and load, but satisfy no affinity and change no score. No held pod is
    ever a victim.
    """

    owner: str
    """A name for messages, such as `gang ml/train`."""
    _: KW_ONLY
    priority: float | None = None
    """Pods of higher priority may use the capacity.

    With `math.inf`, only the hold's own pods may. With None, the held pod becomes a stand-in, whose
    capacity a pod can use only if a transformer removes the stand-in from its view.
    """
    until: float = math.inf
    """When the hold expires."""
    urgent: bool = False
    """Whether it goes before older holds of its priority.

    Pods that lack resources are not woken for its capacity until it ends, so the plugin must retry
    the pods that it is meant for.
    """

    def __post_init__(self) -> None:
        if not (isinstance(self.owner, str) and self.owner):
            raise TypeError(f"the owner of a hold is text, such as a name, not {self.owner!r:.80}")
        for name, value in ("priority", self.priority or 0), ("until", self.until):
            if not isinstance(value, int | float) or math.isnan(value):
                raise TypeError(f"`{name}` of the hold for {self.owner} is {value!r}, not a number")


@dataclass(frozen=True, slots=True)
class HeldPod:
    """One pod's part of a hold."""

    pod: Pod
    claims: Claims
    hold: Hold


FROM_STAND_INS: Final = Tally[str]()
"""The resources that a pod takes over from a stand-in.

Claim them in `Plugin.claim`. If capacity is then held for the pod, the part that the stand-in
already occupies is not held twice.
"""
