"""`berth simulate`: schedules all pending pods, and reports the result.

The clock starts at the snapshot's time, or else at that of the newest object. Each pod's first
attempt sees the cluster as it was read. Then terminating pods go, unless a finalizer holds them,
and claims for which a node or a volume was already chosen are bound. The run ends once every pod
has been tried, no pod has moved for a whole backoff, and no pod waits on Permit.
"""
