"""Arrays with one entry per node, and kube-scheduler's arithmetic on them."""

from collections.abc import Mapping
from typing import Final

import numpy as np
from numpy.typing import NDArray

from scheduler.sdk.status import Rejected

Mask = NDArray[np.bool_]
"""A boolean for each node."""
Amounts = NDArray[np.int64]
"""An integer for each node."""
Scores = NDArray[np.int64]
"""A score for each node."""
Rejections = Mapping[Rejected, Mask]
"""Each reason, with the nodes that it rejects.

A node may have several reasons.
"""

MAX_SCORE: Final = 100
"""The highest normalized score."""
MAX_AMOUNT: Final = 2**63 - 1
"""The amount at which sums saturate."""


def percent(part: Amounts, whole: Amounts) -> Scores:
    """Returns `100 * part // whole` without overflow.

    `part` must lie between 0 and `whole`. 0 of 0 is 0.
    """
    whole = np.maximum(whole, 1)
    if whole.max(initial=0) > MAX_AMOUNT // 100:
        exact: Scores = (part.astype(object) * 100 // whole.astype(object)).astype(np.int64)
        return exact
    return part * 100 // whole


def scale_to_highest(raw: Scores, *, reverse: bool = False) -> Scores:
    """Scales scores so that the highest becomes 100.

    This is the usual `normalize_scores`. With `reverse`, the highest becomes 0.
    """
    highest = int(raw.max(initial=0))
    scaled = raw * MAX_SCORE // highest if highest else raw
    return MAX_SCORE - scaled if reverse else scaled
