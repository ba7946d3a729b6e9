"""Applies `Wrapper` plugins to other plugins' hooks."""

import inspect
import logging
from collections.abc import Callable, Iterable
from typing import Any, Final

from scheduler.sdk import Cycle, Override, Plugin, PluginError, Slot, Wrapper
from scheduler.sdk.decision import Transformation
from scheduler.sdk.wrapper import Wrap, wraps_of

log = logging.getLogger(__name__)

OVERRIDES: Final = Slot[dict[Transformation, None]]("what wrappers overrode")

Function = Callable[..., Any]


class Wrappers:
    """The `Wrapper` plugins of one profile."""

    def __init__(self, plugins: Iterable[Plugin]) -> None:
        self._by_hook: dict[tuple[str, str], dict[Wrapper, list[Wrap]]] = {}
        for wrapper in (each for each in plugins if isinstance(each, Wrapper)):
            for wrap in wraps_of(type(wrapper)):
                by_wrapper = self._by_hook.setdefault((wrapper.wraps, wrap.hook), {})
                by_wrapper.setdefault(wrapper, []).append(wrap)

    def wrap(self, plugin: str, hook: str, function: Function | None) -> Function | None:
        """Returns the hook inside its wrappers. A missing hook counts as one that returns None."""
        by_wrapper = self._by_hook.get((plugin, hook), {})
        for wrapper, wraps in reversed(by_wrapper.items()):
            function = _WrappedHook(wrapper, wraps, function or (lambda *_: None))
        return function

    def touch_filter_of(self, plugin: str) -> bool:
        return any((plugin, hook) in self._by_hook for hook in ("filter", "filter_nodes"))


class _WrappedHook:
    def __init__(self, wrapper: Wrapper, wraps: list[Wrap], inner: Function) -> None:
        self._wrapper = wrapper
        self._before = [wrap for wrap in wraps if wrap.when == "before"]
        self._after = [wrap for wrap in wraps if wrap.when == "after"]
        self._inner = inner
        self._logged: set[type[Exception]] = set()

    def __call__(self, *args: object) -> object:
        for wrap in self._before:
            if override := self._ask(wrap, args):
                return override.result
        result = self._inner(*args)
        if self._after and inspect.isawaitable(result):
            return self._finish_later(args, result)
        return self._finish(args, result)

    async def _finish_later(self, args: tuple[object, ...], result: Any) -> object:
        return self._finish(args, await result)

    def _finish(self, args: tuple[object, ...], result: object) -> object:
        for wrap in self._after:
            if override := self._ask(wrap, (*args, result)):
                result = override.result
        return result

    def _ask(self, wrap: Wrap, args: tuple[object, ...]) -> Override | None:
        name = self._wrapper.name
        try:
            answer: object = getattr(self._wrapper, wrap.method)(*args)
        except Exception as error:
            if type(error) not in self._logged:
                self._logged.add(type(error))
                log.exception("wrapper %s raised in %s", name, wrap.method)
            raise PluginError(f'its wrapper "{name}": {type(error).__name__}: {error}') from error
        if not (answer is None or isinstance(answer, Override)):
            raise PluginError(f'its wrapper "{name}" returned {answer!r:.80}, not Override or None')
        if answer and isinstance(cycle := args[0], Cycle):
            note = Transformation(name, wrap.hook, (f"overrode {self._wrapper.wraps}",))
            cycle[OVERRIDES] = {**(cycle.get(OVERRIDES) or {}), note: None}
        return answer
