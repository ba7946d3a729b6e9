"""Loads a serving certificate from a mounted Secret, and reloads it when the files change."""

import logging
import ssl
from pathlib import Path

from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)


class ServingCertificate:
    """Each handshake uses the last valid key pair, so that a bad renewal causes no outage."""

    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        self._seen = self._contents()
        self._current = self._load()
        self.context = self._current
        """The listener's context, which switches each connection to the current certificate."""
        self.context.sni_callback = self._use_current

    def refresh(self) -> None:
        if (contents := self._contents()) == self._seen:
            return
        self._seen = contents
        try:
            self._current = self._load()
        except BerthError as error:
            log.warning("%s; the last certificate stays in use", error)
        else:
            log.info("loaded a new certificate")

    def _contents(self) -> list[bytes] | None:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate, key = self._files
        try:
            context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt
        except OSError as error:
            problem = f"{certificate} and {key} must be a certificate and its key, in PEM"
            raise BerthError(f"{problem}: {error.strerror}") from None
        return context

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current
