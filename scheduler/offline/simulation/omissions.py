"""What plugins would have known in a live cluster, and do not in a simulation."""

from collections.abc import Iterator

from scheduler.engine.scheduler import Scheduler
from scheduler.engine.settings import has_hook
from scheduler.plugins.load_aware import LoadAwareScheduling


def left_out(scheduler: Scheduler) -> list[str]:
    return list(dict.fromkeys(_notes(scheduler)))


def _notes(scheduler: Scheduler) -> Iterator[str]:
    for plugin in scheduler.plugins:
        if isinstance(plugin, LoadAwareScheduling) and plugin.args.source != "NodeMetric":
            yield (
                f"Load from {plugin.args.source} was left out: a simulation reads no metrics. "
                "To simulate load, use `source: NodeMetric` and give NodeMetrics with -f."
            )
        elif has_hook(type(plugin), "background"):
            yield f"{plugin.name} knows only what is in the files: its background work did not run."
