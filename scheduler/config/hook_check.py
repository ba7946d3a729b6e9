"""Checks plugins at start-up for mistakes that would make a hook never run, or always fail."""

import difflib
import inspect
from collections.abc import Awaitable, Iterator, Mapping
from typing import Final, get_args, get_origin
from weakref import WeakSet

from scheduler.config.errors import ConfigError
from scheduler.engine.settings import PluginSettings, has_hook, marks_as_hook
from scheduler.sdk import NODES, PODS, Estimator, Kind, Plugin, Tally
from scheduler.sdk.attachments import controlled_kinds, has_hook_mark, marks_of
from scheduler.sdk.inputs import declared_inputs

_HOOKS: Final = {
    name: inspect.signature(member)
    for name, member in vars(Plugin).items()
    if inspect.isfunction(member) and not name.startswith("_")
}
_OF_ESTIMATORS: Final = {
    name: inspect.signature(member)
    for name, member in vars(Estimator).items()
    if inspect.isfunction(member)
}
_RULES: Final = ("filter", "score")
_SPELLINGS: Final = {
    **{name.replace("_", ""): name for name in _HOOKS},
    "less": "queue_sort",  # kube-scheduler's names, where they differ
    "eventstoregister": "wake_ups",
}

_passed: Final = WeakSet[type[Plugin]]()
"""The classes that have passed, so that each test cluster does not check the built-ins again."""


def check_hooks(plugin: type[Plugin]) -> None:
    if plugin in _passed:
        return
    problems = _estimator_problems(plugin) if issubclass(plugin, Estimator) else _problems(plugin)
    for problem in problems:
        raise ConfigError(f"plugin {plugin.name}", problem)
    _passed.add(plugin)


def check_kinds(settings: PluginSettings) -> None:
    """Checks the watched and controlled kinds. They may depend on the args, so this runs last."""
    for problem in _kind_problems(settings):
        raise ConfigError(f"plugin {settings.type.name}", problem)


def _estimator_problems(estimator: type[Estimator]) -> Iterator[str]:
    for name in dir(estimator):
        if name in _OF_ESTIMATORS:
            yield from _signature_problems(estimator, name)
        elif name in _HOOKS:
            if has_hook(estimator, name):
                yield f"an estimator's `{name}` would never run: move it to a plugin of its own"
        elif marks_as_hook(estimator, name):
            yield _misplaced_mark(name, {each.replace("_", ""): each for each in _OF_ESTIMATORS})
        elif _could_be_meant_as_a_hook(name, getattr(estimator, name)):
            for near in difflib.get_close_matches(name, _OF_ESTIMATORS, n=1, cutoff=0.7):
                yield f"`{name}` is never called; did you mean `{near}`? If not, name it `_{name}`"
    if any("args" in inspect.get_annotations(each) for each in estimator.__mro__[:-2]):
        yield "an estimator takes no `args`"


def _problems(plugin: type[Plugin]) -> Iterator[str]:
    # Hooks that require `@hook` cannot be misspelt silently, so helpers may have similar names.
    by_name = {key: hook for key, hook in _SPELLINGS.items() if not has_hook_mark(Plugin, hook)}
    for name in dir(plugin):
        if name in _HOOKS:
            yield from _signature_problems(plugin, name) if has_hook(plugin, name) else ()
        elif marks_as_hook(plugin, name):
            yield _misplaced_mark(name, _SPELLINGS)
        elif _could_be_meant_as_a_hook(name, getattr(plugin, name)) and (
            near := _closest(name, by_name)
        ):
            advice = f"If it is a helper, name it `_{name}`"
            yield f"`{name}` is not the name of a hook; did you mean `{near}`? {advice}"
    scorers = has_hook(plugin, "score") + has_hook(plugin, "score_nodes")
    if scorers == 2:
        yield "it has both `score` and `score_nodes`: keep one"
    if has_hook(plugin, "normalize_scores") and not scorers:
        yield "`normalize_scores` needs `score` or `score_nodes`"
    for attribute, kind in {"tallies": Tally, "watches": Kind}.items():
        value = getattr(plugin, attribute)
        if not (isinstance(value, tuple | list) and all(isinstance(v, kind) for v in value)):
            yield f"`{attribute}` must be a tuple of {kind.__name__}; one alone is written `(x,)`"
    yield from _timeout_problems(plugin.timeouts)
    yield from _prefetch_problems(plugin)
    for name in dir(plugin):
        if name not in _RULES and declared_inputs(getattr(plugin, name)):
            yield f"`@depends_on` works only on `filter` and `score`: remove it from `{name}`"


