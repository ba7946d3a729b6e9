"""Dynamic resource allocation: gives pods the devices that their ResourceClaims request.

Requests that have no constraints and do not compete for the same devices are judged by counting, on
all nodes at once. Other requests need a bounded search on each node, whose verdict is cached until
that node's devices or their use change. The chosen devices are written into the claims in PreBind.

A site is where devices are accounted: a node, or "the network" if several nodes reach them.
An ask is one request or subrequest. A grant is the devices chosen for a claim, written or not. A
stamp is a hash of the inputs of a cached result.

objects, pools, catalog, table   which devices exist
supply, departures               what other plugins may ask about devices
ledger, inventory                which devices are in use, in any view
needs, demand, extended          what a pod requests
offers, capacity, cel            which devices could serve each request
filtering, fitting, allocator    which nodes can meet all requests, and with which devices
grants, binding, writer          building the allocation and writing it to the API server
conflicts                        devices that another scheduler allocates too
hints                            which events retry a pending pod
explaining, describe             answers for `berth explain` and the debug port
"""

from scheduler.plugins.devices.plugin import DynamicResources

__all__ = ["DynamicResources"]
