"""OIDC, with an issuer on loopback."""

import base64
import json
import ssl
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from scheduler.kube.auth_provider import AuthProvider
from scheduler.model.errors import BerthError
from scheduler.sandbox.certificates import Authority

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # kubernetes_asyncio's


def jwt(seconds):
    claims = json.dumps({"name": "???>>>~~~", "exp": time.time() + seconds})  # - and _ in base64
    return f"head.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.signature"


def oidc(config):
    return AuthProvider({"name": "oidc", "config": config})


@pytest.fixture
async def issuer(tmp_path, monkeypatch):
    async def answer(request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": str(server.make_url("/token"))})
        issuer.asked.append((await request.post())["refresh_token"])
        return web.json_response(issuer.replies.pop(0))

    monkeypatch.setenv("no_proxy", "*")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Authority(tmp_path / "ca").serving(tmp_path / "serving"))
    server = RawTestServer(answer)
    await server.start_server(ssl=tls)
    config = {"idp-issuer-url": str(server.make_url("/")), "client-id": "public"}
    config |= {"id-token": jwt(-1), "refresh-token": "first"}
    issuer = SimpleNamespace(config=config, ca=tmp_path / "ca", asked=[], replies=[])
    yield issuer
    await server.close()


@pytest.mark.parametrize("field", ["idp-certificate-authority", "idp-certificate-authority-data"])
async def test_an_expired_token_is_renewed_with_the_latest_refresh_token(issuer, field):
    trust = base64.b64encode(issuer.ca.read_bytes()).decode() if "data" in field else str(issuer.ca)
    provider, lasting = oidc(issuer.config | {field: trust}), jwt(3600)
    issuer.replies += [
        {"id_token": jwt(0), "refresh_token": "second"},
        {"id_token": jwt(0)},
        {"id_token": lasting},
    ]
    assert [await provider.token() for _ in range(4)][2:] == [lasting, lasting]
    assert issuer.asked == ["first", "second", "second"]


async def test_an_issuer_that_cannot_be_trusted_gets_no_secret(issuer):
    with pytest.raises(BerthError, match=r"gave no new one: .*certificate verify failed"):
        await oidc(issuer.config | {"client-secret": "secret"}).token()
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
async def test_what_cannot_work_is_named(settings, complaint):
    with pytest.raises(BerthError, match=complaint):
        await AuthProvider(settings).token()
