"""What a start refuses of global transformers, controllers and a plugin's attributes."""

import re

import pytest

from scheduler.config import ConfigError, parse
from scheduler.plugins import BUILT_IN
from scheduler.sdk import NODES, PODS, Kind, Object, controller, decoder_for, service
from tests.support.plugins import plugin

THINGS = Kind("example.com/v1", "Thing", "things", decoder_for(Object))
KNOWN = [
    plugin("Rewriter", transform_node=lambda node: None),
    plugin("PodRewriter", transform_pod=lambda pod: None),
    plugin("Early", before_filter=lambda cycle: None),
    plugin("Planner", plan=lambda cycle: None),
]


@pytest.mark.parametrize(
    ("transformers", "enabled", "message"),
    [
        (["Rewritter"], [], '[0].name: unknown plugin "Rewritter"; did you mean Rewriter?'),
        (["Early", "Early"], [], "transformers[1].name: Early is listed twice"),
        (["NodeName"], [], "NodeName is a filter plugin: enable it in a profile instead"),
        (["Planner"], [], "Planner has a `plan` hook: enable it in a profile instead"),
        (["Early"], ["Early"], "profiles[0].plugins: Early is among the global `transformers`"),
        ([], ["Rewriter"], "Rewriter rewrites objects for every profile: list it under"),
        ([], ["PodRewriter"], "PodRewriter rewrites objects for every profile"),
        ([{"name": "Early", "args": {"size": 1}}], [], "transformers[0].args"),
    ],
)
def test_a_misplaced_transformer(transformers, enabled, message):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": name} for name in enabled]}}}
    entries = [{"name": each} if isinstance(each, str) else each for each in transformers]
    registry = {**BUILT_IN, **{each.name: each for each in KNOWN}}
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse({"profiles": [profile]}, registry, {"transformers": entries})


def controlling(kind):
    return controller(kind)(lambda self, **_: None)


def check(**members):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Mine"}]}}}
    return parse({"profiles": [profile]}, {**BUILT_IN, "Mine": type("Mine", (plugin(),), members)})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"seen": controlling(PODS), "watches": (PODS,)}, "too slow for pods; use `on_change`"),
        ({"seen": controlling(NODES)}, "too slow for nodes"),
        ({"seen": controlling(Kind("v1", "Pod", "pods", THINGS.decode))}, "too slow for pods"),
        ({"watches": THINGS}, "`watches` must be a tuple of Kind"),
        ({"watches": ("things",)}, "`watches` must be a tuple of Kind"),
        ({"timeouts": {"prebind": 1}}, "by a hook's name, unlike 'prebind': 1"),
        ({"timeouts": {"pre_bind": 0}}, "unlike 'pre_bind': 0"),
        ({"timeouts": {"pre_bind": "1m"}}, "unlike 'pre_bind': '1m'"),
        ({"timeouts": 5}, "by a hook's name, as in"),
        ({"timeouts": {"filter": 1}}, "names `filter`, which is never awaited"),
        ({"kinds": lambda self, args: ()}, "`kinds` must be a `@classmethod`"),
        ({"kinds": classmethod(lambda cls, args: ["things"])}, "must return a tuple of Kind"),
        ({"transform_nodes": lambda self, node: None}, "did you mean `transform_node`?"),
        ({"reconcile": lambda self: None}, "declared as `def reconcile(self, key)`"),
    ],
)
def test_a_faulty_plugin(members, message):
    with pytest.raises(ConfigError, match=f"plugin Mine: .*{re.escape(message)}"):
        check(**members)


def test_a_service_or_controller_may_have_a_name_like_a_hooks():
    members = {"scores": service("scores")(lambda self: None), "on_changes": controlling(THINGS)}
    assert check(watches=(THINGS,), **members).notes == ()
