"""What a replica knows about its own picture of the cluster."""

from typing import Literal, NamedTuple


class Status(NamedTuple):
    role: Literal["leader", "standby"]
    """Only the leader makes attempts, so only it has records, waits and gangs' holds."""
    age: float = 0
    """For how many seconds changes may have been missed."""
    problem: str = ""
    """Why, as a sentence. Empty if the picture is current."""
