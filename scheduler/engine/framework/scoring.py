"""Scores the feasible nodes, and finds the best ones."""

from collections.abc import Collection, Sequence

import numpy as np

from scheduler.cache.nodes import NodeColumns
from scheduler.engine.framework.hooks import Hook
from scheduler.engine.framework.profile import Profile, Scorer
from scheduler.engine.framework.rules.rule import Rule
from scheduler.sdk import (
    MAX_AMOUNT,
    MAX_SCORE,
    SKIP,
    Amounts,
    Cycle,
    Mask,
    Nodes,
    PluginError,
    Scores,
)
from scheduler.sdk.decision import ScoreResult


async def score(profile: Profile, cycle: Cycle, nodes: NodeColumns) -> list[ScoreResult]:
    with profile.timed("PreScore"):
        skipped = [hook.plugin for hook in profile.pre_score if hook(cycle, nodes) is SKIP]
    with profile.timed("Score"):
        for rule in profile.score_rules:
            if rule.plugin not in skipped:
                await profile.clock.pace(rule.ask(cycle, nodes.rows))
        scorers = [each for each in profile.scorers if each.hook.plugin not in skipped]
        return [run(scorer, cycle, nodes) for scorer in scorers]


def in_tiers(results: list[ScoreResult], tiers: Sequence[Collection[str]]) -> list[ScoreResult]:
    """Multiplies each tier's weights by a power of ten, so that a total's digits show the tiers."""
    level_of = {name: len(tiers) - at for at, tier in enumerate(tiers) for name in tier}
    levels = [level_of.get(each.plugin, 0) for each in results]
    weights = [each.weight for each in results]
    while not (factors := _factors(weights, levels)):
        # Halving the heaviest tier nearly keeps the ratios within it.
        most, heaviest = max(zip(map(abs, weights), levels, strict=True))
        if most <= 1:
            raise PluginError(f"PRECEDENCE has {len(tiers)} tiers, too many for a 64-bit score")
        for at, level in enumerate(levels):
            if level == heaviest:
                weights[at] = weights[at] // 2 or 1
    return [
        ScoreResult(each.plugin, weight * factors[level], each.raw, each.normalized)
        for each, weight, level in zip(results, weights, levels, strict=True)
    ]


def _factors(weights: Sequence[int], levels: Sequence[int]) -> list[int]:
    """Returns each level's power of ten, or nothing if a total could overflow."""
    sums = [0] * (max(levels, default=0) + 1)
    for weight, level in zip(weights, levels, strict=True):
        sums[level] += abs(weight)
    factors, highest = [], 0
    for level, weight in enumerate(sums):
        factors.append(10 ** len(str(highest)) if level else 1)
        highest += MAX_SCORE * weight * factors[-1]
    return factors if highest <= MAX_AMOUNT else []


def total(results: Sequence[ScoreResult], node_count: int) -> Scores:
    totals = np.zeros(node_count, dtype=np.int64)
    for result in results:
        totals += result.normalized if result.weight == 1 else result.normalized * result.weight
    return totals


def best(totals: Scores) -> Amounts:
    """The positions of the nodes with the highest total."""
    is_best: Mask = totals == totals[totals.argmax()]  # `max` takes twice as long
    return is_best.nonzero()[0]


def run(scorer: Scorer, cycle: Cycle, nodes: NodeColumns) -> ScoreResult:
    hook = scorer.hook
    if type(hook) is Rule:
        raw = hook.scores(cycle, nodes.rows)
    else:
        raw = np.array(hook.for_each(cycle, nodes)) if scorer.per_node else hook(cycle, nodes)
    return normalize(scorer, cycle, nodes, raw)


def normalize(scorer: Scorer, cycle: Cycle, nodes: Nodes, raw: Scores) -> ScoreResult:
    hook = scorer.hook
    normalized = raw = _owned(hook, raw, len(nodes))
    if scorer.normalize:
        normalized = _owned(scorer.normalize, scorer.normalize(cycle, raw), len(nodes))
    extreme = normalized.view(np.uint64).argmax()  # unsigned, so one pass finds negatives too
    if not 0 <= normalized.item(extreme) <= MAX_SCORE:
        wrong = int(np.argmax((normalized < 0) | (normalized > MAX_SCORE)))
        raise hook.error(
            f"node {nodes[wrong].name} scored {normalized[wrong]}, but scores lie between 0 and "
            f"{MAX_SCORE}; `normalize_scores` can bring them there"
        )
    return ScoreResult(hook.plugin, scorer.weight, raw, normalized)


def _owned(hook: Hook, scores: Scores, length: int) -> Scores:
    """Validates the scores and returns a read-only copy, which later changes cannot affect."""
    if scores.shape != (length,) or scores.dtype.kind not in "iub":
        raise hook.error(
            f"it gave {scores.dtype} values of shape {scores.shape}, not {length} integers"
        )
    owned = scores.astype(np.int64)
    owned.setflags(write=False)
    return owned
