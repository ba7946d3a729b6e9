"""Team quotas: limits, guarantees, fair order and reclaim. `plugin.py` has the hooks.

Quotas form a tree. Only a limit rejects a pod, so idle capacity can always be borrowed unless its
owner does not lend. At each level of the tree, the queue serves quotas within their guarantee
first, and then the quota with the lowest share. A share is the largest fraction of any resource of
the cluster that the quota borrows, divided by the quota's weight.

Nothing is evicted in advance. When a pod fails to fit, the engine's preemption looks for victims on
real nodes, and `loans.py` decides which pods of other quotas it may evict.

A charge is what a pod costs its quota. A loan is use beyond a guarantee. A claimant is a pending
pod or gang that asks for room. A stand-in is the placeholder pod of a Reservation.
"""

from scheduler.plugins.elastic_quota.plugin import ElasticQuota

__all__ = ["ElasticQuota"]
