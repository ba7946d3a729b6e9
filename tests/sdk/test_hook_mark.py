"""`@hook`. No hook needs the mark yet, so `post_bind` stands in for one that does."""

import re

import pytest

from scheduler.config import ConfigError
from scheduler.sdk import Estimator, Plugin, Rejected, Wrapper, after, hook
from scheduler.sdk.testing import Cluster, node, pod


@pytest.fixture
def new_hook(monkeypatch):
    monkeypatch.setattr(Plugin, "post_bind", hook(lambda self, cycle, node: None))


class Marked(Plugin):
    calls = 0

    @hook
    def post_bind(self, cycle, node):
        self.calls += 1


class Overriding(Marked):
    def post_bind(self, cycle, node):
        self.calls += 1


class Helping(Plugin):
    calls = 0

    def post_bind(self, *any_parameters, of_its_own):
        self.calls += 1

    def post_binds(self): ...


@pytest.mark.usefixtures("new_hook")
@pytest.mark.parametrize(("plugin", "calls"), [(Marked, 1), (Overriding, 1), (Helping, 0)])
def test_a_new_hook_runs_only_if_it_is_marked(plugin, calls, caplog):
    with Cluster(node("a"), pod("p"), plugins=[plugin]) as cluster:
        assert (cluster.node_of("p"), cluster.plugin(plugin).calls) == ("a", calls)
    assert caplog.text == ""


@pytest.mark.usefixtures("new_hook")
@pytest.mark.parametrize(
    "decorate", [lambda f: hook(staticmethod(f)), lambda f: staticmethod(hook(f))]
)
def test_a_static_method_can_be_marked(decorate):
    seen = []
    plugin = type("Static", (Plugin,), {"post_bind": decorate(lambda c, n: seen.append(n.name))})
    with Cluster(node("a"), pod("p"), plugins=[plugin]):
        assert seen == ["a"]


@pytest.mark.usefixtures("new_hook")
def test_a_wrapper_finds_a_new_hook_only_if_it_is_marked():
    seen = []

    def around(plugin):
        note = after("post_bind")(lambda self, cycle, node, result: seen.append(node.name))
        return [plugin, type("Around", (Wrapper,), {"wraps": plugin.name, "note": note})]

    with Cluster(node("a"), pod("p"), plugins=around(Marked)):
        assert seen == ["a"]
    with pytest.raises(ConfigError, match="Helping runs no hook"):
        Cluster(plugins=around(Helping))


@pytest.mark.parametrize("decorate", [hook, lambda method: method], ids=["marked", "unmarked"])
def test_a_released_hook_is_found_by_name(decorate):
    plugin = type("No", (Plugin,), {"filter": decorate(lambda self, cycle, node: Rejected("no"))})
    with Cluster(node("a"), plugins=[plugin]) as cluster:
        assert cluster.decide(pod("p")).node_name is None


@pytest.mark.parametrize(
    ("base", "name", "message"),
    [
        (Plugin, "prebind", "has `@hook` but is not the name of a hook; did you mean `pre_bind`?"),
        (Plugin, "_tidy", "remove the mark, or name it one of after_post_filter, after_pre"),
        (Plugin, "filter", "`filter` must be declared as `def filter(self, cycle, node)`"),
        (Estimator, "guess", "name it one of estimate_node, estimate_pod, learn"),
    ],
)
def test_a_wrong_mark_is_refused_with_what_is_right(base, name, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        Cluster(plugins=[type("Mine", (base,), {name: hook(lambda self: None)})])


def test_the_mark_takes_no_argument():
    with pytest.raises(TypeError, match="with no arguments"):
        hook("filter")
