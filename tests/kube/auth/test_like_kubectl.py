"""Berth and the real kubectl, each as a process of its own, given the same kubeconfig."""

import base64
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.proxy import SocksTunnel, Tunnel

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# Like `kubectl create --raw PATH -f FILE`.
BERTH = """
import pathlib, sys, uvloop
from scheduler.kube import connect
from scheduler.kube.auth import credentials
credentials.RELOAD_TIMEOUT = float(sys.argv[4])
async def main():
    async with connect(pathlib.Path(sys.argv[1])) as client:
        print((await client.request("POST", sys.argv[2], open(sys.argv[3], "rb").read())).decode())
uvloop.run(main())
"""
UNRESOLVABLE = {"server": "https://api.invalid:6443", "tls-server-name": "kubernetes.default.svc"}


class Caller:
    def __init__(self, name, cluster, folder):
        self._name, self._cluster, self._folder = name, cluster, folder
        self.patience = 30

    def post(self, path, body, user=None, cluster=(), env=(), stdin=subprocess.DEVNULL):
        config = json.loads(self._cluster.kubeconfig.read_text())
        config["users"][0]["user"] = user or config["users"][0]["user"]
        config["clusters"][0]["cluster"] |= cluster
        (kubeconfig := self._folder / "config").write_text(json.dumps(config))
        (sent := self._folder / "body").write_text(json.dumps(body))
        argv = [sys.executable, "-c", BERTH, kubeconfig, path, sent, str(self.patience)]
        if self._name == "kubectl":
            argv = [self._cluster.binary("kubectl"), f"--kubeconfig={kubeconfig}"]
            argv += ["create", "--raw", path, "-f", sent]
        plain = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        with (self._folder / "stderr").open("w+") as stderr:
            streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
            ran = subprocess.run(argv, env=plain | dict(env), timeout=120, **streams)
        self.stderr = (self._folder / "stderr").read_text()
        return None if ran.returncode else json.loads(ran.stdout)

    def whoami(self, *args, **options):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        reply = self.post(REVIEWS, review, *args, **options)
        self.user_info = reply and reply["status"]["userInfo"]
        return reply and self.user_info["username"].rpartition(":")[2]


@pytest.fixture(params=["kubectl", "berth"])
def caller(request, cluster, tmp_path):
    return Caller(request.param, cluster, tmp_path)


@pytest.fixture
def plugin(cluster, tmp_path):
    """A user whose plugin runs a script in the test's folder, and then logs in as `plugin`."""
    version = "client.authentication.k8s.io/v1"
    status = {"token": cluster.service_account_token("default", "plugin")}
    issued = {"apiVersion": version, "kind": "ExecCredential", "status": status}
    (tmp_path / "issued").write_text(json.dumps(issued))

    def user(script=":", **fields):
        script = f'cd "$0"; echo "$KUBERNETES_EXEC_INFO" > info; {script}\ncat issued'
        command = {"command": "sh", "args": ["-c", script, str(tmp_path)]}
        return {"exec": {"apiVersion": version, "interactiveMode": "Never", **command, **fields}}

    user.spec = lambda: json.loads((tmp_path / "info").read_text())["spec"]
    user.has_run = (tmp_path / "info").exists
    return user


@pytest.mark.parametrize("own", ["token", "tokenFile", "certificate"])
def test_the_users_own_credentials_win_over_a_plugin(caller, cluster, plugin, tmp_path, own):
    (tmp_path / "token").write_text(token := cluster.service_account_token("default", "own"))
    pair = cluster.client_certificate("own")
    fields = {
        "token": {"token": token},
        "tokenFile": {"tokenFile": "token"},
        "certificate": {"client-certificate": str(pair.certificate), "client-key": str(pair.key)},
    }
    assert (caller.whoami(plugin() | fields[own]), plugin.has_run()) == ("own", False)


def test_the_users_own_token_wins_over_oidc(caller, cluster):
    config = {"id-token": cluster.service_account_token("default", "oidc"), "client-id": "c"}
    provider = {"name": "oidc", "config": config | {"idp-issuer-url": "https://127.0.0.1:1"}}
    assert caller.whoami({"token": cluster.token, "auth-provider": provider}) == "admin"


def test_a_plugin_cannot_go_with_oidc(caller, plugin):
    assert caller.whoami(plugin() | {"auth-provider": {"name": "oidc"}}) is None
    assert not plugin.has_run()


