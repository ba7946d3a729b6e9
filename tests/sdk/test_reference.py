"""The tables of docs/plugin-api.md, against the code."""

import inspect
import math
import re
from pathlib import Path

import pytest
import yaml

from scheduler import config, sdk
from scheduler.engine.framework.hooks import _CONTRACTS
from scheduler.sdk.testing import Cluster

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/plugin-api.md").read_text()


def table(heading):
    """The cells of each row of the table whose first column has this heading."""
    rows = PAGE.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in row[1:-1].split("|")] for row in rows]


def names(heading, column=0):
    return sorted(name for row in table(heading) for name in re.findall(r"`(\w+)", row[column]))


def members(cls):
    return {name for name in (*vars(cls), *inspect.get_annotations(cls)) if name[0] != "_"}


HOOKS = {name for name in members(sdk.Plugin) if inspect.isfunction(vars(sdk.Plugin).get(name))}


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("Hook", HOOKS),
        ("Attribute", members(sdk.Plugin) - HOOKS),
        ("On the `Handle`", members(sdk.Handle)),
        ("On a `Cycle`", members(sdk.Cycle)),
        ("On a `View`", members(sdk.View)),
        ("On an `Overlay`", members(sdk.Overlay)),
        ("On `Nodes`", members(sdk.Nodes)),
        ("On a `Cluster`", members(Cluster)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_is_complete(heading, expected):
    assert names(heading) == sorted(expected)


def test_every_exported_name_is_listed():
    assert names("For", column=1) == sorted(sdk.__all__)


def test_what_is_listed_of_a_decision_exists():
    assert set() < set(names("On a `Decision`")) <= members(sdk.Decision)


def test_each_hooks_parameters_and_timeout_are_the_real_ones():
    for name, gets, timeout, _ in ([cell.strip("`") for cell in row] for row in table("Hook")):
        signature = inspect.signature(getattr(sdk.Plugin, name))
        seconds = _CONTRACTS[name].timeout
        limit = "none" if seconds == math.inf else f"{seconds} s"
        may_await = "Awaitable" in str(signature.return_annotation)
        assert gets == ", ".join(list(signature.parameters)[1:]), name
        assert timeout == (limit if may_await else ""), name


def test_the_example_of_global_transformers_loads(tmp_path):
    own = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    kube = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "plugins").symlink_to(ROOT / "examples/plugins")
    (tmp_path / "berth.yaml").write_text(yaml.safe_dump_all([kube, own]))
    set_aside, headroom = config.load(tmp_path / "berth.yaml").settings.transformers
    assert (set_aside.type.name, headroom.args.high_priority) == ("SetAside", 500)
