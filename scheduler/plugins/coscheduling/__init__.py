"""Gang scheduling: a job's pods are placed together or not at all."""

from scheduler.plugins.coscheduling.gang_scheduling import GangScheduling
from scheduler.plugins.coscheduling.plugin import Coscheduling

__all__ = ["Coscheduling", "GangScheduling"]
