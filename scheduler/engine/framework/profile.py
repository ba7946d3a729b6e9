"""A profile: its own plugin instances, and their hooks in the order in which they run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Final, NamedTuple

from scheduler.engine.clock import Clock
from scheduler.engine.framework.eviction_limits import LOOSER_BUDGET, Limits
from scheduler.engine.framework.extenders.extender import Extender
from scheduler.engine.framework.hooks import Hook, hooks_of
from scheduler.engine.framework.prefetch.calls import Fetcher
from scheduler.engine.framework.prefetch.prefetcher import Prefetcher
from scheduler.engine.framework.rules.rule import Rule
from scheduler.engine.framework.shortcuts import Shortcuts
from scheduler.engine.framework.wrappers import Wrappers
from scheduler.engine.metrics.histogram import Series
from scheduler.engine.metrics.plugins import Meters
from scheduler.engine.metrics.timing import Timed, Timers
from scheduler.engine.recorder import Recorder
from scheduler.engine.settings import POINT_OF, PluginSettings, Point, ProfileSettings, has_hook
from scheduler.model.errors import BerthError
from scheduler.sdk import DISRUPTION_BUDGETS, ITSELF, NODES, PODS, Handle, Plugin, WakeUp
from scheduler.sdk.inputs import declared_inputs

ANY_CHANGE: Final = (WakeUp(NODES), WakeUp(PODS), WakeUp(ITSELF))
HOLDS: Final = "Holds"
"""The plugin name that appears in the results when a hold rejects a node."""


class Scorer(NamedTuple):
    hook: Hook
    per_node: bool
    """Whether the hook is called for each node in every cycle. False for a `Rule`."""
    normalize: Hook | None
    weight: int


class Shared(NamedTuple):
    """What all profiles have in common."""

    transformers: Mapping[str, Plugin]
    extenders: Sequence[Extender]
    recorder: Recorder
    prefetcher: Prefetcher
    clock: Clock


class Profile:
    def __init__(
        self,
        settings: ProfileSettings,
        handle: Handle,
        shared: Shared,
        timers: Timers,
        meters: Meters,
        limits: Limits,
    ) -> None:
        self._settings = settings
        self._timers = timers
        self._meters = meters
        self.name = settings.name
        self.handle = handle
        self.limits = limits
        self.percentage_of_nodes_to_score = settings.percentage_of_nodes_to_score
        own = {name: build_plugin(each, handle) for name, each in settings.plugins.items()}
        self.plugins = {**shared.transformers, **own}
        self.extenders = shared.extenders
        self.recorder = shared.recorder
        self.prefetcher = shared.prefetcher
        self.clock = shared.clock
        self._wrappers = Wrappers(own.values())
        # A plugin's declarations about its filter are void if a wrapper can override that filter.
        unwrapped = {name for name in self.plugins if not self._wrappers.touch_filter_of(name)}
        self.node_local = {name for name in unwrapped if self.plugins[name].node_local}
        self.wake_ups = {name: _wake_ups(plugin) for name, plugin in self.plugins.items()}
        self.wake_ups.setdefault(HOLDS, ())  # the end of a hold wakes its pods directly
        self.preemptors = {
            name
            for name, each in self.plugins.items()
            if DISRUPTION_BUDGETS in each.kinds(each.args)
        }
        """The plugins that may evict pods, recognized by their watch on disruption budgets."""
        for name in self.preemptors if limits.within_budgets else ():
            self.wake_ups[name] = (*self.wake_ups[name], LOOSER_BUDGET)

        self.pre_enqueue = self._hooks("pre_enqueue")
        (self.queue_sort,) = self._hooks("queue_sort")
        self.prefetches = [
            Fetcher(key, fetch, self.plugins[fetch.plugin].prefetches_at_once, self.clock.monotonic)
            for key, fetch in zip(self._hooks("prefetch_key"), self._hooks("prefetch"), strict=True)
        ]
        self.plan = self._hooks("plan")
        self.before_pre_filter = self._hooks("before_pre_filter")
        self.pre_filter = self._hooks("pre_filter")
        self.after_pre_filter = self._hooks("after_pre_filter")
        self.before_filter = self._hooks("before_filter")
        self.array_filters = self._hooks("filter_nodes")
        self.node_filters = self._hooks("filter")
        self.filter_rules = [hook for hook in self.node_filters if isinstance(hook, Rule)]
        by_array = {hook.plugin for hook in self.array_filters}
        self.node_local |= {rule.plugin for rule in self.filter_rules} - by_array
        with_baseline = {name for name in unwrapped if self.plugins[name].uses_baseline}
        self.isolating = self.node_local | (with_baseline - {h.plugin for h in self.node_filters})
        """The plugins whose filters can judge many changed nodes at once, each in isolation."""
        self.post_filter = self._hooks("post_filter")
        self.preempts = any(hook.plugin in self.preemptors for hook in self.post_filter)
        self.beyond_eviction = {
            hook.plugin: hook for hook in self._hooks("beyond_eviction") if hook.plugin in unwrapped
        }
        self.judge_together = self._hooks("judge_together")
        self.victim_rules = self._hooks("victim_rules")
        self.on_eviction = self._hooks("on_eviction")
        self.judge_victim = self._hooks("judge_victim")
        self.victim_groups = self._hooks("victim_groups")
        self.still_holds = self._hooks("still_holds")
        self.claims_to_keep = self._hooks("claims_to_keep")
        self.after_post_filter = self._hooks("after_post_filter")
        self.before_score = self._hooks("before_score")
        self.pre_score = self._hooks("pre_score")
        self.scorers = tuple(self._scorers())
        self.score_rules = [each.hook for each in self.scorers if isinstance(each.hook, Rule)]
        self.claim = self._hooks("claim")
        self.reserve = self._hooks("reserve")
        self.unreserve = self._hooks("unreserve")[::-1]
        self.permit = self._hooks("permit")
        # Plugins with a `plan` hook go last, so that a plan's pods can wait for each other there.
        planners = {hook.plugin for hook in self.plan}
        self.pre_bind = sorted(self._hooks("pre_bind"), key=lambda hook: hook.plugin in planners)
        self.bind = self._hooks("bind")
        self.post_bind = self._hooks("post_bind")
        self.review_failure = self._hooks("review_failure")
        self.on_failure = self._hooks("on_failure")
        self.explain = {hook.plugin: hook for hook in hooks_of(self.plugins.values(), "explain")}
        """These hooks run outside attempts, so no metric counts them."""
        self.signatures = self._signatures(shared.transformers)
        """The `signature` hooks, or None if this profile cannot batch pods."""
        across_nodes = by_array - self.node_local
        self.signatures_across_nodes = [
            h for h in self.signatures or () if h.plugin in across_nodes
        ]
        """The `signature` hooks of the filters that look at pods on other nodes."""

    def timed(self, point: str) -> Timed:
        return Timed(self._timers, point)

    def for_trials(self) -> "Profile":
        """Returns a copy that tries every node, asks no extender, and adds to no metric."""
        trial = copy(self)
        trial.percentage_of_nodes_to_score, trial.extenders = 100, ()
        trial._timers = lambda point, status: Series([math.inf])
        return trial

    def without_prefetching(self) -> "Profile":
        """Returns a copy that filters and claims without the plugins that have `prefetch`."""
        bare, names = copy(self), {each.plugin for each in self.prefetches}

        def others(hooks: Iterable[Hook]) -> tuple[Hook, ...]:
            return tuple(hook for hook in hooks if hook.plugin not in names)

        bare.prefetches = []
        bare.before_pre_filter = others(self.before_pre_filter)
        bare.pre_filter = others(self.pre_filter)
        bare.after_pre_filter = others(self.after_pre_filter)
        bare.before_filter = others(self.before_filter)
        bare.array_filters = others(self.array_filters)
        bare.node_filters = others(self.node_filters)
        bare.claim = others(self.claim)
        return bare

    def _signatures(self, transformers: Mapping[str, Plugin]) -> tuple[Hook, ...] | None:
        shortcuts = Shortcuts(self._settings, {name: type(p) for name, p in transformers.items()})
        if self.extenders or any(shortcuts.obstacles_to_reuse()):
            return None
        own = (hook for hook in self._hooks("signature") if shortcuts.must_sign(hook.plugin))
        rules = *self.filter_rules, *self.score_rules
        return *own, *(Hook(self.plugins[r.plugin], "signature", r.signature) for r in rules)

    def _hooks(self, name: str) -> tuple[Hook, ...]:
        point = POINT_OF.get(name)
        enabled = self._settings.points.get(point, ()) if point else self.plugins
        return tuple(filter(None, (self._wrapped(plugin, name) for plugin in enabled)))

    def _wrapped(self, plugin_name: str, name: str) -> Hook | None:
        plugin = self.plugins[plugin_name]
        own = getattr(plugin, name) if has_hook(type(plugin), name) else None
        function = self._wrappers.wrap(plugin_name, name, own)
        if function is None:
            return None
        if declared_inputs(function):
            return Rule(plugin, name, self._meters)
        return Hook(plugin, name, function, self._meters)

    def _scorers(self) -> Iterable[Scorer]:
        for name in self._settings.points.get(Point.SCORE, ()):
            array_form = self._wrapped(name, "score_nodes")
            if hook := array_form or self._wrapped(name, "score"):
                weight = self._settings.plugins[name].weight
                per_node = not (array_form or isinstance(hook, Rule))
                yield Scorer(hook, per_node, self._wrapped(name, "normalize_scores"), weight)


def build_plugin(settings: PluginSettings, handle: Handle) -> Plugin:
    try:
        return settings.type(settings.args, handle)
    except Exception as error:
        raise BerthError(
            f"profile {handle.profile_name}: plugin {settings.type.name} could not start: {error!r}"
        ) from error


def _wake_ups(plugin: Plugin) -> Sequence[WakeUp]:
    kinds = plugin.kinds(plugin.args)
    if not has_hook(type(plugin), "wake_ups"):
        return (*ANY_CHANGE, *map(WakeUp, kinds))
    hook = Hook(plugin, "wake_ups")
    listed = hook()
    try:
        wake_ups = tuple(listed)
    except Exception as error:  # a generator's body runs only now
        raise hook.error(repr(error)) from error
    for wake_up in wake_ups:
        if not isinstance(wake_up, WakeUp):
            raise hook.error(f"it listed {wake_up!r:.80}, not a WakeUp")
        if wake_up.kind not in (NODES, PODS, ITSELF, *kinds):
            raise hook.error(f"{wake_up.kind.plural} are not watched: name the kind in `watches`")
    return wake_ups
