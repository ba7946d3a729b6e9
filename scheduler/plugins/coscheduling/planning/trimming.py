"""Moves the members of a layout so that fewer victims must be evicted."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.holds import Assignment
from scheduler.plugins.coscheduling.planning.layout import Layout, Shortfall
from scheduler.plugins.coscheduling.planning.placement import FEW
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.shapes import group_by_shape
from scheduler.sdk import Overlay, Pod, View, paced


class Rearrangement:
    """Provides the `view` and `fits` arguments of `Handle.trim_victims`."""

    def __init__(
        self,
        prober: Prober,
        base: View,
        place_anew: Callable[[View], Awaitable[Layout | Shortfall]],
        suffices: Callable[[Layout], bool],
    ) -> None:
        """`base` is the view on which the layout was made."""
        self._prober = prober
        self._place_anew = place_anew
        self._suffices = suffices
        self.view = base.overlay()
        self._may_start_over = False

    async def start_from(self, layout: Layout) -> None:
        async for victim in paced(layout.removed):
            self.view.remove_pod(victim)
        await self._adopt(layout)
        # Equal members without a domain are interchangeable, so moving the displaced is enough.
        shapes = group_by_shape(each.pod for each in layout.assigned)
        is_uniform = len(shapes) == 1 and not layout.domains
        self._may_start_over = len(layout.assigned) <= FEW and not is_uniform

    async def fits(self, returned: Sequence[Pod]) -> bool:
        """Whether the gang fits beside these victims, now back in `view`. If so, moves members."""
        layout = await self._without_displaced(returned)
        if layout is None and self._may_start_over:
            result = await self._place_anew(await self._lacking(self.assigned))
            layout = result if isinstance(result, Layout) else None
        if layout is None or not self._suffices(layout):
            return False
        async for each in paced(self.assigned):
            self.view.remove_pod(each.pod)
        await self._adopt(layout)
        return True

    async def _without_displaced(self, returned: Sequence[Pod]) -> Layout | None:
        """Places the members of these pods' nodes again, and then checks all the members."""
        names = dict.fromkeys(pod.node_name for pod in returned)
        displaced = [each for name in names for each in self._on_node.get(name, ())]
        moved = await self._place(displaced, await self._lacking(displaced), may_move=True)
        if moved is None:
            return None
        new = {each.pod.uid: each for each in moved.assigned}
        assigned = [new.get(each.pod.uid, each) for each in self.assigned]
        return await self._place(assigned, await self._lacking(assigned), may_move=False)

    async def _place(
        self, members: Iterable[Assignment], view: Overlay, *, may_move: bool
    ) -> Layout | None:
        layout = Layout(view, domains=self._domains)
        for pod, node_name, *_ in members:
            state = FilterState(self._domains.get(pod.uid, {}), "" if may_move else node_name)
            decision = await self._prober.decide(pod, view, state)
            if decision.failure:
                return None
            layout.assign(decision)
        return layout

    async def _lacking(self, members: Iterable[Assignment]) -> Overlay:
        view = self.view.overlay()
        async for each in paced(members):
            view.remove_pod(each.pod)
        return view

    async def _adopt(self, layout: Layout) -> None:
        self.assigned, self._domains = layout.assigned, layout.domains
        self._on_node: dict[str, list[Assignment]] = {}
        async for each in paced(self.assigned):
            self.view.add_pod(each.pod, each.node_name, each.claims or {})
            self._on_node.setdefault(each.node_name, []).append(each)
