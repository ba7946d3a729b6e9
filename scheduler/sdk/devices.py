"""What the plugin that allocates devices tells the others."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Amounts
from scheduler.sdk.cycle import Slot
from scheduler.sdk.view import View

SERVED_BY_DEVICES: Final = Slot[frozenset[str]]("the requests that a DeviceClass serves")
"""The pod's extended resources that a DeviceClass can serve.

DynamicResources sets it in PreFilter. Devices supply such a resource on the nodes that have none of
it allocatable.
"""


class _DeviceRoom(Protocol):
    def __call__(
        self, pods: Sequence[Pod], view: View, *, evicting: bool
    ) -> Iterable[tuple[Amounts, int]]:
        """Yields two values for each distinct device request of the pods.

        The first is an upper bound on how many such requests each node can still meet, and the
        second is how many of the pods make the request. With `evicting`, all devices count as free.
        """


DEVICE_ROOM: Final = Slot[_DeviceRoom]("the room for pods that ask for the same devices")
"""A function that bounds how many pods each node has devices for.

DynamicResources sets it in PreFilter for a pod with claims, so that a plan can rule nodes out by
counting.
"""

DEVICES_OF_CLASS: Final = ".deviceclass.resource.k8s.io/devices"
"""The suffix that makes a class's name a quota resource."""


@dataclass(eq=False)
class DeviceSupply:
    """What DynamicResources knows about devices, from `handle.shared(DeviceSupply)`."""

    total: Callable[[str], float] = lambda resource: 0
    """Counts the cluster's devices of a resource.

    The resource is a class's quota resource, or an extended resource that a class serves. Any other
    gives 0. The count is infinite if claims can share some of the devices.
    """
    listeners: list[Callable[[], None]] = field(default_factory=list)
    """Called when a slice or a class changes.

    The calls happen between cycles.
    """
    departed: Callable[[Sequence[Pod]], Sequence[Pod]] = lambda waiting: ()
    """Returns deleted pods whose devices the given pods can expect."""
    anticipated: Collection[str] = ()
    """The nodes where such devices count as free.

    A plan sets this while it looks for victims.
    """
