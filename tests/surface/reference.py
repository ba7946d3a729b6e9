"""Generates docs/plugin-reference.md from the code: `python -m tests.surface.reference`.

It reads the source, so that types appear as they are written and attributes have their docstrings.
"""

import ast
import inspect
import math
import re
import sys
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from scheduler import sdk
from scheduler.engine.framework.hooks import _CONTRACTS
from scheduler.sdk import testing
from scheduler.sdk.attachments import has_hook_mark
from tests.surface.python_api import OPERATORS, unexported
from tests.surface.source import ROOT

PAGE = ROOT / "docs/plugin-reference.md"
INTRODUCTION = """\
# Plugin reference

This page lists what `scheduler.sdk` and `scheduler.sdk.testing` export. It is generated from the
code, and shows the first sentence of each docstring. **The full contract is in the docstring**:
read it in your editor, or with `help(Plugin.prefetch)`. [The plugin API](plugin-api.md) shows how
the parts work together.

- A parameter or field without a type has the type of its default, or the class that it is named
  after (`pod` is a `Pod`), or else is a `str`. Fields' empty defaults are not shown.
- A hook with a timeout in parentheses may be `async def`.
- Times are seconds since the epoch. A type whose name begins with `_` has Kubernetes' fields in
  snake case.
"""
SECTIONS = {
    "Plugins and hooks": "plugin attachments inputs status wrapper estimator",
    "The cycle": "cycle decision",
    "Reading the cluster": "view nodes selectors arrays tally",
    "The handle": "handle hold wakeups preemption",
    "Explanations": "explanation",
    "Kubernetes objects": "kind pod node frozen decode budget admission devices resource_claim",
    "Helpers": "quantity errors formats names pace backoff",
    "Testing": "testing manifests",
}
"""The modules whose names each section has."""
PLAIN_DATA = "Plain data types"
"""The last section, with a line for each type that mirrors Kubernetes or is not exported."""
_SPECIAL = {*OPERATORS, "__init__"} - {"__str__", "__enter__"}


class Item(NamedTuple):
    name: str
    form: str
    words: str
    is_field: bool = False


def page():
    lines = {title: [] for title in (*SECTIONS, PLAIN_DATA)}
    classes = {title: [] for title in lines}
    modules = " ".join(SECTIONS.values()).split()
    for module, name, value in sorted(_names(), key=lambda each: _rank(each[0], modules)):
        item, members = _items(_tree(module))[name], _members(value)
        if _is_plain_data(name, value):
            lines[PLAIN_DATA].append(f"- **{name}**: {_listed(members) or item.words}")
            continue
        title = next(title for title, stems in SECTIONS.items() if _stem(module) in stems.split())
        if members:
            classes[title].append(_entry(value, item, members))
        else:
            lines[title].append(_line(item))
    body = (("## " + title, "\n".join(lines[title]), *classes[title]) for title in lines)
    parts = [INTRODUCTION.rstrip(), *(part for section in body for part in section if part)]
    return "\n\n".join(parts) + "\n"


def without_words():
    """The exported names, and their methods and properties, that lack a docstring."""
    for module, name, value in _names():
        for item in (_items(_tree(module))[name], *_members(value)) if _is_exported(name) else ():
            if not (item.words or item.is_field):
                yield f"{module.__name__}: {name}" + f".{item.name}" * (item.name != name)


def _stem(module):
    return module.__name__.rpartition(".")[2]


def _rank(module, stems):
    return stems.index(_stem(module)) if _stem(module) in stems else len(stems)


def _is_exported(name):
    return name in sdk.__all__ or name in testing.__all__


def _is_plain_data(name, value):
    is_mirror = inspect.isclass(value) and issubclass(value, sdk.Frozen)
    has_entry = value in (sdk.Frozen, sdk.Object, sdk.Pod, sdk.Node, sdk.PodQuery)
    return not _is_exported(name) or (is_mirror and not has_entry)


def _names():
    """Each name with the module that defines it, in the order of that module."""
    exported = [(package, name) for package in (sdk, testing) for name in package.__all__]
    found = [(_home(package, name), name, getattr(package, name)) for package, name in exported]
    further = unexported([value for *_, value in found])
    found += [(sys.modules[each.__module__], each.__name__, each) for each in further]
    found = [entry for entry in found if entry[1][0] != "_"]
    return sorted(found, key=lambda e: (e[0].__name__, [*_items(_tree(e[0]))].index(e[1])))


def _home(module, name):
    for node in _tree(module).body:
        if isinstance(node, ast.ImportFrom) and name in (each.name for each in node.names):
            return _home(sys.modules[node.module], name)
    return module


def _entry(cls, item, members):
    """Members without words, whose names say enough, share a line."""
    bases = [each.__name__ for each in cls.__mro__[1:] if each.__name__ in sdk.__all__]
    heading = f"### {item.name}" + (f"({bases[0]})" if bases else "")
    obvious = _listed(each for each in members if not each.words)
    summary = item.words + f" It has {obvious}" * bool(obvious)
    described = "\n".join(_line(each) for each in members if each.words)
    return "\n\n".join(filter(None, [heading, summary, described]))


