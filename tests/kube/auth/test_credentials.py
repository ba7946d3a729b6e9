import asyncio
import base64
import datetime
import json
import os
import ssl
import tempfile

import psutil
import pytest
from yarl import URL

from scheduler.kube import ApiWriter, LoopThread, connect
from scheduler.kube.auth import credentials, sources
from scheduler.model.errors import ApiError, BerthError
from scheduler.sandbox.certificates import Authority
from tests.support.proxy import Tunnel
from tests.support.waiting import eventually, wait_until


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    """Writes the sandbox's kubeconfig with another user, or more fields in its cluster."""

    def write(user=None, **fields):
        config = json.loads(cluster.kubeconfig.read_text())
        if user:
            config["users"][0]["user"] = user
        for name, value in fields.items():
            config["clusters"][0]["cluster"][name.replace("_", "-")] = value
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


@pytest.fixture
def quick_reloads(monkeypatch):
    monkeypatch.setattr(credentials, "RELOAD_PERIOD", 0.02)
    monkeypatch.setattr(credentials, "RELOAD_PAUSE", 0.02)


class Plugin:
    def __init__(self, folder):
        self._output, self._log = folder / "output", folder / "runs"
        script = ["-c", 'echo "$KUBERNETES_EXEC_INFO" >> "$LOG"; cat "$0"', str(self._output)]
        self.user = {
            "exec": {
                "apiVersion": "client.authentication.k8s.io/v1",
                "command": "sh",
                "args": script,
                "env": [{"name": "LOG", "value": str(self._log)}],
                "provideClusterInfo": True,
            }
        }

    def issues(self, **status):
        self._output.write_text(json.dumps({"kind": "ExecCredential", "status": status}))

    def runs(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


async def whoami(client):
    reply = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return json.loads(reply)["status"]["userInfo"]["username"].rpartition(":")[2]


async def becomes(client, name):
    async def check():
        return await whoami(client) == name

    await eventually(check, f"the client to be {name}")


def embedded(pair):
    return {
        "client-certificate-data": base64.b64encode(pair.certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(pair.key.read_bytes()).decode(),
    }


async def test_the_flag_wins_then_kubeconfig_then_the_service_account_then_home(
    cluster, tmp_path, monkeypatch
):
    async def chosen(path=None):
        async with connect(path) as client:
            return await whoami(client)

    def write(path, name):
        return cluster.write_kubeconfig(path, token=cluster.service_account_token("default", name))

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(BerthError, match="pass --kubeconfig or set KUBECONFIG"):
        await chosen()

    (tmp_path / ".kube").mkdir()
    write(tmp_path / ".kube" / "config", "home")
    assert await chosen() == "home"

    (tmp_path / "token").write_text(cluster.service_account_token("default", "pod"))
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    monkeypatch.setattr(sources, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", URL(cluster.url).host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(cluster.url).port))
    assert await chosen() == "pod"

    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'gone'}:{write(tmp_path / 'env', 'env')}")
    assert await chosen() == "env"
    assert await chosen(cluster.kubeconfig) == "admin"


async def test_its_own_namespace_is_the_variable_or_that_of_the_credentials(
    kubeconfig, cluster, tmp_path, monkeypatch
):
    async def place(path=None):
        async with connect(path) as client:
            return client.is_in_cluster, client.own_namespace

    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    path = kubeconfig()
    assert await place(path) == (False, "default")
    config = json.loads(path.read_text())
    config["contexts"][0]["context"]["namespace"] = "of-the-context"
    path.write_text(json.dumps(config))
    assert await place(path) == (False, "of-the-context")

    (tmp_path / "token").write_text(cluster.token)
    (tmp_path / "namespace").write_text("of-the-account\n")
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    monkeypatch.setattr(sources, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", URL(cluster.url).host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(cluster.url).port))
    assert await place() == (True, "of-the-account")
    monkeypatch.setenv("POD_NAMESPACE", "of-the-pod")
    assert await place() == (True, "of-the-pod")


async def test_a_context_can_be_named_and_its_user_can_impersonate(kubeconfig, cluster):
    path = kubeconfig({"token": cluster.token, "as": "deputy", "as-groups": ["a", "b"]})
    path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "other"}))
    async with connect(path, context="sandbox") as client:
        assert await whoami(client) == "deputy"


async def test_a_bind_takes_the_rotated_token_after_a_401(kubeconfig, cluster, tmp_path, new_pod):
    (tmp_path / "token").write_text("expired\n")
    async with connect(kubeconfig({"tokenFile": "token"})) as client:
        (tmp_path / "token").write_text(f"{cluster.token}\n")
        await ApiWriter(client).bind(new_pod(), "node-a", {})
    assert cluster.api.list("/api/v1/pods")[0]["spec"]["nodeName"] == "node-a"


async def test_a_failed_reload_keeps_the_old_token_and_tries_again(
    kubeconfig, cluster, tmp_path, quick_reloads, warnings
):
    token = tmp_path / "token"
    token.write_text(cluster.token)
    async with connect(kubeconfig({"tokenFile": "token"})) as client:
        token.write_text("")
        await eventually(warnings, "the reload to fail")
        assert await whoami(client) == "admin"
        token.write_text(cluster.service_account_token("default", "next"))
        await becomes(client, "next")
    assert len(warnings()) == 1


async def test_a_reload_never_sends_another_servers_token(kubeconfig, quick_reloads, warnings):
    async with connect(kubeconfig()) as client:
        kubeconfig({"token": "another"}, server="https://127.0.0.1:1")
        assert "restart" in (await eventually(warnings, "the reload to fail"))[0]
        assert await whoami(client) == "admin"


