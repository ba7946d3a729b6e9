"""Checks at startup for wrappers that would never run, or would fail on every pod."""

import inspect
from collections.abc import Iterator, Mapping, Sequence

from scheduler.config.errors import ConfigError, choices, show
from scheduler.engine.settings import HOOKS_AT, Point, ProfileSettings, has_hook
from scheduler.sdk import Plugin, Wrapper
from scheduler.sdk.wrapper import Wrap, wraps_of


def check_wrappers(profile: ProfileSettings, where: str) -> None:
    for name, each in profile.plugins.items():
        for problem in _problems(each.type, profile):
            raise ConfigError(f"{where}: {name}", problem)


def _problems(wrapper: type[Plugin], profile: ProfileSettings) -> Iterator[str]:
    wraps = wraps_of(wrapper)
    if not issubclass(wrapper, Wrapper):
        if wraps:
            yield "`@before` and `@after` work only in a subclass of Wrapper"
        return
    target = getattr(wrapper, "wraps", None)
    if not isinstance(target, str):
        yield 'name the plugin that it wraps, as in `wraps = "NodeResourcesFit"`'
    elif target not in profile.plugins:
        yield f"it wraps {show(target)}, which is not enabled{choices(target, profile.plugins)}"
    elif not wraps:
        yield 'mark a method with `@before("<hook>")` or `@after("<hook>")`'
    else:
        hooks = _wrappable(profile.plugins[target].type, profile.points)
        for wrap in wraps:
            if wrap.hook in hooks:
                yield from _signature_problems(wrapper, wrap)
            else:
                yield f"{target} runs no hook {show(wrap.hook)}{choices(wrap.hook, hooks)}"


def _wrappable(plugin: type[Plugin], points: Mapping[Point, Sequence[str]]) -> list[str]:
    """Returns the hooks that can be wrapped. A built-in may be enabled where it has no hook."""
    wrappable: list[str] = []
    for point, hooks in HOOKS_AT.items():
        if plugin.name in points.get(point, ()):
            own = [hook for hook in hooks if has_hook(plugin, hook)]
            has_two_forms = point in (Point.FILTER, Point.SCORE)
            wrappable += own if has_two_forms else hooks
    if has_hook(plugin, "normalize_scores"):
        wrappable.append("normalize_scores")
    return wrappable


def _signature_problems(wrapper: type[Plugin], wrap: Wrap) -> Iterator[str]:
    method = getattr(wrapper, wrap.method)
    wanted = [*inspect.signature(getattr(Plugin, wrap.hook)).parameters]
    wanted += ["result"] if wrap.when == "after" else []
    try:
        inspect.signature(method).bind(*wanted)
        is_right = not inspect.iscoroutinefunction(method)
    except TypeError:
        is_right = False
    if not is_right:
        yield f"`{wrap.method}` must be declared as `def {wrap.method}({', '.join(wanted)})`"
