"""Files as people save them, and broken ones."""

import gzip
import json
import lzma
import os
import subprocess
import sys
import textwrap

import pytest
import yaml
from hypothesis import given

from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.inputs import files
from scheduler.offline.inputs.entry import InputError
from scheduler.offline.inputs.files import read_files
from scheduler.sandbox.manifests import node, pod
from tests.offline.test_workloads import GANGS_OF_FOUR
from tests.support.commands import berth
from tests.support.fuzzing import JUNK, spoilt
from tests.support.simulating import report_of, simulated, workload

NODE, POD = node("a"), pod("p", cpu="0.5", memory="1000")
BOTH = [NODE, POD]
TEXT = yaml.safe_dump_all(BOTH)
LIST = {"apiVersion": "v1", "kind": "List", "items": BOTH}
UNTYPED = [{k: v for k, v in each.items() if k not in ("apiVersion", "kind")} for each in BOTH]
EXPORT = {"nodes": UNTYPED[:1], "pods": UNTYPED[1:], "pvs": None, "schedulerConfig": None}
EMPTY = "is empty, or holds only comments"

FORMS = {
    "a List": yaml.safe_dump(LIST),
    "a List in lower case": yaml.safe_dump(LIST | {"kind": "list"}),
    "JSON with tabs": json.dumps(LIST, indent="\t"),
    "a JSON array": json.dumps(BOTH),
    "JSON values in a row": "\n".join(map(json.dumps, BOTH)),
    "JSON documents": "\n---\n".join(map(json.dumps, BOTH)),
    "lists as the API server sends them": yaml.safe_dump_all(
        {"apiVersion": "v1", "kind": f"{each['kind']}List", "items": [bare]}
        for each, bare in zip(BOTH, UNTYPED, strict=True)
    ),
    "the simulator's export": json.dumps(EXPORT),
    "empty documents and comments": f"---\n# Source: x\n---\n{TEXT}---\n",
    "what helm says of a pull": f"Pulled: chart:1\nDigest: sha256:0\n---\n{TEXT}",
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "marked files after cat": "---\n".join(f"\ufeff{yaml.safe_dump(each)}" for each in BOTH),
    "UTF-16 with CRLF": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "quantities as numbers": TEXT.replace("'0.5'", "0.5").replace("'1000'", "1e3"),
    "fields left empty": TEXT.replace("  schedulerName:", "  affinity:\n  tolerations:\n  x:"),
    "a commit that looks like a number": TEXT.replace("pause", "1234e567"),
    "a key set twice": TEXT.replace("  name: p\n", "  name: q\n  name: p\n"),
    "a merge that overrides": TEXT.replace("  name: p\n", "  name: q\n  <<: {name: p}\n"),
    "a merge that is overridden": TEXT.replace("  name: p\n", "  <<: {name: q}\n  name: p\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(form):
    report = report_of("-f", "-", stdin=FORMS[form])
    assert report == report_of("-f", "-", stdin=TEXT)
    assert report["placed"] == [{"namespace": "default", "name": "p", "node": "a"}]
    assert [report["resources"][name]["after"] for name in ("cpu", "memory")] == [500, 1000]


def test_a_folder_is_read_to_any_depth_but_for_hidden_and_other_files(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / "node.json").write_text(json.dumps(NODE))
    (tmp_path / "deep/pod.yml").write_text(yaml.safe_dump(POD))
    for name in (".git/x.yaml", ".hidden.yaml", "README.md"):
        (tmp_path / name).write_text("{")
    assert len(report_of("-f", tmp_path)["placed"]) == 1


def test_kinds_that_do_not_matter_are_counted():
    others = [("v1", "Secret"), ("v1", "Secret"), ("example.com/v1", "Job")]
    text = yaml.safe_dump_all([*BOTH, *({"apiVersion": v, "kind": k} for v, k in others)])
    skipped = report_of("-f", "-", stdin=text)["skipped"]
    assert skipped == {"Secret": 2, "Job (example.com/v1)": 1}


DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      priorityClassName: ""
      containers:
      - name: web
        resources: {requests: {cpu: 1}}
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DEEP = json.dumps(POD)[:-1] + ', "x": ' + "[" * 70 + "]" * 70 + "}"
IN_A_LIST = "kind: List\napiVersion: v1\nitems:\n- {kind: Secret, apiVersion: v1}\n-\n"

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
BROKEN = {
    "a quantity": (
        DEPLOYMENT.replace("cpu: 1", "cpu: 1GB"),
        "line 11: Deployment web: spec.template.spec.containers[0].resources: '1GB' is not a",
    ),
    "a quantity in a later document's list": (
        "kind: Secret\napiVersion: v1\n---\n"
        + IN_A_LIST
        + textwrap.indent(DEPLOYMENT.replace("cpu: 1", "cpu: -1"), "  "),
        "line 19: Deployment web: spec.template.spec.containers[0].resources: cpu cannot be neg",
    ),
    "a field in a later JSON value": (
        json.dumps(NODE) + "\n" + json.dumps(pod("p", priority="high"), indent=0),
        "line 17: Pod p: spec.priority: Expected `int`, got `str`",
    ),
    "a misspelt resources field": (DEPLOYMENT.replace("requests", "request"), "field `request`"),
    "a missing class": (DEPLOYMENT.replace('""', "gold"), "line 8: Deployment web: spec.templ"),
    "a label that is a number": (
        DEPLOYMENT.replace("name: web}", "name: web, labels: {v: 1}}"),
        "got `int`; put the value in quotes",
    ),
    "a skew that Go cannot hold": (
        json.dumps(pod("p", topologySpreadConstraints=[{"maxSkew": 2**63}])),
        "spec.topologySpreadConstraints[0].maxSkew: Expected `int` <= 2147483647",
    ),
    "a weight that Go cannot hold": (
        json.dumps(pod("p", affinity={"nodeAffinity": {PREFERRED: [{"weight": 2**63}]}})),
        f"{PREFERRED}[0].weight: Expected `int` <= 2147483647",
    ),
    "negative replicas": (DEPLOYMENT.replace(": 2", ": -2"), "line 5: Deployment web: spec.repl"),
    "too many replicas": (DEPLOYMENT.replace(": 2", ": 2000000000"), "more than 500,000 pods"),
    "a wrong apiVersion": (DEPLOYMENT.replace("apps/", ""), "write `apiVersion: apps/v1` and"),
    "a misspelt kind": (DEPLOYMENT.replace("Deployment", "Deploymnet"), "`kind: Deployment`"),
    "a size": (
        "kind: PersistentVolume\napiVersion: v1\nmetadata: {name: v}\n"
        "spec: {capacity: {storage: 1GB}}",
        "line 4: PersistentVolume v: spec.capacity: '1GB' is not a quantity",
    ),
    "no name": (DEPLOYMENT.replace("name: web}", "}"), "line 3: Deployment: metadata: it needs"),
    "no separator": (DEPLOYMENT * 2, "line 13, column 1: a second `kind`: put a line `---`"),
    "no kind": ("\n\nreplicaCount: 1\n", "line 3: not a Kubernetes object: it has no `kind`"),
    "a table": ("NAME READY\nweb 1/1\n", "line 1: expected a Kubernetes object"),
    "a template": ("a: {{ .Values.a }}\n", "if this is a {{ template }}, render it first"),
    "bad YAML": ("a: b\n c: d\n", "line 2, column 3: not valid YAML or JSON"),
    "cut JSON": ('{"items": [\n' + '"x",' * 300_000, "line 2, column 1200001: not valid JSON"),
    "Latin-1": ("a: b\nc: é".encode("latin-1"), "line 2: not valid Unicode"),
    "gzip": (gzip.compress(TEXT.encode()), "or unpack it if it is compressed"),
    "xz": (lzma.compress(TEXT.encode()), "or unpack it if it is compressed"),
    "binary data": (bytes(range(128)), "save it as UTF-8 text"),
    "tabs": ("a:\n\tb: c", "any token; indent with spaces, not tabs"),
    "no-break spaces as indentation": (
        DEPLOYMENT.replace("      priority", "      \xa0priority"),
        "line 8, column 7: the line has a no-break space",
    ),
    "a no-break space after a colon": ("a: b\nc:\xa0d\ne: f", "line 2 has a no-break space"),
    "the same in the first line": ("a:\xa0b\nc: d", "line 1 has a no-break space"),
    "a Markdown fence": (f"```yaml\n{TEXT}```", "line 1 is a Markdown fence"),
    "JSON with a comment": ('{\n  // why\n  "a": 1\n}', "line 2 is a comment that neither"),
    "NaN in JSON": (json.dumps(pod("p", priority=float("nan"))), "spec.priority: Expected `int`"),
    "a vast number for an object": ("0x" + "f" * 9000, "expected a Kubernetes object"),
    "aliases that explode": (BOMB, "more than 1,000,000 values, once aliases are expanded"),
    "deep YAML": ("a: " + "[" * 500, "nested deeper than 64 levels"),
    "deep JSON": ("[" * 100_000, "nested deeper than 64 levels"),
    "a deep field": (DEEP, "line 1: Pod p: nested deeper than 64 levels"),
    "a later snapshot": ('{"kind": "BerthSnapshot", "version": 2}', "not 2; upgrade Berth"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_gets_its_name_its_line_and_the_cause(fault, tmp_path):
    content, expected = BROKEN[fault]
    file = tmp_path / "broken.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = berth("simulate", "-f", file)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: {file}: ")
    assert expected in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(files.RULES.most_bytes + 1)
    assert "larger than the limit of 1024 MiB" in berth("simulate", "-f", file.name).stderr


@pytest.mark.parametrize("source", ["both.yaml", "-"])
def test_a_small_input_needs_less_memory_than_the_limit_of_size(tmp_path, source):
    (tmp_path / "both.yaml").write_text(TEXT)
    command = 'ulimit -v 1000000 && exec "$0" -m scheduler simulate -o json -f "$1"'
    result = subprocess.run(
        ["sh", "-c", command, sys.executable, source],
        input=TEXT,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # numpy reserves memory for each core
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["placed"]) == 1


def test_empty_standard_input_is_no_success():
    assert berth("simulate", "-f", "-", stdin="").stderr == f"Error: standard input: {EMPTY}\n"


@pytest.mark.parametrize("content", ["", "---\n# Source: x\n"])
def test_an_empty_file_is_an_error_if_named_and_a_note_in_a_folder(tmp_path, content):
    (tmp_path / "both.yaml").write_text(TEXT)
    (empty := tmp_path / "empty.yaml").write_text(content)
    result = berth("simulate", "-f", tmp_path / "both.yaml", "-f", empty)
    assert (result.exit_code, result.stderr) == (1, f"Error: {empty}: {EMPTY}\n")
    assert report_of("-f", tmp_path)["notes"] == [f"{empty} {EMPTY}."]


def test_a_dangling_link_is_named_with_its_target(tmp_path):
    (tmp_path / "a.yaml").symlink_to("gone")
    assert "a.yaml: is a link to gone, which does not" in berth("simulate", "-f", tmp_path).stderr


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
TERM = {"topologyKey": "zone", "labelSelector": {"matchLabels": {}}, "matchLabelKeys": ["app"]}
RICH = pod(
    "p",
    cpu=1,
    hostNetwork=True,
    tolerations=[{"key": "a", "effect": "NoExecute"}],
    volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}],
    affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}},
)
TEMPLATES = [{"metadata": {"name": "data"}, "spec": {**CLAIM, "selector": {"matchLabels": {}}}}]
SOUND = [
    node("a", taints=[{"key": "a", "effect": "NoExecute"}]),
    RICH,
    workload("Deployment", "d"),
    workload("StatefulSet", "s", volumeClaimTemplates=TEMPLATES),
    workload("Job", "j", completions=1),
    {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "v"},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}},
    },
]


@given(spoilt(SOUND, [*JUNK, "\ud800"]))
def test_any_value_in_any_field_gives_a_result_or_an_error_of_one_line(manifests):
    result = berth("simulate", "-f", "-", stdin=json.dumps(manifests))
    assert result.exit_code in (0, 3, 4) or result.stderr.count("\n") == 1


@given(spoilt([NODE, workload("DaemonSet", "d"), *GANGS_OF_FOUR.values()], JUNK))
def test_so_does_any_value_in_any_workload(tmp_path_factory, manifests):
    (file := tmp_path_factory.getbasetemp() / "spoilt.json").write_text(json.dumps(manifests))
    try:
        inventory = Inventory(read_files([file]), ())
    except InputError as error:
        assert str(error).startswith(str(file))  # noqa: PT017
    else:
        assert any(key.kind == "Pod" for key in inventory.objects)


def test_an_error_cannot_steer_the_terminal():
    with pytest.raises(InputError, match=r"Pod \\x1b\[2J\\n: "):
        simulated(pod("\x1b[2J\n", cpu="x"))
