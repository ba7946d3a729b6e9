"""Parses Koordinator's annotations on nodes and pods. A malformed one falls back to the args."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Annotated, Final, NamedTuple

import msgspec

from scheduler.plugins.load_aware.args import LoadAwareArgs, Window
from scheduler.sdk import Frozen, Node, Pod, Quantity, Resources, parse_duration, parse_resources

THRESHOLDS: Final = "scheduling.koordinator.sh/usage-thresholds"
RAW_ALLOCATABLE: Final = "node.koordinator.sh/raw-allocatable"
FACTORS: Final = "scheduling.koordinator.sh/load-estimated-scaling-factors"
AFTER_SCHEDULED: Final = "scheduling.koordinator.sh/load-estimated-seconds-after-pod-scheduled"
AFTER_INITIALIZED: Final = "scheduling.koordinator.sh/load-estimated-seconds-after-initialized"

_UNREADABLE: Final = (ValueError, msgspec.MsgspecError, RecursionError)
_SECONDS: Final = re.compile(r"\+?[0-9]{1,18}")
_Percentages = dict[str, Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]]
_Check = Callable[[str], object]


class _IneffectiveError(Exception):
    """The annotation can be read, but part of it cannot be honoured."""


class Thresholds(NamedTuple):
    """The highest allowed use of each resource, in percent. 0 means no threshold."""

    whole: Mapping[str, int]
    prod: Mapping[str, int]
    aggregated: Mapping[str, int]
    window: Window | None
    """The statistic that `aggregated` is compared with. None if those thresholds do not apply."""


class _Aggregated(Frozen, frozen=True):
    usage_thresholds: _Percentages | None = None
    usage_aggregation_type: str = ""
    usage_aggregated_duration: str | None = None


class _Custom(Frozen, frozen=True):
    usage_thresholds: _Percentages | None = None
    prod_usage_thresholds: _Percentages | None = None
    aggregated_usage: _Aggregated | None = None


def overridden(thresholds: Thresholds, text: str) -> Thresholds:
    """Returns `thresholds`, overridden by the parts that the annotation `text` sets."""
    try:
        own = _read_thresholds(text)
    except _UNREADABLE:
        return thresholds
    if own.window:
        thresholds = thresholds._replace(aggregated=own.aggregated, window=own.window)
    return thresholds._replace(
        whole=own.whole or thresholds.whole, prod=own.prod or thresholds.prod
    )


@lru_cache(maxsize=1024)
def parse_allocatable(text: str) -> Resources:
    try:
        return _read_allocatable(text)
    except _UNREADABLE:
        return {}


def parse_factors(text: str) -> Mapping[str, int]:
    try:
        return _read_factors(text)
    except _UNREADABLE:
        return {}


def parse_seconds(text: str | None, otherwise: int) -> int:
    return int(text) if text and _SECONDS.fullmatch(text) else otherwise


def problems_of_node(node: Node, args: LoadAwareArgs) -> list[str]:
    """Returns a message for each annotation that is ignored, wholly or in part."""
    checks: dict[str, _Check] = {
        THRESHOLDS: partial(_check_thresholds, args),
        RAW_ALLOCATABLE: _read_allocatable,
    }
    return list(_problems(node.annotations, checks))


def problems_of_pod(pod: Pod) -> list[str]:
    checks: dict[str, _Check] = {FACTORS: _read_factors, AFTER_SCHEDULED: _check_seconds}
    return list(_problems(pod.annotations, {**checks, AFTER_INITIALIZED: _check_seconds}))


def _problems(annotations: Mapping[str, str], checks: Mapping[str, _Check]) -> Iterator[str]:
    for key, check in checks.items():
        try:
            if text := annotations.get(key):
                check(text)
        except _IneffectiveError as error:
            yield f"part of the annotation {key} has no effect: {error!s:.200}"
        except _UNREADABLE as error:
            yield f"the annotation {key} is ignored until it is corrected: {error!s:.200}"


def _read_thresholds(text: str) -> Thresholds:
    custom = msgspec.json.decode(text, type=_Custom)
    aggregated = custom.aggregated_usage or _Aggregated()
    seconds = parse_duration(aggregated.usage_aggregated_duration or "0")
    applies = aggregated.usage_thresholds and aggregated.usage_aggregation_type
    return Thresholds(
        custom.usage_thresholds or {},
        custom.prod_usage_thresholds or {},
        aggregated.usage_thresholds or {},
        Window(aggregated.usage_aggregation_type, seconds) if applies else None,
    )


def _read_allocatable(text: str) -> Resources:
    return parse_resources(msgspec.json.decode(text, type=dict[str, Quantity]))


def _read_factors(text: str) -> Mapping[str, int]:
    """Rejects negative factors, with which a pod could cancel its neighbours' load."""
    return msgspec.json.decode(text, type=_Percentages)


def _check_thresholds(args: LoadAwareArgs, text: str) -> None:
    own = _read_thresholds(text)
    if unknown := msgspec.json.decode(text).keys() - set(_Custom.__struct_encode_fields__):
        known = ", ".join(_Custom.__struct_encode_fields__)
        raise _IneffectiveError(f"{min(unknown)!r:.60} is none of {known}")
    if untracked := {*own.whole, *own.prod, *own.aggregated}.difference(args.resources):
        raise _IneffectiveError(f"add {min(untracked)!r:.60} to the arg supportedResources")
    if own.aggregated and not own.window:
        raise _IneffectiveError("aggregatedUsage needs a usageAggregationType")
    if (window := own.window) and args.source != "NodeMetric":
        alike = (each for each in args.windows if each.aggregation == window.aggregation)
        if not any(window.seconds in (0, each.seconds) for each in alike):
            raise _IneffectiveError(
                f"{args.source} is asked only for the statistics that the arg `aggregated` names"
            )


def _check_seconds(text: str) -> None:
    if not _SECONDS.fullmatch(text):
        raise ValueError(f"{text!r:.60} is not a whole number of seconds")
