"""Failures that are reported in one line, without a traceback."""


class BerthError(Exception):
    """An expected failure. Its text names the object, the cause and, if there is one, the fix."""


class ApiError(BerthError):
    """The API server refused a request, or gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        """`status` is kept as an attribute: the HTTP status, or 0 if no answer came."""
        super().__init__(message)
        self.status = status
        """The HTTP status; 0 when there was no answer."""
