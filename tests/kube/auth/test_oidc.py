"""OIDC, with an issuer on loopback."""

import asyncio
import base64
import json
import os
import ssl
import stat
import subprocess
import time
from types import SimpleNamespace

import kubernetes_asyncio
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from scheduler.kube.auth import saved_tokens
from scheduler.kube.auth.sources import KubeconfigSource
from scheduler.model.errors import BerthError
from scheduler.sandbox.certificates import Authority


def jwt(seconds):
    claims = json.dumps({"name": "???>>>~~~", "exp": time.time() + seconds})  # - and _ in base64
    return f"head.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.signature"


def kubeconfig(provider, server="https://127.0.0.1", **cluster):
    return {
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "me"}}],
        "clusters": [{"name": "main", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "me", "user": {"auth-provider": provider}}],
    }


def oidc(config):
    return {"name": "oidc", "config": config}


async def token_from(source):
    return dict((await source.read(rejected=False)).headers)["Authorization"].split()[1]


@pytest.fixture
def source(tmp_path):
    def write(provider):
        (tmp_path / "config").write_text(json.dumps(kubeconfig(provider)))
        return KubeconfigSource([tmp_path / "config"], None)

    return write


@pytest.fixture
async def issuer(tmp_path, monkeypatch):
    async def answer(request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": str(server.make_url("/token"))})
        form = await request.post()
        if issuer.wants_form and form.get("client_id") != "public":
            return web.json_response({"error": "invalid_client"}, status=401)
        issuer.asked.append(form["refresh_token"])
        issuer.meanwhile()
        return web.json_response(issuer.replies.pop(0))

    monkeypatch.setenv("no_proxy", "*")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Authority(tmp_path / "ca").serving(tmp_path / "serving"))
    server = RawTestServer(answer)
    await server.start_server(ssl=tls)
    config = {"idp-issuer-url": str(server.make_url("/")), "client-id": "public"}
    config |= {"id-token": jwt(-1), "refresh-token": "first"}
    issuer = SimpleNamespace(config=config, ca=tmp_path / "ca", asked=[], replies=[])
    issuer.trusted = config | {"idp-certificate-authority": str(issuer.ca)}
    issuer.wants_form, issuer.meanwhile = False, lambda: None
    yield issuer
    await server.close()


@pytest.mark.parametrize("field", ["idp-certificate-authority", "idp-certificate-authority-data"])
async def test_an_expired_token_is_renewed_with_the_latest_refresh_token(issuer, source, field):
    trust = base64.b64encode(issuer.ca.read_bytes()).decode() if "data" in field else str(issuer.ca)
    provider, lasting = source(oidc(issuer.config | {field: trust})), jwt(3600)
    issuer.replies += [
        {"id_token": jwt(0), "refresh_token": "second"},
        {"id_token": jwt(0)},
        {"id_token": lasting},
    ]
    assert [await token_from(provider) for _ in range(4)][2:] == [lasting, lasting]
    assert issuer.asked == ["first", "second", "second"]


async def test_an_issuer_that_cannot_be_trusted_gets_no_secret(issuer, source):
    with pytest.raises(BerthError, match=r"gave no new one: .*certificate verify failed"):
        await token_from(source(oidc(issuer.config | {"client-secret": "secret"})))
    assert issuer.asked == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"name": "gcp"}, "'gcp' is not supported: use its exec plugin"),
        ({"name": "oidc", "config": {"id-token": "opaque"}}, "is not a JWT"),
        ({"name": "oidc", "config": {"id-token": jwt(-1)}}, "needs refresh-token"),
    ],
    ids=["a provider that kubectl has dropped", "another sort of token", "no way to renew"],
)
async def test_what_cannot_work_is_named(source, settings, complaint):
    with pytest.raises(BerthError, match=complaint):
        await token_from(source(settings))


async def test_an_issuer_may_want_the_client_named_in_the_form(issuer, source):
    issuer.wants_form = True
    issuer.replies.append({"id_token": (lasting := jwt(3600))})
    assert await token_from(source(oidc(issuer.trusted))) == lasting


async def test_berth_and_kubectl_take_turns_with_tokens_that_rotate(issuer, sandbox, tmp_path):
    path = tmp_path / "config"
    trust = {"certificate-authority": str(sandbox.ca_file)}
    path.write_text(json.dumps(kubeconfig(oidc(issuer.trusted), sandbox.url, **trust)))
    issuer.replies += [
        {"access_token": "a", "id_token": jwt(-1), "refresh_token": name}
        for name in ("second", "third", "fourth")
    ]
    await token_from(KubeconfigSource([path], None))
    argv = [sandbox.binary("kubectl"), f"--kubeconfig={path}", "get", "--raw", "/version"]
    await asyncio.to_thread(subprocess.run, argv, capture_output=True)
    await token_from(KubeconfigSource([path], None))
    assert issuer.asked == ["first", "second", "third"]


