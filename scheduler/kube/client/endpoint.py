"""Works out the API server's URL, and the proxy to use for it."""

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Final

from aiohttp import encode_basic_auth
from yarl import URL

from scheduler.kube.auth.kubeconfig import Cluster
from scheduler.model.errors import BerthError

_USER_INFO: Final = re.compile(r"(?<=://)[^/]*@")


@dataclass(frozen=True)
class Endpoint:
    server: str
    tls_server_name: str | None
    proxy: URL | None

    @classmethod
    def of(cls, cluster: Cluster) -> "Endpoint":
        """Reads the proxy variables once. aiohttp would read them in a thread on each request."""
        server = URL(cluster.server)
        proxy = cluster.proxy_url or _proxy_from_environment(server)
        return cls(
            server=without_password(cluster.server).rstrip("/"),
            tls_server_name=cluster.tls_server_name or None if server.scheme == "https" else None,
            proxy=_parse_proxy(proxy) if proxy else None,
        )

    def __str__(self) -> str:
        """Describes the endpoint for messages, without the proxy's password."""
        through = f" through the proxy {without_password(str(self.proxy))}" if self.proxy else ""
        return self.server + through


def without_password(url: str) -> str:
    return _USER_INFO.sub("", url)


def login_in(url: URL) -> str:
    """Returns the Authorization header for a user and password in the URL, if it has them."""
    if not (url.user or url.password):
        return ""
    # Go accepts a colon in the user name and aiohttp does not, so split as the server will.
    user, password = f"{url.user or ''}:{url.password or ''}".split(":", 1)
    return encode_basic_auth(user, password)


def _parse_proxy(text: str) -> URL:
    try:
        proxy = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https", "socks5", "socks5h") or not proxy.host:
        raise BerthError("proxy-url or HTTPS_PROXY must be http://, https:// or socks5://HOST:PORT")
    return proxy


def _proxy_from_environment(server: URL) -> str:
    exempt = f"localhost,127.0.0.0/8,::1,{_variable('no_proxy')}".split(",")
    if any(_covers(entry.strip().lower(), server) for entry in exempt):
        return ""
    return _variable(f"{server.scheme}_proxy")


def _variable(name: str) -> str:
    """Returns a proxy variable. As in Go, and unlike in Python, the upper-case name wins."""
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, server: URL) -> bool:
    """Whether a NO_PROXY entry matches the server. As in Go, an entry may be a CIDR range."""
    host = server.host or ""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{server.port}").removeprefix("*").strip("[]")
    if domain.startswith("."):
        return host.endswith(domain)
    return entry == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
