"""The two places that credentials come from: a kubeconfig, and the pod's service account."""

import base64
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Protocol
from urllib.parse import quote

from aiohttp import encode_basic_auth

from scheduler.kube.auth_provider import AuthProvider
from scheduler.kube.credential_files import read_pem, read_text, read_token
from scheduler.kube.exec_plugin import Issued, run_plugin
from scheduler.kube.kubeconfig import Cluster, Target, User, read_kubeconfig
from scheduler.kube.tls import Tls
from scheduler.model.errors import BerthError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HOST: Final = "KUBERNETES_SERVICE_HOST"
_PORT: Final = "KUBERNETES_SERVICE_PORT"


@dataclass(frozen=True)
class Login:
    """What one reading of a source gave."""

    cluster: Cluster
    tls: Tls
    headers: Sequence[tuple[str, str]] = field(repr=False)
    renew_at: float = field(default=math.inf, compare=False)
    """By the wall clock, in which plugins state their expiry."""


class Source(Protocol):
    namespace: str
    """The one that it names, if any. It is known after the first reading."""

    async def read(self, *, rejected: bool) -> Login:
        """`rejected` says that the server refused the last login, so nothing cached will do."""


def find_source(kubeconfig: Path | None, context: str | None) -> Source:
    if kubeconfig is not None:
        return KubeconfigSource([kubeconfig], context)
    if listed := os.environ.get("KUBECONFIG"):
        paths = [Path(path).expanduser() for path in listed.split(os.pathsep) if path]
        if present := [path for path in paths if os.path.exists(path)]:  # noqa: PTH110
            return KubeconfigSource(present, context)
        raise BerthError(f"KUBECONFIG is {listed!r}, but there is no such file")
    if os.environ.get(_HOST) and not context:
        return ServiceAccountSource()
    usual = Path.home() / ".kube" / "config"
    if not os.path.exists(usual):  # noqa: PTH110
        raise BerthError(f"there is no kubeconfig at {usual}; pass --kubeconfig or set KUBECONFIG")
    return KubeconfigSource([usual], context)


class ServiceAccountSource:
    namespace = ""

    def __str__(self) -> str:
        return f"the service account token {SERVICE_ACCOUNT / 'token'}"

    async def read(self, *, rejected: bool) -> Login:
        host, port = os.environ[_HOST], os.environ.get(_PORT)
        if not port:
            raise BerthError(f"{_HOST} is set, but {_PORT} is not")
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        token = read_token("the token", SERVICE_ACCOUNT / "token")
        authority = read_pem("the cluster's certificate", SERVICE_ACCOUNT / "ca.crt")
        with suppress(BerthError):
            self.namespace = read_text("the namespace", SERVICE_ACCOUNT / "namespace")
        return Login(Cluster(server=server), Tls(authority), [("Authorization", f"Bearer {token}")])


class KubeconfigSource:
    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self.namespace = ""
        self._paths = paths
        self._context = context
        self._target: Target | None = None
        self._provider: AuthProvider | None = None
        self._issued = Issued()
        self._renew_at = math.inf

    def __str__(self) -> str:
        return f"kubeconfig {', '.join(map(str, self._paths))}"

    async def read(self, *, rejected: bool) -> Login:
        target = read_kubeconfig(self._paths, self._context)
        # `kubectl config use-context` must not move a running scheduler to another cluster.
        self._context, self.namespace = target.context, target.namespace
        cluster, user = target.cluster, target.user
        if not cluster.server.lower().startswith("https:"):
            return Login(cluster, Tls(), _impersonation(user))  # no secret travels in the clear
        if rejected or target != self._target or time.time() >= self._renew_at:
            await self._ask_plugin(target)
        if not self._target or user.auth_provider != self._target.user.auth_provider:
            self._provider = None if user.auth_provider is None else AuthProvider(target)
        self._target = target
        authorization = await self._authorization(user)
        headers = [("Authorization", authorization)] if authorization else []
        headers += _impersonation(user)
        return Login(cluster, self._tls(cluster, user), headers, self._renew_at)

    async def _authorization(self, user: User) -> str:
        # As in kubectl, a token file wins over a token, since only the file can rotate.
        own = read_token("tokenFile", Path(user.token_file)) if user.token_file else user.token
        provided = await self._provider.token() if self._provider else ""
        if token := self._issued.token or provided or own:
            return f"Bearer {token.strip()}"
        if user.username and user.password:
            return encode_basic_auth(user.username, user.password)
        return ""

    async def _ask_plugin(self, target: Target) -> None:
        plugin = target.user.exec
        self._issued = await run_plugin(plugin, target.cluster) if plugin else Issued()
        expiry, now = self._issued.expiration_timestamp, time.time()
        self._renew_at = now + 0.8 * (expiry.timestamp() - now) if expiry else math.inf

    def _tls(self, cluster: Cluster, user: User) -> Tls:
        authority = _file_or_data(
            "certificate-authority",
            cluster.certificate_authority,
            cluster.certificate_authority_data,
        )
        certificate = self._issued.client_certificate_data.encode() or _file_or_data(
            "client-certificate", user.client_certificate, user.client_certificate_data
        )
        key = self._issued.client_key_data.encode() or _file_or_data(
            "client-key", user.client_key, user.client_key_data
        )
        return Tls(authority, certificate, key, verify=not cluster.insecure_skip_tls_verify)


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


def _file_or_data(name: str, path: str, data: str) -> bytes:
    if not data.strip():
        return read_pem(name, Path(path)) if path else b""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise BerthError(f"{name}-data is not base64") from None
