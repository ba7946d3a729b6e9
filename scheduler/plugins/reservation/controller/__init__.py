"""Keeps stand-ins, statuses and metrics in step with the cluster."""