def test_every_impersonated_group_is_sent(caller, cluster):
    assert caller.whoami({"token": cluster.token, "as": "x", "as-groups": ["a", "b"]}) == "x"
    assert caller.user_info["groups"][:2] == ["a", "b"]


@pytest.fixture
def terminal():
    keyboard, stdin = pty.openpty()
    os.write(keyboard, b"secret\n")
    yield stdin
    os.close(keyboard)
    os.close(stdin)


def test_a_login_at_a_terminal_may_prompt_and_take_its_time(caller, plugin, terminal):
    caller.patience = 0.1
    script = 'printf "Password: " >&2; read typed; sleep 0.3; [ "$typed" = secret ] || exit 1'
    assert caller.whoami(plugin(script, interactiveMode="IfAvailable"), stdin=terminal) == "plugin"
    assert (caller.stderr, plugin.spec()) == ("Password: ", {"interactive": True})


def test_a_plugin_that_is_never_interactive_gets_no_input(caller, plugin, terminal):
    assert caller.whoami(plugin("read typed && exit 1"), stdin=terminal) == "plugin"
    assert plugin.spec() == {"interactive": False}


def test_a_plugin_that_needs_a_terminal_is_not_run_without_one(caller, plugin):
    assert (caller.whoami(plugin(interactiveMode="Always")), plugin.has_run()) == (None, False)
    assert "standard input is no" in caller.stderr


def test_a_plugin_that_fails_is_heard(caller, plugin):
    assert caller.whoami(plugin("echo Log in first. >&2; exit 3")) is None
    assert "Log in first.\n" in caller.stderr


def test_a_plugin_may_leave_a_child_that_holds_standard_error(caller, plugin, tmp_path):
    try:
        assert caller.whoami(plugin("sleep 200 > /dev/null & echo $! >> children")) == "plugin"
    finally:
        for child in (tmp_path / "children").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)


@pytest.mark.parametrize("config", [None, {"audience": ["a", 1]}], ids=["plain", "with a config"])
def test_a_plugin_is_told_of_the_cluster(caller, cluster, plugin, config):
    fields = {"tls-server-name": "kubernetes.default.svc"}
    if config:
        fields["extensions"] = [
            {"name": "other", "extension": {"a": "b"}},
            {"name": "client.authentication.k8s.io/exec", "extension": config},
        ]
    assert caller.whoami(plugin(provideClusterInfo=True), fields) == "plugin"
    assert plugin.spec()["cluster"] == {
        "server": cluster.url,
        "tls-server-name": "kubernetes.default.svc",
        "certificate-authority-data": base64.b64encode(cluster.ca_file.read_bytes()).decode(),
        "config": config,
    }


@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
def test_a_socks_proxy_gets_its_login_and_resolves_the_name(caller, cluster, setting):
    with SocksTunnel(cluster) as tunnel:
        fields = UNRESOLVABLE | {"proxy-url": tunnel.url if setting == "proxy-url" else ""}
        assert caller.whoami(cluster=fields, env={setting: tunnel.url}) == "admin"
    assert (set(tunnel.targets), set(tunnel.logins)) == ({"api.invalid:6443"}, {(b"me", b"p@ss")})


def test_the_certificate_is_checked_behind_a_socks_proxy(caller, cluster):
    with SocksTunnel(cluster) as tunnel:
        fields = UNRESOLVABLE | {"proxy-url": tunnel.url, "tls-server-name": "wrong.invalid"}
        assert caller.whoami(cluster=fields) is None
    assert "wrong.invalid" in caller.stderr


@pytest.mark.parametrize("upper", ["other.invalid", ""], ids=["they are set", "they are empty"])
def test_upper_case_proxy_variables_win_unless_empty(caller, cluster, upper):
    with Tunnel(cluster) as first, Tunnel(cluster) as second:
        env = {"HTTPS_PROXY": upper and first.url, "NO_PROXY": upper, "https_proxy": second.url}
        env["no_proxy"] = upper and "api.invalid"
        assert caller.whoami(cluster=UNRESOLVABLE, env=env) == "admin"
    assert (bool(first.targets), bool(second.targets)) == (bool(upper), not upper)


def test_the_servers_warnings_are_shown(caller):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "x": 1, "y": 2}
    assert caller.post("/api/v1/namespaces/default/configmaps", body)
    shown = [line.partition(": ")[2] for line in caller.stderr.splitlines()]
    assert shown == ['unknown field "x"', 'unknown field "y"']
