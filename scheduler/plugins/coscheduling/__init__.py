"""Gang scheduling: a job's pods are placed together or not at all.

`dialects` reads each project's way to declare a gang. Once enough members exist, `planning` places
them on an overlay of the cluster, so a gang that does not fit reserves nothing. A plan that fits is
reserved as a whole, and no member is bound until all have passed Permit and PreBind. If one member
fails before that, all give up their nodes and the gang is tried again. `repair` looks after gangs
that have started.

Each Binding carries the annotation `scheduler.berth/gang-run`, so that a later gang with the same
name does not count the finished pods of an earlier one.
"""

from scheduler.plugins.coscheduling.gang_scheduling import GangScheduling
from scheduler.plugins.coscheduling.plugin import Coscheduling

__all__ = ["Coscheduling", "GangScheduling"]
