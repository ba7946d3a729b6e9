"""Berth's parsers against Go's, as they run in the real API server and in kubectl."""

import io
import json
import subprocess

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from scheduler.model.errors import ApiError, BerthError
from scheduler.model.files.documents import load_documents
from scheduler.model.formats import parse_duration
from scheduler.model.quantity import NANO, to_nanos
from scheduler.model.selectors import Requirement
from scheduler.offline.field_selectors import selects
from scheduler.offline.inputs.files import RULES
from scheduler.sandbox.manifests import node, pod

REFUSED = "refused"


def joined(*parts):
    return st.tuples(*(st.sampled_from(each) for each in parts)).map("".join)


def ours(parse, *args):
    try:
        return parse(*args)
    except (ValueError, BerthError):
        return REFUSED


def theirs(call, *args, **query):
    try:
        return call(*args, **query)
    except ApiError as error:
        if error.status != 400:
            raise
        return REFUSED


NUMBERS = ["0", "1", "007", "1.", ".5", "1.5", "0.0000000001", "999999999999", "1.2.3", "\u0661"]
UNITS = ["", *"numkKMGTPEe", "Ki", "ki", "Gi", "Ei", "GB", "e3", "E+3", "e-12", "e1.5", " Gi", "\0"]


@given(joined(["", "+", " "], NUMBERS, UNITS, ["", " "]))
@example("8Ei")
@example("100Ei")
def test_a_quantity(sandbox, text):
    """The server gives it back in canonical form."""
    amount = ours(to_nanos, text)
    assume(amount == REFUSED or amount < 10**21 * NANO)  # from there on, Go prints them wrongly
    sized = pod("p", volumes=[{"name": "v", "emptyDir": {"sizeLimit": text}}])
    path = "/api/v1/namespaces/default/pods"
    if (read := theirs(sandbox.api.request, "POST", path, sized, dryRun="All")) != REFUSED:
        read = to_nanos(read["spec"]["volumes"][0]["emptyDir"]["sizeLimit"])
    assert amount == read


DURATIONS = ["", "30s", "1h", "1.m", ".5h", "1d", "1", ".s", "1 s", "-1s", "2562047h", "47m", "17s"]


@given(joined(["", "+"], ["1m"], DURATIONS, DURATIONS, DURATIONS))
@example("2562047h47m16.854775807s")
@example("2562047h47m16.854775808s")
@example("0" * 100 + "1." + "9" * 100 + "h")
def test_a_duration(sandbox, text):
    read = theirs(sandbox.api.get, "/api/v1/namespaces/default", timeout=text)
    assert (ours(parse_duration, text) == REFUSED) == (read == REFUSED)


VALUES = ["", "a", "7", "007", "8", "-1", "1e1", "1_0", str(2**63 - 1), str(2**63), "a" * 64]
WRITTEN = {"In": "k in ({})", "NotIn": "k notin ({})", "Gt": "k>{}", "Lt": "k<{}"}


@pytest.fixture
def nodes(cluster):
    labelled = [node(f"n{at}", labels={"k": v}) for at, v in enumerate(VALUES[:-1]) if v != "-1"]
    return cluster.api.create_all([*labelled, node("cordoned", unschedulable=True)])


def listed(cluster, **query):
    return sorted(each["metadata"]["name"] for each in cluster.api.list("/api/v1/nodes", **query))


def test_label_requirements(cluster, nodes):
    for operator, form in WRITTEN.items():
        for value in VALUES:
            requirement = Requirement("k", operator, (value,))
            metadata = (each["metadata"] for each in nodes)
            names = [
                each["name"] for each in metadata if requirement.accepts(each["labels"].get("k"))
            ]
            expected = theirs(listed, cluster, labelSelector=form.format(value))
            assert (sorted(names) if requirement.is_valid else REFUSED) == expected, requirement


def test_field_selectors(cluster, nodes):
    def selected(text):
        return sorted(each["metadata"]["name"] for each in nodes if selects(text, each))

    for text in [
        *(f"metadata.name{rest}" for rest in ("=n1", "==n1", "!=n1", "=", "!=", "", "===n1")),
        *(f"metadata.name!={value}" for value in (r"a\,b", r"a\=b", "a\\\\", r"a\b", "a\\", "a=b")),
        *(f"spec.unschedulable={value}" for value in ("true", "false", "")),
        ",metadata.name!=n1,,spec.unschedulable=false,",
    ]:
        assert ours(selected, text) == theirs(listed, cluster, fieldSelector=text), text


SCALARS = [
    *("~", "Null", "y", "No", "oN", "OFF", "017", "019", "0o17", "0b11", "0x1F", "1_000", "+1"),
    *("1e3", "1.", ".5", "-.5e1", "1234e567", "0x" + "f" * 40, "9" * 400, "1:30", "=", "<<"),
    *("2030-01-01", "2030-01-01T00:00:00Z", "1.2.3", "!!str 1", "!!binary YQ==", "!!float 1"),
    *("{a: 1, a: 2}", "{<<: {a: 1, b: 1}, a: 2}", "{<<: [{a: 1}, {a: 2}]}", "{a: 2, <<: {a: 1}}"),
]


def test_yaml(sandbox):
    text = "apiVersion: example.com/v1\nkind: Values\nmetadata: {name: a}\nvalues:\n"
    text += "".join(f"- {each}\n" for each in SCALARS)
    command = [sandbox.binary("kubectl"), f"--kubeconfig={sandbox.kubeconfig}", "label", "--local"]
    printed = subprocess.check_output([*command, "-f-", "-ojson", "a=b"], input=text.encode())
    (document,) = load_documents(io.BytesIO(text.encode()), RULES)
    read = dict(zip(SCALARS, document.value["values"], strict=True))
    assert read == dict(zip(SCALARS, json.loads(printed)["values"], strict=True))
