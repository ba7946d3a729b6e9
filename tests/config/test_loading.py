import importlib
import re

import pytest
import yaml

from scheduler.config import ConfigError, load, parse
from scheduler.plugins import BUILT_IN
from scheduler.sdk import Plugin, Tally

SPOT = """\
from scheduler.sdk import Plugin

class Spot(Plugin):
    def filter(self, cycle, node): ...
"""


@pytest.fixture
def enabled_plugins(tmp_path, monkeypatch):
    """Writes files, and loads a configuration beside them that enables Spot."""
    monkeypatch.syspath_prepend(tmp_path / "site")

    def write_and_load(sources, files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        importlib.invalidate_caches()
        kube = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Spot"}]}}}],
        }
        own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
        (tmp_path / "berth.yaml").write_text(
            yaml.safe_dump_all([kube, own | {"pluginSources": sources}])
        )
        return load(tmp_path / "berth.yaml").settings.profiles[0].points["filter"]

    return write_and_load


def installed(package, *entries):
    folder = f"site/{package}-1.dist-info"
    return {
        f"{folder}/METADATA": f"Name: {package}\nVersion: 1\n",
        f"{folder}/entry_points.txt": "\n".join(["[berth.plugins]", *entries]),
    }


@pytest.mark.parametrize(
    ("sources", "files"),
    [
        pytest.param(["my-rules.py"], {"my-rules.py": SPOT}, id="a file"),
        pytest.param(
            ["json.py"],
            {"json.py": "import json\njson.loads\n" + SPOT},
            id="a file shadows no module",
        ),
        pytest.param(
            ["a.py"],
            {"a.py": SPOT.replace("\n", "\r\n").encode("utf-8-sig")},
            id="saved on Windows",
        ),
        pytest.param(["a.py", "./a.py", "."], {"a.py": SPOT}, id="named more than once"),
        pytest.param(
            ["./rules"],
            {
                "rules/spot.py": "from ._base import Base\nclass Spot(Base): ...",
                "rules/_base.py": SPOT.replace("Spot", "Base"),
                "rules/.hidden.py": "1 / 0",
                "rules/notes.txt": "",
            },
            id="a folder whose files import each other",
        ),
        pytest.param(["acme_one:Spot"], {"site/acme_one.py": SPOT}, id="a class"),
        pytest.param(
            ["acme_two"],
            {
                "site/acme_two/__init__.py": "from .inner import Spot",
                "site/acme_two/inner.py": SPOT,
            },
            id="a package",
        ),
        pytest.param(
            [],
            {
                "site/acme_three.py": SPOT,
                **installed("acme", "Spot = acme_three:Spot", "Broken = nowhere:X"),
            },
            id="an entry point, beside a broken one that is not used",
        ),
    ],
)
def test_a_plugin_comes_from(enabled_plugins, sources, files):
    assert enabled_plugins(sources, files)[-1] == "Spot"


@pytest.mark.parametrize(
    ("sources", "files", "message"),
    [
        (["a.py"], {}, r'pluginSources\[0\]: cannot load "a.py": .*No such file'),
        (["nowhere"], {}, "No module named 'nowhere'"),
        (["spot_rule"], {"spot_rule.py": SPOT}, r"did you mean spot_rule\.py\?"),
        (["my_rules"], {"my_rules/a.py": SPOT}, r"did you mean \./my_rules\?"),
        ([], {"a.py": SPOT}, 'unknown plugin "Spot"; if it is yours, .* pluginSources; allowed'),
        (["json:Spot"], {}, "has no attribute 'Spot'"),
        (["a.py"], {"a.py": "x = 1"}, "defines no subclass of scheduler.sdk.Plugin"),
        (["a.py"], {"a.py": "\ndef f(:"}, r"SyntaxError: .*a.py, line 2"),
        (["a.py"], {"a.py": "def f():\n    1 / 0\nf()"}, r"ZeroDivisionError: .*a.py, line 3"),
        (["a.py"], {"a.py": "raise SystemExit('no\\nway')"}, "SystemExit: no way"),
        (["a.py"], {"a.py": SPOT.encode("utf-16")}, "a.py is in UTF-16, .* save it as UTF-8"),
        (["a.py"], {"a.py": f"x = 'é'\n{SPOT}".encode("latin-1")}, "'utf-8' codec can't decode"),
        (
            ["./a.txt"],
            {"a.txt": SPOT, "a.py": SPOT},
            "a.txt is not a valid module name: .* end in .py",
        ),
        (["./rules"], {"rules/a.py/x": ""}, "a.py is not a regular file"),
        (["a.v2.py"], {"a.v2.py": SPOT}, "rename it to have one dot"),
        (["a.py", "b.py"], {"a.py": SPOT, "b.py": SPOT}, r"\[1\]: there is already a plugin Spot"),
        (["a.py"], {"a.py": SPOT.replace("Spot", "NodePorts")}, "already a plugin NodePorts"),
        (
            ["a.py"],
            {"a.py": SPOT.replace("filter", "fitler")},
            "plugin Spot: .* did you mean `filter`",
        ),
        ([], installed("acme", "Spot = json:loads"), "must be a Plugin class of that name"),
        ([], installed("acme", "Spot = nowhere:Spot"), "the entry point Spot: cannot load"),
    ],
)
def test_a_bad_source_is_one_line(enabled_plugins, sources, files, message):
    with pytest.raises(ConfigError, match=f"berth.yaml: .*{message}") as caught:
        enabled_plugins(sources, files)
    assert "\n" not in str(caught.value)


def two(self, cycle, node): ...


async def waits(self, cycle, node): ...


def check(**members):
    parse({}, {**BUILT_IN, "Mine": type("Mine", (Plugin,), members)})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"prefilter": two}, "`prefilter` is not the name of a hook; did you mean `pre_filter`?"),
        ({"PreBind": two}, "did you mean `pre_bind`?"),
        ({"normalize_score": two, "score": two}, "did you mean `normalize_scores`?"),
        ({"less": two}, "did you mean `queue_sort`?"),
        (
            {"filter": lambda self, node: None},
            "must be declared as `def filter(self, cycle, node)`",
        ),
        (
            {"filter": lambda cycle, node: None},
            "must be declared as `def filter(self, cycle, node)`",
        ),
        ({"filter": None}, "must be declared as"),
        (
            {"score": lambda self, node, cycle: 0},
            "wrong order: write `def score(self, cycle, node)`",
        ),
        ({"filter": waits}, "without `async`"),
        ({"score": two, "score_nodes": two}, "keep one"),
        ({"normalize_scores": two}, "needs `score` or `score_nodes`"),
        ({"tallies": Tally()}, "one alone is written `(x,)`"),
    ],
)
def test_a_faulty_hook_is_found_at_start(members, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        check(**members)


def test_helpers_other_parameter_names_and_awaited_hooks_are_fine():
    members = {"_filtr": two, "lookup": two, "filter": lambda self, c, n, extra=0: None}
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Mine"}]}}}
    mine = type("Mine", (Plugin,), {**members, "permit": waits})
    (settings,) = parse({"profiles": [profile]}, {**BUILT_IN, "Mine": mine}).settings.profiles
    assert (settings.points["filter"][-1], settings.points["permit"][-1]) == ("Mine", "Mine")
