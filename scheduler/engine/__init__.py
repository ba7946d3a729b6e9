"""Profiles, the scheduling cycle and the binding cycle. It does no I/O of its own.

`components` builds the parts that all profiles share, and `assembly` builds the profiles.

A failure from Reserve to Bind runs Unreserve in reverse order, frees the pod's room and returns the
pod to the queue. A plugin's `plan` hook runs first, and may decide for several pods and commit them
together. Extenders are called after Filter, after Normalize and in preemption, and one may bind.

Object transformers run as the inbox is drained, and the cache keeps their results. Cycle
transformers run within a cycle, the global ones first, and their results end with the cycle.
"""
