"""Files as people save them, and files that must be refused."""

import codecs
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scheduler.config import ConfigError, load, parse
from tests.config.corpus import HEADER, generated

TEXT = HEADER + "# café\nprofiles:\n- schedulerName: packer\n  percentageOfNodesToScore: 30\n"
DOCUMENT = yaml.safe_load(TEXT)
OWN = "apiVersion: scheduler.berth/v1\nkind: BerthConfiguration\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


SAME = {
    "a byte order mark": TEXT.encode("utf-8-sig"),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "UTF-16 from PowerShell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "UTF-16 without its mark": TEXT.encode("utf-16-le"),
    "UTF-32": TEXT.encode("utf-32"),
    "empty documents around it": f"---\n# nothing\n---\n{TEXT}---\n...\n",
    "a tab after a colon": TEXT.replace(": packer", ":\tpacker\t"),
    "nulls": TEXT + "  plugins:\n  pluginConfig: ~\nleaderElection: null\n",
    "a merge key": TEXT.replace("schedulerName: packer", "<<: {schedulerName: packer}"),
    "a whole number with a fraction": TEXT.replace("30", "30.0"),
    "Berth's document first": f"{OWN}---\n{TEXT}",
    "JSON with tabs": json.dumps(DOCUMENT, indent="\t"),
    "JSON with a byte order mark": json.dumps(DOCUMENT).encode("utf-8-sig"),
    "JSON with escaped slashes": json.dumps(DOCUMENT).replace("/", "\\/"),
    "JSON and then YAML": f"{json.dumps(DOCUMENT)}\n---\n{OWN}",
    "flow style": yaml.safe_dump(DOCUMENT, default_flow_style=True),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_way_it_was_saved_makes_no_difference(save, content):
    configuration = load(save(content))
    assert configuration == parse(DOCUMENT)
    assert configuration.settings.profiles[0].name == "packer"


REFUSED = {
    "an empty file": ("# nothing\n", "needs a document with `apiVersion: kubescheduler"),
    "Berth's document alone": (OWN, "`kind: KubeSchedulerConfiguration`"),
    "a list": ("- a", "must be a KubeSchedulerConfiguration, not a list"),
    "a ConfigMap": ("kind: ConfigMap", "no ConfigMap in it has a KubeSchedulerConfiguration"),
    "another object": ("kind: Secret", 'or BerthConfiguration, not "Secret"'),
    "no apiVersion": ("kind: KubeSchedulerConfiguration", "apiVersion: must be kubescheduler"),
    "an old apiVersion": (TEXT.replace("/v1", "/v1beta3"), 'k8s.io/v1, not "kubescheduler'),
    "two configurations": (f"{TEXT}---\n{TEXT}", "document 2: a file can hold only one"),
    "a stray field of Berth's": (
        f"{TEXT}---\n{OWN}qps: 1",
        "allowed: annotations, pluginSources, replaceDefaultScheduler",
    ),
    "a repeated key": (TEXT + "profiles: []", 'line 7, column 1: the key "profiles" is set twice'),
    "a repeated key in JSON": ('{"kind": 1, "kind": 2}', '"kind" is set twice'),
    "a list as a key": (HEADER + "[a]: 1", "line 3, column 1: a key must be text"),
    "a tab as indentation": (HEADER + "profiles:\n\t- {}", "line 4, column 1: not valid YAML"),
    "JSON that was cut off": ('{"kind": "Kube', "not valid YAML or JSON"),
    "a bare star": (HEADER + "name: *\n", 'write "*" in quotes'),
    "an alias without its anchor": (HEADER + "profiles: *none", "undefined alias"),
    "a Python object": (HEADER + "a: !!python/name:len ''", "not valid YAML"),
    "a false tag": (HEADER + "a: !!int many", '"many" is not a valid int'),
    "a false tag on a list": (HEADER + "a: !!bool [a]", "line 3"),
    "a vast number": (HEADER + "parallelism: 0x" + "f" * 16, "parallelism: must be at most"),
    "digits that no number holds": (HEADER + "parallelism: 0x" + "f" * 9000, "a whole number"),
    "an infinite rate": (
        json.dumps(DOCUMENT | {"clientConnection": {"qps": 5}}).replace(": 5", ": 1e999"),
        "clientConnection.qps: must be at most",
    ),
    "half a character": (json.dumps(DOCUMENT).replace("packer", "\\ud800"), "not valid Unicode"),
    "Latin-1": (TEXT.encode("latin-1"), "line 3: not valid Unicode: save the file as UTF-8"),
    "a vast file": (TEXT + "#" * 2**20, "larger than the limit of 1 MiB"),
    "deep YAML": ("- " * 100_000, "nested deeper than 64"),
    "deep JSON": ('{"a":' * 100_000, "nested deeper than 64"),
    "aliases that multiply": (LAUGHS, "more than 100,000 values"),
    "an alias of itself": ("a: &a [*a]", "cannot be inside its anchor"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_refused_in_one_line_that_names_it(save, content, message):
    path = save(content)
    with pytest.raises(ConfigError) as caught:
        load(path)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    assert message in line


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "Is a directory")])
def test_a_path_that_is_no_file_is_named(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=f"cannot be read: {cause}"):
        load(tmp_path / name)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.integers(0, 1000), VALUES, st.randoms())
def test_any_value_anywhere_is_taken_or_refused_in_one_line(seed, value, rng):
    document = yaml.safe_load(generated(seed))
    container, key = rng.choice(list(_slots(document)))
    container[key] = value
    try:
        lines = [profile.name for profile in parse(document).settings.profiles][:1]
    except ConfigError as error:
        lines = str(error).splitlines()
    assert len(lines) == 1


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])
