"""What every Kubernetes object shares, and how a kind of them is found and read."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

import msgspec

from scheduler.model.frozen import Frozen

Json = bytes | msgspec.Raw


class Object(Frozen, frozen=True, kw_only=True):
    """The identity of a Kubernetes object. The namespace is empty for cluster-scoped kinds."""

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


T = TypeVar("T", bound=Object)
T_co = TypeVar("T_co", bound=Object, covariant=True)


@dataclass(frozen=True, eq=False)
class Kind(Generic[T_co]):
    """A kind of object that can be listed and watched."""

    api_version: str
    name: str
    """As in a manifest's `kind`, such as `ConfigMap`."""
    plural: str
    """As in its URL, such as `configmaps`."""
    decode: Callable[[Json], T_co]
    """Decodes one object. The result must not keep the JSON, which holds a whole list in memory."""
    _: KW_ONLY
    field_selector: str = ""
    """Limits the watch to some objects, as in `metadata.name=prices`."""
    index: Callable[[T_co], Iterable[Hashable]] | None = None
    """The keys under which `View.find` finds an object."""
    optional: bool = False
    """For a custom resource: while it is not installed, there are simply no objects."""
    dispensable: bool = False
    """Whether Berth starts without the right to list it. See `Handle.why_forbidden`."""

    def path(self, namespace: str = "", name: str = "") -> str:
        """The URL path of all objects of this kind, of those in a namespace, or of one."""
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def decoder_for(struct: type[T]) -> Callable[[Json], T]:
    """A `Kind.decode` for a struct that has the fields of `metadata` beside `spec` and `status`."""
    decoder = msgspec.json.Decoder(struct)

    def decode(data: Json) -> T:
        fields = _FIELDS.decode(data)
        metadata = _FIELDS.decode(fields.pop("metadata"))
        metadata.pop("managedFields", None)
        return decoder.decode(msgspec.json.encode(fields | metadata))

    return decode
