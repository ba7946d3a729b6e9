"""Asks a profile's limits and plugins whether pods may be evicted, and at what cost."""

from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from scheduler.cache.victims import Leaving
from scheduler.cache.view import DeferredOverlay
from scheduler.engine.framework.filtering import view_of
from scheduler.engine.framework.profile import Profile
from scheduler.sdk import Cycle, Pod, Rejected, VictimRules

_STAND_IN: Final = Rejected("it is a stand-in, which only its plugin can release")
_FOREIGN: Final = Rejected("it belongs to another scheduler")
_SPARED: Final = Rejected("a plugin's victim rules spare it")


class Ruling(NamedTuple):
    cost: int
    vetoes: Mapping[str, Rejected]
    """The reason for each victim that must not be evicted, by UID."""


class Judge:
    """Judges victims for one preemptor, on a view that lacks the victims chosen earlier."""

    def __init__(
        self,
        profile: Profile,
        cycle: Cycle,
        leaving: Leaving,
        besides: Collection[str] = (),
        rules: VictimRules | None = None,
    ) -> None:
        """The earlier victims are those that are `leaving`, and those whose UIDs are `besides`."""
        self._profile = profile
        self._spares = rules.spares if rules else None
        self.leaving, self._besides = leaving, besides
        self._view = DeferredOverlay(view_of(cycle), leaving, besides)
        self._before, self._after = cycle, cycle.seeing(self._view)
        self.objectors: set[str] = set()
        """The plugins that have given a veto."""

    def alone(self, victim: Pod, spared: Collection[str] | None = None) -> int | Rejected:
        """Returns the pod's cost as a victim, or a veto. `spared` caches the rules' answer."""
        profile = self._profile
        if victim.stand_in_of:
            return _STAND_IN
        if profile.limits.spare_other_schedulers and not profile.handle.schedules(victim):
            return _FOREIGN
        if self._spares and victim.uid in (self.spared([victim]) if spared is None else spared):
            return _SPARED
        # A hook expects to find its victim in the view.
        cycle, cost = self._before if self._is_chosen(victim) else self._after, 0
        for hook in profile.judge_victim:
            verdict = hook(cycle, victim)
            if isinstance(verdict, Rejected):
                self.objectors.add(hook.plugin)
                return verdict
            cost += verdict or 0
        return cost

    def together(self, victims: Sequence[Pod]) -> Ruling:
        """Judges each victim with the earlier ones removed: a plugin may allow one but not two."""
        cost, vetoes, taken_off = 0, {}, []
        spared = self.spared(victims) if self._spares else ()
        for victim in victims:
            verdict = self.alone(victim, spared)
            if isinstance(verdict, Rejected):
                vetoes[victim.uid] = verdict
                continue
            cost += verdict
            if not self._is_chosen(victim):
                self._view.take_off(victim.uid)
                taken_off.append(victim.uid)
        for uid in taken_off:
            self._view.put_back(uid)
        return Ruling(cost, vetoes)

    def spared(self, victims: Sequence[Pod]) -> Collection[str]:
        """Returns the UIDs of the victims that the rules spare, given the victims before them."""
        if self._spares is None:
            return ()
        return self._spares(self._view, [pod for pod in victims if not self._is_chosen(pod)])

    def groups(self, victims: Sequence[Pod]) -> list[Collection[str]]:
        """Returns the UIDs of each group that these victims break, such as a gang."""
        hooks = self._profile.victim_groups
        return [group for hook in hooks for group in hook(self._before, victims)]

    def _is_chosen(self, pod: Pod) -> bool:
        return pod.uid in self.leaving.pods or pod.uid in self._besides
