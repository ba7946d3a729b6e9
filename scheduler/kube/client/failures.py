"""Turns the API server's refusal of a request into an error of one line."""

from http import HTTPStatus

import msgspec

from scheduler.kube.client.retry import one_line
from scheduler.model.errors import ApiError


class _ListMeta(msgspec.Struct, frozen=True):
    next_page: str = msgspec.field(default="", name="continue")


class Status(msgspec.Struct):
    """The `metav1.Status` in the body of an error reply."""

    message: str = ""
    code: int = 0
    metadata: _ListMeta = _ListMeta()


class ExpiredPageError(ApiError):
    """A list's continue token has expired. `next_page` continues it at the latest version."""

    def __init__(self, message: str, next_page: str) -> None:
        super().__init__(message, HTTPStatus.GONE)
        self.next_page = next_page


def refused(request: str, code: int, body: bytes) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=Status)
    except ValueError:
        status = Status()
    message = one_line(status.message or body[:200].decode(errors="replace"))
    if code == HTTPStatus.FORBIDDEN and " cannot " in message:
        return ApiError(f"{message}; grant that in a role bound to this user", code)
    message = f"{request} got {code}: {message}"
    if code == HTTPStatus.GONE and status.metadata.next_page:
        return ExpiredPageError(message, status.metadata.next_page)
    return ApiError(message, code)
