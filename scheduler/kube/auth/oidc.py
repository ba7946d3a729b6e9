"""Implements a kubeconfig's `auth-provider`. Like kubectl, Berth supports only OIDC."""

import asyncio
import base64
import logging
import time
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Final, TypeVar
from urllib.parse import quote_plus

import msgspec
from aiohttp import encode_basic_auth

from scheduler.kube.auth.credential_files import read_pem
from scheduler.kube.auth.kubeconfig import Cluster, Target
from scheduler.kube.auth.saved_tokens import save_tokens
from scheduler.kube.auth.tls import Tls
from scheduler.kube.client.endpoint import Endpoint
from scheduler.kube.client.http import NO_ANSWER, deadline, new_session, read_all, why_unanswered
from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)

T = TypeVar("T")

_CLOCK_SKEW: Final = 10
_TIMEOUT: Final = 25.0
_LONGEST_REPLY: Final = 2**20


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


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Renewed(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None


class OidcProvider:
    def __init__(self, target: Target) -> None:
        settings = target.user.auth_provider or {}
        if (name := settings.get("name")) != "oidc":
            raise BerthError(f"auth-provider {name!r} is not supported: use its exec plugin")
        self._target = target
        self._config = msgspec.convert(settings.get("config", {}), _Config)
        self._saved_refresh_token = self._config.refresh_token

    async def token(self) -> str:
        """Returns the ID token, after renewing it and saving it in the kubeconfig if it expired."""
        config = self._config
        if not config.id_token or _expiry(config.id_token) < time.time() + _CLOCK_SKEW:
            renewed = await _renew(config)
            config.id_token = renewed.id_token or config.id_token
            config.refresh_token = renewed.refresh_token or config.refresh_token
            # An issuer may accept each refresh token once, so the new one must not be lost.
            await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._save))
            if not renewed.id_token:
                raise BerthError(f"{config.idp_issuer_url} gave no id_token: log in again")
        return config.id_token

    def _save(self) -> None:
        config, path, user = self._config, self._target.user_file, self._target.user_name
        assert path is not None
        tokens = {"id-token": config.id_token, "refresh-token": config.refresh_token}
        try:
            save_tokens(path, user, self._saved_refresh_token, tokens)
            self._saved_refresh_token = config.refresh_token
        except (OSError, BerthError) as error:
            if config.refresh_token != self._saved_refresh_token:
                log.warning(
                    "the new refresh token of user %r cannot be saved in %s (%s); "
                    "make it writable, or log in again after Berth ends",
                    *(user, path, error),
                )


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
        return await _ask_issuer(config)
    except (*NO_ANSWER, ValueError, BerthError) as error:
        cause = why_unanswered(error, _TIMEOUT, "idp-certificate-authority")
        raise BerthError(f"{problem} {config.idp_issuer_url} gave no new one: {cause}") from None


async def _ask_issuer(config: _Config) -> _Renewed:
    context = Tls(_authority(config)).context()

    async def ask(method: str, url: str, shape: type[T], **options: Any) -> T:
        async with new_session(Endpoint.of(Cluster(server=url)).proxy) as session:
            reply = await session.request(
                method, url, ssl=context, timeout=deadline(_TIMEOUT), **options
            )
            if reply.status != HTTPStatus.OK:
                raise BerthError(f"{reply.url.path} answered {reply.status}; log in again")
            return msgspec.json.decode(await read_all(reply, _LONGEST_REPLY), type=shape)

    url = f"{config.idp_issuer_url.rstrip('/')}/.well-known/openid-configuration"
    url = (await ask("GET", url, _Discovery)).token_endpoint
    form = {"grant_type": "refresh_token", "refresh_token": config.refresh_token}
    # OAuth requires the client's ID and secret to be URL-encoded in the Basic header.
    basic = encode_basic_auth(quote_plus(config.client_id), quote_plus(config.client_secret))
    post = partial(ask, "POST", url, _Renewed, allow_redirects=False)
    try:
        return await post(data=form, headers={"Authorization": basic})
    except BerthError:  # some issuers want the client named in the form, which kubectl tries next
        client = {"client_id": config.client_id, "client_secret": config.client_secret}
        return await post(data=form | {key: value for key, value in client.items() if value})


def _authority(config: _Config) -> bytes:
    if config.idp_certificate_authority_data:
        return base64.b64decode(config.idp_certificate_authority_data)
    path = config.idp_certificate_authority
    return read_pem("idp-certificate-authority", Path(path)) if path else b""
