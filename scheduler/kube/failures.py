"""Says in one line why a request was refused, or got no answer."""

import os
import socket
import ssl
from http import HTTPStatus

import aiohttp
import msgspec

from scheduler.kube.pool import CONNECT_TIMEOUT, ConnectTimeoutError
from scheduler.kube.retry import one_line
from scheduler.kube.wire import CutError, NotHttpError, Refusal, Request
from scheduler.model.errors import ApiError


class _Remainder(msgspec.Struct, frozen=True):
    next_page: str = msgspec.field(default="", name="continue")


class Status(msgspec.Struct):
    """The body of a refusal."""

    message: str = ""
    code: int = 0
    metadata: _Remainder = _Remainder()


class ExpiredPageError(ApiError):
    """etcd has compacted the version that a list began at. `next_page` goes on at the latest."""

    def __init__(self, message: str, next_page: str) -> None:
        super().__init__(message, HTTPStatus.GONE)
        self.next_page = next_page


def refused(request: Request, refusal: Refusal) -> ApiError:
    try:
        status = msgspec.json.decode(refusal.body, type=Status)
    except ValueError:
        status = Status()
    message = one_line(status.message or refusal.body[:200].decode(errors="replace"))
    if refusal.status == HTTPStatus.FORBIDDEN and " cannot " in message:
        return ApiError(f"{message}; grant that in a role bound to this user", refusal.status)
    message = f"{request.method} {request.url.raw_path} got {refusal.status}: {message}"
    if refusal.status == HTTPStatus.GONE and status.metadata.next_page:
        return ExpiredPageError(message, status.metadata.next_page)
    return ApiError(message, refusal.status)


def why_unanswered(error: Exception, timeout: float, tls_fields: str) -> str:
    """`tls_fields` names the settings that say which certificate to trust."""
    match error:
        case ConnectTimeoutError() | aiohttp.ConnectionTimeoutError():
            return f"no connection within {CONNECT_TIMEOUT:g} s"
        case TimeoutError():
            return f"no answer within {timeout:g} s"
        case aiohttp.ClientConnectorCertificateError():
            return why_unanswered(error.certificate_error, timeout, tls_fields)
        case aiohttp.ClientConnectorError():
            return why_unanswered(error.os_error, timeout, tls_fields)
        case aiohttp.ClientResponseError():  # its own text has the proxy's password
            return one_line(f"{error.status} {error.message}")
        case CutError() | aiohttp.ClientPayloadError() | aiohttp.ServerDisconnectedError():
            return "the connection was cut"
        case NotHttpError():
            return f"the reply is not valid HTTP/1.1: {error}"
        case ssl.SSLCertVerificationError():
            return f"{error}; check {tls_fields}"
        case ssl.SSLError() | socket.gaierror() | aiohttp.ClientError():
            pass  # their numbers need not be the system's
        case OSError(errno=int(number)):
            return os.strerror(number)
    return one_line(str(error)) or type(error).__name__
