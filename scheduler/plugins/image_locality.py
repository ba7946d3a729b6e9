"""Prefers nodes that already have the pod's images."""

from typing import Final

import numpy as np

from scheduler.sdk import Amounts, Cycle, Nodes, Plugin, Scores, percent

_MIB: Final = 2**20
_MIN_SIZE: Final = 23 * _MIB
_MAX_PER_CONTAINER: Final = 1000 * _MIB


class ImageLocality(Plugin):
    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.images

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        images = cycle.pod.images
        return nodes.cached((ImageLocality, images), lambda everywhere: _score(images, everywhere))


def _score(images: tuple[str, ...], nodes: Nodes) -> Scores:
    most = _MAX_PER_CONTAINER * max(len(images), 1)
    total = np.zeros(len(nodes), dtype=np.int64)
    for image in images:
        tagged = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
        total += _scaled_size(nodes.image_size(tagged), most)
    return percent(total.clip(_MIN_SIZE, most) - _MIN_SIZE, np.array([most - _MIN_SIZE]))


def _scaled_size(sizes: Amounts, most: int) -> Amounts:
    """Scales the size by the share of nodes that have the image, so that pods do not pile up."""
    present = sizes > 0
    share = np.count_nonzero(present) / len(sizes)
    first_seen = int(sizes[present.argmax()])
    return present * min(int(first_seen * share), most)
