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
    assert set(re.findall(r"^### (\w+)", page, re.M)) >= {*sdk.__all__, *testing.__all__}
    assert list(reference.without_words()) == []
    assert "`def allow(self, plugin: Plugin) -> None`<br>Ends this plugin's wait." in page


def test_the_table_of_hooks_is_complete():
    rows = PAGE.partition("\n| When |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", rows)) == sorted(_CONTRACTS)


def test_the_example_of_global_transformers_loads(tmp_path):
    own = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    kube = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "plugins").symlink_to(ROOT / "examples/plugins")
    (tmp_path / "berth.yaml").write_text(yaml.safe_dump_all([kube, own]))
    set_aside, headroom = config.load(tmp_path / "berth.yaml").settings.transformers
    assert (set_aside.type.name, headroom.args.high_priority) == ("SetAside", 500)
