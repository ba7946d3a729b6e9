"""What no table of the code lists, found by reading its source."""

import ast
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]

_KEY = re.compile(
    r"[a-z.-]*(scheduler\.berth|koordinator\.sh|scheduling\.(x-k8s|sigs\.k8s)\.io)/(?!v\d)[\w-]+"
    r"|pod-group\.[a-z0-9.-]+"
)
_PRIVATE = {
    "scheduler.berth/never-set",  # the finalizer that kopf must not use
    "scheduler.berth/allocate-policy",  # on stand-ins, which are never stored
}


@cache
def _modules():
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
        for path in ROOT.glob("scheduler/**/*.py")
    }


@cache
def _all_nodes():
    return [(name, node) for name, tree in _modules().items() for node in ast.walk(tree)]


def _nodes(*types):
    return [each for each in _all_nodes() if isinstance(each[1], types)]


def _value(module, expression):
    return eval(ast.unparse(expression), vars(import_module(module)))


def environment_variables():
    for module, name in _variable_names():
        with suppress(NameError):  # computed at run time, as the standard proxy variables are
            yield _value(module, name)


def _variable_names():
    for module, node in _nodes(ast.Call, ast.Subscript):
        match node:
            case ast.Subscript(ast.Attribute(attr="environ"), name):
                yield module, name
            case ast.Call(ast.Attribute(ast.Attribute(attr="environ"), "get"), [name, *_]):
                yield module, name
            case ast.Call(ast.Attribute(attr="getenv"), [name, *_]):
                yield module, name


def labels_and_annotations():
    """Berth's own, and those of the projects whose manifests it takes."""
    texts = {node.value for _, node in _nodes(ast.Constant) if isinstance(node.value, str)}
    for module, tree in _modules().items():
        for statement in tree.body:
            if isinstance(value := getattr(statement, "value", None), ast.JoinedStr):
                texts.add(_value(module, value))
    return set(filter(_KEY.fullmatch, texts)) - _PRIVATE


def event_reasons():
    """What is passed as `reason` to whatever takes a `reason` and a `note`."""
    places = {}
    for _, node in _nodes(ast.FunctionDef, ast.ClassDef):
        if isinstance(node, ast.FunctionDef):
            names = [each.arg for each in node.args.args if each.arg != "self"]
        else:
            names = [ast.unparse(s.target) for s in node.body if isinstance(s, ast.AnnAssign)]
        if {"reason", "note"} <= set(names):
            places[node.name] = names.index("reason")
    for _, call in _nodes(ast.Call):
        place = places.get(getattr(call.func, "attr", getattr(call.func, "id", None)))
        if place is not None:
            named = [each.value for each in call.keywords if each.arg == "reason"]
            given = named or call.args[place : place + 1]
            yield from (each.value for each in given if isinstance(each, ast.Constant))
