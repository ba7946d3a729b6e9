import base64
import json
import subprocess
import sys

import pytest

from scheduler.kube.auth import sources
from scheduler.model.errors import BerthError
from scheduler.sandbox import manifests

CLAIMS = base64.urlsafe_b64encode(b'{"exp": 9999999999}').decode().rstrip("=")
OIDC = {"name": "oidc", "config": {"id-token": f"head.{CLAIMS}.signature"}}
USERS = {
    "nobody sends nothing": ({}, None),
    "a token loses its line break": ({"token": "abc\n"}, "Bearer abc"),
    "a token file wins over a token": ({"token": "abc", "tokenFile": "token"}, "Bearer filed"),
    "a password is sent as Basic": ({"username": "a", "password": "b"}, "Basic YTpi"),
    "a token wins over a password": ({"token": "t", "username": "a", "password": "b"}, "Bearer t"),
    "OIDC sends its ID token": ({"auth-provider": OIDC}, f"Bearer head.{CLAIMS}.signature"),
}


@pytest.fixture
def account(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("filed\n")
    (tmp_path / "ca.crt").write_text("a certificate")
    monkeypatch.setattr(sources, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    return tmp_path


@pytest.mark.parametrize(("user", "header"), USERS.values(), ids=USERS)
async def test_a_user_becomes_a_header(account, user, header):
    config = {
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "clusters": [{"name": "main", "cluster": {"server": "https://127.0.0.1"}}],
        "users": [{"name": "main", "user": user}],
    }
    (account / "config").write_text(json.dumps(config))
    login = await sources.find_source(account / "config", None).read(rejected=False)
    assert dict(login.headers).get("Authorization") == header


async def test_a_service_account_reaches_an_ipv6_server(account):
    login = await sources.ServiceAccountSource().read(rejected=False)
    assert login.cluster.server == "https://[::1]:443"
    assert login.headers == [("Authorization", "Bearer filed")]


@pytest.mark.parametrize("name", ["token", "ca.crt"])
async def test_a_half_written_file_of_a_service_account_is_named(account, name):
    (account / name).write_text("")
    with pytest.raises(BerthError, match=f"exists but empty.*{account}"):
        await sources.ServiceAccountSource().read(rejected=False)


async def test_a_missing_port_is_named(account, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_PORT")
    with pytest.raises(BerthError, match=r"is not set.*KUBERNETES_SERVICE_PORT"):
        await sources.ServiceAccountSource().read(rejected=False)


def test_the_daemon_starts_without_its_largest_libraries():
    code = "import sys, scheduler.cli.daemon; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"kubernetes_asyncio", "kopf"} & set(loaded)


@pytest.mark.parametrize("command", ["run", "shadow"])
def test_the_api_client_is_loaded_before_the_event_loop_starts(command, tmp_path):
    (config := tmp_path / "config").write_text("kind: Wrong")
    argv = [sys.executable, "-X", "importtime", "-m", "scheduler", command, f"--config={config}"]
    ran = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (ran.returncode, "kubernetes_asyncio" in ran.stderr) == (1, True)


@pytest.mark.parametrize(
    "words", [["--help"], ["check", "CONFIG"], ["simulate", "NODE"]], ids=" ".join
)
def test_a_command_that_needs_no_cluster_does_not_load_the_api_client(words, tmp_path):
    (tmp_path / "NODE").write_text(json.dumps(manifests.node("a")))
    header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    (tmp_path / "CONFIG").write_text(header)
    argv = [sys.executable, "-X", "importtime", "-m", "scheduler", *words]
    ran = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "click" in ran.stderr
    assert "kubernetes_asyncio" not in ran.stderr
