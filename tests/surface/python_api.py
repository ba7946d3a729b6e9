"""The exported names, their members, and the members of whatever those give."""

import dataclasses
import dis
import enum
import inspect
from collections.abc import Mapping
from inspect import Parameter
from typing import get_args, get_origin, get_type_hints

import msgspec

from scheduler import sdk
from scheduler.sdk import testing
from scheduler.sdk.attachments import has_hook_mark
from tests.surface.listing import members

OPERATORS = {"__len__", "__iter__", "__getitem__", "__setitem__", "__enter__", "__str__"}
_CALLED_BY_THE_ENGINE = (sdk.Plugin, sdk.Estimator, sdk.Summary)
"""Users write these methods, so even an optional parameter more would break theirs."""
_MADE_BY_THE_ENGINE = (
    *(sdk.Cycle, sdk.Decision, sdk.Verdicts, sdk.Groups, sdk.Eviction),
    *(sdk.HeldPod, sdk.PreemptionState, sdk.AboutData, sdk.AboutPod, sdk.AboutRejection),
    sdk.DeviceSupply,
)


def plugin_api():
    exported = {name: getattr(sdk, name) for name in sdk.__all__}
    exported |= {f"testing.{name}": getattr(testing, name) for name in testing.__all__}
    return described(exported)


def described(exported):
    public = set(filter(_is_ours, exported.values()))
    for name, value in exported.items():
        if _is_ours(value):
            yield name, "class"
            yield from _constructor(name, value)
            yield from _class(name, value, public)
        else:
            yield name, _signature(value) if inspect.isfunction(value) else _constant(value)
    for each in unexported(exported.values()):
        yield from _class(f"<{each.__name__}>", each, public)


def unexported(values):
    """The further classes that these exported values give."""
    public = set(filter(_is_ours, values))
    kinds = [each for each in values if isinstance(each, sdk.Kind)]
    objects = {type(kind.decode(b'{"metadata": {"name": "a"}}')) for kind in kinds}
    return _reachable(public | objects) - public


def _is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith(("scheduler.", "tests."))


def _constant(value):
    if isinstance(value, sdk.Kind):
        return f"kind {value.api_version} {value.plural}"
    return f"constant = {_shown(value)}" if isinstance(value, str | int) else "type"


def _constructor(name, cls):
    has_init = any("__init__" in vars(each) for each in cls.__mro__ if _is_ours(each))
    is_abstract = getattr(cls, "_is_protocol", False) or cls in _MADE_BY_THE_ENGINE
    if (has_init or issubclass(cls, msgspec.Struct)) and not is_abstract:
        keywords = _keyword_fields(cls)  # each has a line of its own
        signature = _signature(cls, but=keywords)
        yield f"{name}()", f"hook {signature}" if issubclass(cls, sdk.Plugin) else signature


def _keyword_fields(cls):
    if not (dataclasses.is_dataclass(cls) or issubclass(cls, msgspec.Struct)):
        return {}
    return {
        name: each.default
        for name, each in inspect.signature(cls).parameters.items()
        if each.kind is Parameter.KEYWORD_ONLY and each.default is not Parameter.empty
    }


def _class(name, cls, public):
    bases = [each for each in cls.__mro__[1:] if each in public]
    if bases and cls in public:
        yield f"{name} extends", members(each.__name__ for each in bases)
    if issubclass(cls, tuple):
        yield f"{name} unpacks", f"to {', '.join(cls._fields)}"
    inherited = {member for base in bases for member in _members(base)}
    keywords = _keyword_fields(cls) if cls in public else {}
    for member in _members(cls) - inherited:
        value = inspect.getattr_static(cls, member, None)
        if member in keywords:
            form = f"keyword = {_shown(keywords[member])}"
        elif isinstance(value, staticmethod | classmethod) or inspect.isfunction(value):
            form = _method(cls, value)
        else:
            form = "attribute"
        yield f"{name}.{member}", form


def _members(cls):
    if issubclass(cls, enum.Enum):
        return set(cls.__members__)
    names = set()
    for each in filter(_is_ours, cls.__mro__):
        names |= {*vars(each), *inspect.get_annotations(each)}
        if inspect.isfunction(init := vars(each).get("__init__")):
            names |= _assigned_in(init)
    return {name for name in names if name in OPERATORS or not name.startswith("_")}


def _assigned_in(function):
    return {each.argval for each in dis.get_instructions(function) if each.opname == "STORE_ATTR"}


def _method(cls, value):
    function = getattr(value, "__func__", value)
    signature = _signature(function, but=("self", "cls"))
    if cls not in _CALLED_BY_THE_ENGINE:
        return signature
    may_await = "Awaitable" in str(function.__annotations__["return"])
    is_marked = cls is sdk.Plugin and has_hook_mark(cls, function.__name__)
    return "marked " * is_marked + f"hook {signature}" + (", may be async" if may_await else "")


def _signature(function, but=()):
    parameters = [
        each.replace(
            annotation=Parameter.empty,
            default=each.default if each.default is Parameter.empty else _Text(each.default),
        )
        for each in inspect.signature(function).parameters.values()
        if each.name not in but
    ]
    return "async " * inspect.iscoroutinefunction(function) + str(inspect.Signature(parameters))


class _Text:
    def __init__(self, value):
        self._value = value

    def __repr__(self):
        return _shown(self._value)


def _shown(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, Mapping) and not value:
        return "{}"
    return repr(value) if isinstance(value, str | bytes | int | float | tuple | None) else "..."


def _reachable(classes):
    found, waiting = set(), list(classes)
    while waiting:
        if (cls := waiting.pop()) not in found:
            found.add(cls)
            waiting += (each for hint in _given_by(cls) for each in _classes_in(hint))
    return found


def _given_by(cls):
    names = {"View": sdk.View, "Plugin": sdk.Plugin}  # imported for type checkers alone
    attributes = get_type_hints(cls, localns=names)
    for member in _members(cls):
        value = inspect.getattr_static(cls, member, None)
        function = getattr(value, "fget", getattr(value, "__func__", value))
        if inspect.isfunction(function):
            yield get_type_hints(function, localns=names).get("return")
        else:
            yield attributes.get(member)


def _classes_in(hint):
    if _is_ours(cls := get_origin(hint) or hint):
        yield cls
    for each in hint if isinstance(hint, list) else get_args(hint):
        yield from _classes_in(each)