def _line(item):
    return f"- `{item.form}`: {item.words}"


def _listed(members):
    forms = ", ".join(f"`{each.form}`" for each in members)
    return forms and f"{forms}."


def _members(cls):
    """Its own members, and those of bases that have no entry."""
    found = {}
    for each in reversed(cls.__mro__) if inspect.isclass(cls) else ():
        is_ours = each.__module__.startswith("scheduler.")
        if is_ours and (each is cls or each.__name__ not in sdk.__all__):
            body = _tree(sys.modules[each.__module__]).body
            node = next(n for n in body if getattr(n, "name", "") == each.__name__)
            found |= _items(node)
    shown = (item for name, item in found.items() if name[0] != "_" or name in _SPECIAL)
    return [_as_hook(item) if cls is sdk.Plugin else item for item in shown]


def _as_hook(item):
    if item.name not in _CONTRACTS:
        return item
    seconds = _CONTRACTS[item.name].timeout
    form, may_await = re.subn(r"MayAwait\[(.*)\]$", r"\1", item.form)
    limit = " (no timeout)" if seconds == math.inf else f" ({seconds} s)"
    mark = "@hook " * has_hook_mark(sdk.Plugin, item.name)
    words = item.words and item.words + limit * may_await
    return item._replace(form=mark + form.removesuffix(" -> None"), words=words)


@cache
def _tree(module):
    return ast.parse(inspect.getsource(module))


@cache
def _items(scope):
    items = (_item(node, following, scope) for node, following in pairwise([*scope.body, None]))
    return {item.name: item for item in items if item}


def _item(node, following, scope):
    match node:
        case ast.ClassDef(name=name):
            return Item(name, name, _first_sentence(ast.get_docstring(node)))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return Item(node.name, _signature(node), _first_sentence(ast.get_docstring(node)))
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            words = _first_sentence(following.value.value) if is_text else ""
            is_field = isinstance(scope, ast.ClassDef)
            form = _field(name, node) if is_field else _constant(name, node)
            return Item(name, form, words, is_field)
    return None


def _first_sentence(docstring):
    return re.split(r"(?<=\.) ", " ".join((docstring or "").split()))[0]


def _signature(node):
    returns = _type(node.returns) if node.returns else "None"
    if any(ast.unparse(each).endswith("property") for each in node.decorator_list):
        return _declaration(node.name, returns)
    parameters = ", ".join(_parameters(node.args))
    start = "async " * isinstance(node, ast.AsyncFunctionDef)
    return f"{start}{node.name}({parameters}) -> {returns}".removesuffix(" -> None")


def _parameters(args):
    def shown(arg, default=None):
        return _declaration(arg.arg, _type(arg.annotation), default)

    defaults = [None] * (len(args.args) - len(args.defaults)) + args.defaults
    pairs = zip(args.args, defaults, strict=True)
    yield from (shown(arg, default) for arg, default in pairs if arg.annotation)
    if args.vararg or args.kwonlyargs:
        yield "*" + (shown(args.vararg) if args.vararg else "")
    yield from map(shown, args.kwonlyargs, args.kw_defaults)
    if args.kwarg:
        yield "**" + shown(args.kwarg)


def _declaration(name, hint, default=None):
    """Leaves out the type where the rule in the introduction gives it."""
    value = ast.unparse(default) if default else ""
    if isinstance(default, ast.Constant) and type(default.value).__name__ == hint:
        return f"{name}={value}"
    namesake = name.title().replace("_", "")
    is_implied = hint == (namesake if namesake in sdk.__all__ else "str")
    return (name if is_implied else f"{name}: {hint}") + f" = {value}" * bool(value)


def _type(annotation):
    text = re.sub(r"'([A-Z][\w\[\], |]*)'", r"\1", ast.unparse(annotation) if annotation else "")
    return re.sub(r"^(?:ClassVar|Annotated)\[(.*?)(?:, Meta\(.*)?\]$", r"\1", text)


def _field(name, node):
    """A field shows its default only if that is more than an empty value."""
    if not isinstance(node, ast.AnnAssign):  # a member of an enumeration
        return name
    is_shown = isinstance(node.value, ast.Attribute) or (
        isinstance(node.value, ast.Constant) and (node.value.value or node.value.value is False)
    )
    return _declaration(name, _type(node.annotation), node.value if is_shown else None)


def _constant(name, node):
    if isinstance(node.value, ast.Call):
        return f"{name}: {ast.unparse(node.value.func)}"
    return f"{name} = {ast.unparse(node.value)}"


if __name__ == "__main__":
    PAGE.write_text(page())
    for lacking in without_words():
        print(f"{lacking} has no docstring")
