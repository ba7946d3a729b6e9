"""Reads credentials from a kubeconfig or from the pod's service account.

kubernetes_asyncio loads the service account. Berth reads kubeconfigs itself, because each step of
the library's loader is wrong or unsafe, as tests/kube/auth/test_library_loader.py shows:

- Merging takes the last file's current context, where kubectl takes the first's.
- An exec plugin wins over the user's own token, a stale token over `tokenFile`, and `as` is
  dropped. Each makes requests as another user.
- Errors quote tokens, and private keys are written to files.
- A plugin that hangs cannot be ended, and an OIDC issuer's certificate is not checked.
"""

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
from yarl import URL

from scheduler.kube.auth.credential_files import read_pem, read_text, read_token
from scheduler.kube.auth.exec_plugin import Issued, run_plugin
from scheduler.kube.auth.kubeconfig import Cluster, Target, User, read_kubeconfig
from scheduler.kube.auth.oidc import OidcProvider
from scheduler.kube.auth.tls import Tls
from scheduler.kube.client.endpoint import login_in
from scheduler.model.errors import BerthError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HOST: Final = "KUBERNETES_SERVICE_HOST"


@dataclass(frozen=True)
class Login:
    """The server and the credentials, as read from a source at one time."""

    cluster: Cluster
    tls: Tls
    headers: Sequence[tuple[str, str]] = field(repr=False)
    renew_at: float = field(default=math.inf, compare=False)
    """When to run the exec plugin again, by the wall clock."""


class Source(Protocol):
    namespace: str
    """The namespace that the source names, if any. It is set by the first `read`."""

    async def read(self, *, rejected: bool) -> Login:
        """Returns the login. With `rejected`, the last login got a 401, so exec plugins rerun."""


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
        # The library is slow to import, and offline commands do not need it.
        from kubernetes_asyncio import client, config

        loaded, authority = client.Configuration(), SERVICE_ACCOUNT / "ca.crt"
        try:
            config.load_incluster_config(
                loaded,
                try_refresh_token=False,  # `Credentials` reloads the token and the CA together
                token_filename=str(SERVICE_ACCOUNT / "token"),
                cert_filename=str(authority),
            )
        except config.ConfigException as error:
            needs = f"{_HOST}, KUBERNETES_SERVICE_PORT, and token and ca.crt in {SERVICE_ACCOUNT}"
            raise BerthError(f"{error} A pod's login needs {needs}") from None
        with suppress(BerthError):
            self.namespace = read_text("the namespace", SERVICE_ACCOUNT / "namespace")
        tls = Tls(read_pem("the cluster's certificate", authority))
        header = "Authorization", loaded.api_key["BearerToken"].strip()
        return Login(Cluster(server=str(loaded.host)), tls, [header])


class KubeconfigSource:
    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self.namespace = ""
        self._paths = paths
        self._context = context
        self._target: Target | None = None
        self._provider: OidcProvider | None = None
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
            # As in kubectl, the user's secrets never travel in the clear.
            return Login(cluster, Tls(), _headers(target, ""))
        if user.exec and user.auth_provider is not None:
            raise BerthError(f"user {target.user_name!r} has exec and auth-provider: remove one")
        if rejected or target != self._target or time.time() >= self._renew_at:
            await self._ask_plugin(target)
        if not self._target or user.auth_provider != self._target.user.auth_provider:
            self._provider = None if user.auth_provider is None else OidcProvider(target)
        self._target = target
        headers = _headers(target, await self._authorization(user))
        return Login(cluster, self._tls(cluster, user), headers, self._renew_at)

    async def _authorization(self, user: User) -> str:
        """As in kubectl, the user's own token or password wins over a plugin or a provider."""
        token = read_token("tokenFile", Path(user.token_file)) if user.token_file else user.token
        if not token and user.username:
            return encode_basic_auth(user.username, user.password)
        token = token or (await self._provider.token() if self._provider else self._issued.token)
        return token and f"Bearer {token.strip()}"

    async def _ask_plugin(self, target: Target) -> None:
        cluster, user = target.cluster, target.user
        has_certificate = user.client_certificate or user.client_certificate_data
        if user.exec and not (user.token or user.token_file or user.username or has_certificate):
            self._issued = await run_plugin(user.exec, cluster, _authority(cluster))
        else:
            self._issued = Issued()
        expiry, now = self._issued.expiration_timestamp, time.time()
        self._renew_at = now + 0.8 * (expiry.timestamp() - now) if expiry else math.inf

    def _tls(self, cluster: Cluster, user: User) -> Tls:
        certificate = self._issued.client_certificate_data.encode() or _file_or_data(
            "client-certificate", user.client_certificate, user.client_certificate_data
        )
        key = self._issued.client_key_data.encode() or _file_or_data(
            "client-key", user.client_key, user.client_key_data
        )
        return Tls(
            _authority(cluster), certificate, key, verify=not cluster.insecure_skip_tls_verify
        )


def _authority(cluster: Cluster) -> bytes:
    path, data = cluster.certificate_authority, cluster.certificate_authority_data
    return _file_or_data("certificate-authority", path, data)


def _headers(target: Target, authorization: str) -> list[tuple[str, str]]:
    user = target.user
    headers = [("Authorization", authorization or login_in(URL(target.cluster.server)))]
    headers += [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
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
