import re

import pytest

from scheduler.sdk import NODES, controller, service


@pytest.mark.parametrize(
    "route", ["", "/a", "a/", "a//b", "a b", "a?b", "..", "{1}", "{é}", "x{a}", None, print]
)
def test_a_malformed_route_is_refused_with_an_example(route):
    with pytest.raises(ValueError, match="with no slash at either end"):
        service(route)


def test_the_parts_of_a_route_have_different_names():
    with pytest.raises(ValueError, match="a name of its own"):
        service("{name}/{name}")


@pytest.mark.parametrize(
    ("mark", "method", "message"),
    [
        (service("a/{name}"), lambda self: None, "write `def <lambda>(self, name)`"),
        (service("a"), lambda self, name: None, "write `def <lambda>(self)`"),
        (controller(NODES), lambda self, name: None, "with `**_`, as kopf asks"),
    ],
)
def test_a_method_that_does_not_suit_its_mark_is_refused(mark, method, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        mark(method)


def test_a_controller_needs_a_kind():
    with pytest.raises(ValueError, match=re.escape("write `@controller(KIND)`")):
        controller("nodes")
