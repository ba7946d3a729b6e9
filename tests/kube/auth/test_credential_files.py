"""Kubeconfigs, tokens, certificates and a plugin's output, as people save them."""

import base64
import gzip
import json
import os
from pathlib import Path

import pytest
import yaml
from hypothesis import given

from scheduler.engine.settings import ExtenderTls
from scheduler.kube.auth.credential_files import read_token
from scheduler.kube.auth.kubeconfig import read_kubeconfig
from scheduler.kube.auth.sources import find_source
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.sandbox.certificates import Authority
from tests.support.fuzzing import edited

CONFIG = """\
kind: Config
current-context: main
contexts: [{name: main, context: {cluster: main, user: main}}]
clusters: [{name: main, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: main, user: {token: abc}}]
"""
SAVED = {
    "by Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-16"),
    "without a last line end": lambda text: text.strip().encode(),
    "between blank lines": lambda text: f"\n{text} \n\n".encode(),
}


@pytest.fixture
def login(tmp_path):
    async def read(user=(), **cluster):
        config = yaml.safe_load(CONFIG)
        config["users"][0]["user"] = dict(user)
        config["clusters"][0]["cluster"] |= cluster
        (tmp_path / "config").write_text(json.dumps(config))
        return await find_source(tmp_path / "config", None).read(rejected=False)

    return read


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
async def test_a_token_or_a_plugins_output_is_read(login, tmp_path, save):
    (tmp_path / "token").write_bytes(save("abc\n"))
    (tmp_path / "output").write_bytes(save('{"status": {"token": "abc", "clientKeyData": null}}'))
    plugin = {"apiVersion": "v1", "command": "cat", "args": [str(tmp_path / "output")]}
    for user in ({"tokenFile": "token"}, {"exec": plugin}):
        assert (await login(user)).headers == [("Authorization", "Bearer abc")]


@pytest.mark.parametrize(
    "save",
    [*SAVED.values(), lambda text: f"# Société\n{text}".encode("latin-1")],
    ids=[*SAVED, "with a comment in Latin-1"],
)
async def test_certificates_are_read_from_files_and_from_data(login, tmp_path, save):
    pair = Authority(tmp_path / "ca").client(tmp_path / "client", "client", [])
    for path in (tmp_path / "ca", pair.certificate, pair.key):
        path.write_bytes(save(path.read_text()))
    for suffix, given_as in (
        ("", str),
        ("-data", lambda f: base64.b64encode(f.read_bytes()).decode()),
    ):
        user = {
            f"client-certificate{suffix}": given_as(pair.certificate),
            f"client-key{suffix}": given_as(pair.key),
        }
        read = await login(user, **{f"certificate-authority{suffix}": given_as(tmp_path / "ca")})
        assert len(read.tls.context().get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "token is empty"),
        (b"# the admin's\nSECRET", "token must hold one token, on one line"),
        (b"SECRET\xe9", "token: line 1: not valid Unicode"),
        (gzip.compress(b"SECRET"), "token: line 1: .* unpack it if it is compressed"),
    ],
    ids=["blank", "a comment", "Latin-1", "gzip"],
)
def test_a_bad_token_file_is_named(tmp_path, content, cause):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(BerthError, match=cause) as caught:
        read_token("tokenFile", tmp_path / "token")
    assert "SECRET" not in str(caught.value)


async def test_an_extenders_empty_authority_does_not_stand_for_the_systems(tmp_path):
    (tmp_path / "ca").touch()
    tls = ExtenderTls(tmp_path / "ca", b"", b"", server_name="", verify=True)
    async with extender_client(()) as client:
        with pytest.raises(BerthError, match="ca is empty"):
            client.context(tls)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CONFIG.replace("token: ", "token:\t").encode(), id="with a tab after a colon"),
        pytest.param(f"---\n# mine\n---\n{CONFIG}...\n".encode(), id="after an empty document"),
        pytest.param(
            (CONFIG.replace("abc", "x") + CONFIG).encode(), id="the last of two, after cat"
        ),
        pytest.param(
            json.dumps(yaml.safe_load(CONFIG), indent="\t").encode("utf-16"),
            id="as JSON with tabs, from PowerShell",
        ),
    ],
)
def test_a_kubeconfig_is_read(tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    assert read_kubeconfig([tmp_path / "config"], None).user.token == "abc"


async def test_a_kubeconfig_from_a_pipe_outlasts_a_reload():
    outlet, inlet = os.pipe()
    with os.fdopen(outlet), os.fdopen(inlet, "w") as pipe:
        pipe.write(CONFIG)
        pipe.close()
        source = find_source(Path(f"/dev/fd/{outlet}"), None)
        assert await source.read(rejected=False) == await source.read(rejected=True)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("kubeconfig") / "config"


@given(edited(CONFIG.encode()))
def test_any_kubeconfig_gives_a_context_or_one_line(scratch, content):
    scratch.write_bytes(content)
    try:
        said = read_kubeconfig([scratch], None).cluster.server
    except BerthError as error:
        said = str(error)
    assert said.isprintable()
