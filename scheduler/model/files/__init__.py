"""Reads YAML and JSON files as Kubernetes does, within limits."""
