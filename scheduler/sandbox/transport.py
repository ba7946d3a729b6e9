"""Plain, synchronous HTTP to the sandbox's own servers. No proxy variable applies to it."""

import http.client
import os
import socket
import ssl
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

NO_ANSWER = (OSError, http.client.HTTPException)

_LONGEST_SOCKET_PATH = 103


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path, timeout: float = 60) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        if len(bytes(self._path)) <= _LONGEST_SOCKET_PATH:
            self.sock.connect(bytes(self._path))
            return
        # A deep TMPDIR makes the path too long for a socket, and Linux has a short name for it.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            self.sock.connect(f"/proc/self/fd/{folder}/{self._path.name}")
        finally:
            os.close(folder)


def trusting(ca_file: Path) -> ssl.SSLContext:
    # Unlike ssl.create_default_context(), this does not insist on key identifiers.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca_file)
    return context


def connect(
    url: str, tls: ssl.SSLContext | None = None, timeout: float | None = 60
) -> http.client.HTTPConnection:
    address = urlsplit(url)
    if address.scheme == "https":
        return http.client.HTTPSConnection(address.netloc, timeout=timeout, context=tls)
    return http.client.HTTPConnection(address.netloc, timeout=timeout)


def probe(url: str, path: str, tls: ssl.SSLContext | None = None) -> int:
    """The status of an anonymous GET; 0 when there is no answer."""
    try:
        with closing(connect(url, tls, timeout=5)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            return response.status
    except NO_ANSWER:
        return 0
