"""Arrays with one entry per node, and kube-scheduler's arithmetic on them."""

from collections.abc import Mapping
from typing import Final

import numpy as np
from numpy.typing import NDArray

from scheduler.sdk.status import Rejected

Mask = NDArray[np.bool_]
"""A boolean for each node."""
Amounts = NDArray[np.int64]
"""An integer for each node, such as its free millicores."""
Scores = NDArray[np.int64]
"""A score for each node."""
Rejections = Mapping[Rejected, Mask]
"""A filter's result: each reason, with the nodes that it rejects. A node may have several."""

MAX_SCORE: Final = 100
"""The highest score that a node may have after `normalize_scores`."""
MAX_AMOUNT: Final = 2**63 - 1
"""The largest amount in an array. A sum that would exceed it saturates and does not wrap."""


def percent(part: Amounts, whole: Amounts) -> Scores:
    """`100 * part // whole` for `0 <= part <= whole`. It never wraps, and 0 of 0 is 0."""
    whole = np.maximum(whole, 1)
    if whole.max(initial=0) > MAX_AMOUNT // 100:
        exact: Scores = (part.astype(object) * 100 // whole.astype(object)).astype(np.int64)
        return exact
    return part * 100 // whole


def scale_to_highest(raw: Scores, *, reverse: bool = False) -> Scores:
    """The usual `normalize_scores`: the highest raw score becomes 100, or with `reverse` 0."""
    highest = int(raw.max(initial=0))
    scaled = raw * MAX_SCORE // highest if highest else raw
    return MAX_SCORE - scaled if reverse else scaled
