"""Keeps a pod off nodes whose kubelet has not declared a feature that the pod uses."""

from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from scheduler.sdk import (
    NODES,
    SKIP,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Frozen,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Skip,
    WakeUp,
)

_LACKING: Final = Rejected("node(s) didn't match Pod's required features", Code.UNRESOLVABLE)
_HOST_NETWORK_IN_USER_NAMESPACE: Final = "UserNamespacesHostNetworkSupport"
_NONE: Final = frozenset[str]()


class _RestartRule(Frozen, frozen=True):
    action: str = ""


class _Mount(Frozen, frozen=True):
    bind_mount_options: tuple[str, ...] | None = None


class _Container(Frozen, frozen=True):
    restart_policy_rules: tuple[_RestartRule, ...] | None = None
    volume_mounts: tuple[_Mount, ...] | None = None


class _Spec(Frozen, frozen=True):
    host_network: bool | None = None
    host_users: bool | None = None
    init_containers: tuple[_Container, ...] = ()
    containers: tuple[_Container, ...] = ()


class _Pod(Frozen, frozen=True):
    spec: _Spec = _Spec()


_decode: Final = msgspec.json.Decoder(_Pod).decode


class NodeDeclaredFeatures(Plugin):
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return _required_by(cycle.pod)

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if _required_by(cycle.pod) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        required = _required_by(cycle.pod)
        # Kubernetes 1.35 admits pods that use this feature, but its nodes never declare it.
        if not cycle.view.nodes.group_by(_declared).present.any():
            required -= {_HOST_NETWORK_IN_USER_NAMESPACE}
        lacking = nodes.group_by(_declared).map(
            lambda declared: len(required - (declared or _NONE))
        )
        return {_LACKING: lacking > 0}

    def wake_ups(self) -> Iterable[WakeUp]:
        return [WakeUp(NODES, Change.ADDED | Change.OTHER, _declares_enough, alike=_required_by)]


def _required_by(pod: Pod) -> frozenset[str]:
    """Returns the features that a pending pod needs. A bound pod has no manifest to read."""
    json = pod.json
    if b"RestartAllContainers" in json or b"bindMountOptions" in json or b"hostUsers" in json:
        return frozenset(_features_of(_decode(json).spec))
    return _NONE


def _features_of(spec: _Spec) -> Iterator[str]:
    if spec.host_network and spec.host_users is False:
        yield _HOST_NETWORK_IN_USER_NAMESPACE
    for container in spec.init_containers + spec.containers:
        if _RestartRule("RestartAllContainers") in (container.restart_policy_rules or ()):
            yield "RestartAllContainersOnContainerExits"
        if any(mount.bind_mount_options for mount in container.volume_mounts or ()):
            yield "VolumeBindMountOptions"


def _declared(node: Node) -> frozenset[str] | None:
    return node.declared_features or None


def _declares_enough(pod: Pod, event: ClusterEvent[Node]) -> bool:
    return _required_by(pod) <= event.latest.declared_features
