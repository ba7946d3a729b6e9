"""Facts about kube-scheduler 1.34's plugins, so that Berth accepts and refuses the same files."""

from collections.abc import Mapping, Set
from typing import Final

from scheduler.config.errors import ConfigError
from scheduler.engine.settings import Point

_FILTERS: Final = frozenset({Point.PRE_FILTER, Point.FILTER})
_SCORES: Final = frozenset({Point.PRE_SCORE, Point.SCORE})
_RESERVES: Final = frozenset({Point.RESERVE, Point.PRE_BIND})

POINTS: Final[Mapping[str, Set[Point]]] = {
    "SchedulingGates": {Point.PRE_ENQUEUE},
    "PrioritySort": {Point.QUEUE_SORT},
    "NodeUnschedulable": {Point.FILTER},
    "NodeName": {Point.FILTER},
    "TaintToleration": {Point.FILTER, *_SCORES},
    "NodeAffinity": _FILTERS | _SCORES,
    "NodePorts": _FILTERS,
    "NodeResourcesFit": _FILTERS | _SCORES,
    "VolumeRestrictions": _FILTERS,
    "NodeVolumeLimits": _FILTERS,
    "VolumeBinding": _FILTERS | _SCORES | _RESERVES,
    "VolumeZone": _FILTERS,
    "PodTopologySpread": _FILTERS | _SCORES,
    "InterPodAffinity": _FILTERS | _SCORES,
    "DynamicResources": {Point.PRE_ENQUEUE, *_FILTERS, Point.POST_FILTER, *_RESERVES},
    "DefaultPreemption": {Point.PRE_ENQUEUE, Point.POST_FILTER},
    "NodeResourcesBalancedAllocation": _SCORES,
    "ImageLocality": {Point.SCORE},
    "DefaultBinder": {Point.BIND},
}
"""Each plugin's extension points. Berth's plugin of that name may need no hook at some of them."""

VALIDATED_ONLY_IF_LISTED: Final = frozenset({"NodeResourcesFit"})
"""Plugins whose arg values are validated only if the plugin is enabled."""

IGNORED_ARGS: Final[Mapping[str, Mapping[str, str]]] = {
    "Coscheduling": {
        "podGroupRejectPercentage": "a gang is placed in one attempt",
        "skipCheckScheduleCycle": "a gang is placed in one attempt",
        "awareNetworkTopology": "a gang's annotations choose its topology",
        "controllerWorkers": "Berth sizes its controllers itself",
    },
    "Reservation": {
        "minCandidateNodesPercentage": "DefaultPreemption's args apply",
        "minCandidateNodesAbsolute": "DefaultPreemption's args apply",
        "controllerWorkers": "Berth sizes its controllers itself",
        "resyncIntervalSeconds": "Berth acts on each change as it arrives",
    },
    "ElasticQuota": {
        "quotaGroupNamespace": "Berth creates no quota",
        "monitorAllQuotas": "loans are reclaimed on demand",
        "revokePodInterval": "loans are reclaimed on demand",
        "enableCheckParentQuota": "every ancestor's max is always checked",
        "enableRuntimeQuota": "only limits refuse a pod",
        "disableDefaultQuotaPreemption": "the rules for preemption are fixed",
        "enableQueueHint": "wake-ups are always on",
        "quotaSnapshotUpdateInterval": "use is always current",
    },
    "VolumeBinding": {"shape": "Berth does not score nodes by their free storage"},
}
"""Args that are accepted and have no effect, with the reason."""

_REMOVED: Final = frozenset({"AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"})


def refuse_if_removed(name: str, where: str) -> None:
    if name in _REMOVED:
        raise ConfigError(where, f"{name} was removed from Kubernetes: use NodeVolumeLimits")
