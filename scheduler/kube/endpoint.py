"""Where the API server is, and which proxy leads there."""

import ipaddress
import re
import urllib.request
from dataclasses import dataclass
from typing import Final

from yarl import URL

from scheduler.kube.kubeconfig import Cluster
from scheduler.model.errors import BerthError

_USER_INFO: Final = re.compile(r"(?<=://)[^/]*@")


@dataclass(frozen=True)
class Endpoint:
    server: str
    tls_server_name: str | None
    proxy: URL | None

    @classmethod
    def of(cls, cluster: Cluster) -> "Endpoint":
        """Reads the proxy variables once; aiohttp would hop to a thread on each request."""
        server = URL(cluster.server)
        proxy = cluster.proxy_url or _proxy_from_environment(server)
        return cls(
            server=cluster.server.rstrip("/"),
            tls_server_name=cluster.tls_server_name or None if server.scheme == "https" else None,
            proxy=_parse_proxy(proxy) if proxy else None,
        )

    def __str__(self) -> str:
        """For messages, so without the passwords that the URLs may hold."""
        through = f" through the proxy {without_password(str(self.proxy))}" if self.proxy else ""
        return without_password(self.server) + through


def without_password(url: str) -> str:
    return _USER_INFO.sub("", url)


def _parse_proxy(text: str) -> URL:
    try:
        proxy = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise BerthError("proxy-url or HTTPS_PROXY must be http://HOST:PORT or https://HOST:PORT")
    return proxy


def _proxy_from_environment(server: URL) -> str:
    proxies = urllib.request.getproxies_environment()
    exempt = f"localhost,127.0.0.0/8,::1,{proxies.get('no', '')}".split(",")
    if any(_covers(entry.strip().lower(), server) for entry in exempt):
        return ""
    return proxies.get(server.scheme, "")


def _covers(entry: str, server: URL) -> bool:
    """Whether an entry of NO_PROXY names the server. Unlike Python, Go takes address ranges."""
    host = server.host or ""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{server.port}").removeprefix("*").strip("[]")
    if domain.startswith("."):
        return host.endswith(domain)
    return entry == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
