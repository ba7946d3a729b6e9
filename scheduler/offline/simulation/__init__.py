"""`berth simulate`: schedules all pending pods, and reports the result.

The clock starts at the time of the snapshot, or else of the newest object. Each pod's first attempt
sees the cluster as it was read. Then terminating pods are deleted, unless they have a finalizer,
and claims for which a node or a volume was already chosen are bound. The run ends once every pod
has been tried, no pod has moved for a whole backoff, and no pod waits on Permit.
"""
