"""The fields of a document, from its struct, from its JSON schema or from examples."""

import json
from collections import defaultdict
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from tests.surface.listing import members

_WORDS = {str: "string", int: "integer", float: "number", bool: "boolean", Any: "any"}
_WORDS |= {list: "list", dict: "object"}
_LIMITS = ("ge", "gt", "le", "lt", "min_length", "max_length", "pattern")
_SCHEMA_LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "pattern")


def of_struct(path, struct, *, is_input, listed=None):
    """What users write has defaults and required fields. What they read has neither."""
    listed = {} if listed is None else listed
    if listed.setdefault(struct, path) != path:
        yield f"{path}.*", f"as in {listed[struct]}"
        return
    fields = msgspec.structs.fields(struct)
    if is_input:
        yield f"{path}.*", f"requires {members(f.encode_name for f in fields if f.required)}"
    for field in fields:
        at = f"{path}.{field.encode_name}"
        form, inner = _form(field.type, at)
        yield at, form + (_default(field) if is_input else "")
        for where, each in inner:
            yield from of_struct(where, each, is_input=is_input, listed=listed)


def _form(hint, at):
    """With the structs inside it, each by its path."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated and get_origin(args[0]) is type:
        return members(each.name for each in args[1:]), []
    if origin is Annotated:
        form, inner = _form(args[0], at)
        limits = {name: getattr(args[1], name) for name in _LIMITS}
        return form + _limits(limits, _LIMITS), inner
    if origin is Literal:
        return members(map(json.dumps, args)), []
    if origin in (Union, UnionType):
        parts = [_form(each, at) for each in args if each is not NoneType]
        return " or ".join(form for form, _ in parts), [s for _, inner in parts for s in inner]
    if origin in (list, tuple):
        form, inner = _form(args[0], f"{at}[]")
        return f"list of {form}", inner
    if origin in (dict, Mapping):
        form, inner = _form(args[1], f"{at}.<key>")
        return f"map to {form}", inner
    return (_WORDS[hint], []) if hint in _WORDS else ("object", [(at, hint)])


def _default(field):
    has_factory = field.default_factory is not msgspec.NODEFAULT
    value = field.default_factory() if has_factory else field.default
    if field.required or value is None or isinstance(value, msgspec.Struct):
        return ""
    return f" = {msgspec.json.encode(value, enc_hook=lambda plugin: plugin.name).decode()}"


def _limits(given, names):
    return "".join(f", {name} {given[name]}" for name in names if given.get(name) is not None)


def of_schema(path, schema, defaults=None, root=None):
    root = root or schema
    if reference := schema.get("$ref"):
        schema = root["definitions"][reference.rpartition("/")[2]]
    choices = schema.get("enum")
    form = members(map(json.dumps, choices)) if choices else schema.get("type", "any")
    form += "" if choices else _limits(schema, _SCHEMA_LIMITS)
    default = schema.get("default", defaults)
    is_plain = isinstance(default, str | int | float)
    yield path, form + (f" = {json.dumps(default)}" if is_plain else "")
    if properties := schema.get("properties"):
        defaults = defaults or {}
        required = (name for name in schema.get("required", ()) if name not in defaults)
        yield f"{path}.*", f"requires {members(required)}"
        for name, each in properties.items():
            yield from of_schema(f"{path}.{name}", each, defaults.get(name), root)
    if "properties" in schema.get("items", ()):
        yield from of_schema(f"{path}[]", schema["items"], None, root)


def of_examples(path, values, names=()):
    """An object with one of `names` as a key, or with a phrase, is a map and has no fields."""
    inner, types = defaultdict(list), set()
    for value in (each for each in values if each is not None):
        types.add(_WORDS[float if type(value) is int else type(value)])
        if isinstance(value, dict):
            is_map = any(key in names or not key.isidentifier() for key in value)
            for key, each in value.items():
                inner[f"{path}.{'<key>' if is_map else key}"].append(each)
        elif isinstance(value, list) and value:
            inner[f"{path}[]"] += value
    if not inner:
        yield path, " or ".join(sorted(types)) or "any"
    for at, found in inner.items():
        yield from of_examples(at, found, names)
