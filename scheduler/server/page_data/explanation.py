"""Cuts an answer of `berth explain` down to what the page shows."""

from typing import Final

from scheduler.server.page_data import Json

MOST_NAMES: Final = 3


def in_short(answer: Json) -> Json:
    """Shortens the node lists, and drops the suggestions' patches, which quote the pod's spec."""
    suggestions = [{"changes": e["changes"], "node": e["node"]} for e in answer["suggestions"]]
    return answer | {
        "suggestions": suggestions,
        "rejections": list(map(_with_few_nodes, answer["rejections"])),
        "held": list(map(_with_few_nodes, answer["held"])),
    }


def _with_few_nodes(group: Json) -> Json:
    return group | {"count": len(group["nodes"]), "nodes": group["nodes"][:MOST_NAMES]}
