"""Reservations, which hold room on a node for pods that may not exist yet, called their owners.

A Reservation is scheduled as a stand-in: a pod that exists only in the scheduler's cache. Other
pods see the stand-in and keep out of its room. An owner sees the nodes without the stand-ins of its
own Reservations. On each node, the owner picks the Reservation with the lowest order, and then the
Reservation that it would fill most. The stand-in shrinks by what its owners use.
"""

from scheduler.plugins.reservation.plugin import Reservation

__all__ = ["Reservation"]
