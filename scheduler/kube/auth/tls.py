"""Builds TLS contexts that accept the same certificates as kubectl."""

import ssl
import tempfile
from dataclasses import dataclass, field
from typing import Any

from scheduler.model.errors import BerthError
from scheduler.model.files.text import DocumentError, as_text


class _Context(ssl.SSLContext):
    """A context that can override the server name of every connection."""

    server_name: str | None = None

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


@dataclass(frozen=True)
class Tls:
    """The certificates and key, as PEM. Without an `authority`, the system's CAs are trusted."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    verify: bool = True

    def context(self, server_name: str | None = None) -> ssl.SSLContext:
        """With `server_name`, certificates are checked against it, whatever host is dialled."""
        # Python 3.13's default context requires key identifiers, which many cluster CAs lack.
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = server_name
        try:
            if self.authority:
                context.load_verify_locations(cadata=_ascii(self.authority).decode())
            else:
                context.load_default_certs()
        except (ssl.SSLError, ValueError, DocumentError):
            raise BerthError("certificate-authority is not a PEM certificate") from None
        # The authority in a kubeconfig may be an intermediate one.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate or self.key:
            self._present_certificate(context)
        return context

    def _present_certificate(self, context: ssl.SSLContext) -> None:
        # The ssl module reads keys only from files. An unnamed file cannot be left on disk.
        with tempfile.TemporaryFile() as file:
            try:
                file.write(_ascii(self.certificate) + _ascii(self.key))
                file.seek(0)
                context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
            except (ssl.SSLError, DocumentError):
                raise BerthError(
                    "client-certificate and client-key are not a matching, unencrypted PEM pair"
                ) from None


def _ascii(pem: bytes) -> bytes:
    """Returns the PEM as ASCII, whatever the encoding of its file or of a bundle's comments."""
    return as_text(pem, "replace").encode("ascii", "replace") + b"\n"
