"""Defines the input and output of a reader, the function that imitates a workload's controller."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, NamedTuple, TypeVar

import msgspec

from scheduler.model.frozen import Frozen
from scheduler.model.node import Node
from scheduler.model.pod import Condition
from scheduler.offline.admission.objects import Metadata, fault, owned_by, uid_for
from scheduler.offline.store import Manifest

T = TypeVar("T")

MOST_PODS: Final = 500_000
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class Template(Frozen, frozen=True):
    spec: dict[str, Any]
    metadata: Metadata = msgspec.field(default_factory=Metadata)

    def having(self, **spec: Any) -> "Template":
        return Template(self.spec | spec, self.metadata)

    def adding(self, **lists: Sequence[Any]) -> "Template":
        """Appends to lists in the spec. Admission later rejects a value that is not a list."""
        own = {name: self.spec.get(name, []) for name in lists}
        return self.having(**{k: [*v, *lists[k]] for k, v in own.items() if isinstance(v, list)})

    @property
    def revision(self) -> str:
        return f"{zlib.crc32(msgspec.json.encode(self, order='sorted')):08x}"


class Status(Frozen, frozen=True):
    conditions: tuple[Condition, ...] = ()

    def has_any(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.conditions)


@dataclass(frozen=True)
class Source:
    manifest: Manifest
    """The workload, normalized and with a UID."""
    running: Sequence[Manifest]
    """The workload's existing pods that are kept."""
    nodes: Callable[[], Sequence[Node]]

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def annotations(self) -> Mapping[str, str]:
        return dict(self.manifest["metadata"].get("annotations", {}))

    def read(self, struct: type[T]) -> T:
        return msgspec.convert(self.manifest, struct)

    def child(self, api_version: str, kind: str, name: str, spec: Any, **metadata: Any) -> Manifest:
        """Returns an object that the workload's controller would create."""
        namespace, owners = self.manifest["metadata"]["namespace"], owned_by(self.manifest)
        metadata |= {"name": name, "namespace": namespace, "ownerReferences": owners}
        made = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
        metadata["uid"] = uid_for(made)
        return made


@dataclass(frozen=True)
class PodSet:
    """The pods of one template. Each is named `NAME-SUFFIX`."""

    name: str
    suffixes: Sequence[int] | Sequence[str]
    template: Template
    path: str
    """The template's path in the workload, for error messages."""
    owner: Manifest
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """The labels and annotations that the controller adds to the template's."""
    selector: Mapping[str, str] | None = field(default_factory=dict)
    """The labels that tell these pods from the workload's other pods. None if their names do."""
    finish: Callable[[Manifest, str], Iterable[Manifest]] = lambda pod, suffix: ()
    """Customizes one pod, and returns its claims. It must copy the shared spec to change it."""


class Remark(NamedTuple):
    text: str
    """The rest of a sentence that begins with the workload's name."""
    is_omission: bool = False


Part = PodSet | Manifest | Remark
Reader = Callable[[Source], Iterable[Part]]

SUSPENDED: Final = Remark("is suspended, and was simulated as if it were resumed")
ALL_AT_ONCE: Final = Remark("starts its parts one after another; all were placed at once")


def not_simulated(field_name: str) -> Remark:
    return Remark(f"has {field_name}, which was not simulated", is_omission=True)


def check_size(pods: int, path: str) -> None:
    if pods > MOST_PODS:
        raise fault(path, f"the workloads make more than {MOST_PODS:,} pods, the limit")
