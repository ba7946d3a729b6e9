"""Finds why a pod is pending or on its node, and which changes would let it run."""
