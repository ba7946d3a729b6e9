"""The scheduling engine: profiles, the scheduling cycle and the binding cycle. It does no I/O.

`components` builds the parts that all profiles share, and `assembly` builds the profiles.
`scheduler` runs them live, and `dry_run` runs them without writing.

A plugin's `plan` hook runs first, and may decide for several pods and commit them together.
Extenders are called after Filter, after Normalize, in preemption and to bind. A failure between
Reserve and Bind runs Unreserve in reverse order, frees the pod's room and requeues the pod.

Object transformers run as events leave the inbox, and the cache keeps their results. Cycle
transformers run within a cycle, the global ones first, and their results end with the cycle.
"""
