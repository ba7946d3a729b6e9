"""Defines `Object`, the base of all Kubernetes objects, and `Kind`, which describes a watch."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

import msgspec

from scheduler.model.frozen import Frozen

Json = bytes | msgspec.Raw


class Object(Frozen, frozen=True, kw_only=True):
    """The identity of a Kubernetes object.

    The namespace is empty for cluster-scoped kinds.
    """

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
    """A kind of object to list and watch."""

    api_version: str
    name: str
    """As in a manifest, such as `ConfigMap`."""
    plural: str
    """As in the URL, such as `configmaps`."""
    decode: Callable[[Json], T_co]
    """Decodes one object: see `decoder_for`.

    The result must not keep the JSON, which would hold a whole list in memory.
    """
    _: KW_ONLY
    field_selector: str = ""
    """Limits the watch, as in `metadata.name=prices`."""
    index: Callable[[T_co], Iterable[Hashable]] | None = None
    """Returns an object's index values, for `View.find`."""
    optional: bool = False
    """Whether Berth runs while the kind is not installed.

    The kind has no objects until it is installed.
    """
    dispensable: bool = False
    """Whether Berth runs without the right to list the kind.

    See `Handle.why_forbidden`.
    """

    def path(self, namespace: str = "", name: str = "") -> str:
        """The URL path of a collection or an object."""
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def decoder_for(struct: type[T]) -> Callable[[Json], T]:
    """Returns a decoder for a subclass of `Object`.

    The struct has the fields of `metadata` at its top level, beside `spec` and `status`.
    """
    decoder = msgspec.json.Decoder(struct)

    def decode(data: Json) -> T:
        fields = _FIELDS.decode(data)
        metadata = _FIELDS.decode(fields.pop("metadata"))
        metadata.pop("managedFields", None)
        return decoder.decode(msgspec.json.encode(fields | metadata))

    return decode
