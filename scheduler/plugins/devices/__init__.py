"""Dynamic resource allocation: devices that drivers publish in slices, and pods ask for by claims.

Requests that have no constraints and do not compete for the same devices are judged by counting, on
all nodes at once. Other requests need a bounded search on each node, whose verdict is kept until
that node's devices or their use change. The chosen devices are written into the claims in PreBind.

objects, pools, catalog, table   what devices there are
supply                           how many, for other plugins
ledger, inventory                which of them are in use, in any view
needs, demand, extended          what a pod asks for
offers, capacity, cel            which devices could serve each request
filtering, fitting, allocator    on which nodes all can be met, and with which devices
grants, binding, writer          the result, and its way to the API server
conflicts                        devices that another scheduler allocates too
explaining, describe             all that, for `berth explain` and for the debug port
"""

from scheduler.plugins.devices.plugin import DynamicResources

__all__ = ["DynamicResources"]