def _prefetch_problems(plugin: type[Plugin]) -> Iterator[str]:
    has_key, has_call = has_hook(plugin, "prefetch_key"), has_hook(plugin, "prefetch")
    if has_key != has_call:
        yield "it needs both `prefetch_key(self, pod)` and `prefetch(self, key)`, each with `@hook`"
    most = plugin.prefetches_at_once
    if has_call and not (isinstance(most, int) and most > 0):
        yield f"`prefetches_at_once` must be a whole number above zero, unlike {most!r:.80}"


def _closest(name: str, spellings: Mapping[str, str]) -> str | None:
    matches = difflib.get_close_matches(name.lower().replace("_", ""), spellings, n=1, cutoff=0.8)
    return spellings[matches[0]] if matches else None


def _misplaced_mark(name: str, spellings: Mapping[str, str]) -> str:
    if near := _closest(name, spellings):
        return f"`{name}` has `@hook` but is not the name of a hook; did you mean `{near}`?"
    hooks = ", ".join(sorted(set(spellings.values())))
    advice = f"remove the mark, or name it one of {hooks}"
    return f"`{name}` has `@hook` but is not the name of a hook: {advice}"


def _timeout_problems(timeouts: object) -> Iterator[str]:
    if not isinstance(timeouts, Mapping):
        yield '`timeouts` must give seconds by a hook\'s name, as in `{"permit": 30}`'
        return
    for name, seconds in timeouts.items():
        if not (name in _HOOKS and isinstance(seconds, int | float) and seconds > 0):
            yield f"`timeouts` must give seconds by a hook's name, unlike {name!r}: {seconds!r}"
        elif not _may_await(_HOOKS[name]):
            yield f"`timeouts` names `{name}`, which is never awaited and so cannot time out"


def _may_await(hook: inspect.Signature) -> bool:
    return any(get_origin(each) is Awaitable for each in get_args(hook.return_annotation))


def _kind_problems(settings: PluginSettings) -> Iterator[str]:
    plugin = settings.type
    try:
        watches = tuple(plugin.kinds(settings.args))
    except Exception as error:
        yield f"`kinds` must be a `@classmethod` that returns a tuple, but raised {error!r}"
        return
    if not all(isinstance(each, Kind) for each in watches):
        yield "`kinds` must return a tuple of Kind"
    for name in _RULES:
        for first, *_ in declared_inputs(getattr(plugin, name)):
            if isinstance(first, Kind) and (first in (PODS, NODES) or first not in watches):
                yield (
                    f"`{name}` cannot depend on {first.plural}: `@depends_on` takes only kinds "
                    "that are in `watches`, and neither PODS nor NODES"
                )
    for name, kind in controlled_kinds(plugin):
        if kind.path() in (PODS.path(), NODES.path()):
            yield f"`{name}`: kopf is too slow for {kind.plural}; use `on_change`"


def _could_be_meant_as_a_hook(name: str, member: object) -> bool:
    return not name.startswith("_") and inspect.isroutine(member) and not marks_of(member)


def _signature_problems(plugin: type[Plugin], name: str) -> Iterator[str]:
    function, expected = getattr(plugin, name), _HOOKS.get(name) or _OF_ESTIMATORS[name]
    wanted = list(expected.parameters)
    right = f"def {name}({', '.join(wanted)})"
    if not inspect.isfunction(inspect.getattr_static(plugin, name)):
        wanted.remove("self")  # a static or class method, or another callable
    try:
        actual = inspect.signature(function)
        actual.bind(*wanted)
    except TypeError:
        yield f"`{name}` must be declared as `{right}`"
        return
    except ValueError:  # a function written in C has no signature
        return
    if list(actual.parameters) != wanted and sorted(actual.parameters) == sorted(wanted):
        yield f"the parameters of `{name}` are in the wrong order: write `{right}`"
    if inspect.iscoroutinefunction(function) and not _may_await(expected):
        yield f"`{name}` cannot wait: write `{right}`, without `async`"
