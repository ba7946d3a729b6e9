"""Validates a cycle's annotations after each hook, so that an error can name the plugin.

The API server copies a Binding's annotations without validating them. If they are invalid, it then
refuses every update of the pod, including the kubelet's.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Final, NamedTuple

from scheduler.explain.keys import size_of
from scheduler.model.base import MOST_ANNOTATION_BYTES
from scheduler.model.frozen import EMPTY
from scheduler.model.names import is_qualified_name
from scheduler.sdk import Cycle, Slot


class _Checked(NamedTuple):
    annotations: Mapping[str, str]
    authors: Mapping[str, str]
    """The name of the plugin that set each key."""


class Problems(NamedTuple):
    removed: list[str]
    """The reason for each invalid annotation that was removed from the cycle."""
    overflow: str
    """Why the valid annotations do not fit, or "". Dropping one would lose a plugin's state."""


_CHECKED: Final = Slot[_Checked]("the annotations that were checked")
_NONE: Final = _Checked(EMPTY, EMPTY)


def check_added(cycle: Cycle, plugin: str) -> Problems | None:
    """Checks the annotations that the plugin's hook has just set. None if nothing changed."""
    checked, annotations = cycle.get(_CHECKED) or _NONE, cycle.annotations
    if annotations == checked.annotations:
        return None
    authors, removed = {**checked.authors}, []
    for key, value in list(annotations.items()):
        if key in checked.annotations and checked.annotations[key] == value:
            continue
        if not (problem := why_invalid(key, value)):
            authors[key] = plugin
            continue
        removed.append(problem)
        del annotations[key]
        if key in checked.annotations:  # restore the value that an earlier hook set
            annotations[key] = checked.annotations[key]
    cycle[_CHECKED] = _Checked({**annotations}, authors)
    if annotations and (overflow := why_too_large(cycle.pod.annotations, annotations)):
        largest = max(annotations, key=lambda key: len(annotations[key]))
        blame = f'the largest addition is {largest!r}, by plugin "{authors[largest]}"'
        return Problems(removed, f"{overflow}; {blame}")
    return Problems(removed, "")


def why_invalid(key: object, value: object) -> str:
    """Returns why the annotation is invalid, or ""."""
    if not (isinstance(key, str) and _is_valid_key(key)):
        return f"{key!r:.100} is not a valid annotation key"
    if not isinstance(value, str):
        return f"the value of annotation {key!r} is of type {type(value).__name__}, not text"
    try:
        size = len(key) + len(value.encode())
    except UnicodeEncodeError:
        return f"the value of annotation {key!r} is not valid Unicode"
    if size > MOST_ANNOTATION_BYTES:
        return f"annotation {key!r} is larger than the limit of {MOST_ANNOTATION_BYTES} bytes"
    return ""


def why_too_large(present: Mapping[str, str], added: Mapping[str, str]) -> str:
    """Returns why the annotations together exceed the API server's size limit, or ""."""
    if (size := size_of({**present, **added})) <= MOST_ANNOTATION_BYTES:
        return ""
    return (
        f"the pod's annotations would take {size} bytes, {size_of(present)} of them its own, "
        f"and the limit is {MOST_ANNOTATION_BYTES}"
    )


@lru_cache(maxsize=256)
def _is_valid_key(key: str) -> bool:
    return key.isascii() and is_qualified_name(key.lower())
