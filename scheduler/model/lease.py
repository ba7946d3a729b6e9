"""Describes the Leases that a replica must hold before it schedules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LeaseTerms:
    """A Lease's name and timing. Times are in seconds."""

    namespace: str
    name: str
    duration: float
    """How long other replicas wait after the last renewal that they saw."""
    renew_deadline: float
    """How long the holder may write, after sending the last renewal that succeeded."""
    retry_period: float
    scheduler_name: str = ""
    """The scheduler name that this Lease guards. Empty for the Lease of a leader election."""
    election: str = ""
    """For the Lease of a scheduler name: this installation's leader election Lease, if any."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
