"""Places pods by nodes' measured use, with Koordinator's formulas.

A node's load is its measured use, plus an estimate for each pod that the latest report does not
cover yet. Such a pod is called unsettled. It adds only the part of its estimate that exceeds its
measured use, so nothing is counted twice. Filter compares the load and the new pod's estimate with
the thresholds, and Score prefers the node with the most left.

During an outage, Filter counts only recently placed pods. Estimates follow limits, whose sum often
exceeds a node's size, so counting every pod would close every node.
"""

from scheduler.plugins.load_aware.plugin import LoadAwareScheduling

__all__ = ["LoadAwareScheduling"]
