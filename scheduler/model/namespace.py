"""Namespaces, cut down to their labels."""

from collections.abc import Mapping
from typing import Final

from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.selectors import LabelSelector


class Namespace(Object, frozen=True, kw_only=True):
    """A namespace, with its labels."""

    labels: Mapping[str, str] = {}


NAMESPACES: Final = Kind(
    "v1",
    "Namespace",
    "namespaces",
    decoder_for(Namespace),
    index=lambda namespace: LabelSelector.anchors_of(namespace.labels),
)
"""Its headings are those of `LabelSelector.anchors`."""
