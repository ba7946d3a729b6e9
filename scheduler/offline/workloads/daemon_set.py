"""Creates the pods of DaemonSets."""

from collections.abc import Iterator
from typing import Final

import msgspec
from msgspec import field

from scheduler.model.affinity import Affinity
from scheduler.model.frozen import Frozen
from scheduler.model.node import Node
from scheduler.model.taints import Toleration
from scheduler.offline.store import Manifest, merged
from scheduler.offline.workloads.reader import Part, PodSet, Source, Template

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED: Final = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class _Rules(Frozen, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    host_network: bool = False

    def admit(self, node: Node) -> bool:
        required = self.affinity.node_affinity.required
        return (
            self.node_name in ("", node.name)
            and all(node.labels.get(key) == value for key, value in self.node_selector.items())
            and (not required or required.matches(node.name, node.labels))
            and all(each.is_tolerated(self.tolerations) for each in node.taints if each.is_hard)
        )


class _Spec(Frozen, frozen=True):
    template: Template


class _Fields(Frozen, frozen=True):
    spec: _Spec


def read(source: Source) -> Iterator[Part]:
    template = _tolerant(source.read(_Fields).spec.template)
    try:
        rules = msgspec.convert(template.spec, _Rules)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`$.spec.template.spec.")) from None
    eligible = [node.name for node in source.nodes() if rules.admit(node)]
    served = set(map(node_of, source.running))
    # Only the first few names get a new pod, so the nodes that lack a pod come first.
    names = [*(name for name in eligible if name not in served), *sorted(served)]
    labels = {"controller-revision-hash": template.revision, "pod-template-generation": "1"}
    yield PodSet(source.name, names, template, "spec.template", source.manifest, labels, finish=pin)


def pin(pod: Manifest, node_name: str) -> tuple[()]:
    """Gives the pod the affinity by which a DaemonSet names its node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [term]}}}
    pod["spec"] = merged(pod["spec"], {"affinity": affinity})
    return ()


def node_of(pod: Manifest) -> str:
    """Returns the node that a DaemonSet's pod runs on or is meant for."""
    match pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED):
        case {"nodeSelectorTerms": [{"matchFields": [{"operator": "In", "values": [str(name)]}]}]}:
            return name
    return str(pod["spec"].get("nodeName", ""))


def _tolerant(template: Template) -> Template:
    network = {"network-unavailable": "NoSchedule"} if template.spec.get("hostNetwork") else {}
    return template.adding(
        tolerations=[
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
            for key, effect in (_TOLERATED | network).items()
        ]
    )
