"""Lets other pods evict those with the label `spot`, if no pod of a lower priority will do."""

from collections.abc import Sequence

from scheduler.sdk import Cycle, Plugin, Pod, VictimRules, hook


def _is_spot(pod: Pod) -> bool:
    return "spot" in pod.labels


class EvictSpot(Plugin):
    @hook
    def victim_rules(self, cycle: Cycle, pods: Sequence[Pod]) -> list[VictimRules] | None:
        if any(map(_is_spot, pods)):
            return None
        return [VictimRules(), VictimRules(eligible=_is_spot)]
