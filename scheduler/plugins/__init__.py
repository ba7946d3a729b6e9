"""The built-in plugins and default profiles. The plugins use only the public `scheduler.sdk`."""

from collections.abc import Mapping
from typing import Final

from scheduler.plugins.coscheduling import Coscheduling, GangScheduling
from scheduler.plugins.default_binder import DefaultBinder
from scheduler.plugins.default_preemption import DefaultPreemption
from scheduler.plugins.devices import DynamicResources
from scheduler.plugins.devices.packing import GpuPacking
from scheduler.plugins.elastic_quota import ElasticQuota
from scheduler.plugins.image_locality import ImageLocality
from scheduler.plugins.inter_pod_affinity import InterPodAffinity
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from scheduler.plugins.node_name import NodeName
from scheduler.plugins.node_ports import NodePorts
from scheduler.plugins.node_resources import NodeResourcesBalancedAllocation, NodeResourcesFit
from scheduler.plugins.node_unschedulable import NodeUnschedulable
from scheduler.plugins.pod_topology_spread import PodTopologySpread
from scheduler.plugins.priority_sort import PrioritySort
from scheduler.plugins.reservation import Reservation
from scheduler.plugins.scheduling_gates import SchedulingGates
from scheduler.plugins.taint_toleration import TaintToleration
from scheduler.plugins.volumes import (
    NodeVolumeLimits,
    VolumeBinding,
    VolumeRestrictions,
    VolumeZone,
)
from scheduler.sdk import Plugin

KUBE_SCHEDULER_PROFILE: Final[Mapping[type[Plugin], int]] = {
    SchedulingGates: 1,
    PrioritySort: 1,
    NodeUnschedulable: 1,
    NodeName: 1,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 1,
    NodeResourcesFit: 1,
    VolumeRestrictions: 1,
    NodeVolumeLimits: 1,
    VolumeBinding: 1,
    VolumeZone: 1,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 1,
    DefaultPreemption: 1,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    DefaultBinder: 1,
    NodeDeclaredFeatures: 1,
    GangScheduling: 1,
}
"""kube-scheduler's plugins in its order, with their weights. The last two came after 1.34."""

# Reservation's weight outweighs all other scores, so an owner goes to its Reservation's node.
DEFAULT_PROFILE: Final[Mapping[type[Plugin], int]] = {
    **KUBE_SCHEDULER_PROFILE,
    Reservation: 5000,
    Coscheduling: 1,
}

BUILT_IN: Final[Mapping[str, type[Plugin]]] = {
    **{plugin.name: plugin for plugin in DEFAULT_PROFILE},
    ElasticQuota.name: ElasticQuota,
    GpuPacking.name: GpuPacking,
    LoadAwareScheduling.name: LoadAwareScheduling,
}
