"""Runs the object transformers, which rewrite pods and nodes before they are cached or queued."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from scheduler.engine.framework.cycle_transformers import changes_between
from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.model.base import PodOrNode
from scheduler.sdk import Node, Pod, Resources
from scheduler.sdk.decision import Transformation

T = TypeVar("T", Pod, Node)


class _Original(NamedTuple):
    amounts: Resources
    """A pod's requests or a node's allocatable amounts, as the kubelet knows them."""
    transformations: tuple[Transformation, ...]


class ObjectTransformers:
    """Runs the object transformers, and keeps the original amounts of the objects they change."""

    def __init__(self) -> None:
        self.pod_hooks: Sequence[Hook] = ()
        self.node_hooks: Sequence[Hook] = ()
        self._pods: dict[str, _Original] = {}  # by UID
        self._nodes: dict[str, _Original] = {}  # by name

    @property
    def changed_any(self) -> bool:
        return bool(self._pods or self._nodes)

    def transform_pod(self, pod: Pod) -> Pod:
        """Returns the transformed pod. A failure becomes a pending pod's `problem`."""
        result, transformations, problem = _apply(self.pod_hooks, pod)
        _remember(self._pods, pod.uid, _Original(pod.requests, transformations))
        if problem and not pod.node_name:
            return result.replace(problem=pod.problem or problem)
        return result

    def transform_node(self, node: Node) -> Node:
        """Returns the transformed node. After a failure the node takes no pods."""
        result, transformations, problem = _apply(self.node_hooks, node)
        _remember(self._nodes, node.name, _Original(node.allocatable, transformations))
        if problem:
            return result.replace(
                problem=node.problem or problem, unschedulable=True, allocatable={}
            )
        return result

    def forget_pod(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def forget_node(self, name: str) -> None:
        self._nodes.pop(name, None)

    def real_amounts(self, obj: Pod | Node) -> Resources:
        if original := self._original(obj):
            return original.amounts
        return obj.requests if isinstance(obj, Pod) else obj.allocatable

    def transformations(self, obj: PodOrNode) -> tuple[Transformation, ...]:
        original = self._original(obj)
        return original.transformations if original else ()

    def _original(self, obj: PodOrNode) -> _Original | None:
        return self._pods.get(obj.uid) if isinstance(obj, Pod) else self._nodes.get(obj.name)


def _apply(hooks: Sequence[Hook], obj: T) -> tuple[T, tuple[Transformation, ...], str]:
    """Returns the object, its changes and the first error. A failing transformer is skipped."""
    transformations, problem = [], ""
    for hook in hooks:
        try:
            result = hook(obj) or obj
            if changes := changes_between(hook, obj, result):
                transformations.append(Transformation(hook.plugin, hook.point, changes))
            obj = result
        except HookError as error:
            hook.log_once(error, obj)
            problem = problem or str(error)
    return obj, tuple(transformations), problem


def _remember(originals: dict[str, _Original], key: str, original: _Original) -> None:
    if original.transformations:
        originals[key] = original
    else:
        originals.pop(key, None)
