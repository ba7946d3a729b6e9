"""`berth check`."""

import pytest
from click.testing import CliRunner

from scheduler.cli.check import check
from scheduler.config import ConfigError
from tests.config.corpus import HEADER

TWO_PROFILES = """
parallelism: 4
profiles:
- schedulerName: "[bold]small"
  plugins:
    multiPoint:
      disabled: [{name: "*"}]
      enabled:
      - {name: PrioritySort}
      - {name: TaintToleration, weight: 3}
      - {name: ImageLocality}
      - {name: DefaultBinder}
    score:
      enabled: [{name: ImageLocality, weight: 5}]
- schedulerName: whole
"""

FIRST_PROFILE = """\
Profile [bold]small
  preEnqueue   none
  queueSort    PrioritySort
  preFilter    none
  filter       TaintToleration
  postFilter   none
  preScore     TaintToleration
  score        ImageLocality=5, TaintToleration=3
  reserve      none
  permit       none
  preBind      none
  bind         DefaultBinder
  postBind     none

Profile whole
"""


def test_it_prints_each_points_plugins_in_order_and_then_the_notes(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(HEADER + TWO_PROFILES)
    result = CliRunner().invoke(check, [str(path)], env={"COLUMNS": "80", "FORCE_COLOR": None})
    assert result.exit_code == 0
    assert result.output.startswith(FIRST_PROFILE)
    *profiles, note, verdict = result.output.splitlines()
    assert max(map(len, profiles)) <= 80
    assert note == "Note: parallelism: ignored, since Berth works on all nodes at once"
    assert verdict == f"{path} is valid."


SLOW_PLUGINS = """
from scheduler.sdk import Plugin, depends_on

class Declared(Plugin):
    @depends_on("pod", "node")
    def filter(self, cycle, node): ...

class PerNode(Plugin):
    def score(self, cycle, node): ...

class Unsigned(Plugin):
    def pre_filter(self, cycle): ...
"""
SLOWDOWNS = """\
  Results are not reused for identical pods, because:
    PerNode has `score` without `@depends_on`
    Unsigned has `pre_filter` but no `signature` of its own
  Only a sample of a large cluster is scored, because:
    PerNode has `score` without `@depends_on`

"""


@pytest.mark.parametrize("names", [["Declared"], ["Declared", "PerNode", "Unsigned"]])
def test_it_says_which_plugins_cause_sampling_or_switch_off_the_reuse(names, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_PLUGINS)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": name} for name in names]}}}
    own = "apiVersion: scheduler.berth/v1\nkind: BerthConfiguration\npluginSources: [slow.py]"
    (path := tmp_path / "config.yaml").write_text(f"{HEADER}\nprofiles: [{profile}]\n---\n{own}")
    output = CliRunner().invoke(check, [str(path)], env={"FORCE_COLOR": None}).output
    assert output.endswith("is valid.\n")
    assert SLOWDOWNS in output if "PerNode" in names else "because" not in output


def test_a_bad_file_is_left_to_the_group_to_report(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(HEADER + "profile: []")
    with pytest.raises(ConfigError) as caught:
        CliRunner().invoke(check, [str(path)], catch_exceptions=False)
    assert str(caught.value) == f"{path}: profile: unknown field; did you mean profiles?"
