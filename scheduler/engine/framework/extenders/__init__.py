"""Calls HTTP extenders, using kube-scheduler's wire format."""
