"""Room on nodes that is held for pods which are not there yet."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Final

from scheduler.model.pod import Pod
from scheduler.sdk.tally import Claims, Tally


@dataclass(frozen=True, eq=False)
class Hold:
    """The terms on which `Handle.hold` holds room. Pods that are given the same object share it."""

    owner: str
    """Whom the room is for, in words that follow "room held for", such as `gang ml/train`."""
    _: KW_ONLY
    priority: float | None = None
    """Pods of a higher priority may take the room; with `math.inf`, only the hold's own pods.

    With None, no pod may take it: the held pod is placed as a stand-in.
    """
    until: float = math.inf
    """When the scheduler ends the hold, in seconds since the epoch."""
    urgent: bool = False
    """Whether it counts as older than every hold of its priority that is not urgent.

    Pods that lack resources are not woken for its room until it ends, so retry those it is for.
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
    """Its `node_name` is the node on which the room is held."""
    claims: Claims
    """What it adds to tallies on that node."""
    hold: Hold
    """The terms on which the room is held."""


FROM_STAND_INS: Final = Tally[str]()
"""A tally for `Plugin.claim`: what the pod takes of each resource out of a stand-in's room.

If room is then held for the pod, the part that the stand-in already holds is not held twice.
"""
