"""TLS settings that accept what kubectl accepts."""

import ssl
import tempfile
from dataclasses import dataclass, field

from scheduler.model.errors import BerthError
from scheduler.model.files.text import DocumentError, as_text


@dataclass(frozen=True)
class Tls:
    """Certificates and key as PEM. With no authority, the system's are trusted."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    verify: bool = True

    def context(self) -> ssl.SSLContext:
        try:
            authority = _ascii(self.authority).decode() if self.authority else None
            context = ssl.create_default_context(cadata=authority)
        except (ssl.SSLError, ValueError, DocumentError):
            raise BerthError("certificate-authority is not a PEM certificate") from None
        # Python 3.13 asks for key identifiers, which many clusters' certificates lack.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        # The authority in a kubeconfig may be an intermediate one.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate or self.key:
            self._present_certificate(context)
        return context

    def _present_certificate(self, context: ssl.SSLContext) -> None:
        # The ssl module reads keys from files alone. This one never has a name to leave behind.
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
    """PEM is ASCII, but neither the file that held it nor the comments in a bundle need be."""
    return as_text(pem, "replace").encode("ascii", "replace") + b"\n"
