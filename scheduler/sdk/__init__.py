"""The public plugin API. Nothing else in `scheduler` is meant to be imported."""

from scheduler.model.admission import (
    LIMIT_RANGES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    set_pod_defaults,
)
from scheduler.model.affinity import (
    Affinity,
    NodeAffinityRules,
    PodAffinityRules,
    PodAffinityTerm,
    PreferredNodeTerm,
    PreferredPodTerm,
    SpreadConstraint,
)
from scheduler.model.backoff import exponential_backoff
from scheduler.model.budget import DISRUPTION_BUDGETS
from scheduler.model.decode import NODES, PODS
from scheduler.model.errors import ApiError
from scheduler.model.formats import MERGE_PATCH, format_time, parse_duration
from scheduler.model.frozen import Frozen
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.names import check_qualified_name
from scheduler.model.node import Node
from scheduler.model.pod import HostPort, Owner, Pod
from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    POD_SLOTS,
    Quantity,
    Resources,
    format_quantity,
    is_extended,
    parse_resources,
)
from scheduler.model.resource_claim import (
    RESOURCE_CLAIMS,
    AllocatedDevice,
    DeviceRequest,
    DeviceSelector,
    ResourceClaim,
)
from scheduler.model.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PodQuery,
    Requirement,
)
from scheduler.model.taints import Taint, Toleration
from scheduler.model.volume import Volume
from scheduler.sdk.arrays import (
    MAX_AMOUNT,
    MAX_SCORE,
    Amounts,
    Mask,
    Rejections,
    Scores,
    percent,
    scale_to_highest,
)
from scheduler.sdk.attachments import controller, hook, service
from scheduler.sdk.cycle import PRECEDENCE, Cycle, Slot, Transformed
from scheduler.sdk.decision import Decision, Failure, Verdicts
from scheduler.sdk.devices import DEVICE_ROOM, DEVICES_OF_CLASS, SERVED_BY_DEVICES, DeviceSupply
from scheduler.sdk.estimator import Estimator
from scheduler.sdk.explanation import (
    AboutData,
    AboutPod,
    AboutRejection,
    Edit,
    Explanation,
    Question,
)
from scheduler.sdk.handle import Handle, WaitingPod
from scheduler.sdk.hold import FROM_STAND_INS, HeldPod, Hold
from scheduler.sdk.inputs import depends_on
from scheduler.sdk.nodes import Groups, Nodes
from scheduler.sdk.pace import paced
from scheduler.sdk.plugin import Args, Plugin
from scheduler.sdk.preemption import (
    Eviction,
    Preemption,
    PreemptionState,
    VictimRules,
    VictimSearch,
)
from scheduler.sdk.status import SKIP, Code, Nomination, PluginError, Rejected, Skip, Wait
from scheduler.sdk.tally import Claims, Tally
from scheduler.sdk.view import Overlay, Summary, View
from scheduler.sdk.wakeups import ITSELF, Change, ClusterEvent, WakeUp
from scheduler.sdk.wrapper import Override, Wrapper, after, before

__all__ = [
    "CPU",
    "DEVICES_OF_CLASS",
    "DEVICE_ROOM",
    "DISRUPTION_BUDGETS",
    "EPHEMERAL_STORAGE",
    "FROM_STAND_INS",
    "ITSELF",
    "LIMIT_RANGES",
    "MAX_AMOUNT",
    "MAX_SCORE",
    "MEMORY",
    "MERGE_PATCH",
    "NODES",
    "PODS",
    "POD_SLOTS",
    "PRECEDENCE",
    "PRIORITY_CLASSES",
    "RESOURCE_CLAIMS",
    "RUNTIME_CLASSES",
    "SERVED_BY_DEVICES",
    "SKIP",
    "AboutData",
    "AboutPod",
    "AboutRejection",
    "Affinity",
    "AllocatedDevice",
    "Amounts",
    "ApiError",
    "Args",
    "Change",
    "Claims",
    "ClusterEvent",
    "Code",
    "Cycle",
    "Decision",
    "DeviceRequest",
    "DeviceSelector",
    "DeviceSupply",
    "Edit",
    "Estimator",
    "Eviction",
    "Explanation",
    "Failure",
    "Frozen",
    "Groups",
    "Handle",
    "HeldPod",
    "Hold",
    "HostPort",
    "Kind",
    "LabelSelector",
    "Mask",
    "Node",
    "NodeAffinityRules",
    "NodeSelector",
    "NodeSelectorTerm",
    "Nodes",
    "Nomination",
    "Object",
    "Overlay",
    "Override",
    "Owner",
    "Plugin",
    "PluginError",
    "Pod",
    "PodAffinityRules",
    "PodAffinityTerm",
    "PodQuery",
    "Preemption",
    "PreemptionState",
    "PreferredNodeTerm",
    "PreferredPodTerm",
    "Quantity",
    "Question",
    "Rejected",
    "Rejections",
    "Requirement",
    "ResourceClaim",
    "Resources",
    "Scores",
    "Skip",
    "Slot",
    "SpreadConstraint",
    "Summary",
    "Taint",
    "Tally",
    "Toleration",
    "Transformed",
    "Verdicts",
    "VictimRules",
    "VictimSearch",
    "View",
    "Volume",
    "Wait",
    "WaitingPod",
    "WakeUp",
    "Wrapper",
    "after",
    "before",
    "check_qualified_name",
    "controller",
    "decoder_for",
    "depends_on",
    "exponential_backoff",
    "format_quantity",
    "format_time",
    "hook",
    "is_extended",
    "paced",
    "parse_duration",
    "parse_resources",
    "percent",
    "scale_to_highest",
    "service",
    "set_pod_defaults",
]
