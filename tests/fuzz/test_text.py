"""Any text gives a value, or an error of one short line."""

import io
import json

import click
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scheduler.cli import main
from scheduler.model import names
from scheduler.model.errors import BerthError
from scheduler.model.files.documents import DocumentError, load_documents
from scheduler.model.formats import parse_duration
from scheduler.model.quantity import to_nanos
from scheduler.model.selectors import Requirement
from scheduler.offline.field_selectors import selects
from scheduler.offline.inputs.files import RULES
from tests.support.fuzzing import TEXTS, edited


def flag(command, name):
    def parse(text):
        context = main.commands[command].make_context(command, [*needed, f"--{name}={text}"])
        return context.params[name.replace("-", "_")]

    needed = ["-f", "-"] if command == "simulate" else []
    return parse


PARSERS = {
    "a quantity": (to_nanos, ValueError),
    "a duration": (parse_duration, ValueError),
    "a label key": (lambda text: names.check_qualified_name(text, "key"), ValueError),
    "a URL": (lambda text: names.is_http_url(f"https://{text}"), ()),
    "a bound": (lambda text: Requirement("k", "Gt", (text,)).is_valid, ()),
    "a label under a bound": (Requirement("k", "Lt", ("1",)).accepts, ()),
    "a field selector": (lambda text: selects(text, {"k": {"e": 1}, "m": "n"}), BerthError),
    "a host to listen on": (lambda text: flag("run", "listen")(f"{text}:80"), click.BadParameter),
    "a port to listen on": (lambda text: flag("run", "listen")(f":{text}"), click.BadParameter),
    "a count of nodes": (lambda t: flag("simulate", "add-nodes")(f"a={t}"), click.BadParameter),
}


@pytest.mark.parametrize(("parse", "refusal"), PARSERS.values(), ids=PARSERS)
@given(TEXTS)
@example("9" * 5000)
@example("1" * 200_000 + "x")
@example("1s" * 20_000 + "x")
@example("a." * 100_000 + "/")
def test_any_text_is_read_or_refused_in_one_line(parse, refusal, text):
    message = ""
    try:
        parse(text)
    except refusal as error:
        message = str(error)
    assert message.isprintable()
    assert "int_max_str_digits" not in message


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (":80", ("", 80)),
        ("localhost:0", ("localhost", 0)),
        ("127.0.0.1:65535", ("127.0.0.1", 65535)),
        ("[::1]:80", ("::1", 80)),
        ("fd00::1:80", ("fd00::1", 80)),  # what `$(POD_IP):80` becomes
    ],
)
def test_an_address(text, address):
    assert flag("run", "listen")(text) == address


@pytest.mark.parametrize(
    "text",
    ["80", "a:", ":65536", ":\u0668", "::1", "[::1:80", "a..b:80", "http://a:80", "a" * 64 + ":80"],
)
def test_no_address(text):
    with pytest.raises(click.BadParameter, match="is not HOST:PORT"):
        flag("run", "listen")(text)


@pytest.mark.parametrize(
    "url", ["https://a..b", "https://a b", " https://a", "https://a\n", "https://" + "a" * 64]
)
def test_a_url_that_no_resolver_would_take_is_none(url):
    assert not names.is_http_url(url)


@pytest.mark.parametrize(
    "url", ["HTTP://A.b.", "https://u:p@a_b:1/a b", "http://[::1]:80", "http://bücher.test"]
)
def test_an_unusual_url_is_one(url):
    assert names.is_http_url(url)


YAML = b"""\
kind: Pod  # a comment
metadata: &m {name: p, labels: {a: "1"}}
spec:
  <<: *m
  list:
  - 1.5
  - on
  - |
    text
---
- 0x1f
"""
JSON = b'{"kind": "Pod", "items": [1, 2.5, "a", null, {"b": true}]}\n{"kind": "Node"}\n'


@given(edited(YAML) | edited(JSON) | st.binary())
@example(b"a: !!set {b}")
@example(b"a: !!timestamp 2030-01-01")
@example(b"a: !!binary /w==")
@example(b"a: 0x" + b"f" * 9000)
def test_any_bytes_give_json_values_or_one_line(data):
    message = ""
    try:
        for document in load_documents(io.BytesIO(data), RULES):
            json.dumps(document.value)
            assert document.line_of(("spec", "list", 2)) > 0
    except DocumentError as error:
        message = str(error)
    assert message.isprintable()
