"""Finds the pods that `berth explain` is asked about, and reads the cluster or a snapshot."""
