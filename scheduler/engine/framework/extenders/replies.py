"""Decodes extenders' replies. A malformed reply raises `ValueError`.

`go_json` defines what a reply means, but is slow. Large replies therefore go to fast, strict
decoders first, which refuse any reply that they might read differently from `go_json`.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Raw, Struct, field

from scheduler.engine.framework.extenders import go_json

_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class _Metadata(Struct):
    name: str = ""


class _Node(Struct):
    metadata: _Metadata = field(default_factory=_Metadata)


class _NodeList(Struct):
    items: list[_Node] | None = None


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

    def for_the_record(self) -> object:
        """Returns the reply as plain data, with only the names of whole nodes."""
        items = [_Node(_Metadata(name)) for name in self.passed(by_name=False)]
        nodes = self.nodes and _NodeList(items)
        return msgspec.to_builtins(msgspec.structs.replace(self, nodes=nodes))


class HostScore(Struct, rename="pascal", gc=False):
    host: str = ""
    score: int = 0


class _MetaPod(Struct):
    uid: str = field(default="", name="UID")


class MetaVictims(Struct, rename="pascal"):
    pods: list[_MetaPod] | None = None
    violations: int = field(default=0, name="NumPDBViolations")


class PreemptReply(Struct):
    by_node: dict[str, MetaVictims] | None = field(default=None, name="NodeNameToMetaVictims")


class BindReply(Struct, rename="pascal"):
    error: str = ""


def read_filter(body: bytes) -> FilterReply:
    for decode in _STRICT_FILTERS:
        with suppress(ValueError, RecursionError):
            return decode(body)
    return go_json.decode(body, FilterReply)


def read_prioritize(body: bytes) -> list[HostScore]:
    for decode in _STRICT_SCORES:
        with suppress(ValueError):
            return decode(body)
    return go_json.decode(body, list[HostScore])


def read_preempt(body: bytes) -> PreemptReply:
    return go_json.decode(body, PreemptReply)


def read_bind(body: bytes) -> BindReply:
    return go_json.decode(body, BindReply)


def _strict(read: Mapping[str, Any], unread: str) -> Any:
    """Returns a struct that refuses unknown keys, which Go might match in another letter case.

    The `read` keys are required, so that a repeated object fully replaces the earlier one.
    """
    fields: list[Any] = [*read.items(), *((key, Raw, Raw()) for key in unread.split())]
    return msgspec.defstruct("Strict", fields, forbid_unknown_fields=True, gc=False)


_STRICT_METADATA: Final = _strict(
    {"name": str},
    "uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds "
    "labels annotations ownerReferences finalizers managedFields generateName namespace selfLink",
)
_STRICT_NODE: Final = _strict({"metadata": _STRICT_METADATA}, "spec status apiVersion kind")
_STRICT_NODES: Final = _strict(
    {"items": list[_STRICT_NODE] | None},  # type: ignore[valid-type]
    "metadata apiVersion kind",
)
_ESCAPED_LETTER: Final = re.compile(rb"\\u00[4-7]")


def _strict_filter(*keys: str) -> Callable[[bytes], FilterReply]:
    """`keys` spell the fields of `FilterReply`, in their order."""
    types: list[Any] = [_STRICT_NODES, list[str], dict[str, str], dict[str, str], str]
    fields = [(key, each | None, None) for key, each in zip(keys, types, strict=True)]
    decoder = msgspec.json.Decoder(msgspec.defstruct("Strict", fields, forbid_unknown_fields=True))
    merged_by_go = [f'"{key}"'.encode() for key in keys[2:]]

    def decode(body: bytes) -> FilterReply:
        nodes, names, for_now, for_good, error = msgspec.structs.astuple(decoder.decode(body))
        may_hide_a_key = b"\\" in body and _ESCAPED_LETTER.search(body)
        if may_hide_a_key or any(body.count(key) > 1 for key in merged_by_go):
            raise ValueError("a key may be repeated")
        return FilterReply(nodes, names, for_now, for_good, error or "")

    return decode


class _StrictScore(HostScore, forbid_unknown_fields=True):
    score: _Int64 = 0


class _OldStrictScore(_StrictScore):
    host: str = field(default="", name="host")
    score: _Int64 = field(default=0, name="score")


# Each tuple has a decoder for today's field names, and one for those of older extenders.
_STRICT_FILTERS: Final = (
    _strict_filter("Nodes", "NodeNames", "FailedNodes", "FailedAndUnresolvableNodes", "Error"),
    _strict_filter("nodes", "nodenames", "failedNodes", "failedAndUnresolvableNodes", "error"),
)
_STRICT_SCORES: Final[tuple[Callable[[bytes], list[Any]], ...]] = (
    msgspec.json.Decoder(list[_StrictScore]).decode,
    msgspec.json.Decoder(list[_OldStrictScore]).decode,
)
