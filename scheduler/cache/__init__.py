"""What the cluster holds, as columns with one row per node, and views over it.

Amounts are int64 arrays and labels are interned, so a filter returns masks and a score returns an
array. The arrays saturate instead of wrapping, and exact totals are kept beside them. A column is
made on first use and then kept up to date, until it is dropped as the least recently used.

A view is the cache itself, or an overlay that stores only its differences from another view. A view
applies each plugin's tally when a pod arrives, remembers the result, and subtracts that result when
the pod leaves. So a plugin's state follows nested views without any code to undo it.
"""
