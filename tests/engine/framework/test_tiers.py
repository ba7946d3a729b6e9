"""Scores in tiers."""

import numpy as np
import pytest

from scheduler.engine.framework import scoring
from scheduler.sdk.decision import ScoreResult


@pytest.mark.parametrize("weight", [1, 10_000, 2**31 - 1])
def test_tiers_keep_their_order_under_any_weights(weight):
    weights = {"Reservation": 5000, "GpuPacking": weight, "ImageLocality": weight}
    scores = np.array([[100, 99, 99, 99], [0, 100, 99, 99], [0, 0, 100, 0]])
    results = [
        ScoreResult(*each, row, row) for each, row in zip(weights.items(), scores, strict=True)
    ]
    totals = scoring.total(scoring.in_tiers(results, [["Reservation"], ["GpuPacking"]]), 4)
    assert totals[0] > totals[1] > totals[2] > totals[3] > 0
