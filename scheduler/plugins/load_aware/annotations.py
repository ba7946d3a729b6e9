"""Koordinator's annotations on nodes and pods. One that cannot be read is ignored."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Final, NamedTuple

import msgspec

from scheduler.plugins.load_aware.args import Window
from scheduler.sdk import Frozen, Quantity, Resources, parse_duration, parse_resources

THRESHOLDS: Final = "scheduling.koordinator.sh/usage-thresholds"
RAW_ALLOCATABLE: Final = "node.koordinator.sh/raw-allocatable"
FACTORS: Final = "scheduling.koordinator.sh/load-estimated-scaling-factors"
AFTER_SCHEDULED: Final = "scheduling.koordinator.sh/load-estimated-seconds-after-pod-scheduled"
AFTER_INITIALIZED: Final = "scheduling.koordinator.sh/load-estimated-seconds-after-initialized"

_UNREADABLE: Final = (ValueError, msgspec.ValidationError, RecursionError)
_SECONDS: Final = re.compile(r"\+?[0-9]{1,18}")
_Percentages = dict[str, Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]]


class Thresholds(NamedTuple):
    """Percentages by resource; 0 is off."""

    whole: Mapping[str, int]
    prod: Mapping[str, int]
    aggregated: Mapping[str, int]
    window: Window | None
    """That of `aggregated`, if they apply."""


class _Aggregated(Frozen, frozen=True):
    usage_thresholds: _Percentages | None = None
    usage_aggregation_type: str = ""
    usage_aggregated_duration: str | None = None


class _Custom(Frozen, frozen=True):
    usage_thresholds: _Percentages | None = None
    prod_usage_thresholds: _Percentages | None = None
    aggregated_usage: _Aggregated | None = None


def overridden(thresholds: Thresholds, text: str) -> Thresholds:
    """Each part that the annotation has replaces that of the args."""
    try:
        custom = msgspec.json.decode(text, type=_Custom)
        aggregated = custom.aggregated_usage or _Aggregated()
        seconds = parse_duration(aggregated.usage_aggregated_duration or "0")
    except _UNREADABLE:
        return thresholds
    if aggregated.usage_thresholds and aggregated.usage_aggregation_type:
        window = Window(aggregated.usage_aggregation_type, seconds)
        thresholds = thresholds._replace(aggregated=aggregated.usage_thresholds, window=window)
    return thresholds._replace(
        whole=custom.usage_thresholds or thresholds.whole,
        prod=custom.prod_usage_thresholds or thresholds.prod,
    )


@lru_cache(maxsize=1024)
def parse_allocatable(text: str) -> Resources:
    try:
        return parse_resources(msgspec.json.decode(text, type=dict[str, Quantity]))
    except _UNREADABLE:
        return {}


def parse_factors(text: str) -> Mapping[str, int]:
    """Negative factors are unreadable too: with one, a pod could cancel its neighbours' load."""
    try:
        return msgspec.json.decode(text, type=_Percentages)
    except _UNREADABLE:
        return {}


def parse_seconds(text: str | None, otherwise: int) -> int:
    return int(text) if text and _SECONDS.fullmatch(text) else otherwise
