"""The scheduler's cache of nodes and placed pods, and the views through which plugins read it.

A column is a NumPy array with one row for each node. Amounts are int64 and label values are
interned as integers, so a filter or a score handles all nodes in one call. A column saturates
instead of wrapping, and exact totals are kept beside it. Columns are built on first use, kept up to
date, and dropped when least recently used.

A view is either the cache or an overlay, which stores only its differences from another view. When
a pod arrives, a view records what the pod adds to each plugin's tally, and subtracts that when the
pod leaves. Plugins therefore need no code to undo their state.
"""
