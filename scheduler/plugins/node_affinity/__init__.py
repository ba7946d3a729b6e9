"""Places pods by their node selector and node affinity."""

from scheduler.plugins.node_affinity.plugin import NodeAffinity

__all__ = ["NodeAffinity"]
