"""docs/configuration.md stays true."""

import re
from pathlib import Path

import msgspec

from scheduler.config import load
from scheduler.plugins import KUBE_SCHEDULER_PROFILE

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text()


def test_the_examples_load_and_nothing_in_them_is_ignored(tmp_path):
    names = []
    for example in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / "example.yaml").write_text(example)
        configuration = load(tmp_path / "example.yaml")
        assert configuration.notes == ()
        names += [profile.name for profile in configuration.settings.profiles]
    assert names == ["packer", "batch", "default-scheduler"]


def test_the_default_plugins_are_listed_in_order_with_their_weights():
    listed = re.findall(r"(\w+)(?: \((\d+)\))?", " ".join(re.findall(r"^> (.*)", PAGE, re.M)))
    plugins = load(None).settings.profiles[0].plugins
    assert [(name, int(weight or 1)) for name, weight in listed] == [
        (name, plugin.weight) for name, plugin in plugins.items()
    ]


def test_every_argument_of_kube_schedulers_plugins_is_listed_or_shown():
    section = PAGE.partition("## Plugin arguments")[2].partition("\n## ")[0]
    listed = dict(re.findall(r"^- (\w+): (.*(?:\n  .*)*)", section, re.M))
    plugins = load(None).settings.profiles[0].plugins
    for name in (plugin.name for plugin in KUBE_SCHEDULER_PROFILE):
        for field in msgspec.structs.fields(plugins[name].args):
            is_shown = re.search(rf"name: {name}\n(    .*\n)* +{field.encode_name}:", PAGE)
            assert is_shown or f"`{field.encode_name}`" in listed[name]
