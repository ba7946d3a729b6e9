"""GpuPacking: chooses the node and the card so that the least GPU is stranded.

For each node, the plugin estimates how much GPU will stay unused if pods keep coming in the present
mix. The estimate counts remainders of shared cards, GPUs left without CPU or memory, GPUs on nodes
too full for a large pod, and models that other pods depend on. The pod goes where it raises that
estimate least. The mix is learnt from the cluster's unfinished pods, so nothing is stored.

families, cards, supply   which GPUs there are, and what is free without the pod and with it
census, mix, learner      which pods the cluster has, and which pods to expect
waste                     how much free GPU capacity will probably stay unused
costs, order, plugin      the choice of the node and of the card
"""

from scheduler.plugins.devices.packing.plugin import GpuPacking, GpuPackingArgs

__all__ = ["GpuPacking", "GpuPackingArgs"]
