"""Kubernetes objects as frozen structs, and calculations on them. This package does no I/O."""
