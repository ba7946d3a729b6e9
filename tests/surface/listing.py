"""A listing has a line `item: form` for each public thing. Which changes of a form are harmless:

| Form | May |
|---|---|
| `{a, b}` | gain members |
| `requires {a, b}` | lose members |
| `(a, b=1)`, `async (a)` | gain parameters and defaults, if every old call means the same |
| any other, and a default after ` = ` | not change |

A new item is harmless too, except a hook without `@hook`: a plugin may have a helper of that name.
"""

import ast
import re
from collections import Counter
from pathlib import Path

PINNED = Path(__file__).with_name("pinned")
_HEADER = "# Promised to users: see CONTRIBUTING.md. `python -m tests.surface` adds to it.\n"


def members(names):
    return "{" + ", ".join(sorted(set(names))) + "}"


def listing_of(pairs):
    pairs = sorted(set(pairs))
    twice = [item for item, count in Counter(item for item, _ in pairs).items() if count > 1]
    assert not twice, f"these have two forms: {twice}"
    return dict(pairs)


def read(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def extend(path, present):
    """Adds what is new. With anything broken, it returns that and writes nothing."""
    if not (broken := breaks(read(path), present)):
        path.write_text(_HEADER + "".join(f"{item}: {form}\n" for item, form in present.items()))
    return broken


def breaks(pinned, present):
    new_hooks = [i for i, form in present.items() if form.startswith("hook ") and i not in pinned]
    return [f"{item} is a new hook: declare it with `@hook`" for item in new_hooks if pinned] + [
        f"{item} was `{form}`, and is " + (f"`{present[item]}`" if item in present else "gone")
        for item, form in pinned.items()
        if item not in present or not _still_serves(form, present[item])
    ]


def additions(pinned, present):
    return [
        f"{item}: {form}"
        for item, form in present.items()
        if item not in pinned or (form != pinned[item] and _still_serves(pinned[item], form))
    ]


def _still_serves(old, new):
    (old, _, old_default), (new, _, new_default) = old.partition(" = "), new.partition(" = ")
    if old_default and old_default != new_default:
        return False
    (kind, was), (new_kind, now) = _split(old), _split(new)
    if kind != new_kind:
        return False
    match kind:
        case "{":
            return _set(was) <= _set(now)
        case "requires {":
            return _set(now) <= _set(was)
        case "(" | "async (":
            return _takes_every_call(_parameters(was), _parameters(now))
    return was == now


def _split(form):
    return re.fullmatch(r"([^({]*[({]?)(.*)", form).groups()


def _set(text):
    return set(filter(None, text.removesuffix("}").split(", ")))


def _parameters(text):
    """By name: the position, which is None for a keyword, and the default."""
    found = ast.parse(f"def _({text}: ...").body[0].args
    defaults = [None] * (len(found.args) - len(found.defaults)) + found.defaults
    places = [*range(len(found.args)), *[None] * len(found.kwonlyargs)]
    rows = zip(found.args + found.kwonlyargs, places, defaults + found.kw_defaults, strict=True)
    named = {arg.arg: (place, default and ast.unparse(default)) for arg, place, default in rows}
    if found.vararg:
        named["*"] = len(found.args), "()"
    if found.kwarg:
        named["**"] = None, "{}"
    return named


def _takes_every_call(old, new):
    return all(
        name in new and place in (None, new[name][0]) and default in (None, new[name][1])
        for name, (place, default) in old.items()
    ) and all(default for name, (_, default) in new.items() if name not in old)
