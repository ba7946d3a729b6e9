"""Binds a pod by creating its Binding."""

import math
from types import MappingProxyType

from scheduler.sdk import Cycle, Node, Plugin


class DefaultBinder(Plugin):
    # After an unanswered request, the pod keeps its room until the API server says where it is.
    timeouts = MappingProxyType({"bind": math.inf})

    async def bind(self, cycle: Cycle, node: Node) -> None:
        await self.handle.bind(cycle.pod, node.name, cycle.annotations)
