"""Reads objects from manifests, exports and snapshots."""
