from pathlib import Path

import pytest

from scheduler.kube import connect
from scheduler.kube.auth.kubeconfig import Cluster, read_kubeconfig
from scheduler.kube.client.endpoint import Endpoint
from scheduler.model.errors import BerthError

GOOD = """\
current-context: main
contexts: [{name: main, context: {cluster: main, user: main}}]
clusters: [{name: main, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: main, user: {token: SECRET}}]
"""


def with_user(fields):
    return GOOD.replace("token: SECRET", fields)


def with_cluster(fields):
    return GOOD.replace("{server:", f"{{{fields}, server:")


def with_plugin(script):
    return with_user(f"exec: {{apiVersion: v1, command: sh, args: ['-c', '{script}']}}")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD = {
    "a missing file": (None, "No such file"),
    "an empty file": ("", "has no contexts"),
    "a list": ("- a", "Expected `object`, got `array`"),
    "binary data": ("\x00\x01", "save it as UTF-8 text"),
    "broken YAML": (GOOD.replace("SECRET}}", "SECRET"), "line 4, column 42: not valid YAML"),
    "aliases that explode": (GOOD + BOMB, "more than 100,000 values"),
    "a token that is read as a tag": (with_user("token: !SECRET "), "put it in quotes"),
    "a host with an empty label": (GOOD.replace("127.0.0.1", "a..b"), "write https://HOST:PORT"),
    "a NUL in a path": (with_user(r'tokenFile: "a\0"'), "its name holds a NUL"),
    "no current context": (GOOD.replace("current-", "x"), "current-context is not set"),
    "an unknown context": (GOOD.replace("t: main", "t: x"), "no context 'x'; it has 'main'"),
    "an unknown cluster": (GOOD.replace("cluster: main", "cluster: x"), "no cluster 'x'"),
    "an unknown user": (GOOD.replace("user: main", "user: x"), "no user 'x'"),
    "a server without a scheme": (GOOD.replace("https://", ""), "write https://HOST:PORT"),
    "a port that is no number": (GOOD.replace(":1", ":x"), "write https://HOST:PORT"),
    "a password in a bad URL": (
        GOOD.replace("https://", "htps://me:SECRET/@"),
        "has server '...@127.0.0.1:1'; write https://HOST:PORT",
    ),
    "a field of the wrong type": (with_user("token: [SECRET]"), "users[0].user.token"),
    "a token of two lines": (with_user(r'token: "SECRET\nX: y"'), "line break"),
    "a missing token file": (with_user("tokenFile: gone"), "gone"),
    "a key that is not PEM": (with_user("client-key-data: AAAA"), "PEM pair"),
    "a missing authority": (with_cluster("certificate-authority: gone"), "gone: cannot be read"),
    "data that is not base64": (with_cluster("certificate-authority-data: '!'"), "not base64"),
    "an authority that is not PEM": (with_cluster("certificate-authority-data: ////"), "not a PEM"),
    "a SOCKS4 proxy": (with_cluster("proxy-url: 'socks4://u:SECRET@h'"), "must be http://"),
    "a missing plugin": (
        with_user("exec: {apiVersion: v1, command: ./gone, installHint: Install it.}"),
        "cannot start: No such file or directory. Install it.",
    ),
    "a failing plugin": (with_plugin("exit 3"), "exited with 3"),
    "a plugin that prints no JSON": (with_plugin("echo SECRET"), "not print an ExecCredential"),
}


@pytest.mark.parametrize(("text", "expected"), BAD.values(), ids=BAD)
async def test_a_bad_kubeconfig_is_one_line_with_the_file_and_no_secret(tmp_path, text, expected):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(BerthError) as caught:
        async with connect(path):
            pass
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"kubeconfig {path}: ")
    assert expected in line
    assert "SECRET" not in line


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(GOOD.replace("\n", "\r\n").encode("utf-8-sig"), id="as Notepad saves it"),
        pytest.param(GOOD.encode("utf-16"), id="as PowerShell redirects it"),
        pytest.param(with_user("token: SECRET, exec: null").encode(), id="with kubectl's nulls"),
    ],
)
def test_a_kubeconfig_is_read(tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    assert read_kubeconfig([tmp_path / "config"], None).user.token == "SECRET"


def test_the_first_file_wins_and_paths_start_at_the_file_that_holds_them(tmp_path):
    first, second = tmp_path / "a" / "config", tmp_path / "config"
    first.parent.mkdir()
    first.write_text("current-context: main\nusers: [{name: main, user: {tokenFile: token}}]")
    second.write_text(with_cluster("certificate-authority: ca").replace("t: main", "t: other"))
    target = read_kubeconfig([first, second], None)
    assert Path(target.user.token_file) == tmp_path / "a" / "token"
    assert Path(target.cluster.certificate_authority) == tmp_path / "ca"


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        pytest.param("api.corp.test", "", True, id="HTTPS_PROXY applies"),
        pytest.param("127.0.0.1", "", False, id="loopback is never proxied"),
        pytest.param("api.corp.test", "*", False, id="a star exempts everything"),
        pytest.param("api.corp.test", "x, Corp.test", False, id="a domain covers its hosts"),
        pytest.param("api.corp.test", ".corp.test", False, id="so does one with a dot"),
        pytest.param("api.corp.test", "orp.test", True, id="half a label covers nothing"),
        pytest.param("api.corp.test", "corp.test:6443", False, id="the same port is exempt"),
        pytest.param("api.corp.test", "corp.test:443", True, id="another port is not"),
        pytest.param("10.96.0.1", "10.96.0.0/12", False, id="a range covers its addresses"),
        pytest.param("10.0.0.1", "10.96.0.0/12", True, id="and no others"),
        pytest.param("[fd00::1]", "fd00::/8", False, id="a range may be IPv6"),
    ],
)
def test_proxy_variables(monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "user:SECRET@proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    endpoint = Endpoint.of(Cluster(server=f"https://{host}:6443"))
    assert (endpoint.proxy is not None) == proxied
    assert "SECRET" not in str(endpoint)
