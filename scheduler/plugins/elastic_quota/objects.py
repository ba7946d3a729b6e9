"""Reads both kinds of ElasticQuota into one form. An invalid quota is kept, with its problem."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Final

import msgspec

from scheduler.sdk import (
    Frozen,
    Kind,
    Object,
    Quantity,
    Resources,
    decoder_for,
    format_quantity,
    parse_resources,
)

PREFIX: Final = "quota.scheduling.koordinator.sh/"
PARENT: Final = f"{PREFIX}parent"
IS_PARENT: Final = f"{PREFIX}is-parent"
NAMESPACES: Final = f"{PREFIX}namespaces"
_LENDS: Final = f"{PREFIX}allow-lent-resource"
_WEIGHTS: Final = f"{PREFIX}shared-weight"
_TREE: Final = f"{PREFIX}tree-id"
_NOTHING: Final = parse_resources({})


class Terms(Frozen, frozen=True):
    """The fields of a quota that affect scheduling."""

    min: Resources = _NOTHING
    max: Resources = _NOTHING
    weights: Resources = _NOTHING
    parent: str = ""
    is_parent: bool = False
    lends: bool = True
    namespaces: tuple[str, ...] = ()
    """The namespaces in the annotation, which may omit the quota's own namespace."""
    problem: str = ""
    """Why the quota cannot be used."""
    ignored: tuple[str, ...] = ()
    """A message for each setting that has no effect."""


class QuotaObject(Object, frozen=True, kw_only=True):
    is_koordinator: bool
    created: str
    terms: Terms
    used: Resources
    """The stored `status.used`."""

    @property
    def kind(self) -> "Kind[QuotaObject]":
        return KOORDINATOR_QUOTAS if self.is_koordinator else PLUGINS_QUOTAS


class _Stored(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    creation_timestamp: str | None = None
    spec: Any = None
    status: Any = None


_decode_stored: Final = decoder_for(_Stored)


def _decode(data: bytes | msgspec.Raw, *, is_koordinator: bool) -> QuotaObject:
    stored = _decode_stored(data)
    status = stored.status if isinstance(stored.status, dict) else {}
    return QuotaObject(
        name=stored.name,
        namespace=stored.namespace,
        uid=stored.uid,
        resource_version=stored.resource_version,
        is_koordinator=is_koordinator,
        created=stored.creation_timestamp or "",
        terms=_terms(stored),
        used=_amounts(status.get("used"), "status.used", []),
    )


def _terms(stored: _Stored) -> Terms:
    problems: list[str] = []
    ignored: list[str] = []
    spec = stored.spec if isinstance(stored.spec, dict) else {}
    least, most = (_amounts(spec.get(key), f"spec.{key}", problems) for key in ("min", "max"))
    for name in sorted(least.keys() & most.keys()):
        if least[name] > most[name]:
            low, high = (format_quantity(name, each[name]) for each in (least, most))
            problems.append(f"its min of {low} {name} is above its max of {high}")
    namespaces = _json(stored, NAMESPACES, tuple[str, ...], '["a", "b"]', problems) or ()
    given = _json(stored, _WEIGHTS, dict[str, Quantity], '{"cpu": 2}', ignored)
    weights = _amounts(given, f"the annotation {_WEIGHTS}", ignored)
    ignored = [f"{each}; its max is used as its weight" for each in ignored]
    if stored.labels.get(_TREE):
        ignored.append(f"the label {_TREE} is ignored: all quotas share all nodes")
    return Terms(
        min=least,
        max=most,
        weights=weights if any(weights.values()) else {},
        parent=stored.labels.get(PARENT, ""),
        is_parent=stored.labels.get(IS_PARENT) == "true",
        lends=stored.labels.get(_LENDS) != "false",
        namespaces=tuple(dict.fromkeys(namespaces)),
        problem="; ".join(problems),
        ignored=tuple(ignored),
    )


def _amounts(written: object, field: str, problems: list[str]) -> Resources:
    try:
        amounts = parse_resources(msgspec.convert(written or {}, dict[str, Quantity]))
    except (msgspec.ValidationError, ValueError) as error:
        problems.append(f"{field} is not a list of resources: {error}")
        return {}
    if negative := [name for name, amount in amounts.items() if amount < 0]:
        problems.append(f"{field} has a negative amount of {negative[0]:.80}")
        return {}
    return amounts


def _json(stored: _Stored, key: str, shape: Any, example: str, problems: list[str]) -> Any:
    try:
        return msgspec.json.decode(stored.annotations.get(key) or "null", type=shape | None)
    except (msgspec.DecodeError, RecursionError):
        problems.append(f"the annotation {key} must be JSON such as {example}")
        return None


def _kind(group: str, *, is_koordinator: bool) -> Kind[QuotaObject]:
    decode = partial(_decode, is_koordinator=is_koordinator)
    return Kind(f"{group}/v1alpha1", "ElasticQuota", "elasticquotas", decode, optional=True)


PLUGINS_QUOTAS: Final = _kind("scheduling.x-k8s.io", is_koordinator=False)
KOORDINATOR_QUOTAS: Final = _kind("scheduling.sigs.k8s.io", is_koordinator=True)
QUOTA_KINDS: Final = PLUGINS_QUOTAS, KOORDINATOR_QUOTAS
