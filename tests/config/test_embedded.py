"""Configurations in Helm values and in saved ConfigMaps."""

import json

import msgspec
import pytest
import yaml

from scheduler.config import ConfigError, helm_values, load, load_all
from scheduler.config.documents import source_of
from tests.config.corpus import HEADER
from tests.support.commands import berth
from tests.support.containers import files
from tests.support.helm import CHART, render

TEXT = HEADER + "profiles: [{schedulerName: packer}]\n"
RULE = """
from scheduler.sdk import Plugin
class Spot(Plugin):
    def filter(self, cycle, node): pass
"""
USES_RULE = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Spot"}]}}}]}
VALUES = {"plugins": {"spot.py": RULE}, "config": USES_RULE}


def config_map(name="scheduler", **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "saved.yaml"
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    return write


HOLDER, OTHER = config_map(config=TEXT, notes="any"), config_map("kube-root-ca.crt", ca="---")
SAVED_MAPS = {
    "alone": HOLDER,
    "as JSON": json.dumps(HOLDER),
    "in kubectl's list": {"kind": "List", "items": [OTHER, HOLDER]},
    "in the API's list": {"kind": "ConfigMapList", "items": [{"data": HOLDER["data"]}]},
    "among manifests": yaml.safe_dump_all([{"kind": "Deployment"}, OTHER, HOLDER]),
}


@pytest.mark.parametrize("content", SAVED_MAPS.values(), ids=SAVED_MAPS)
def test_a_config_map_gives_what_its_text_would(save, content):
    assert load(save(content)) == load(save(TEXT))


OWN = "---\napiVersion: scheduler.berth/v1\nkind: BerthConfiguration\npluginSources: [./]\n"
WITH_RULE = {
    "values": VALUES,
    "from helm get values": "USER-SUPPLIED VALUES:\n" + yaml.safe_dump(VALUES),
    "a parent chart's values": {"berth": VALUES, "redis": {}},
    "a ConfigMap": config_map(config=HEADER + yaml.safe_dump(USES_RULE) + OWN, **{"a.py": RULE}),
}


@pytest.mark.parametrize("content", WITH_RULE.values(), ids=WITH_RULE)
def test_plugins_come_from_the_file_and_not_from_its_folder(save, tmp_path, content):
    (tmp_path / "unrelated.py").write_text("raise SystemExit")
    assert "Spot" in load(save(content)).settings.profiles[0].points["filter"]


REFUSED = {
    "a misspelt value": ({"plugin": {}}, 'no value "plugin"; did you mean plugins?'),
    "another chart's": (
        {"scheduler": {}, "controller": {}},
        "check the ConfigMap that it installs",
    ),
    "a bad field": ({"config": {"profile": []}}, "config.profile: unknown field"),
    "a path for a file": ({"plugins": {"../a.py": ""}}, '"../a.py" cannot name a plugin file'),
    "a plugin that fails": ({"plugins": {"a.py": "\nnothing"}}, "is not defined (a.py, line 2)"),
    "a bad flag": ({"shadow": {"enable": True}}, "shadow.enable: unknown field"),
    "a bad shadow": ({"shadow": {"enabled": True, "config": USES_RULE}}, "shadow: profiles[0]"),
    "a bad text": (config_map(a=HEADER + "b: 1"), 'ConfigMap "scheduler", key "a": b: unknown'),
    "absent plugins": (config_map(a=TEXT + OWN), "no plugin file comes with this configuration"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_an_error_says_where_in_the_file(save, content, message):
    result = berth("check", save(content))
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr


def test_several_are_all_checked_and_none_is_chosen_to_run(save):
    path = save(config_map(a=TEXT, b=TEXT))
    assert berth("check", path).stdout.count("Profile packer") == 2
    with pytest.raises(ConfigError, match="holds several configurations"):
        load(path)


def test_every_value_of_the_chart_is_known_and_its_defaults_load():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert set(schema) == helm_values.READ | helm_values.LEFT_TO_HELM
    assert load_all(CHART / "values.yaml")[""].settings == load(None).settings


def test_values_give_the_documents_that_helm_renders():
    theirs = {"preFilter": {"enabled": [{"name": "CapacityScheduling"}]}}
    own_args = [{"name": "LoadAwareScheduling", "args": {"source": "NodeMetric"}}]
    profiles = [
        {"schedulerName": "a", "plugins": theirs, "pluginConfig": own_args},
        {"schedulerName": "b"},
    ]
    values = {
        "config": {"profiles": profiles, "percentageOfNodesToScore": 30, "kind": "Any"},
        "berthConfig": {"pluginSources": ["acme.rules"]},
        "plugins": {"a.py": "a = 1", "b.py": "b = 1"},
        **{key: {"enabled": True, "args": {key: 1}} for key in helm_values.SWITCHES},
        "shadow": {
            "enabled": True,
            "config": {"profiles": []},
            "plugins": {"b.py": "b = 2"},
            "gpuPacking": {"enabled": False},
            "loadAware": {"args": {"more": 2}},
        },
    }
    objects, sources = render(values), helm_values.in_values([values])
    for label, name in ("", "berth"), ("shadow", "berth-shadow"):
        mounted = files(objects["Deployment", name]["spec"]["template"])
        rendered = source_of(list(yaml.safe_load_all(mounted.pop("berth.yaml"))))
        config = msgspec.structs.replace(rendered.config, leader_election=None)
        assert sources[label][:3] == (config, rendered.own, mounted)
