"""Asks the profile's plugins about one member at a time, and counts that work."""

from collections.abc import Sequence
from typing import Final

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.planning.shapes import copies, exclusions
from scheduler.sdk import Amounts, Decision, Handle, Hold, Nodes, Pod, View

_MOST_COPIES_TRIED: Final = 16


class Prober:
    """Decides for the members in one attempt, and passes `states` to Coscheduling's filter."""

    def __init__(self, handle: Handle, states: dict[str, FilterState]) -> None:
        self._handle = handle
        self._states = states
        self.borrowed: Hold | None = None
        """Another gang's hold, whose room the members may use in the plan."""
        self.within: frozenset[str] | None = None
        """If set, the only nodes that the members may take."""
        self.effort = 0.0
        """The work done so far, in scheduling cycles."""

    async def decide(self, pod: Pod, view: View, state: FilterState) -> Decision:
        self.effort += 1
        if self.borrowed or self.within:
            state = state._replace(borrowed=self.borrowed, within=self.within)
        self._states[pod.uid] = state
        try:
            return await self._handle.decide(pod, view)
        finally:
            del self._states[pod.uid]

    def beside_holds(self, probe: Decision, view: View | None = None) -> Nodes:
        """The probe's nodes, or the nodes of `view`, minus the room that is held for other pods."""
        return self._handle.with_holds(probe.cycle.seeing(view) if view else probe.cycle).nodes

    async def capacity(self, probe: Decision, view: View, alike: Sequence[Pod]) -> Amounts:
        """Estimates how many of these pods fit on each node. `probe` is the first pod's decision.

        Requests do not show claims, such as devices. For pods with claims, the emptiest node is
        filled as a test, and no node is expected to take more pods than that one.
        """
        fitting = copies(probe.cycle, self.beside_holds(probe))
        fitting *= ~probe.verdicts.rejected() if probe.verdicts else False
        if len(alike) > 1 and exclusions(probe.pod):
            return fitting.clip(max=1)
        if probe.claims and len(alike) > 1 and fitting.max() > 1:
            trial, there = view.overlay(), view.nodes[int(fitting.argmax())].name
            for count, pod in enumerate(alike[: min(_MOST_COPIES_TRIED, int(fitting.max()))]):
                decision = await self.decide(pod, trial, FilterState({}, there))
                if decision.failure:
                    return fitting.clip(max=max(count, 1))
                trial.add_pod(pod, there, decision.claims)
        return fitting
