"""Decodes `pluginConfig` into each plugin's own args."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, get_args, get_origin, get_type_hints

import msgspec

from scheduler.config import strict, upstream
from scheduler.config.errors import ConfigError, show, suggestion
from scheduler.config.points import Registry, Resolved
from scheduler.config.schema import KUBE_API_VERSION, PluginConfig
from scheduler.sdk import Args, Plugin


def read_args(
    entries: Sequence[PluginConfig],
    resolved: Resolved,
    registry: Registry,
    where: str,
    notes: list[str],
) -> dict[str, Args]:
    """Returns the args of every enabled plugin, with defaults for plugins that have no entry."""
    given: dict[str, Args | None] = {}
    for index, entry in enumerate(entries):
        at = f"{where}[{index}]"
        if entry.name in given:
            raise ConfigError(f"{at}.name", f"{show(entry.name)} has two entries: merge them")
        given[entry.name] = _read_entry(entry, resolved, registry, at, notes)
    return {name: given.get(name) or _defaults(registry[name], where) for name in resolved.weights}


def args_of(plugin: type[Plugin], entry: PluginConfig, where: str) -> Args:
    where = f"{where}.args"
    return strict.decode(_without_header(entry, where) or {}, _args_type(plugin), where)


def _evaluate_args_type(plugin: type[Plugin]) -> type[Args]:
    owner = next(each for each in plugin.__mro__ if "args" in inspect.get_annotations(each))
    # Only `args` is evaluated, since other annotations may name types that are not imported.
    annotations = {"args": inspect.get_annotations(owner)["args"]}
    alone = type("Alone", (), {"__annotations__": annotations, "__module__": owner.__module__})
    try:
        annotation = get_type_hints(alone, localns=dict(vars(owner)))["args"]
    except NameError as error:
        raise ConfigError(f"plugin {plugin.name}", f"the type of `args`: {error}") from None
    if not (isinstance(annotation, type) and issubclass(annotation, Args)):
        raise ConfigError(f"plugin {plugin.name}", "annotate `args` with a subclass of Args")
    return annotation


# Evaluating an annotation is slow, and tests read many configurations.
_args_type: Callable[[type], type[Args]] = lru_cache(maxsize=256)(_evaluate_args_type)


def _read_entry(
    entry: PluginConfig, resolved: Resolved, registry: Registry, where: str, notes: list[str]
) -> Args | None:
    name = entry.name
    if name not in registry:
        upstream.refuse_if_removed(name, f"{where}.name")
        hint = suggestion(name, registry)
        notes.append(f"{where}: ignored, since there is no plugin {show(name)}{hint}")
        return None
    target = _args_type(registry[name])
    if target is Args and name in upstream.POINTS:
        if entry.args:
            notes.append(f"{where}: ignored, since {name} takes no args")
        return None
    if name not in resolved.weights:
        notes.append(f"{where}: ignored, since {name} is not enabled")
    where = f"{where}.args"
    fields = _without_header(entry, where)
    if name not in resolved.listed and name in upstream.VALIDATED_ONLY_IF_LISTED:
        strict.check_shape(fields, target, where)
        return None
    args = strict.decode(_with_classes(fields, target, registry, where), target, where)
    for field, why in upstream.IGNORED_ARGS.get(name, {}).items():
        if entry.args and entry.args.get(field) is not None:
            notes.append(f"{where}.{field}: ignored, since {why}")
    return args


def plugins_named_in(entry: PluginConfig, registry: Registry) -> Iterator[str]:
    """Yields the names of the plugins that the entry's args refer to, such as an estimator."""
    if entry.name in registry and isinstance(entry.args, Mapping):
        for key, _base, built_in in _class_fields(_args_type(registry[entry.name])):
            if isinstance(name := entry.args.get(key), str) and name not in built_in:
                yield name


def _class_fields(target: type[Args]) -> Iterator[tuple[str, type[Plugin], Registry]]:
    """Yields each arg of type `type[Base]`, whose value in the file is a plugin's name.

    `Annotated[type[Base], One, Other]` adds built-in choices that are not in the registry.
    """
    for field in msgspec.structs.fields(target):
        is_annotated = get_origin(field.type) is Annotated
        hint, *built_in = get_args(field.type) if is_annotated else (field.type,)
        if get_origin(hint) is type:
            yield field.encode_name, get_args(hint)[0], {each.name: each for each in built_in}


def _with_classes(fields: object, target: type[Args], registry: Registry, where: str) -> object:
    if not isinstance(fields, Mapping):
        return fields
    resolved = dict(fields)
    for key, base, built_in in _class_fields(target):
        if (name := resolved.pop(key, None)) in ("", None):
            continue
        at = f"{where}.{key}"
        if not isinstance(name, str):
            raise ConfigError(at, f"must be a name, not {show(name)}")
        known = {n: each for n, each in {**registry, **built_in}.items() if issubclass(each, base)}
        if name not in known:
            allowed = ", ".join(sorted(known))
            raise ConfigError(at, f"there is no {base.__name__} {show(name)}; allowed: {allowed}")
        resolved[key] = known[name]
    return resolved


def _without_header(entry: PluginConfig, where: str) -> object:
    if not isinstance(entry.args, Mapping):
        return entry.args
    fields = dict(entry.args)
    for key, expected in {"apiVersion": KUBE_API_VERSION, "kind": f"{entry.name}Args"}.items():
        if (found := fields.pop(key, None)) not in (None, "", expected):
            raise ConfigError(f"{where}.{key}", f"must be {expected} or absent, not {show(found)}")
    return fields


def _defaults(plugin: type[Plugin], where: str) -> Args:
    target = _args_type(plugin)
    try:
        return strict.decode({}, target, "")
    except ConfigError as error:
        raise ConfigError(where, f"add an entry with the args of {plugin.name}: {error}") from None
