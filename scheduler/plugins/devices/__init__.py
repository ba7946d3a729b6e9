"""Dynamic resource allocation: devices that drivers publish in slices, and pods ask for by claims.

objects, pools, table     what devices there are
ledger, inventory         which of them are in use, in any view
demand, extended, offers  what a pod asks for, and which devices could serve it
fitting, allocator        on which nodes that can be met, and with which devices
grants, writer            the result, and its way to the API server
"""

from scheduler.plugins.devices.plugin import DynamicResources

__all__ = ["DynamicResources"]
