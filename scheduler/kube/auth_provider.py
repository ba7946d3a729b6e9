"""A kubeconfig's `auth-provider`. kubectl has only one left, OIDC, and so has Berth.

kubernetes_asyncio's own loader would renew the token without checking the issuer's certificate.
"""

import base64
import ssl
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote_plus

import aiohttp
import msgspec
from kubernetes_asyncio.config.openid import OpenIDRequestor

from scheduler.kube.credential_files import read_pem
from scheduler.kube.tls import Tls
from scheduler.model.errors import BerthError

_CLOCK_SKEW: Final = 10


class _Config(msgspec.Struct, rename="kebab"):
    id_token: str = ""
    refresh_token: str = ""
    idp_issuer_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: str = ""


class _Claims(msgspec.Struct):
    exp: float = 0


class _Renewed(msgspec.Struct):
    id_token: str
    refresh_token: str | None = None


class _Issuer(OpenIDRequestor):
    def __init__(self, config: _Config, context: ssl.SSLContext) -> None:
        # OAuth wants these two escaped before they go into the Basic header.
        client = quote_plus(config.client_id), quote_plus(config.client_secret)
        super().__init__(*client, config.idp_issuer_url)
        self._context = context

    def _get_connector(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(ssl=self._context)


class AuthProvider:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        if (name := settings.get("name")) != "oidc":
            raise BerthError(f"auth-provider {name!r} is not supported: use its exec plugin")
        self._config = msgspec.convert(settings.get("config", {}), _Config)

    async def token(self) -> str:
        """A renewed one is kept in memory alone."""
        config = self._config
        if not config.id_token or _expiry(config.id_token) < time.time() + _CLOCK_SKEW:
            renewed = await _renew(config)
            config.id_token = renewed.id_token
            config.refresh_token = renewed.refresh_token or config.refresh_token
        return config.id_token


def _expiry(token: str) -> float:
    try:
        _header, claims, _signature = token.split(".")
        return msgspec.json.decode(base64.urlsafe_b64decode(claims + "=="), type=_Claims).exp
    except ValueError:
        raise BerthError("the id-token of auth-provider is not a JWT: log in again") from None


async def _renew(config: _Config) -> _Renewed:
    problem = "the id-token of auth-provider has expired, and"
    if not (config.refresh_token and config.idp_issuer_url and config.client_id):
        raise BerthError(f"{problem} a new one needs refresh-token, idp-issuer-url and client-id")
    try:
        issuer = _Issuer(config, Tls(_authority(config)).context())
        return msgspec.convert(await issuer.refresh_token(config.refresh_token), _Renewed)
    except Exception as error:  # it raises whatever its client and its parser do
        raise BerthError(f"{problem} {config.idp_issuer_url} gave no new one: {error}") from None


def _authority(config: _Config) -> bytes:
    if config.idp_certificate_authority_data:
        return base64.b64decode(config.idp_certificate_authority_data)
    path = config.idp_certificate_authority
    return read_pem("idp-certificate-authority", Path(path)) if path else b""
