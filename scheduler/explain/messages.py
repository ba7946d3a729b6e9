"""Words failure messages as kube-scheduler does, since people and autoscalers search for them."""

from collections.abc import Collection, Mapping
from typing import Final

NO_NODES: Final = "no nodes available to schedule pods"


def no_node_fits(node_count: int, reasons: Mapping[str, int] | str) -> str:
    """`reasons` is how many nodes gave each reason, or the one reason that ruled out all nodes."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items()))
    return f"0/{node_count} nodes are available:" + (f" {reasons}." if reasons else "")


def left_out_by(plugins: Collection[str]) -> str:
    """Returns the reason for a node that is not among those named by PreFilter plugins."""
    return f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(plugins))}]"


def nothing_in_common(plugins: Collection[str]) -> str:
    """Returns the reason when the nodes named by PreFilter plugins do not intersect."""
    if len(plugins) == 1:
        return f"node(s) didn't satisfy plugin {next(iter(plugins))}"
    return f"{left_out_by(plugins)} simultaneously"


def may_not_list(plural: str, api_version: str) -> str:
    return f"Berth may not list {plural} in {api_version}; grant its role list and watch on them"


def permit_timed_out(plugin: str, seconds: float) -> str:
    return f"rejected due to timeout after waiting {go_duration(seconds)} at plugin {plugin}"


def go_duration(seconds: float) -> str:
    """Formats a duration as Go does, to the millisecond: `250ms`, `1.5s`, `10m0s`."""
    millis = round(seconds * 1000)
    if 0 < millis < 1000:
        return f"{millis}ms"
    minutes, millis = divmod(millis, 60_000)
    hours, minutes = divmod(minutes, 60)
    prefix = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{prefix}{millis / 1000:g}s"
