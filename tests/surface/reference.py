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

Every name that `scheduler.sdk` and `scheduler.sdk.testing` export, with its types. The
[tutorial](plugins.md) and [the plugin API](plugin-api.md) show how they work together. A field
without words has the meaning that it has in Kubernetes.
A type whose name begins with `_` has Kubernetes' fields in snake case.

This page is generated from the code by `python -m tests.surface.reference`.
"""
SECTIONS = {
    "Plugins and their hooks": "plugin attachments inputs status wrapper estimator pace backoff",
    "The cycle and its result": "cycle decision",
    "Reading the cluster": "view nodes arrays tally",
    "The handle": "handle hold wakeups preemption explanation",
    "Pods and nodes": "pod node taints volume affinity selectors quantity",
    "Kinds and requests": "kind frozen decode namespace budget admission errors formats names",
    "Devices": "devices resource_claim",
    "Testing": "testing manifests",
}
"""The modules whose names each section has. The last has all else, such as unexported types."""
LAST_SECTION = "Further types"


class Item(NamedTuple):
    name: str
    form: str
    words: str
    is_field: bool = False


def page():
    entries = {title: [] for title in (*SECTIONS, LAST_SECTION)}
    for module, name, value in _names():
        stem = module.__name__.rpartition(".")[2]
        titles = (title for title, stems in SECTIONS.items() if stem in stems.split())
        title = next(titles, LAST_SECTION) if _is_exported(name) else LAST_SECTION
        rank = SECTIONS.get(title, stem).split().index(stem)
        entries[title].append((rank, name, _entry(module, name, value)))
    contents, body = ["| For | Names |", "|---|---|"], []
    for title, found in entries.items():
        found.sort(key=lambda each: each[0])
        names = ", ".join(f"`{name}`" for _, name, _ in found)
        contents.append(f"| [{title}](#{title.lower().replace(' ', '-')}) | {names} |")
        body += [f"## {title}", *(text for *_, text in found)]
    return "\n\n".join([INTRODUCTION.rstrip(), "\n".join(contents), *body]) + "\n"


def without_words():
    """The exported names, and their methods and properties, that lack a docstring."""
    for module, name, value in _names():
        for item in (_items(_tree(module))[name], *_members(value)) if _is_exported(name) else ():
            if not (item.words or item.is_field):
                yield f"{module.__name__}: {name}" + f".{item.name}" * (item.name != name)


def _is_exported(name):
    return name in sdk.__all__ or name in testing.__all__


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


def _entry(module, name, value):
    item = _items(_tree(module))[name]
    lines = [f"### {name}", "", f"`{item.form}`", *(["", item.words] if item.words else [])]
    if members := _members(value):
        lines += ["", *(f"- `{m.form}`" + f"<br>{m.words}" * bool(m.words) for m in members)]
    return "\n".join(lines)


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


_SPECIAL = {*OPERATORS, "__init__"} - {"__str__", "__enter__"}


def _as_hook(item):
    if item.name not in _CONTRACTS:
        return item
    seconds, words = _CONTRACTS[item.name].timeout, item.words
    if "MayAwait" in item.form:
        limit = "no timeout" if seconds == math.inf else f"a timeout of {seconds} s"
        words += f" It may be `async def`, and has {limit}." * bool(words)
    mark = "@hook " * has_hook_mark(sdk.Plugin, item.name)
    return item._replace(form=mark + item.form, words=words)


@cache
def _tree(module):
    return ast.parse(inspect.getsource(module))


@cache
def _items(scope):
    items = (_item(node, following, scope) for node, following in pairwise([*scope.body, None]))
    return {item.name: item for item in items if item}


def _item(node, following, scope):
    match node:
        case ast.ClassDef(name=name, bases=bases):
            listed = ", ".join(map(ast.unparse, bases))
            return Item(name, f"class {name}" + f"({listed})" * bool(bases), _words(node))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return Item(node.name, _signature(node), _words(node))
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            words = " ".join(following.value.value.split()) if is_text else ""
            return Item(name, _assignment(name, node), words, isinstance(scope, ast.ClassDef))
    return None


def _words(node):
    return " ".join((ast.get_docstring(node) or "").split())


def _signature(node):
    returns = ast.unparse(node.returns).replace("'", "") if node.returns else "None"
    if any(ast.unparse(each).endswith("property") for each in node.decorator_list):
        return f"{node.name}: {returns}"
    parameters = re.sub(r"(?<=[ \[])'([A-Z]\w+)'", r"\1", ast.unparse(node.args))
    start = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    return f"{start} {node.name}({parameters}) -> {returns}"


def _assignment(name, node):
    annotation = ast.unparse(node.annotation) if isinstance(node, ast.AnnAssign) else "Final"
    form = name if annotation == "Final" else f"{name}: {annotation}".replace("'", "")
    match node.value:
        case None:
            return form
        case ast.Call(func=ast.Name(id="Kind") | ast.Subscript() as maker):
            return f"{name}: {ast.unparse(maker)}"
        case ast.Call(func=maker, keywords=keywords) if ast.unparse(maker).endswith("field"):
            given = {each.arg: f" = {ast.unparse(each.value)}" for each in keywords}
            return form + given.get("default", " = ..." * ("default_factory" in given))
        case ast.Call(func=ast.Attribute(attr="auto")):
            return form
    return f"{form} = {ast.unparse(node.value)}"


if __name__ == "__main__":
    PAGE.write_text(page())
    for lacking in without_words():
        print(f"{lacking} has no docstring")
