"""That the pin can fail, and what it lets through."""

from dataclasses import dataclass

import pytest

from scheduler import sdk
from tests.surface.documented import promised
from tests.surface.listing import PINNED, additions, breaks, extend, listing_of, read
from tests.surface.python_api import described, plugin_api

BREAKS = {
    "a parameter goes": ("(a, b)", "(a)"),
    "a parameter is renamed": ("(a)", "(b)"),
    "a required parameter comes": ("(a)", "(a, *, b)"),
    "a parameter becomes required": ("(a=1)", "(a)"),
    "a parameter becomes a keyword": ("(a, b=1)", "(a, *, b=1)"),
    "a parameter moves": ("(a, b=1)", "(a, c=2, b=1)"),
    "a parameter takes the first of many": ("(*rest)", "(a=1, *rest)"),
    "further keywords go": ("(a, **rest)", "(a)"),
    "a parameter's default changes": ("(a=1)", "(a=2)"),
    "a call must now be awaited": ("(a)", "async (a)"),
    "a hook gets an optional parameter": ("hook (a)", "hook (a, b=1)"),
    "a method becomes an attribute": ("()", "attribute"),
    "a choice goes": ("{a, b} = a", "{a} = a"),
    "a default changes": ("integer = 1", "integer = 2"),
    "a field becomes required": ("requires {}", "requires {a}"),
    "a range narrows": ("integer, le 100", "integer, le 10"),
    "a metric loses a label": ("counter by (a, b)", "counter by (a)"),
    "a metric changes its type": ("counter by ()", "gauge by ()"),
}
ADDITIONS = {
    "an optional parameter comes": ("async (a)", "async (a, b=1, *, c=2)"),
    "a parameter gets a default": ("(a)", "(a=1)"),
    "a keyword may be given by position": ("(*, a=1)", "(a=1)"),
    "a choice comes": ("{a} = a", "{a, b} = a"),
    "a field becomes optional": ("requires {a}", "requires {}"),
}


@pytest.mark.parametrize(("old", "new"), BREAKS.values(), ids=BREAKS)
def test_a_break_names_the_item(old, new):
    assert breaks({"it": old}, {"it": new}) == [f"it was `{old}`, and is `{new}`"]


@pytest.mark.parametrize(("old", "new"), ADDITIONS.values(), ids=ADDITIONS)
def test_an_addition_breaks_nothing_and_must_be_listed(old, new):
    pinned, present = {"it": old}, {"it": new}
    assert (breaks(pinned, present), additions(pinned, present)) == ([], [f"it: {new}"])


def test_a_hook_that_is_found_by_a_new_name_is_a_break():
    pinned = {"Plugin.old": "hook (a)"}
    (broken,) = breaks(pinned, pinned | {"Plugin.new": "hook (a)"})
    assert broken.startswith("Plugin.new is a new hook")


def test_a_new_hook_with_the_mark_is_an_addition(monkeypatch):
    def later(self, cycle) -> None: ...

    monkeypatch.setattr(sdk.Plugin, "later", sdk.hook(later), raising=False)
    pinned, present = read(PINNED / "plugin-api.txt"), listing_of(plugin_api())
    assert breaks(pinned, present) == []
    assert "Plugin.later: marked hook (cycle)" in additions(pinned, present)


@pytest.mark.parametrize(
    ("area", "item", "form", "is_promised"),
    [
        ("plugin-api", "View.shown", "()", True),
        ("plugin-api", "View.hidden", "()", False),
        ("plugin-api", "View.once_shown", "()", True),
        ("plugin-api", "Plugin.hidden", "hook ()", True),
        ("routes", "GET /gangs/{name}", "on --listen", True),
        ("routes", "GET /gangs/{name} $.<key>.stage", "string", True),
        ("routes", "GET /gangs/{name} $.shown", "string", False),
        ("routes", "GET /hidden", "on --listen", False),
        ("commands", "$HIDDEN", "variable", False),
        ("commands", "berth run --in-the-help", "flag", True),
        ("stored", "snapshot $.hidden", "string", True),
    ],
)
def test_what_the_docs_show_or_users_store_is_promised(area, item, form, is_promised):
    pages = ["A `View` has `shown`.", "`/gangs/<gang>` gives the stage."]
    assert bool(promised(area, {item: form}, {"View.once_shown": "()"}, pages)) == is_promised


def test_a_renamed_method_is_found_in_the_code(monkeypatch):
    monkeypatch.setattr(sdk.View, "pods_of", sdk.View.pods_on, raising=False)
    monkeypatch.delattr(sdk.View, "pods_on")
    pinned, present = read(PINNED / "plugin-api.txt"), listing_of(plugin_api())
    assert breaks(pinned, present) == ["View.pods_on was `(node_name)`, and is gone"]
    assert "View.pods_of: (node_name)" in additions(pinned, present)


@dataclass
class Inner:
    leaked: int
    _hidden: int


class Outer:
    def __init__(self):
        self.assigned = 1

    def inners(self) -> dict[str, list[Inner | None]]: ...


def test_what_an_exported_class_gives_is_public_too():
    listed = listing_of(described({"Outer": Outer}))
    assert list(listed) == ["<Inner>.leaked", "Outer", "Outer()", "Outer.assigned", "Outer.inners"]


def test_a_listing_can_be_extended_and_never_cut(tmp_path):
    file, first, second = tmp_path / "a.txt", {"a": "()"}, {"a": "(b=1)", "c": "key"}
    assert (extend(file, first), extend(file, second), read(file)) == ([], [], second)
    assert len(extend(file, first)) == 2
    assert read(file) == second
