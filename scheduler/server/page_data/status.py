"""Describes a replica's role, and how current its view of the cluster is."""

from typing import Literal, NamedTuple


class Status(NamedTuple):
    role: Literal["leader", "standby"]
    """Only the leader makes attempts, so only it has records, waits and gangs' holds."""
    age: float = 0
    """For how many seconds changes may have been missed."""
    problem: str = ""
    """A sentence on why the view is stale, or "" if it is current."""
