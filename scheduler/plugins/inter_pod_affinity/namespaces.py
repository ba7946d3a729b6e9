"""Namespaces, cut down to their labels."""

from collections.abc import Mapping
from typing import Final

from scheduler.sdk import Kind, LabelSelector, Object, decoder_for


class Namespace(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}


NAMESPACES: Final = Kind(
    "v1",
    "Namespace",
    "namespaces",
    decoder_for(Namespace),
    index=lambda namespace: LabelSelector.anchors_of(namespace.labels),
)
"""Indexed by label, so that `LabelSelector.anchors` finds the likely matches."""
