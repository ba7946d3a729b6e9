"""The bodies of extenders' requests and replies. A malformed reply raises `ValueError`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Annotated, Any, Final, TypeVar, cast

import msgspec
from msgspec import Meta, Raw, Struct, field, inspect

from scheduler.sdk import Node, Pod

T = TypeVar("T")

Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


def nodes_request(pod: Pod, nodes: Sequence[Node], *, by_name: bool) -> bytes:
    """Returns the body of a `filter` or `prioritize` request."""
    names = [node.name for node in nodes] if by_name else None
    whole = None if by_name else {"metadata": {}, "items": [_whole(node) for node in nodes]}
    return msgspec.json.encode({"Pod": _whole(pod), "Nodes": whole, "NodeNames": names})


def preempt_request(pod: Pod, victims: Mapping[str, object], *, by_uid: bool) -> bytes:
    return msgspec.json.encode(
        {
            "Pod": _whole(pod),
            "NodeNameToVictims": None if by_uid else victims,
            "NodeNameToMetaVictims": victims if by_uid else None,
        }
    )


def bind_request(pod: Pod, node_name: str) -> bytes:
    return msgspec.json.encode(
        {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
    )


def _whole(obj: Pod | Node) -> object:
    """Returns the object's manifest, or only metadata for a stand-in that has none."""
    metadata = {"name": obj.name, "namespace": obj.namespace, "uid": obj.uid, "labels": obj.labels}
    return Raw(obj.json) if obj.json else {"metadata": metadata}


class _Name(Struct):
    name: str = ""


class _Named(Struct):
    metadata: _Name = field(default_factory=_Name)


class _NodeList(Struct):
    items: list[_Named] | None = None


class FilterReply(Struct, rename="pascal"):
    nodes: _NodeList | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] | None = None
    failed_and_unresolvable_nodes: dict[str, str] | None = None
    error: str = ""

    def passed(self, *, by_name: bool) -> list[str]:
        if by_name and self.node_names is not None:
            return self.node_names
        return [each.metadata.name for each in (self.nodes and self.nodes.items) or ()]


class HostScore(Struct, rename="pascal", gc=False):
    host: str = ""
    score: Int64 = 0


class _ExactHostScore(HostScore, forbid_unknown_fields=True):
    pass


class _ExactFilterReply(FilterReply, forbid_unknown_fields=True):
    nodes: None = None


_EXACT: Final[Mapping[object, msgspec.json.Decoder[Any]]] = {
    list[HostScore]: msgspec.json.Decoder(list[_ExactHostScore]),
    FilterReply: msgspec.json.Decoder(_ExactFilterReply),
}
"""Fast decoders for large replies, which succeed if every field name has Go's exact case."""


class _MetaPod(Struct):
    uid: str = field(default="", name="UID")


class MetaVictims(Struct, rename="pascal"):
    pods: list[_MetaPod] | None = None
    violations: Int64 = field(default=0, name="NumPDBViolations")


class PreemptReply(Struct):
    by_node: dict[str, MetaVictims] | None = field(default=None, name="NodeNameToMetaVictims")


class BindReply(Struct, rename="pascal"):
    error: str = ""


def read(body: bytes, shape: type[T]) -> T:
    if exact := _EXACT.get(shape):
        with suppress(ValueError):
            return cast(T, exact.decode(body))
    try:
        tree = msgspec.json.decode(body)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if tree is None:  # which Go reads as the zero value
        return shape()
    return msgspec.convert(_respelling(shape)(tree), shape)


_respelling: Callable[[Any], Callable[[Any], Any]] = cache(
    lambda t: _respeller(inspect.type_info(t))
)


def _respeller(shape: inspect.Type) -> Callable[[Any], Any]:
    """Returns a function that corrects the case of field names, which Go's decoder ignores."""
    match shape:
        case inspect.UnionType(types=(present, _)):
            return _respeller(present)
        case inspect.ListType(item_type=inspect.StructType() as item):
            inner = _respeller(item)
            return lambda tree: list(map(inner, tree)) if type(tree) is list else tree
        case inspect.DictType(value_type=inspect.StructType() as value):
            inner = _respeller(value)
            return lambda tree: (
                {k: inner(v) for k, v in tree.items()} if type(tree) is dict else tree
            )
        case inspect.StructType(fields=fields):
            known = {f.encode_name.lower(): (f.encode_name, _respeller(f.type)) for f in fields}
            return partial(_respelt_fields, known)
    return lambda tree: tree


def _respelt_fields(known: Mapping[str, tuple[str, Callable[[Any], Any]]], tree: Any) -> Any:
    if type(tree) is not dict:
        return tree
    found = ((known.get(key.lower()), value) for key, value in tree.items() if value is not None)
    return {field[0]: field[1](value) for field, value in found if field}