BLOCK = """\
# Zoë's logins ☃
users:
- name: other
  user: {token: first, extensions: [{name: y, extension: "1e3"}]}
- name: me
  user:
    auth-provider:
      name: oidc
      config:
        client-id: public  # first
        idp-issuer-url: URL
        idp-certificate-authority: TRUST
        TOKENS
"""
LAYOUTS = {
    "plain values": (
        "id-token: OLD\n        refresh-token: first  # mine",
        'id-token: "NEW"\n        refresh-token: "second"  # mine',
    ),
    "no ID token yet": (
        "refresh-token: 'first'",
        '"id-token": "NEW"\n        refresh-token: "second"',
    ),
    "a folded value": (
        "id-token: >-\n          OLD\n        refresh-token: first",
        'id-token: "NEW"\n        refresh-token: "second"',
    ),
}


def layout(issuer, tokens, id_token):
    text = BLOCK.replace("URL", issuer.config["idp-issuer-url"]).replace("TRUST", str(issuer.ca))
    return text.replace("TOKENS", tokens.replace("OLD", id_token).replace("NEW", id_token))


@pytest.mark.parametrize(("before", "after"), LAYOUTS.values(), ids=LAYOUTS)
async def test_only_the_tokens_change_in_the_file_of_the_user(issuer, tmp_path, before, after):
    folder = tmp_path / "kube"
    folder.mkdir()
    first, real, link, last = (folder / name for name in ("first", "real", "link", "last"))
    first.write_text(json.dumps(kubeconfig(None) | {"users": []}))
    last.write_text(shadowed := layout(issuer, before, jwt(-1)))
    real.write_text(shadowed)
    real.chmod(0o640)
    link.symlink_to(real)
    issuer.replies.append({"id_token": (new := jwt(3600)), "refresh_token": "second"})
    with real.open() as reader:
        assert await token_from(KubeconfigSource([first, link, last], None)) == new
        assert reader.read() == shadowed, "the file is replaced, so no reader sees half of it"
    assert real.read_text() == layout(issuer, after, new)
    assert (stat.S_IMODE(real.stat().st_mode), link.is_symlink()) == (0o640, True)
    assert last.read_text() == shadowed
    assert set(folder.iterdir()) == {first, real, link, last}


def saved(path):
    return json.loads(path.read_text())["users"][-1]["user"]["auth-provider"]["config"]


def test_tokens_that_come_from_a_merge_are_saved(tmp_path):
    (path := tmp_path / "config").write_text(
        "base: &base {refresh-token: first}\n"
        "users: [{name: me, user: {auth-provider: {config: {<<: *base, client-id: 'y'}}}}]"
    )
    saved_tokens.save_tokens(path, "me", "first", {"refresh-token": "second"})
    assert saved(path) == {"refresh-token": "second", "client-id": "y"}


async def test_a_refresh_token_is_saved_though_no_id_token_came(issuer, source, tmp_path):
    issuer.replies.append({"refresh_token": "second"})
    with pytest.raises(BerthError, match="gave no id_token"):
        await token_from(source(oidc(issuer.trusted)))
    assert saved(tmp_path / "config")["refresh-token"] == "second"


async def test_a_login_made_meanwhile_is_kept(issuer, source, tmp_path):
    issuer.meanwhile = lambda: source(oidc(issuer.trusted | {"refresh-token": "newer"}))
    issuer.replies.append({"id_token": jwt(3600), "refresh_token": "second"})
    await token_from(source(oidc(issuer.trusted)))
    assert saved(tmp_path / "config")["refresh-token"] == "newer"


async def test_a_lock_left_by_a_crash_does_not_cost_the_login(
    issuer, source, tmp_path, monkeypatch
):
    monkeypatch.setattr(saved_tokens, "LOCK_TIMEOUT", 0.05)
    (tmp_path / "config.lock").touch()
    issuer.replies.append({"id_token": jwt(3600), "refresh_token": "second"})
    await token_from(source(oidc(issuer.trusted)))
    assert saved(tmp_path / "config")["refresh-token"] == "second"
    assert (tmp_path / "config.lock").exists()


async def test_tokens_from_a_pipe_are_kept_in_memory_with_a_warning(issuer, warnings, tmp_path):
    reading, writing = os.pipe()
    os.write(writing, json.dumps(kubeconfig(oidc(issuer.trusted))).encode())
    os.close(writing)
    (link := tmp_path / "pipe").symlink_to(f"/dev/fd/{reading}")
    source = KubeconfigSource([link], None)
    issuer.replies += [{"id_token": jwt(0), "refresh_token": "second"}, {"id_token": jwt(3600)}]
    await token_from(source), await token_from(source)
    os.close(reading)
    assert issuer.asked == ["first", "second"]
    assert "refresh token of user 'me' cannot be saved" in warnings()[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_the_librarys_loader_would_trust_any_issuer(issuer):
    """See test_library_loader.py."""
    issuer.replies.append({"id_token": "new", "refresh_token": "second"})
    provider = oidc(issuer.config | {"client-secret": "secret"})
    del provider["config"]["id-token"]
    loaded = kubernetes_asyncio.client.Configuration()
    await kubernetes_asyncio.config.load_kube_config_from_dict(kubeconfig(provider), None, loaded)
    assert issuer.asked == ["first"]
