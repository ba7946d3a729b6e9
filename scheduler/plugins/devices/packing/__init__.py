"""GpuPacking: chooses the node and the card so that the least GPU is stranded.

families, cards, supply   which GPUs there are, and what is free without the pod and with it
census, mix, learner      which pods the cluster has, and what to expect from that
waste                     how much of what is free will probably stay unused
costs, order, plugin      the choice of the node and of the card
"""

from scheduler.plugins.devices.packing.plugin import GpuPacking, GpuPackingArgs

__all__ = ["GpuPacking", "GpuPackingArgs"]
