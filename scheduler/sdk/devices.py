"""What the plugin that allocates devices tells the others."""

from typing import Final

from scheduler.sdk.cycle import Slot

SERVED_BY_DEVICES: Final = Slot[frozenset[str]]("the requests that a DeviceClass serves")
"""Set in PreFilter: the pod's resources that devices supply on the nodes that have none of them."""
