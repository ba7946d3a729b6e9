"""docs/plugin-api.md and the generated reference, against the code."""

import re
from pathlib import Path

import yaml

from scheduler import config, sdk
from scheduler.engine.framework.hooks import _CONTRACTS
from scheduler.sdk import testing
from tests.surface import reference

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/plugin-api.md").read_text()


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run python -m tests.surface.reference"


def test_the_reference_has_every_exported_name_with_words_and_types():
    page = reference.page()
    names = re.findall(r"^(?:### |- \*\*|- `(?:async )?)(\w+)", page, re.M)
    assert set(names) >= {*sdk.__all__, *testing.__all__}
    assert list(reference.without_words()) == []
    assert "\n- `allow(plugin)`: Ends this plugin's wait.\n" in page
    assert "\n- `judge_victim(cycle, victim: Pod) -> Rejected | int | None`: Vetoes" in page


def test_the_reference_has_every_hook():
    entry = reference.page().partition("\n### Plugin\n")[2].partition("\n### ")[0]
    methods = re.findall(r"^- `(?:@hook )?(\w+)\(", entry, re.M)
    assert sorted(methods) == sorted([*_CONTRACTS, "__init__", "kinds"])


def test_the_hooks_of_an_attempt_exist():
    steps = "".join(re.findall(r"^\d\. .*", PAGE, re.M))
    assert {"filter"} < set(re.findall(r"`(\w+)`", steps)) <= set(_CONTRACTS)


def test_the_example_of_global_transformers_loads(tmp_path):
    own = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    kube = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "plugins").symlink_to(ROOT / "examples/plugins")
    (tmp_path / "berth.yaml").write_text(yaml.safe_dump_all([kube, own]))
    set_aside, headroom = config.load(tmp_path / "berth.yaml").settings.transformers
    assert (set_aside.type.name, headroom.args.high_priority) == ("SetAside", 500)