async def test_client_certificates_rotate_and_leave_no_file(
    kubeconfig, cluster, tmp_path, quick_reloads, monkeypatch
):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    async with connect(kubeconfig(embedded(cluster.client_certificate("first")))) as client:
        assert await whoami(client) == "first"
        kubeconfig(embedded(cluster.client_certificate("second")))
        await becomes(client, "second")
        assert list(scratch.iterdir()) == []


async def test_kopfs_session_follows_a_certificates_rotation(kubeconfig, cluster, quick_reloads):
    async def is_refused_as(name):
        async with session.get(f"{client.server}/api/v1/pods") as reply:
            return f'User "{name}"' in (await reply.json())["message"]

    path = kubeconfig(embedded(cluster.client_certificate("first")))
    async with connect(path) as client, client.read_only_session() as session:
        assert await is_refused_as("first")
        kubeconfig(embedded(cluster.client_certificate("second")))
        await eventually(lambda: is_refused_as("second"), "the new certificate")


async def test_many_401s_run_the_plugin_once(kubeconfig, cluster, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.issues(token="revoked")
    async with connect(kubeconfig(plugin.user)) as client:
        plugin.issues(token=cluster.token)
        assert await asyncio.gather(*(whoami(client) for _ in range(10))) == ["admin"] * 10
    assert [run["spec"]["cluster"]["server"] for run in plugin.runs()] == [cluster.url] * 2


async def test_a_plugin_runs_again_before_its_token_expires(kubeconfig, cluster, tmp_path):
    plugin, pair = Plugin(tmp_path), cluster.client_certificate("renewed")
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=1)
    plugin.issues(token=cluster.token, expirationTimestamp=soon.isoformat())
    async with connect(kubeconfig(plugin.user)) as client:
        plugin.issues(
            clientCertificateData=pair.certificate.read_text(), clientKeyData=pair.key.read_text()
        )
        await becomes(client, "renewed")


async def test_clients_on_two_threads_share_one_run_of_the_plugin(kubeconfig, cluster, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.issues(token="revoked")
    with LoopThread("other") as thread:
        async with (
            connect(kubeconfig(plugin.user), reload_on=thread) as client,
            thread.entered(client.on_own_connections()) as other,
        ):
            plugin.issues(token=cluster.token)
            asks = (each for _ in range(5) for each in (whoami(client), thread.run(whoami(other))))
            assert await asyncio.gather(*asks) == ["admin"] * 10
    assert len(plugin.runs()) == 2


async def test_a_token_is_renewed_while_the_loop_is_blocked(kubeconfig, cluster, tmp_path):
    plugin = Plugin(tmp_path)
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=1)
    plugin.issues(token=cluster.token, expirationTimestamp=soon.isoformat())
    with LoopThread("other") as thread:
        async with connect(kubeconfig(plugin.user), reload_on=thread):
            await asyncio.sleep(0)
            wait_until(lambda: len(plugin.runs()) > 1, "the plugin to run again")


async def test_a_plugin_that_hangs_is_ended(kubeconfig, monkeypatch):
    monkeypatch.setattr(credentials, "RELOAD_TIMEOUT", 0.2)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    path = kubeconfig({"exec": {"apiVersion": "v1", "command": "sleep", "args": ["600"]}})
    with pytest.raises(BerthError, match=r"no credentials came within 0\.2 s"):
        async with connect(path):
            pass
    assert "sleep" not in [child.name() for child in psutil.Process().children()]


async def test_certificates_without_key_identifiers_are_accepted(cluster, monkeypatch):
    def as_in_python_313(**arguments):
        context = create(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    create, address = ssl.create_default_context, URL(cluster.url)
    with pytest.raises(ssl.SSLCertVerificationError):
        await asyncio.open_connection(
            address.host, address.port, ssl=as_in_python_313(cafile=cluster.ca_file)
        )
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_313)
    async with connect(cluster.kubeconfig) as client:
        assert await whoami(client) == "admin"


async def test_the_chain_is_verified_unless_that_is_switched_off(kubeconfig, cluster, tmp_path):
    authority = tmp_path / "ca.crt"
    Authority(authority)
    async with connect(kubeconfig(certificate_authority="ca.crt")) as client:
        with pytest.raises(ApiError, match="certificate verify failed"):
            await whoami(client)
    async with connect(
        kubeconfig(certificate_authority="", insecure_skip_tls_verify=True)
    ) as client:
        assert await whoami(client) == "admin"


async def test_the_host_name_is_verified(kubeconfig):
    async with connect(kubeconfig(tls_server_name="wrong.test")) as client:
        with pytest.raises(ApiError, match="Hostname mismatch"):
            await whoami(client)


@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
async def test_a_bind_goes_through_the_proxy_with_the_tls_server_name(
    kubeconfig, cluster, new_pod, stored, monkeypatch, setting
):
    fields = {"server": "https://api.invalid:6443", "tls_server_name": "kubernetes.default.svc"}
    with Tunnel(cluster) as tunnel:
        monkeypatch.setenv("NO_PROXY", "other.invalid")
        monkeypatch.setenv("HTTPS_PROXY", tunnel.url if setting == "HTTPS_PROXY" else "")
        path = kubeconfig(proxy_url=tunnel.url if setting == "proxy-url" else "", **fields)
        async with connect(path) as client, asyncio.timeout(20):
            await ApiWriter(client).bind(new_pod(), "node-a", {})
    assert tunnel.targets == ["api.invalid:6443"]
    assert stored()["spec"]["nodeName"] == "node-a"
