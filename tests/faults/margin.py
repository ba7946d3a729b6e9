"""A user's transformer, which the chart's values can carry."""

from scheduler.sdk import CPU, Plugin, Transformed


class Margin(Plugin):
    """Keeps as many millicores free on a node as its label `margin` says."""

    def before_pre_filter(self, cycle):
        view = cycle.view.overlay()
        view.withhold(CPU, view.nodes.label("margin").map(lambda value: int(value or 0)))
        return Transformed(view=view)
