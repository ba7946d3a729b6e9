"""What the plugin that allocates devices tells the others."""

from collections.abc import Callable, Iterable, Sequence
from typing import Final, Protocol

from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Amounts
from scheduler.sdk.cycle import Slot
from scheduler.sdk.view import View

SERVED_BY_DEVICES: Final = Slot[frozenset[str]]("the requests that a DeviceClass serves")
"""Set in PreFilter: the pod's resources that devices supply on the nodes that have none of them."""


class _DeviceRoom(Protocol):
    def __call__(
        self, pods: Sequence[Pod], view: View, *, evicting: bool
    ) -> Iterable[tuple[Amounts, int]]:
        """Yields at most how many more of some request each node meets, and how many pods make it.

        With `evicting`, all devices count as free.
        """


DEVICE_ROOM: Final = Slot[_DeviceRoom]("the room for pods that ask for the same devices")
"""Set in PreFilter for a pod with claims, so that a plan can rule nodes out by counting."""

DEVICES_OF_CLASS: Final = ".deviceclass.resource.k8s.io/devices"
"""After a class's name, the resource that stands for its devices, as in a ResourceQuota."""


class DeviceSupply:
    """How many devices there are. Get it with `handle.shared`: DynamicResources fills it in."""

    def __init__(self) -> None:
        """It has `total(resource)`, and `listeners` that are called when a total may change."""
        self.total: Callable[[str], float] = lambda resource: 0
        """For a class's resource, or an extended one that a class serves; else 0.

        It is infinite if claims can share some of the devices.
        """
        self.listeners: list[Callable[[], None]] = []
        """Each is called, between cycles, when a slice or a class has changed."""
