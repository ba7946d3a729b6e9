"""Finds, from plugin classes alone, what forces a profile to sample nodes or prevents batching."""

from collections.abc import Iterator, Mapping
from typing import Final

from scheduler.engine.settings import POINT_OF, ProfileSettings, has_hook
from scheduler.sdk import Plugin, Wrapper
from scheduler.sdk.inputs import declared_inputs
from scheduler.sdk.wrapper import wraps_of

_PER_NODE: Final = ("filter", "score")
_DECIDING: Final = (
    *("before_pre_filter", "pre_filter", "after_pre_filter", "before_filter", "filter_nodes"),
    *("before_score", "pre_score", "score_nodes", "normalize_scores"),
)


class Shortcuts:
    def __init__(self, profile: ProfileSettings, transformers: Mapping[str, type[Plugin]]) -> None:
        self._points = profile.points
        self._classes = {**transformers, **{n: each.type for n, each in profile.plugins.items()}}
        self._wraps = [
            (name, plugin.wraps, wrap.hook)
            for name, plugin in self._classes.items()
            if issubclass(plugin, Wrapper)
            for wrap in wraps_of(plugin)
        ]

    def must_sign(self, name: str) -> bool:
        """Whether batching needs the plugin's `signature`, because a hook affects the decision."""
        return any(self._runs(name, hook) for hook in _DECIDING)

    def causes_of_sampling(self) -> Iterator[str]:
        for name, plugin in self._classes.items():
            for hook in _PER_NODE:
                if self._runs(name, hook) and not declared_inputs(getattr(plugin, hook)):
                    yield f"{name} has `{hook}` without `@depends_on`"
        yield from self._wrappers_of(_PER_NODE)

    def obstacles_to_reuse(self) -> Iterator[str]:
        yield from self.causes_of_sampling()
        yield from self._wrappers_of(_DECIDING)
        for name, plugin in self._classes.items():
            if self.must_sign(name) and not _has_own_signature(plugin):
                hook = next(hook for hook in _DECIDING if self._runs(name, hook))
                yield f"{name} has `{hook}` but no `signature` of its own"
            elif self._runs(name, "filter") and self._runs(name, "filter_nodes"):
                yield f"{name} has both `filter` and `filter_nodes`"

    def _wrappers_of(self, hooks: tuple[str, ...]) -> Iterator[str]:
        for wrapper, wrapped, hook in dict.fromkeys(self._wraps):
            if hook in hooks:
                yield f"{wrapper} wraps `{hook}` of {wrapped}"

    def _runs(self, name: str, hook: str) -> bool:
        is_enabled = hook not in POINT_OF or name in self._points.get(POINT_OF[hook], ())
        return is_enabled and has_hook(self._classes[name], hook)


def _has_own_signature(plugin: type[Plugin]) -> bool:
    """False if a subclass overrides a deciding hook but inherits `signature`, which may miss it."""
    nearest = next(each for each in plugin.__mro__ if vars(each).keys() & {"signature", *_DECIDING})
    return "signature" in vars(nearest)
