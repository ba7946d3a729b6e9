"""Reduces a set of victims until none could be put back. A broken group counts as one victim."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Protocol

from scheduler.engine.clock import Clock
from scheduler.engine.preemption.ranking import Ranking, as_units
from scheduler.sdk import Overlay, Pod, Rejected


class Trial(Protocol):
    """A tentative placement of the preemptor, in which victims can be removed and put back."""

    def take_off(self, pods: Sequence[Pod]) -> None: ...

    async def put_back(self, pods: Sequence[Pod]) -> bool:
        """Puts the pods back if the preemptor fits beside all of them, and says whether it did."""


class PlanTrial:
    """Implements `Trial` on a plan's view."""

    def __init__(
        self, view: Overlay, fits: Callable[[Sequence[Pod]], Awaitable[bool]], clock: Clock
    ) -> None:
        self._view = view
        self._fits = fits
        self._clock = clock

    def take_off(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            self._view.remove_pod(pod)

    async def put_back(self, pods: Sequence[Pod]) -> bool:
        await self._clock.pace(map(self._view.add_pod, pods, [pod.node_name for pod in pods]))
        if not (fits := await self._fits(pods)):
            await self._clock.pace(map(self._view.remove_pod, pods))
        return fits


async def needed(trial: Trial, pods: Sequence[Pod]) -> list[Pod]:
    """Puts back as many pods as possible, in order and by bisection. Returns the rest."""
    if not pods or await trial.put_back(pods):
        return []
    if not (half := len(pods) // 2):
        return list(pods)
    return await needed(trial, pods[:half]) + await needed(trial, pods[half:])


async def trimmed(
    ranking: Ranking,
    trial: Trial,
    victims: Sequence[Pod],
    within_reach: Callable[[Collection[str]], Iterable[Pod]],
    has_time: Callable[[], bool],
) -> list[Pod]:
    """Returns the victims that are needed. The caller must have taken all of them off the trial.

    If the victims break a group, its other pods are lost anyway, so they are preferred as victims.
    `within_reach` returns the pods of a group whose room could help the preemptor.
    """
    groups = ranking.judge.groups(victims)
    while True:
        lost = _also_lost(ranking, victims, [p for group in groups for p in within_reach(group)])
        trial.take_off(lost)
        kept: list[list[Pod]] = []
        for unit in _most_harmful_first(ranking, [*victims, *lost], groups):
            if not (has_time() and await trial.put_back(unit)):
                kept.append(unit)
        others = {pod.uid for pod in lost}
        victims = [unit[0] for unit in kept if len(unit) == 1]
        for unit in (unit for unit in kept if len(unit) > 1):
            victims += await needed(trial, [pod for pod in unit if pod.uid in others])
            victims += await needed(trial, [pod for pod in unit if pod.uid not in others])
        # If a group is no longer broken, its victims count individually, so trim again.
        before, groups = groups, ranking.judge.groups(victims) if groups else []
        if len(groups) >= len(before) or not has_time():
            return victims


def _also_lost(ranking: Ranking, victims: Sequence[Pod], members: Sequence[Pod]) -> list[Pod]:
    """Returns the groups' other pods that rules, vetoes and budgets allow as extra victims."""
    allowed = ranking.costs(members).keys() - {victim.uid for victim in victims}
    if not (others := [pod for pod in members if pod.uid in allowed]):
        return []
    allowed -= ranking.judge.together([*victims, *others]).vetoes.keys()
    allowed -= ranking.budgets.violated_by([*victims, *others])
    return [pod for pod in others if pod.uid in allowed]


def _most_harmful_first(
    ranking: Ranking, pods: Sequence[Pod], groups: Sequence[Collection[str]]
) -> list[list[Pod]]:
    ordered = ranking.by_importance(pods)
    protected = ranking.budgets.violated_by(ordered)

    def harm(unit: Sequence[Pod]) -> tuple[bool, int]:
        cost = ranking.judge.alone(unit[0])
        is_protected = any(pod.uid in protected for pod in unit)
        return is_protected, max(0 if isinstance(cost, Rejected) else cost, len(unit) - 1)

    return sorted(as_units(ordered, groups), key=harm, reverse=True)
