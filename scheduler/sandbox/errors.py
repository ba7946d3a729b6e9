"""The sandbox's exception."""

from scheduler.model.errors import BerthError


class SandboxError(BerthError):
    """A part of the sandbox could not be installed or started."""
